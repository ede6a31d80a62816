//! `squall profile`, and with it the way in which nimbus asks live workers.

use std::fs;
use std::process::Stdio;

use squall_drills::{Daemon, Rig, binary, until};

fn is_sampled(pid: u32) -> bool {
    let mut threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    threads.any(|it| fs::read(it.path().join("comm")).is_ok_and(|name| name == b"profiler\n"))
}

#[test]
fn a_running_topology_is_profiled_and_left_as_it_was() {
    let mut rig = Rig::on_loopback(2, "");
    rig.submit(&["--workers", "2"], &[]);
    let (pids, file) = (rig.pids(), rig.path("numbers.svg"));
    let profile = ["profile", "numbers", "-o", file.to_str().unwrap()];
    let with = |more: &[&'static str]| [&profile, more].concat();

    // Whoever gives up ends the sampling. Until then nobody else can have it.
    let mut command = rig.command(0, binary("squall"));
    let mut patient = command.args(with(&["--for", "600"])).stderr(Stdio::null()).spawn().unwrap();
    until("both workers are sampled", || pids.iter().copied().all(is_sampled));
    rig.refused(&with(&["--for", "1"]), "being profiled already");
    patient.kill().unwrap();
    patient.wait().unwrap();
    until("the sampling has ended", || !pids.iter().copied().any(is_sampled));

    // A supervisor that has adopted its worker reaches it too.
    rig.kill(Daemon::Supervisor(1));
    rig.refused(&with(&["--for", "1"]), "");
    assert!(!file.exists());
    rig.start(Daemon::Supervisor(1));
    until("it has been drawn", || rig.attempt(&with(&["--for", "0.1"])).status.success());

    // The call that hangs began before the profile.
    fs::write(rig.path("hang"), "").unwrap();
    until("a task hangs", || !rig.path("hang").exists());
    rig.squall(&with(&["--for", "1"]));
    let svg = fs::read_to_string(&file).unwrap();
    for frame in ["bolt the relay", "numbers::Relay::hang_if_told_to", "[waiting]", "[idle]"] {
        assert!(svg.contains(&format!("<title>{frame} (")), "{frame} is not in {svg}");
    }
    assert_eq!(rig.pids(), pids);

    rig.refused(&with(&["--worker", "2"]), "has no worker 2");
    rig.refused(&["profile", "letters", "-o", profile[3]], "squall list");
    assert_eq!(rig.attempt(&with(&["--for", "601"])).status.code(), Some(2));
}
