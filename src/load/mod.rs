//! Load tests: a job whose sources are [`Load`]s, and which reports how it bore them.
//!
//! The sources' tallies and the sinks' digests travel through the topology to the bolt in `gather`,
//! so a test works wherever its workers are. In a local run, `driver` adds CPU, memory and the
//! machine's `floor`; on a cluster a `meter` adds the first two.

mod driver;
mod flags;
mod floor;
mod gather;
mod machine;
mod meter;
mod report;

use std::cell::OnceCell;
use std::process::ExitCode;
use std::time::SystemTime;

use crate::{
    Context, Load, LoadPlan, Records, Result, SpoutNode, Stream, Tally, Topology, ensure, keys,
};
use flags::{LoadFlags, WithLoad};
use gather::Gather;
pub use machine::Machine;
use meter::Meter;
pub use report::{LoadReport, Percentiles};

/// The component that gathers the results.
const GATHER: &str = "load-report";

/// The sources and checks of a [`load_test`].
#[derive(Default)]
pub struct LoadTest {
    tallies: Vec<Stream<String>>,
    digests: Vec<Stream<u64>>,
    commit: Option<String>,
    sinks: Option<String>,
}

impl LoadTest {
    /// Adds a source, each task of which gets a clone of `records`. All sources share the rate.
    pub fn spout<R: Records + Clone + Sync>(
        &mut self,
        topology: &mut Topology,
        name: &str,
        records: R,
    ) -> SpoutNode<R::Out> {
        let node = topology.spout(name, move || Load::new(records.clone()));
        self.tallies.push(node.side(Tally::STREAM));
        node
    }

    /// Puts a source in the place of the spout of this name, which is then never opened.
    pub fn replace<R: Records + Clone + Sync>(
        &mut self,
        topology: &mut Topology,
        name: &str,
        records: R,
    ) -> Result<SpoutNode<R::Out>> {
        let node = topology.replace_spout(name, move || Load::new(records.clone()))?;
        self.tallies.push(node.side(Tally::STREAM));
        Ok(node.set(keys::BLOCKING, false).shared())
    }

    /// Verifies the run: the numbers on such streams, which sinks emit in `finish`, must add up to
    /// the sources' [`Records::digest`].
    pub fn check(&mut self, digests: &Stream<u64>) {
        self.digests.push(digests.clone());
    }

    /// Takes the bolts whose names start with this for the last ones, not those that nobody reads.
    pub fn sinks_start_with(&mut self, prefix: &str) {
        self.sinks = Some(prefix.into());
    }

    /// Names the build in the report.
    pub fn commit(&mut self, commit: &str) {
        self.commit = Some(commit.into());
    }

    fn wire(self, topology: &mut Topology, flags: &LoadFlags) -> Result {
        ensure!(!self.tallies.is_empty(), "a load test needs a source: call `replace` or `spout`");
        let plan = LoadPlan {
            rate: flags.rate.map(|rate| rate as f64 / self.tallies.len() as f64),
            warm_up: flags.warm_up,
            measure: flags.measure,
            has_timeline: flags.timeline,
        };
        topology.set(LoadPlan::KEY, serde_json::to_value(plan)?);
        topology.set(keys::STATE_START, "scratch");
        if flags.no_ack {
            topology.set(keys::ACKERS, 0);
        }
        let received = (!self.digests.is_empty()).then_some(0);
        let gather = Gather::new(flags.clone(), self.commit, self.sinks, received);
        let node = topology.bolt(GATHER, move || gather.clone());
        let node = self.tallies.iter().fold(node, |node, tallies| node.global(tallies));
        let node = self.digests.iter().fold(node.on(Gather::digest), |node, it| node.global(it));
        if let Some(meter) = flags.measure.map(|time| Meter::new(flags.warm_up, time)) {
            let usage = topology.spout("load-meter", move || meter.clone()).tasks(meter::TASKS);
            node.on(Gather::usage).global(&usage);
        }
        Ok(())
    }
}

/// Like [`main`](crate::main), for a load test: `build` puts a source in front of the topology, and
/// the job gets flags such as `--rate`, measures for the time given by `--for`, and prints a report.
///
/// ```no_run
/// # use squall::prelude::*;
/// # fn my_topology() -> Topology { Topology::new("mine") }
/// use squall::{Replay, Text};
///
/// fn main() -> ExitCode {
///     squall::load_test(|(), load| {
///         let mut topology = my_topology();
///         load.replace(&mut topology, "lines", Replay::read("sample.log", Text::new())?)?;
///         Ok(topology)
///     })
/// }
/// ```
pub fn load_test<A: clap::Args>(
    build: impl FnOnce(A, &mut LoadTest) -> Result<Topology>,
) -> ExitCode {
    if let Some(name) = WithLoad::<A>::clash() {
        eprintln!("error: the job's argument {name} is one of a load test's flags; rename it");
        return crate::job::WRONG_USAGE.into();
    }
    let (launched, flags) = (SystemTime::now(), OnceCell::new());
    let build = |WithLoad(own, load)| {
        let mut test = LoadTest::default();
        let mut topology = build(own, &mut test)?;
        test.wire(&mut topology, flags.get_or_init(|| load))?;
        Ok(topology)
    };
    crate::drive(build, |run| {
        let flags = flags.get().context("the topology is built before it runs")?;
        let report = driver::measure(run, flags, launched)?;
        match flags.json {
            true => println!("{}", serde_json::to_string(&report)?),
            false => print!("{report}"),
        }
        Ok(ExitCode::SUCCESS)
    })
}
