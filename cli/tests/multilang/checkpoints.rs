use std::io::Write;
use std::sync::Arc;

use squall::testing::{Collected, collect};
use squall::{
    Count, FileSink, FileSpout, IterSpout, MemoryStore, Script, ShellBolt, ShellSpout, Text,
    Topology, Values, Worker, keys,
};

use crate::kit::*;
use crate::unsteady::Unsteady;

const NUMBERS: &str = "
    class It(storm.Spout):
        next, pending = 0, frozenset()
        def save(self):
            return self.next, self.pending
        def restore(self, state):
            self.next, self.pending = state
        def ack(self, id):
            self.pending -= {id}
        def nextTuple(self):
            if self.next < 1000:
                storm.emit([self.next], id=self.next)
                self.next, self.pending = self.next + 1, self.pending | {self.next}
                time.sleep(0.0002)
            elif not self.pending:
                storm.endInput()";

/// Passes its input on at each tick, and at the end.
const HOARDER: &str = "
    class It(storm.BasicBolt):
        hoard = ()
        def save(self):
            return self.hoard
        def restore(self, hoard):
            self.hoard = hoard
        def divide(self, hoards, index, tasks):
            return sum(hoards[index::tasks], ())
        def process(self, tup):
            if tup.is_tick_tuple():
                self.finish()
            else:
                self.hoard += (tup.values[0],)
        def finish(self):
            for value in self.hoard:
                storm.emit([value])
            self.hoard = ()";

fn checkpointed() -> Topology {
    let mut topology = Topology::new("scripts");
    topology.set(keys::CHECKPOINT_INTERVAL, 30).set(keys::MAX_BACKOFF, 0.01);
    topology
}

#[test]
fn scripts_go_back_to_what_they_saved_and_no_emit_is_lost_or_repeated() {
    let (folder, store) = (tempfile::tempdir().unwrap(), Arc::new(Unsteady::default()));
    let path = folder.path().join("out");
    let start = |tasks| {
        let (mut topology, path) = (checkpointed(), path.clone());
        let numbers = topology.spout("in", || ShellSpout::<Values>::new(&python(NUMBERS)));
        let hoarder = topology.bolt("hoard", || ShellBolt::<Values>::new(&python(HOARDER)));
        let hoarder = hoarder.tasks(tasks).set(keys::STATEFUL, true).set(keys::TICK, 0.01);
        let sink = move || FileSink::new(&path, Text::<Values>::new());
        topology.bolt("out", sink).shuffle(&hoarder.shuffle(&numbers));
        topology.start_with(store.clone()).unwrap()
    };
    let written = || std::fs::read_to_string(&path).unwrap_or_default();
    let worker = start(2);
    until("some are published", || worker.is_over() || !written().is_empty());
    worker.stop().unwrap();
    start(1).wait().unwrap();
    let mut lines = Vec::from_iter(written().lines().map(String::from));
    lines.sort();
    assert!(lines == sorted(numbers(1000)), "{} lines", lines.len());
}

fn counted(
    topology: &mut Topology,
    script: Script,
    from: &squall::Stream<Values>,
) -> Collected<Values> {
    let passed = topology.bolt("pass", move || ShellBolt::<Values>::new(&script));
    let passed = passed.set(keys::STATEFUL, false).shuffle(from);
    collect(&Count::by([0]).combined(topology, "count", &passed).tasks(2), "totals")
}

#[test]
fn scripts_that_keep_nothing_need_no_change_to_their_code() {
    let ours = "
        class It(storm.BasicBolt):
            def process(self, tup):
                self.save(tup.values[0] % 2)
            def save(self, value):
                storm.emit([value])";
    let theirs = "
        class It(pystorm.Bolt):
            def process(self, tup):
                self.emit([tup.values[0] % 2])";
    for script in [python(ours), pystorm(FORMATS[0], theirs)] {
        let mut topology = checkpointed();
        let numbers = topology.spout("in", || IterSpout::new(numbers(3000)));
        let totals = counted(&mut topology, script, &numbers);
        let metrics = topology.start_with(Arc::new(Unsteady::default())).unwrap().wait().unwrap();
        let totals = sorted(totals.take());
        // A rollback of the last checkpoint shows them again.
        assert!(totals.iter().all(|it| it.ends_with(" 1500]")) && totals.len() >= 2, "{totals:?}");
        assert_eq!(metrics.doubt(), None);
    }
    let mut topology = checkpointed();
    let forgetful = python(&NUMBERS.replace("def save", "def unused"));
    let numbers = topology.spout("in", move || ShellSpout::<Values>::new(&forgetful));
    let totals = counted(&mut topology, python(ours), &numbers);
    topology.run().unwrap();
    assert_eq!(sorted(totals.take()), sorted(vec![row("0, 500"), row("1, 500")]));
}

