use std::sync::Arc;

use squall::testing::{Collected, collect};
use squall::{
    Count, FileSink, IterSpout, Script, ShellBolt, ShellSpout, Text, Topology, Values, keys,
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
    let passed = topology.bolt("pass", move || ShellBolt::<Values>::new(&script)).shuffle(from);
    collect(&Count::by([0]).combined(topology, "count", &passed).tasks(2), "totals")
}

#[test]
fn scripts_that_keep_nothing_need_no_change() {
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
