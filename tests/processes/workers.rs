//! Several workers: what passes between them, and what happens when one dies or stops.

use std::collections::HashSet;
use std::thread::sleep;
use std::time::Duration;

use crate::job::*;

/// Kills workers other than the spout's at random moments, of which many fall into a start-up.
fn every_number_passes_a_diamond(workers: usize, kills: usize) {
    let (mut random, mut lives) = (seeded(), vec![0; workers]);
    let mut job =
        Job::start(&format!("--workers {workers} -c topology.replay.max.tries=1 diamond"));
    for kill in 1..=kills {
        let victim = random.usize(1..workers);
        let process = job.worker(victim, lives[victim]);
        let most_us = 1 << random.u32(10..18);
        sleep(Duration::from_micros(random.u64(..most_us)));
        process.signal(SIGKILL);
        lives[victim] += 1;
        if kill % 10 == 0 {
            job.worker(victim, lives[victim]);
            let before = job.out().len();
            wait_until(|| job.out().len() > before + 5000);
        }
    }
    job.process().signal(SIGTERM);
    let emitted: usize = job.exits(3).said("emitted")[0].parse().unwrap();
    for path in ["left", "right", "combined"] {
        let arrived = HashSet::<String>::from_iter(job.said(path));
        assert_eq!((0..emitted).find(|n| !arrived.contains(&n.to_string())), None, "{path}");
    }
}

#[test]
fn every_number_passes_a_diamond_on_two_workers_through_50_kills() {
    every_number_passes_a_diamond(2, 50);
}

#[test]
fn every_number_passes_a_diamond_on_three_workers_through_30_kills() {
    every_number_passes_a_diamond(3, 30);
}

#[test]
fn the_first_tuple_after_a_quiet_peers_restart_arrives() {
    let mut job = Job::start("--workers 2 obey");
    for life in 0..6 {
        job.tell(&format!("life {life}")).worker(1, life).signal(SIGKILL);
        if life % 2 == 0 {
            job.worker(1, life + 1);
        }
    }
    assert_has(&job.tell("the end").end_input().exits(3).err(), "because a worker was lost");
}

#[test]
fn a_tuple_held_by_a_killed_worker_is_replayed_without_a_timeout() {
    let mut job = Job::start("--workers 2 obey");
    job.tell("hold").worker(1, 0).signal(SIGKILL);
    wait_until(|| job.out() == "hold\nhold\n");
}

#[test]
fn a_spout_that_was_held_back_flows_again_once_its_receiver_is_killed() {
    let job = Job::start("--workers 2 diamond");
    for life in 0..3 {
        let before = job.out().len();
        wait_until(|| job.out().len() > before + 5000);
        let receiver = job.worker(1, life);
        receiver.stop();
        wait_until_steady(|| job.out().len());
        receiver.signal(SIGKILL);
    }
}

#[test]
fn a_worker_that_keeps_crashing_fails_the_run() {
    let error = Job::start("--workers 2 obey").write("crash\n").exits(1).err();
    assert_has(&error, "worker 1: it has crashed 5 times in a row (exit status: 9)");
}

#[test]
fn losing_a_worker_with_the_output_of_finish_fails_the_run() {
    let mut job = Job::start("--workers 2 obey");
    job.tell("linger").end_input().wait_for_line("lingering");
    job.worker(0, 0).signal(SIGKILL);
    assert_has(
        &job.exits(1).err(),
        "error: a worker was lost with the output of `finish` on its way",
    );
}

#[test]
fn workers_that_build_different_graphs_stop_and_say_so() {
    let mut job = Job::start("--workers 2 unstable");
    assert_has(&job.exits(1).err(), "it built a different graph from the same job");
    assert_eq!(job.out(), "");
}

#[test]
fn groupings_mean_the_same_from_every_process() {
    let mut job = Job::start("--workers 2 routes");
    let mut fields = job.exits(0).said("fields");
    fields.sort();
    let owners = || [2, 1, 1, 0, 3, 0, 1, 3].into_iter().enumerate();
    let from = |place| owners().map(move |(n, task)| format!("{place} {n} {task}"));
    assert_eq!(fields, Vec::from_iter(from("afar").chain(from("here"))));

    let counts = |bolt| [" here", " afar"].map(|from| job.said(&format!("{bolt}{from}")).len());
    assert_eq!([counts("local"), counts("shuffle")], [[16, 0], [8, 8]]);
}

#[test]
fn memory_levels_off_against_a_stopped_receiver_and_nothing_is_lost() {
    for (bytes, acking) in [(100, 1), (100, 0), (1 << 20, 1), (1 << 20, 0)] {
        let mut job =
            Job::start(&format!("--workers 2 -c topology.acker.executors={acking} flood {bytes}"));
        job.wait_for_line("flowing");
        let (sender, receiver) = (job.worker(0, 0), job.worker(1, 0));
        receiver.stop();
        let peak = wait_until_steady(|| sender.status("VmHWM").unwrap());
        assert!(peak.trim_end_matches(" kB").parse::<u64>().unwrap() < 64 << 10, "{peak}");
        receiver.signal(SIGCONT);
        job.signal_group(SIGINT);
        job.exits(0);
    }
}

#[test]
fn a_tuple_at_the_size_limit_crosses_workers_and_a_larger_one_is_refused() {
    let flood = |flags| Job::start(&format!("--workers 2 -c topology.replay.max.tries=1 {flags}"));
    flood("flood 16777216 3").exits(0);
    flood("-c topology.max.tuple.bytes=20000000 flood 20000000 1").exits(0);
    assert_has(
        &flood("flood 16777217 1").exits(1).err(),
        "a tuple of 16777217 bytes is over the limit of 16777216 (topology.max.tuple.bytes)",
    );
}
