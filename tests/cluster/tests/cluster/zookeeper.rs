//! The tree as another client sees it. The checks themselves are in `outside.py`.

use std::path::Path;

use squall_drills::{Daemon, Rig, drills, until};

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
