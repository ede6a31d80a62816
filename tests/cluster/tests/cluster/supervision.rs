//! What a supervisor does for its host.

use std::fs;
use std::path::{Path, PathBuf};

use squall_control::api::Errors;
use squall_drills::{Daemon, Rig, Signal, drills, is_alive, parent_of, signal, until};

const SUPERVISOR: Daemon = Daemon::Supervisor(1);

fn files_in(directory: &Path) -> Vec<PathBuf> {
    let paths = directory.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

/// Those that were started in these ways.
fn strays_by(rig: &Rig, ways: &[&str]) -> Vec<u32> {
    let noted: String =
        ways.iter().flat_map(|way| fs::read_to_string(rig.path(format!("strays-{way}")))).collect();
    let pids: Vec<_> = noted.lines().map(|pid| pid.parse().unwrap()).collect();
    assert!(pids.len() == 2 * ways.len() && pids.iter().copied().all(is_alive));
    pids
}

fn strays(rig: &Rig) -> Vec<u32> {
    strays_by(rig, &["setsid", "env -i", "setsid env -i"])
}

#[test]
fn nothing_outlives_its_topology() {
    let mut rig = Rig::on_loopback(1, "");
    rig.submit(&["--workers", "2"], &["--strays"]);
    let (workers, strays) = (rig.pids(), strays(&rig));
    // This one cannot clear up after itself.
    signal(workers[1], Signal::STOP);
    rig.squall(&["kill", "numbers", "-w", "0"]);
    until("every process is gone", || !workers.iter().chain(&strays).copied().any(is_alive));
    let home = rig.local_dir(SUPERVISOR).join("supervisor");
    until("its files are gone", || {
        ["artifacts", "topologies"].iter().all(|folder| files_in(&home.join(folder)).is_empty())
    });
}

#[test]
fn nothing_outlives_its_topology_without_a_supervisor_either() {
    let mut rig = Rig::on_loopback(1, "");
    rig.submit(&[], &["--strays"]);
    let processes = [rig.pids(), strays(&rig)].concat();
    let too_early = rig.as_daemon(SUPERVISOR, "kill-workers").output().unwrap();
    assert!(String::from_utf8_lossy(&too_early.stderr).contains("has to be stopped first"));
    rig.kill(SUPERVISOR);
    rig.squall(&["kill", "numbers"]);
    until("every process is gone", || !processes.iter().copied().any(is_alive));
}

#[test]
fn nothing_outlives_a_killed_worker_even_without_a_supervisor() {
    let mut rig = Rig::on_loopback(1, "");
    rig.submit(&[], &["--strays"]);
    let (worker, strays) = (rig.pids()[0], strays(&rig));
    rig.kill(SUPERVISOR);
    let warden = parent_of(worker).unwrap();
    signal(worker, Signal::KILL);
    until("every process is gone", || !is_alive(warden) && !strays.iter().copied().any(is_alive));
}

#[test]
fn a_worker_whose_warden_is_killed_is_cleared_away_and_restarted() {
    let mut rig = Rig::on_loopback(1, "");
    rig.submit(&[], &["--strays"]);
    let marked = [rig.pids(), strays_by(&rig, &["setsid", "env -i"])].concat();
    strays_by(&rig, &["setsid env -i"]).into_iter().for_each(|pid| signal(pid, Signal::KILL));
    signal(parent_of(marked[0]).unwrap(), Signal::KILL);
    until("every process is gone", || !marked.iter().copied().any(is_alive));
    rig.arrivals.flow();
}

#[test]
fn it_starts_whatever_has_happened_to_its_files() {
    // Some of this damage costs the worker its life, which is no reason to move it here.
    let mut rig = Rig::on_loopback(1, "blacklist.scheduler.tolerance.count: 100");
    rig.submit(&[], &[]);
    let home = rig.local_dir(SUPERVISOR).join("supervisor");
    let truncate = |path: &Path| fs::write(path, "").unwrap();
    let zero = |path: &Path| fs::write(path, [0; 300]).unwrap();
    let delete = |path: &Path| fs::remove_file(path).unwrap();
    for damage in [truncate, zero, delete] {
        for name in ["assignments.json", "launch.json", "heartbeat"] {
            let before = rig.pids();
            rig.kill(SUPERVISOR);
            let logged = rig.log(SUPERVISOR).len();
            let file = files_in(&home).into_iter().find(|path| path.ends_with(name)).unwrap();
            damage(&file);
            // What a heartbeat file holds does not matter, only that it is there.
            let (matters, is_fatal) =
                (name != "heartbeat" || !file.exists(), name == "heartbeat" && !file.exists());
            rig.start(SUPERVISOR);
            until("it has looked at its files", || {
                rig.log(SUPERVISOR)[logged..].contains(if matters { name } else { "adopted" })
            });
            until("it has its assignments again", || {
                fs::read(home.join("assignments.json")).is_ok_and(|json| json.starts_with(b"{"))
            });
            rig.arrivals.flow();
            until("only a lost heartbeat costs a restart", || (rig.pids() != before) == is_fatal);
        }
    }
}

#[test]
fn a_damaged_artifact_is_fetched_again() {
    let mut rig = Rig::on_loopback(1, "");
    rig.submit(&[], &[]);
    let worker = rig.pids()[0];
    rig.kill(SUPERVISOR);
    signal(worker, Signal::KILL);
    let artifact = files_in(&rig.local_dir(SUPERVISOR).join("supervisor/artifacts")).remove(0);
    fs::remove_file(&artifact).and_then(|()| fs::write(&artifact, "half")).unwrap();
    rig.start(SUPERVISOR);
    rig.arrivals.flow();
    assert!(rig.log(SUPERVISOR).contains(&format!("{} is damaged", artifact.display())));
}

#[test]
fn a_worker_with_a_stuck_bolt_is_restarted() {
    let mut rig = Rig::on_loopback(1, "");
    rig.submit(&["-c", "topology.message.timeout.secs=2"], &[]);
    let stuck = rig.pids()[0];
    fs::write(rig.path("hang"), "").unwrap();
    until("the worker is killed", || !is_alive(stuck));
    rig.arrivals.flow();
    let errors = rig.squall(&["errors", "numbers"]);
    assert!(errors.contains("the relay") && errors.contains("stuck"), "{errors}");
}

#[test]
fn a_restarted_worker_that_hangs_in_prepare_is_restarted_again() {
    let mut rig = Rig::on_loopback(1, "");
    rig.submit(&[], &[]);
    let worker = rig.pids()[0];
    // Only from now on, and only for the supervisor, so that a busy machine fails no submission.
    rig.kill(SUPERVISOR);
    let settings = fs::read_to_string(rig.path("cluster.yaml")).unwrap();
    fs::write(rig.path("cluster.yaml"), settings + "nimbus.task.launch.secs: 2").unwrap();
    fs::write(rig.path("hang-in-prepare"), "").unwrap();
    signal(worker, Signal::KILL);
    rig.start(SUPERVISOR);
    until("it is found out", || rig.squall(&["errors", "numbers"]).contains("launch timeout"));
    rig.arrivals.flow();
}

#[test]
fn endless_errors_fill_neither_the_disk_nor_zookeeper() {
    let mut rig = Rig::on_loopback(1, "logviewer.max.per.worker.logs.size.mb: 1");
    let replay_fast = "-ctopology.replay.max.backoff.secs=0.01";
    rig.submitting(&["--workers", "3", replay_fast], &["--complain"], |arguments| {
        rig.squall(arguments)
    });
    until("many times the limit has been logged", || rig.status().components[0].failed > 8000);
    let errors = || {
        rig.report::<Errors>(&["errors", "numbers"])
            .unwrap()
            .component_errors
            .remove("the relay")
            .unwrap()
    };
    let first = errors()[0].error_time;
    until("later errors have pushed out earlier ones", || errors()[0].error_time > first + 5);
    crate::zookeeper::outside(&rig, "only_the_last_ten_errors", &[]);
    assert!(rig.squall(&["errors", "numbers"]).contains("is \\u{1b}[31mrefused"));

    let as_storm: serde_json::Value =
        serde_json::from_str(&rig.squall(&["get-errors", "numbers"])).unwrap();
    assert!(as_storm["Comp-Errors"]["the relay"].as_str().unwrap().contains("refused"));

    rig.kill(SUPERVISOR);
    let (logs, failed) =
        (rig.local_dir(SUPERVISOR).join("supervisor/logs"), rig.status().components[0].failed);
    until("as much again is logged, within the limit, with no supervisor", || {
        assert!(files_in(&logs).iter().flat_map(fs::metadata).all(|log| log.len() <= 1 << 19));
        rig.status().components[0].failed > failed + 4000
    });
    assert!(files_in(&logs).len() <= 6);
}

#[test]
fn a_full_disk_stops_neither_tuples_nor_the_supervisor() {
    let mut rig = Rig::on_loopback(0, "");
    let home = rig.local_dir(SUPERVISOR);
    if !rig.mount(&home) {
        return crate::skip("mounting a file system");
    }
    rig.start(SUPERVISOR);
    let pids = drills::begin(&mut rig);
    rig.set_full(&home, true);
    rig.squall(&["deactivate", "numbers"]);
    rig.squall(&["activate", "numbers"]);
    std::thread::sleep(drills::ALL_TIMEOUTS);
    drills::assert_undisturbed(&mut rig, &pids);
    assert!(rig.log(SUPERVISOR).contains("No space left"));
    // A dead worker's files make room for its successor's.
    signal(pids[1], Signal::KILL);
    rig.arrivals.flow();
    rig.squall(&["kill", "numbers"]);
    until("the workers are gone", || !is_alive(pids[0]));
}

#[test]
fn workers_get_their_own_cores_and_share_when_those_run_out() {
    let mut rig = Rig::on_loopback(1, "");
    rig.submit(&["--workers", "2"], &[]);
    let own: Vec<_> =
        squall_control::supervisor::available_cores().unwrap().into_iter().take(1).collect();
    let workers = rig.workers();
    assert_eq!([&workers[0].cores, &workers[1].cores], [&Some(own.clone()), &Some(Vec::new())]);
    assert!(
        rig.log(SUPERVISOR).contains("shares cores")
            && rig.squall(&["status", "numbers"]).contains("shared")
    );
    let threads = fs::read_dir(format!("/proc/{}/task", workers[0].pid.unwrap())).unwrap();
    let statuses: String = threads
        .flat_map(|thread| fs::read_to_string(thread.unwrap().path().join("status")))
        .collect();
    assert!(own.iter().all(|core| statuses.contains(&format!("Cpus_allowed_list:\t{core}\n"))));
}
