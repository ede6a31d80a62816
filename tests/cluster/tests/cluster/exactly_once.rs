//! Whatever is killed, and whenever, state and committed output are those of a batch computation.

use std::fs;
use std::time::Duration;

use squall_drills::{Daemon, Rig, Signal, is_alive, signal, until};

use crate::tally::{Tally, status, workers};

fn cluster(settings: &str) -> (Tally, Rig) {
    let tally = Tally::new();
    let store = tally.path("state");
    fs::create_dir(&store).unwrap();
    (tally, Rig::on_loopback(2, &format!("squall.state.store: {store:?}\n{settings}")))
}

#[test]
fn on_this_machine_through_kills_and_rescaling() {
    let mut tally = Tally::new();
    let store = format!("-ctopology.state.store={}", tally.path("state").display());
    let mut run = tally.start(&[&store]);
    for (tasks, end) in [("5", Signal::KILL), ("3", Signal::TERM)] {
        tally.harass(|| run.workers());
        tally.expect_counts();
        tally.feed(2000);
        std::thread::sleep(Duration::from_millis(tally.random.u64(..50)));
        run.signal(end);
        if end == Signal::TERM {
            run.ends(0, "the same command resumes");
        } else {
            drop(run);
        }
        run = tally.start(&[&store, "--resume", "--tasks", tasks]);
    }
    tally.harass(|| run.workers());
    tally.end_input();
    run.ends(0, "resuming");
    tally.expect_all();
    assert!(!tally.path("state/tally").exists());
}

#[test]
fn on_this_machine_through_a_kill_at_the_end_of_the_input() {
    for trap in ["die-saving", "die-committing"] {
        let mut tally = Tally::new();
        tally.feed(3000);
        tally.end_input();
        fs::write(tally.path(trap), "").unwrap();
        // So the checkpoint that it dies in is the last.
        tally.start(&["-ctopology.state.checkpoint.interval.ms=1000000"]).ends(0, "has died");
        tally.expect_all();
    }
}

#[test]
fn on_a_cluster_through_kills_and_rescaling() {
    let (mut tally, rig) = cluster("blacklist.scheduler.tolerance.count: 100");
    tally.submit(&rig, &[]);
    for tasks in [5, 3] {
        tally.harass(|| workers(&rig));
        tally.feed(2000);
        rig.squall(&[
            "rebalance",
            "tally",
            &format!("-ecount={tasks}"),
            &format!("-ewindow={tasks}"),
        ]);
    }
    tally.harass(|| workers(&rig));
    tally.end_input();
    tally.expect_all();
    let kept = fs::read_dir(status(&rig).state_location.unwrap()).unwrap().count();
    assert!(kept < 40, "{kept} objects were not pruned");
}

#[test]
fn a_replaced_worker_cannot_commit_and_a_lost_zookeeper_only_delays_commits() {
    let (mut tally, mut rig) = cluster("");
    tally.submit(&rig, &[]);
    tally.feed(3000);
    tally.expect_counts();

    let before = workers(&rig);
    rig.kill(Daemon::ZooKeeper);
    for _ in 0..3 {
        tally.feed(3000);
        tally.await_emitted();
    }
    assert_eq!(tally.output("count").len(), 3000);
    rig.start(Daemon::ZooKeeper);
    tally.expect_counts();
    rig.await_supervisors(2);
    assert_eq!(workers(&rig), before);
    assert!(!rig.squall(&["logs", "tally"]).contains("rolling back"));

    // The first worker is frozen while it waits to commit, and wakes up replaced.
    let host = rig.host_of(&status(&rig).workers[0]);
    rig.kill(Daemon::ZooKeeper);
    tally.feed(3000);
    tally.await_emitted();
    signal(before[0], Signal::STOP);
    rig.kill(Daemon::Supervisor(host));
    rig.start(Daemon::ZooKeeper);
    tally.feed(3000);
    tally.expect_counts();
    tally.feed(3000);
    signal(before[0], Signal::CONT);
    until("it has left", || !is_alive(before[0]));
    tally.end_input();
    tally.expect_all();
}

#[test]
fn state_follows_a_replacement_and_is_resumed_only_when_asked() {
    let (mut tally, rig) = cluster("");
    let refused = |tally: &Tally, options: &[&str], own: &[&str], why: &str| {
        tally.submitting(options, own, |arguments| rig.refused(arguments, why));
    };
    refused(&tally, &["--resume"], &[], "no such checkpoint");
    refused(&tally, &["-ctopology.state.store=here"], &[], "absolute path");
    // Only a spout that comes to rest gets a checkpoint.
    let seldom = "-ctopology.state.checkpoint.interval.ms=1000000";
    tally.submit(&rig, &[seldom]);
    tally.feed(3000);
    tally.await_emitted();

    refused(&tally, &["--replace"], &["--retyped"], "it was saved as u64");
    refused(&tally, &["--replace", "-ctopology.state.store=/other"], &[], "cannot move");
    tally.feed(3000);
    tally.submitting(&["--replace", seldom], &["--tasks=3"], |arguments| rig.squall(arguments));
    tally.feed(3000);
    tally.await_emitted();
    let id = status(&rig).summary.id;
    rig.squall(&["kill", "tally"]);
    tally.assert_counts();

    let mut other = Tally::new();
    other.feed(1000);
    other.submit(&rig, &[]);
    other.expect_counts();
    rig.squall(&["kill", "tally"]);

    tally.submit(&rig, &[&format!("--resume={id}")]);
    tally.feed(3000);
    tally.end_input();
    tally.expect_all();
}

#[test]
fn a_cluster_with_nowhere_to_keep_state_refuses_it() {
    let (tally, rig) = (Tally::new(), Rig::on_loopback(1, ""));
    tally.submitting(&[], &[], |arguments| rig.refused(arguments, "nowhere safe"));
    let unmounted = format!("-ctopology.state.store={}", rig.path("unmounted").display());
    tally.submitting(&[&unmounted], &[], |it| rig.refused(it, "this host has no folder"));
}
