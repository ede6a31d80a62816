//! A topology's life, through the commands.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use squall_control::api::Topologies;
use squall_drills::{Daemon, Rig, binary, is_alive, until};

/// A wait that no test sits out: a command that returns has seen the topology drain.
const A_DAY: &str = "86400";

fn listed(rig: &Rig) -> Vec<String> {
    let Topologies { topologies } = rig.report(&["list"]).unwrap();
    topologies.iter().map(|topology| format!("{} {}", topology.name, topology.status)).collect()
}

#[test]
fn submit_pause_resume_and_kill() {
    let mut rig = Rig::on_loopback(2, "");
    assert_eq!(rig.squall(&["list"]), "No topologies running.\n");
    rig.submit(&["--workers", "2"], &[]);
    assert_eq!(listed(&rig), ["numbers ACTIVE"]);
    rig.submitting(&[], &[], |arguments| rig.refused(arguments, "use --replace"));

    rig.squall(&["deactivate", "numbers"]);
    assert_eq!(listed(&rig), ["numbers INACTIVE"]);
    let source = |rig: &Rig| rig.status().components.remove(0);
    until("it has come to rest, with exact counts", || {
        let before = rig.arrivals.reach();
        sleep(Duration::from_millis(1500));
        rig.arrivals.reach() == before && (source(&rig).acked, source(&rig).pending) == (before, 0)
    });
    rig.squall(&["activate", "numbers"]);
    rig.arrivals.flow();

    let pids = rig.pids();
    rig.squall(&["kill", "numbers", "-w", A_DAY]);
    let saved: u64 = fs::read_to_string(rig.path("position")).unwrap().parse().unwrap();
    assert_eq!(saved, rig.arrivals.reach(), "all that was emitted was acked");
    until("the workers are gone", || !pids.iter().copied().any(is_alive));
    rig.refused(&["status", "numbers"], "squall list");
    rig.submit(&[], &[]);
}

#[test]
fn kill_waits_no_longer_than_it_is_told() {
    let rig = Rig::on_loopback(1, "");
    rig.submitting(&[], &["--complain"], |arguments| rig.squall(arguments));
    until("tuples are pending for good", || rig.status().components[0].pending > 0);
    rig.squall(&["kill", "numbers", "-w", "1"]);
    assert!(rig.log(Daemon::Nimbus(0)).contains("before it had drained"));
}

#[test]
fn rebalance_changes_workers_and_tasks_in_both_directions() {
    let mut rig = Rig::on_loopback(2, "");
    rig.submit(&[], &[]);
    for (workers, relays, sinks) in [(4, 7, 5), (2, 1, 3)] {
        let [n, relay, sink] =
            [workers.to_string(), format!("the relay={relays}"), format!("sink={sinks}")];
        rig.squall(&["rebalance", "numbers", "-w", A_DAY, "-n", &n, "-e", &relay, "-e", &sink]);
        rig.arrivals.flow();
        let status = rig.status();
        assert_eq!(
            status.components.iter().map(|component| component.tasks).collect::<Vec<_>>(),
            [1, relays, sinks]
        );
        assert_eq!(status.workers.len(), workers);
    }
    let pids = rig.pids();
    rig.refused(&["rebalance", "numbers", "-e", "snik=2"], "no component \"snik\"");
    rig.refused(&["rebalance", "numbers", "-e", "sink=0"], "at least one task");
    rig.refused(&["rebalance", "numbers", "-e", "sink=5000"], "grouped by key");
    rig.refused(
        &["rebalance", "numbers", "--workers", "9", "--tasks", "sink=9"],
        "1 more free slot",
    );
    rig.squall(&["deactivate", "numbers"]);
    rig.squall(&["rebalance", "numbers"]);
    assert_eq!((listed(&rig), rig.pids()), (vec!["numbers INACTIVE".into()], pids));
}

