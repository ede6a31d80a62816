//! How a job stops, and that it leaves nothing behind.

use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use crate::job::*;

/// A running job's workers and their folder.
struct Traces(Vec<Process>, PathBuf);

impl Traces {
    fn of(job: &Job) -> Self {
        let workers = vec![job.worker(0, 0), job.worker(1, 0)];
        let folder = workers[0].sockets();
        assert!(folder.is_dir());
        Self(workers, folder)
    }

    fn are_gone(&self) -> bool {
        self.0.iter().all(|worker| worker.has_ended()) && !self.1.exists()
    }
}

#[test]
fn one_signal_drains_finishes_and_cleans_up() {
    let ways: [fn(&Job); 3] = [
        |job| job.signal_group(SIGINT),
        |job| job.signal_group(SIGTERM),
        |job| job.process().signal(SIGTERM),
    ];
    for workers in [1, 2] {
        for signal in ways {
            let mut job = Job::start(&format!("--workers {workers} obey"));
            signal(job.tell("hello"));
            assert_eq!(job.exits(0).out(), "hello\nfinish\ncleanup\n");
        }
    }
}

#[test]
fn a_signal_to_one_worker_stops_the_whole_run() {
    let mut job = Job::start("--workers 2 obey");
    job.tell("hello").worker(1, 0).signal(SIGTERM);
    assert_eq!(job.exits(0).out(), "hello\nfinish\ncleanup\n");
}

#[test]
fn a_second_signal_stops_at_once() {
    for (workers, signal) in [(1, SIGINT), (1, SIGTERM), (2, SIGINT), (2, SIGTERM)] {
        let mut job = Job::start(&format!("--workers {workers} obey"));
        job.tell("hold").signal_group(signal);
        wait_until(|| job.err().contains("a second signal stops at once"));
        let traces = (workers > 1).then(|| Traces::of(&job));
        job.signal_group(signal);
        assert_eq!(job.exits(1).out(), "hold\n");
        wait_until(|| traces.iter().all(Traces::are_gone));
    }
}

#[test]
fn a_drain_that_misses_its_deadline_fails_and_still_cleans_up() {
    for workers in [1, 2] {
        let mut job =
            Job::start(&format!("--workers {workers} -c topology.drain.timeout.secs=0.2 obey"));
        job.tell("hold").signal_group(SIGINT);
        assert_has(&job.exits(1).err(), "(topology.drain.timeout.secs), with 1 record pending");
        assert_eq!(job.out(), "hold\ncleanup\n");
    }
}

#[test]
fn a_run_that_ends_has_left_nothing_behind() {
    let mut job = Job::start("--workers 2 obey");
    let traces = Traces::of(job.tell("hello"));
    job.end_input().exits(0);
    assert!(traces.are_gone());
}

#[test]
fn a_stopped_worker_does_not_outlast_the_drains_deadline() {
    let mut job = Job::start("--workers 2 -c topology.drain.timeout.secs=0.2 obey");
    let traces = Traces::of(job.tell("hello"));
    traces.0[1].stop();
    job.signal_group(SIGINT);
    job.exits(1);
    assert!(traces.are_gone());
}

#[test]
fn a_killed_parent_leaves_nothing_behind_even_if_its_workers_are_stopped() {
    for stopped in 0..=2 {
        let mut job = Job::start("--workers 2 obey");
        let traces = Traces::of(job.tell("hello"));
        traces.0[..stopped].iter().for_each(|worker| worker.stop());
        job.process().signal(SIGKILL);
        wait_until(|| traces.are_gone());
    }
}

#[test]
fn a_hang_up_leaves_nothing_behind() {
    let mut job = Job::start("--workers 2 obey");
    let traces = Traces::of(job.tell("hello"));
    job.signal_group(SIGHUP);
    job.exit_code();
    wait_until(|| traces.are_gone());
}

#[test]
fn a_signal_at_any_moment_of_the_start_leaves_nothing_behind() {
    let mut random = seeded();
    for signal in [SIGKILL, SIGINT].repeat(15) {
        let mut job = Job::start("--workers 2 obey");
        let traces = Traces::of(&job);
        sleep(Duration::from_micros(random.u64(..10_000)));
        match signal {
            SIGKILL => job.process().signal(signal),
            _ => job.signal_group(signal),
        }
        // A worker may die of the signal before it can handle it.
        assert!(matches!(job.exit_code(), None | Some(0 | 3)));
        wait_until(|| traces.are_gone());
    }
}
