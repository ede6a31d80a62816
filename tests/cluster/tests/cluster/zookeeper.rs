//! The tree as another client sees it. The checks themselves are in `outside.py`.

use std::path::Path;

use squall_drills::{Daemon, Rig, drills, is_alive, until};

/// Runs one of the checks in `outside.py`.
#[track_caller]
pub fn outside(rig: &Rig, check: &str, arguments: &[String]) {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut python = rig.command(0, package.join("../../target/venv/bin/python"));
    python
        .arg(package.join("tests/cluster/outside.py"))
        .arg(rig.zookeeper().to_string())
        .arg(rig.path("credentials"));
    let output =
        python.arg(check).args(arguments).output().expect("`tests/install` makes target/venv");
    assert!(output.status.success(), "{check}: {}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn the_five_paths_hold_what_the_manual_says() {
    let rig = Rig::on_loopback(2, "");
    rig.submitting(&["--workers", "2"], &["--complain"], |arguments| rig.squall(arguments));
    until("there are errors and statistics", || {
        rig.status().components[0].failed > 0
            && rig.squall(&["errors", "numbers"]).contains("refused")
    });
    outside(&rig, "five_paths", &rig.pids().iter().map(u32::to_string).collect::<Vec<_>>());
    rig.squall(&["kill", "numbers", "-w", "0"]);
    outside(&rig, "nothing_left", &[]);
}

#[test]
fn each_role_reaches_only_what_is_its_own() {
    let mut rig = Rig::on_loopback(1, "");
    rig.submit(&[], &[]);
    rig.submitting(&["--name", "other"], &[], |arguments| rig.squall(arguments));
    outside(&rig, "roles", &[]);
}

#[test]
fn writes_do_not_grow_with_tasks_or_tuples() {
    let mut rig = Rig::on_loopback(2, "");
    drills::begin(&mut rig);
    rig.squall(&["rebalance", "numbers", "-e", "the relay=60", "-e", "sink=60"]);
    rig.arrivals.flow();
    outside(&rig, "one_write_per_worker_and_second", &["2".into()]);
}

#[test]
fn a_node_that_cannot_be_read_is_not_taken_for_a_deletion() {
    let mut rig = Rig::on_loopback(2, "");
    let pids = drills::begin(&mut rig);
    outside(&rig, "garble_for_a_while", &[]);
    assert!(rig.log(Daemon::Supervisor(1)).contains("format version 99"));
    drills::assert_undisturbed(&mut rig, &pids);
}

#[test]
fn a_zookeeper_that_comes_back_empty_stops_no_worker() {
    let mut rig = Rig::on_loopback(2, "");
    let pids = drills::begin(&mut rig);
    rig.kill(Daemon::ZooKeeper);
    std::fs::remove_dir_all(rig.local_dir(Daemon::ZooKeeper)).unwrap();
    rig.start(Daemon::ZooKeeper);
    let logs = rig.local_dir(Daemon::Supervisor(1)).join("supervisor/logs");
    until("a worker has seen the empty tree", || {
        let mut logs =
            logs.read_dir().unwrap().flat_map(|log| std::fs::read_to_string(log?.path()));
        logs.any(|log| log.contains("tree is missing"))
    });
    rig.arrivals.flow();
    assert!(pids.into_iter().all(is_alive));
}