#[test]
fn rebalance_changes_settings_and_cores_of_a_renamed_topology() {
    let mut rig = Rig::on_loopback(1, "");
    rig.submit(&["--name", "other"], &[]);
    rig.squall(&["rebalance", "other", "-t", r#"{"mood": "calm"}"#]);
    rig.arrivals.flow();
    let logs = || rig.squall(&["logs", "other"]);
    until("tasks see both", || logs().contains(r#"relaying for other, mood Some("calm")"#));
    let cpu =
        |percent| format!(r#"{{"sink": {{"topology.component.cpu.pcore.percent": {percent}}}}}"#);
    for (flag, value, expected) in [
        ("-t", r#"{"topology.message.timeout.sec": 5}"#, "did you mean"),
        ("-t", r#"{"topology.max.spout.pending": "many"}"#, "cannot be"),
        ("-t", r#"{"topology.workers": 2}"#, "rebalance --workers"),
        ("-r", r#"{"snik": {}}"#, "no component"),
        ("-r", r#"{"sink": {"gpu.count": 1}}"#, "unknown resource gpu.count"),
        ("-r", &cpu(150), "3 free core"),
        ("--cores", "0", "1 to 4096 cores"),
    ] {
        rig.refused(&["rebalance", "other", flag, value], expected);
    }
    // Under a CPU quota a supervisor has no core to give.
    if !squall_control::supervisor::available_cores().unwrap().is_empty() {
        rig.squall(&["rebalance", "other", "-r", &cpu(50)]);
        until("it has started a third time", || logs().matches("worker starts").count() == 3);
    }
}

#[test]
fn a_rebalance_that_loses_its_room_while_it_drains_says_so() {
    let rig = Rig::on_loopback(1, "supervisor.slots.ports: [6700, 6701]");
    rig.submitting(&[], &["--complain"], |arguments| rig.squall(arguments));
    until("tuples are pending for good", || rig.status().components[0].pending > 0);
    std::thread::scope(|scope| {
        let arguments = ["rebalance", "numbers", "--num-workers", "2", "-w", "90"];
        let rig = &rig;
        scope.spawn(move || rig.refused(&arguments, "the cluster lacked 1 more free slot"));
        until("it drains", || listed(rig) == ["numbers REBALANCING"]);
        rig.submitting(&["--name", "other"], &[], |arguments| rig.squall(arguments));
        fs::write(rig.path("relent"), "").unwrap();
    });
}

#[test]
fn a_rebalance_takes_workers_off_a_host_whose_supervisor_was_stopped() {
    let mut rig = Rig::on_loopback(2, "");
    rig.submit(&["--workers", "2"], &[]);
    let before = rig.pids();
    rig.kill(Daemon::Supervisor(rig.host_of(&rig.workers()[1])));
    rig.await_supervisors(1);
    rig.squall(&["rebalance", "numbers", "-w", A_DAY]);
    rig.arrivals.flow();
    until("the worker there exits", || !is_alive(before[1]));
    assert_eq!(rig.pids()[0], before[0]);
}

#[test]
fn replace_swaps_builds_and_keeps_the_old_one_if_the_new_cannot_start() {
    let mut rig = Rig::on_loopback(2, "");
    rig.submit(&["--workers", "2"], &[]);
    let old = rig.pids();
    rig.submitting(&["--replace"], &["--greeting", "absent.txt"], |arguments| {
        rig.refused(arguments, "no greeting in absent.txt")
    });
    rig.arrivals.flow();
    assert_eq!((listed(&rig), rig.pids()), (vec!["numbers ACTIVE".into()], old.clone()));

    rig.submit(&["--replace", "--workers", "3"], &["--build", "second"]);
    assert_eq!(rig.arrivals.builds(), ["first", "second"]);
    assert_eq!(listed(&rig), ["numbers ACTIVE"]);
    until("the old workers are gone", || !old.iter().copied().any(is_alive));
}

#[test]
fn submit_names_what_is_wrong_with_a_job() {
    let rig = Rig::on_loopback(1, "");
    let refused = |options: &[&str], job_arguments: &[&str], expected| {
        rig.submitting(options, job_arguments, |all| rig.refused(all, expected))
    };
    refused(&[], &["--greeting", "absent.txt"], "no greeting in absent.txt");
    refused(&[], &["--fickle"], "different graph");
    refused(&[], &["--no-such-flag"], "--no-such-flag");
    refused(&[], &["--greeting", "Cargo.toml"], "no Cargo.toml: ship it with --resources");
    rig.refused(&["submit", binary("numbers").to_str().unwrap()], "go after `--`");
    refused(&["-c", "topology.wrokers=2"], &[], "did you mean topology.workers");
    refused(&["--name", "../up"], &[], "cannot name a topology");
    refused(&["--resources", "/no/such/folder"], &[], "/no/such/folder");

    let mut foreign = fs::read(binary("numbers")).unwrap()[..64].to_vec();
    foreign[18] = 243;
    for (content, expected) in [
        (&foreign[..], "built for linux-riscv64"),
        (b"MZ", "built for windows"),
        (b"", "not an executable"),
    ] {
        fs::write(rig.path("job"), content).unwrap();
        rig.refused(&["submit", rig.path("job").to_str().unwrap()], expected);
    }
    rig.refused(&["submit", "/bin/true"], "squall::main");
    assert_eq!(listed(&rig), [""; 0]);
}

#[test]
fn a_topology_that_does_not_fit_says_so_and_starts_when_it_does() {
    let mut rig = Rig::on_loopback(1, "supervisor.slots.ports: [6700]");
    let options = ["--workers", "2", "--timeout", "1"];
    rig.submitting(&options, &[], |arguments| {
        rig.refused(arguments, "waiting for 1 more free slot")
    });
    assert!(rig.squall(&["list"]).contains("waiting for 1 more free slot"));
    rig.start(Daemon::Supervisor(2));
    rig.arrivals.flow();
}

#[test]
fn a_port_that_something_else_holds_is_avoided() {
    let mut rig = Rig::on_loopback(2, "");
    let _squatters =
        [1, 2].map(|host| std::net::TcpListener::bind((rig.host(host), 6700)).unwrap());
    rig.submit(&["--workers", "2"], &[]);
    assert!(rig.workers().iter().all(|worker| worker.port != 6700));
}

#[test]
fn resources_reach_the_workers_and_their_logs_reach_the_user() {
    let mut rig = Rig::on_loopback(2, "");
    fs::create_dir_all(rig.path("shipped/a folder")).unwrap();
    fs::write(rig.path("shipped/a folder/hello.txt"), "grüß dich").unwrap();
    let shipped = rig.path("shipped");
    rig.submit(
        &["--workers", "2", "--resources", shipped.to_str().unwrap()],
        &["--greeting", "a folder/hello.txt"],
    );
    let logs = rig.squall(&["logs", "numbers"]);
    assert!(logs.contains("[0] grüß dich\n") && logs.contains("[1] grüß dich\n"), "{logs}");

    let mut follower = rig
        .command(0, binary("squall"))
        .args(["logs", "numbers", "-f", "--worker", "1"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut greetings = BufReader::new(follower.stdout.take().unwrap())
        .lines()
        .filter(|line| line.as_ref().unwrap().contains("grüß"));
    assert!(greetings.next().is_some());
    squall_drills::signal(rig.pids()[1], squall_drills::Signal::KILL);
    assert!(greetings.next().is_some(), "the restarted worker greets again");
    rig.squall(&["kill", "numbers"]);
    assert!(greetings.next().is_none() && follower.wait().unwrap().success());
}
