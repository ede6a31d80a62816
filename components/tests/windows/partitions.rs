//! Each partition of a spout's input has an event time of its own.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Instant;
use std::{fs, thread};

use squall_components::{FileSpout, Window, Windowed};
use squall_dataplane::testing::{Collected, Simulation, collect};
use squall_dataplane::{
    Bolt, Held, Input, Next, Output, Result, Spout, SpoutOutput, Stream, Supply, Topology, keys,
};

use crate::ms;

enum Step {
    Emit(u32, i64),
    Report(u32, Supply),
}

use Step::*;

/// Does what the test says.
#[derive(Clone, Default)]
struct Told(Arc<Mutex<VecDeque<Step>>>);

impl Spout for Told {
    type Out = i64;
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        match self.0.lock().unwrap().pop_front() {
            Some(Emit(partition, time)) => {
                out.read_from(partition);
                out.emit((), time);
            }
            Some(Report(partition, supply)) => out.report_partition(partition, supply),
            None => return Ok(Next::At(out.now() + ms(100))),
        }
        Ok(Next::More)
    }
}

/// Emits each tuple some time after its `execute`, as a script does.
#[derive(Default)]
struct Later(Vec<(Held, i64)>);

impl Bolt for Later {
    type In = i64;
    type Out = i64;

    fn execute(&mut self, time: Input<i64>, out: &mut Output<i64>) -> Result {
        self.0.push((time.hold(out), *time));
        out.wake_at(out.now() + ms(50));
        Ok(())
    }

    fn wake(&mut self, out: &mut Output<i64>) -> Result {
        for (held, time) in self.0.drain(..) {
            out.anchored_to([&held]).emit(time);
            out.ack(held);
        }
        Ok(())
    }
}

fn count(times: &Stream<i64>) -> Collected<Windowed<(), u64>> {
    let windows = Window::tumbling(ms(10)).over(times).event_time(ms(0), |time| time);
    collect(&windows.count("count"), "out")
}

/// Puts bolts between the spout and the window: `m` for a map, and `l` for a [`Later`].
struct Job(Told, Collected<Windowed<(), u64>>, Simulation);

impl Job {
    fn new(bolts: &str) -> Result<Self> {
        let (mut topology, told) = (Topology::new("test"), Told::default());
        let spout = told.clone();
        let mut times = Stream::clone(&topology.spout("times", move || spout.clone()));
        for (index, kind) in bolts.char_indices() {
            let name = &format!("{kind}{index}");
            times = match kind {
                'm' => Stream::clone(&times.map(name, |time| time)),
                _ => Stream::clone(&topology.bolt(name, Later::default).shuffle(&times)),
            };
        }
        Ok(Self(told, count(&times), Simulation::new(topology)?))
    }

    /// The ends and counts of the windows that close in so many seconds.
    #[track_caller]
    fn after<const N: usize>(&mut self, steps: [Step; N], seconds: i64) -> Result<Vec<(i64, u64)>> {
        self.0.0.lock().unwrap().extend(steps);
        self.2.advance(ms(seconds * 1000))?;
        assert_eq!(self.2.metrics().total().late, 0);
        Ok(self.1.take().iter().map(|it| (it.end, it.value)).collect())
    }
}

#[test]
fn the_slowest_partition_is_waited_for_while_it_is_behind_and_then_until_it_is_idle() -> Result {
    for bolts in ["", "m", "mmm"] {
        let mut job = Job::new(bolts)?;
        job.after([0, 1, 2].map(|partition| Report(partition, Supply::Behind)), 0)?;
        assert_eq!(job.after([Emit(0, 1), Emit(0, 55), Report(2, Supply::CaughtUp)], 100)?, []);
        assert_eq!(job.after([Emit(1, 2), Emit(1, 12)], 1)?, [(10, 2)]);
        assert_eq!(job.after([Emit(1, 21), Report(1, Supply::CaughtUp)], 20)?, [(20, 1)]);
        assert_eq!(job.after([], 20)?, [(30, 1)]);
        assert_eq!(job.after([Emit(2, 56), Emit(0, 75)], 1)?, []);
        assert_eq!(job.after([Report(2, Supply::Ended)], 1)?, [(60, 2)]);
    }
    Ok(())
}

#[test]
fn behind_a_bolt_that_holds_tuples_time_waits_until_all_partitions_have_caught_up() -> Result {
    for bolts in ["l", "lm", "ml"] {
        let mut job = Job::new(bolts)?;
        job.after([0, 1].map(|partition| Report(partition, Supply::Behind)), 0)?;
        assert_eq!(job.after([Emit(0, 1), Emit(0, 25), Report(0, Supply::CaughtUp)], 100)?, []);
        assert_eq!(job.after([Emit(1, 2)], 1)?, []);
        assert_eq!(job.after([Emit(1, 3), Report(1, Supply::CaughtUp)], 1)?, [(10, 3)]);

        // One that is alone leaves no doubt.
        job.after([Report(0, Supply::Ended), Report(1, Supply::Behind)], 1)?;
        assert_eq!(job.after([Emit(1, 30)], 1)?, [(30, 1)]);
    }
    Ok(())
}

#[test]
fn files_of_the_same_hours_make_nothing_late() -> Result {
    let folder = tempfile::tempdir()?;
    for name in ["a", "b", "c"] {
        let lines = (0..20_000).map(|line| format!("{}\n", line / 100));
        fs::write(folder.path().join(name), String::from_iter(lines))?;
    }
    for (tasks, resumes) in [(1, false), (2, false), (1, true)] {
        let (mut topology, path) = (Topology::new("test"), folder.path().to_owned());
        let spout =
            move || FileSpout::new(path.join("?")).resume(resumes).positions_in(path.join("saved"));
        let counts = count_lines(&topology.spout("lines", spout).tasks(tasks));
        assert_eq!(topology.run()?.total().late, 0);
        assert_eq!(Vec::from_iter(counts.take().iter().map(|it| it.value)), [3000; 20]);
    }

    let (mut topology, path) = (Topology::new("test"), folder.path().join("?"));
    let counts =
        count_lines(&topology.spout("lines", move || FileSpout::new(&path).follow().resume(false)));
    topology.set(keys::IDLE_TIMEOUT, 0.5);
    let (worker, mut closed, began) = (topology.start()?, Vec::new(), Instant::now());
    while closed.len() < 19 && began.elapsed() < ms(60_000) {
        closed.extend(counts.take().iter().map(|it| it.value));
        thread::sleep(ms(5));
    }
    assert_eq!((closed, worker.stop()?.total().late), (vec![3000; 19], 0));
    Ok(())
}

fn count_lines(lines: &Stream<String>) -> Collected<Windowed<(), u64>> {
    count(&lines.map("parse", |line| line.parse().unwrap()).tasks(2))
}
