//! The stock workloads. In each, the sinks keep a digest of what they get, which verifies the run.

mod combined;
mod payloads;
mod words;
mod yahoo;
mod zipf;

use clap::ValueEnum;
use squall::prelude::*;
use squall::{BoltNode, LoadTest, Records, SpoutNode};
use squall_bench_text::Counts;

use crate::Args;
pub use payloads::size;

/// The components whose input is `sink_per_sec` have names that start with this.
const SINK: &str = "sink";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Workload {
    /// 100-byte tuples from spout to bolt, in both directions between two executors
    Null,
    /// The same with tuples of --bytes
    Payload,
    /// Null with a pass-through bolt between, each hop crossing
    Chain,
    /// The same with --depth of them
    Deep,
    /// One spout to two pass-through bolts, and from both to one sink
    Diamond,
    /// Each tuple to all of --tasks sinks
    Fanout,
    /// Half of --tasks are spouts, and each sends to all the others
    Tasks,
    /// Bolts that sleep for 10 ms a tuple without saying so, under a timeout of 2 s
    Sleep,
    /// Lines cycled from memory, split, grouped by word and counted
    Wordcount,
    /// The same with the counts in keyed state, and a checkpoint every second
    WordcountState,
    /// Wordcount by the stock splitter and counter, which combines before the grouping
    WordcountCombined,
    /// Numbers with Zipf's distribution, grouped and counted
    Zipf,
    /// The Yahoo streaming benchmark from memory: parse JSON, filter, project, look up, count
    Yahoo,
}

pub fn build(workload: Workload, args: &Args, load: &mut LoadTest) -> Result<Topology> {
    load.sinks_start_with(SINK);
    let mut bench = Bench { topology: Topology::new("bench"), load, args };
    match workload {
        Workload::Null => payloads::chain(&mut bench, 0),
        Workload::Payload => payloads::sized(&mut bench),
        Workload::Chain => payloads::chain(&mut bench, 1),
        Workload::Deep => payloads::chain(&mut bench, args.depth.unwrap_or(16)),
        Workload::Diamond => payloads::diamond(&mut bench),
        Workload::Fanout => payloads::fanout(&mut bench),
        Workload::Tasks => payloads::all_to_all(&mut bench),
        Workload::Sleep => payloads::sleep(&mut bench),
        Workload::Wordcount => words::wordcount::<Counts>(&mut bench)?,
        Workload::WordcountState => words::with_state(&mut bench)?,
        Workload::WordcountCombined => combined::wordcount(&mut bench)?,
        Workload::Zipf => zipf::count(&mut bench)?,
        Workload::Yahoo => yahoo::campaigns(&mut bench)?,
    }
    Ok(bench.topology)
}

/// A workload while it is built.
struct Bench<'a> {
    topology: Topology,
    load: &'a mut LoadTest,
    args: &'a Args,
}

impl Bench<'_> {
    fn tasks_or(&self, default: usize) -> usize {
        self.args.tasks.map_or(default, usize::from)
    }

    fn source<R: Records + Clone + Sync>(&mut self, name: &str, records: R) -> SpoutNode<R::Out> {
        self.load.spout(&mut self.topology, name, records)
    }

    fn sink<D: Digest>(&mut self, name: &str) -> BoltNode<Sink<D>> {
        let sink = self.topology.bolt(name, Sink::<D>::default);
        self.load.check(&sink);
        sink
    }
}

/// What a sink does with its tuples.
trait Digest: Default + Send + 'static {
    type In: Tuple;
    const STATEFUL: bool = false;

    fn state(&mut self, _: &mut State) -> Result {
        Ok(())
    }

    fn add(&mut self, tuple: Input<Self::In>);
    fn digest(&self) -> u64;
}

#[derive(Default)]
struct Sink<D>(D);

impl<D: Digest> Bolt for Sink<D> {
    type In = D::In;
    type Out = u64;
    const STATEFUL: bool = D::STATEFUL;

    fn state(&mut self, state: &mut State) -> Result {
        self.0.state(state)
    }

    fn execute(&mut self, tuple: Input<D::In>, _: &mut Output<u64>) -> Result {
        self.0.add(tuple);
        Ok(())
    }

    fn finish(&mut self, out: &mut Output<u64>) -> Result<Finish> {
        out.emit(self.0.digest());
        Ok(Finish::Done)
    }
}

/// How often each numeric key was seen.
#[derive(Default)]
struct KeyCounts(foldhash::HashMap<u64, u64>);

impl KeyCounts {
    /// Scattered, so that errors in the counts of neighbouring keys do not cancel.
    fn weight(key: u64) -> u64 {
        fastrand::Rng::with_seed(key).u64(..)
    }
}

impl Digest for KeyCounts {
    type In = u64;

    fn add(&mut self, key: Input<u64>) {
        *self.0.entry(*key).or_default() += 1;
    }

    fn digest(&self) -> u64 {
        let weights = self.0.iter().map(|(&key, &count)| Self::weight(key).wrapping_mul(count));
        weights.fold(0, u64::wrapping_add)
    }
}