#[test]
fn a_bolt_that_saves_has_to_be_declared() {
    let error = through(python(HOARDER), numbers(1)).topology.run().map(drop).unwrap_err();
    assert!(format!("{error:#}").contains("needs `stateful: true`"), "{error:#}");
}

const COUNTER: &str = "
    class It(storm.BasicBolt):
        def initialize(self, conf, context):
            self.counts = __import__('collections').Counter()
        def save(self):
            return self.counts
        def restore(self, counts):
            self.counts = counts
        def divide(self, states, index, tasks):
            return storm.ownKeys(states)
        def process(self, tup):
            self.counts[tup.values[0]] += 1
        def finish(self):
            for key, count in self.counts.items():
                storm.emit([key, count])";

/// Counts the lines of a followed file, over several runs.
struct Counting(tempfile::TempDir, Arc<MemoryStore>);

impl Counting {
    const KEYS: usize = 1500;

    fn new() -> Self {
        Self(tempfile::tempdir().unwrap(), Arc::default())
    }

    /// Adds a line for each key, and returns the run that has read them, or else has failed.
    fn run(&self, script: &str, tasks: usize) -> squall::Result<(Worker, Collected<Values>)> {
        let (mut topology, script, path) = (
            checkpointed(),
            python(script).reads(["key"]).emits(["key", "count"]),
            self.0.path().join("in"),
        );
        let mut file = std::fs::File::options().append(true).create(true).open(&path)?;
        file.write_all(
            String::from_iter((0..Self::KEYS).map(|key| format!("k{key}\n"))).as_bytes(),
        )?;
        let lines = topology.spout("in", move || FileSpout::new(&path).follow().resume(false));
        let counter = topology.bolt("count", move || ShellBolt::<String>::new(&script));
        let counter = counter.tasks(tasks).set(keys::STATEFUL, true);
        let totals = collect(&counter.fields(&lines, |line, key| key.of(line)), "totals");
        let worker = topology.start_with(self.1.clone())?;
        let acked = || worker.metrics().of("in").acked;
        until("all are read", || worker.is_over() || acked() == Self::KEYS as u64);
        Ok((worker, totals))
    }
}

#[test]
fn counts_follow_their_keys_to_any_number_of_tasks() -> squall::Result {
    let job = Counting::new();
    for (runs, tasks) in (1..).zip([1, 3, 2]) {
        let (worker, totals) = job.run(COUNTER, tasks)?;
        assert_eq!(worker.stop()?.doubt(), None);
        let expected = (0..Counting::KEYS).map(|key| row(&format!("\"k{key}\", {runs}")));
        assert_eq!(sorted(totals.take()), sorted(expected.collect()));
    }
    Ok(())
}

#[test]
fn state_that_cannot_follow_its_keys_is_refused() -> squall::Result {
    for (script, cause) in [
        (COUNTER.replace("def divide", "def unused"), "storm.ownKeys(states)"),
        (COUNTER.replace("values[0]", "values[0].upper()"), "is no key of the grouping"),
    ] {
        let job = Counting::new();
        job.run(&script, 2)?.0.stop()?;
        let error = job.run(&script, 1).and_then(|it| it.0.stop()).map(drop).unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
    }
    Ok(())
}

#[test]
fn a_script_that_goes_on_from_a_checkpoint_without_save_makes_the_run_inexact() -> squall::Result {
    let (job, script) = (Counting::new(), COUNTER.replace("def save", "def unused"));
    assert_eq!(job.run(&script, 1)?.0.stop()?.doubt(), None);
    let doubt = job.run(&script, 1)?.0.stop().unwrap_err().downcast::<squall::Inexact>()?.doubt;
    assert!(doubt.starts_with("`count` went on from a checkpoint"), "{doubt}");
    Ok(())
}
