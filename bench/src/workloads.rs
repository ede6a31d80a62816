use std::sync::Arc;
use std::time::Duration;

use squall::prelude::*;
use squall::{Emit, SpoutNode, keys};
use squall_bench_text::{Counts, Text, words};

use crate::Args;
use crate::source::{Records, Source};
use crate::tally::Tally;

/// The components whose input is `sink_per_sec` have names that start with this.
pub const SINK: &str = "sink";
const PAYLOAD_BYTES: usize = 100;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Workload {
    /// 100-byte tuples from spout to bolt, in both directions between two executors
    Null,
    /// The same with a pass-through bolt between, each hop crossing
    Chain,
    /// Lines cycled from memory, split, grouped by word and counted
    Wordcount,
    /// One spout to two pass-through bolts, and from both to one sink
    Diamond,
    /// Bolts that sleep for 10 ms a tuple without saying so, under a timeout of 2 s
    Sleep,
}

pub fn build(args: &Args) -> Result<Topology> {
    let mut topology = Topology::new("bench");
    if args.no_ack {
        topology.set(keys::ACKERS, 0);
    }
    let rate = |sources: usize| args.rate.map(|rate| rate as f64 / sources as f64);
    let pass = |_: &[u8]| true;

    // Tasks are dealt to executors and workers in turn, so the order makes each hop cross.
    match args.workload {
        Workload::Null => {
            let [a, b] = ["a", "b"].map(|name| payloads(&mut topology, name, rate(2)));
            topology.bolt("sink-b", Sink::<Numbers>::default).shuffle(&b);
            topology.bolt("sink-a", Sink::<Numbers>::default).shuffle(&a);
        }
        Workload::Chain => {
            let [a, b] = ["a", "b"].map(|name| payloads(&mut topology, name, rate(2)));
            let (b, a) = (b.filter("pass-b", pass), a.filter("pass-a", pass));
            topology.bolt("sink-a", Sink::<Numbers>::default).shuffle(&a);
            topology.bolt("sink-b", Sink::<Numbers>::default).shuffle(&b);
        }
        Workload::Diamond => {
            let top = payloads(&mut topology, "top", rate(1));
            let left = top.filter("left", |payload| number(payload).is_multiple_of(2)).tasks(2);
            let right = top.filter("right", |payload| !number(payload).is_multiple_of(2)).tasks(2);
            topology.bolt(SINK, Sink::<Numbers>::default).shuffle(&left).shuffle(&right);
        }
        Workload::Sleep => {
            topology.set(keys::MESSAGE_TIMEOUT, 2);
            let payloads = payloads(&mut topology, "payloads", rate(1));
            topology.bolt(SINK, Sink::<Sleepy>::default).tasks(args.tasks).shuffle(&payloads);
        }
        Workload::Wordcount => {
            let (text, rate) = (Arc::new(Text::load(args.input.as_deref())?), rate(args.tasks));
            let source = move || Source::new(Lines { text: text.clone(), next: 0 }, rate);
            let lines = topology.spout("lines", source).tasks(args.tasks);
            let words = topology.bolt("split", || Split).tasks(args.tasks).none(&lines);
            let counter = topology.bolt(SINK, Sink::<Counts>::default).tasks(args.tasks);
            counter.fields(&words, |word, key| key.of(word));
        }
    }
    Ok(topology)
}

fn payloads(topology: &mut Topology, name: &str, rate: Option<f64>) -> SpoutNode<Vec<u8>> {
    topology.spout(name, move || Source::new(Payloads(0), rate))
}

/// Payloads that start with their number, from 1.
struct Payloads(u64);

impl Records for Payloads {
    type Out = Vec<u8>;

    #[inline]
    fn next(&mut self) -> impl Emit<Vec<u8>> {
        self.0 += 1;
        let mut payload = [b'x'; PAYLOAD_BYTES];
        payload[..8].copy_from_slice(&self.0.to_le_bytes());
        payload
    }

    fn digest(&self, count: u64) -> u64 {
        (u128::from(count) * u128::from(count + 1) / 2) as u64
    }
}

fn number(payload: &[u8]) -> u64 {
    payload.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
}

struct Lines {
    text: Arc<Text>,
    next: usize,
}

impl Records for Lines {
    type Out = String;

    #[inline]
    fn next(&mut self) -> impl Emit<String> {
        let lines = self.text.lines();
        let line = &lines[self.next];
        self.next = if self.next + 1 == lines.len() { 0 } else { self.next + 1 };
        line
    }

    fn digest(&self, count: u64) -> u64 {
        self.text.digest(count)
    }
}

struct Split;

impl Bolt for Split {
    type In = String;
    type Out = String;

    fn execute(&mut self, line: Input<String>, out: &mut Output<String>) -> Result {
        for word in words(&line) {
            out.emit(word);
        }
        Ok(())
    }
}

/// What a sink does with its tuples.
trait Digest: Default + Send + 'static {
    type In: Tuple;

    fn add(&mut self, tuple: Input<Self::In>);
    fn digest(&self) -> u64;
}

#[derive(Default)]
struct Sink<D>(D);

impl<D: Digest> Bolt for Sink<D> {
    type In = D::In;
    type Out = ();

    fn execute(&mut self, tuple: Input<D::In>, _: &mut Output<()>) -> Result {
        self.0.add(tuple);
        Ok(())
    }

    fn finish(&mut self, out: &mut Output<()>) -> Result<Finish> {
        Tally { received: self.0.digest(), ..Tally::default() }.hand_in(out.task())?;
        Ok(Finish::Done)
    }
}

impl Digest for Counts {
    type In = String;

    fn add(&mut self, word: Input<String>) {
        Counts::add(self, &word);
    }

    fn digest(&self) -> u64 {
        Counts::digest(self)
    }
}

#[derive(Default)]
struct Numbers(u64);

impl Digest for Numbers {
    type In = Vec<u8>;

    fn add(&mut self, payload: Input<Vec<u8>>) {
        self.0 = self.0.wrapping_add(number(&payload));
    }

    fn digest(&self) -> u64 {
        self.0
    }
}

#[derive(Default)]
struct Sleepy(Numbers);

impl Digest for Sleepy {
    type In = Vec<u8>;

    fn add(&mut self, payload: Input<Vec<u8>>) {
        std::thread::sleep(Duration::from_millis(10));
        self.0.add(payload);
    }

    fn digest(&self) -> u64 {
        self.0.digest()
    }
}
