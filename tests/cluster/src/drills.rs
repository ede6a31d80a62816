//! One fault each. A drill takes a fresh rig with three supervisors, and submits `numbers` on two.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::{Daemon, Rig, Signal, is_alive, signal, until};

/// The default length of a ZooKeeper session.
const SESSION: Duration = Duration::from_secs(6);
/// Longer than any silence that the daemons put up with by default. What has not moved by then
/// never will.
pub const ALL_TIMEOUTS: Duration = Duration::from_secs(11);

/// Submits `numbers` with two workers, and returns their pids.
pub fn begin(rig: &mut Rig) -> Vec<u32> {
    rig.submit(&["--workers", "2"], &[]);
    let pids = rig.pids();
    rig.arrivals.longest_pause();
    pids
}

/// Checks that the first workers still run, and that no tuple ever failed.
pub fn assert_undisturbed(rig: &mut Rig, pids: &[u32]) {
    rig.arrivals.flow();
    assert_eq!(rig.pids(), pids);
    let status = rig.status();
    assert_eq!(status.summary.status, "ACTIVE");
    assert!(status.workers.iter().all(|worker| worker.incarnation == 1));
    assert!(status.components.iter().all(|component| component.failed == 0));
}

fn time(action: impl FnOnce()) -> Duration {
    let began = Instant::now();
    action();
    began.elapsed()
}

/// From starting `squall submit`, upload included, until the first numbers have arrived.
pub fn submit(rig: &mut Rig) -> Duration {
    time(|| rig.submit(&["--workers", "2"], &[]))
}

/// From `kill -9` of a worker until all lost numbers and new ones have arrived: the longer of the
/// times for the worker with the spout and the one without.
pub fn kill_worker(rig: &mut Rig) -> Duration {
    let recovery = begin(rig).into_iter().map(|pid| {
        time(|| {
            signal(pid, Signal::KILL);
            rig.arrivals.flow();
        })
    });
    let longest = recovery.max().unwrap();
    assert!(
        rig.workers().iter().all(|worker| worker.incarnation == 1),
        "it was moved and not restarted"
    );
    longest
}

/// From SIGSTOP of a worker until all numbers have arrived again. It is replaced exactly once.
pub fn freeze_worker(rig: &mut Rig) -> Duration {
    let before = begin(rig);
    let recovery = time(|| {
        signal(before[1], Signal::STOP);
        until("it is killed", || !is_alive(before[1]));
        rig.arrivals.flow();
    });
    let after = rig.pids();
    assert_eq!(after[0], before[0]);
    sleep(ALL_TIMEOUTS.saturating_sub(recovery));
    assert_eq!(rig.pids(), after);
    let replaced = &rig.workers()[1];
    assert_eq!((replaced.incarnation, replaced.deaths), (1, 1));
    recovery
}

/// From the death of all processes of the spout's host until all numbers have arrived again. When
/// the host is back, it runs nothing of what has moved.
pub fn lose_host(rig: &mut Rig) -> Duration {
    let before = begin(rig);
    let host = rig.host_of(&rig.workers()[0]);
    let recovery = time(|| {
        rig.kill(Daemon::Supervisor(host));
        signal(before[0], Signal::KILL);
        rig.arrivals.flow();
    });
    let after = rig.pids();
    assert!(after[1] == before[1] && rig.host_of(&rig.workers()[0]) != host);
    rig.start(Daemon::Supervisor(host));
    let topologies = rig.local_dir(Daemon::Supervisor(host)).join("supervisor/topologies");
    until("the host has cleared the topology away", || topologies.read_dir().unwrap().count() == 0);
    assert_eq!(rig.log(Daemon::Supervisor(host)).matches("started the worker").count(), 1);
    assert_eq!(rig.pids(), after);
    recovery
}

/// From cutting off a host, whose processes live on, until all numbers have arrived again. When it
/// is back its worker exits. This needs [`Rig::across_hosts`].
pub fn cut_off_host(rig: &mut Rig) -> Duration {
    let before = begin(rig);
    let host = rig.host_of(&rig.workers()[1]);
    let recovery = time(|| {
        rig.set_connected(host, false);
        rig.arrivals.flow();
    });
    let after = rig.pids();
    assert!(after[0] == before[0] && after[1] != before[1] && is_alive(before[1]));
    rig.set_connected(host, true);
    until("the replaced worker exits", || !is_alive(before[1]));
    rig.await_supervisors(3);
    rig.arrivals.flow();
    assert_eq!(rig.pids(), after);
    recovery
}

/// From cutting off the host that has the spout and the leaders of both nimbus and ZooKeeper, until
/// all numbers have arrived again. This needs [`Rig::as_in_the_manual`].
pub fn cut_off_leaders(rig: &mut Rig) -> Duration {
    let before = begin(rig);
    start_standby(rig);
    assert!(rig.host_of(&rig.workers()[0]) == 1 && rig.log(Daemon::Member(1)).contains("LEADING"));
    let recovery = time(|| {
        rig.set_connected(1, false);
        rig.arrivals.flow();
    });
    let after = rig.pids();
    assert!(after[0] != before[0] && after[1] == before[1]);
    rig.set_connected(1, true);
    until("the replaced worker exits", || !is_alive(before[0]));
    until("the old leader stands by", || {
        rig.nimbus_ports() == [1, 0].map(|it| rig.nimbus(it).port)
    });
    rig.arrivals.flow();
    assert_eq!(rig.pids(), after);
    recovery
}

/// The longest pause while a supervisor is killed and started again. It adopts its worker.
pub fn restart_supervisor(rig: &mut Rig) -> Duration {
    let pids = begin(rig);
    let supervisor = Daemon::Supervisor(rig.host_of(&rig.workers()[0]));
    rig.kill(supervisor);
    rig.arrivals.flow();
    rig.start(supervisor);
    sleep(ALL_TIMEOUTS);
    assert_undisturbed(rig, &pids);
    let pause = rig.arrivals.longest_pause();
    // Only a supervisor that has really adopted it notices its death.
    signal(pids[0], Signal::KILL);
    rig.arrivals.flow();
    until("the death is reported", || rig.workers()[0].deaths == 1);
    pause
}

/// From `kill -9` of the leading nimbus until another answers as the leader.
pub fn kill_leader(rig: &mut Rig) -> Duration {
    let pids = begin(rig);
    start_standby(rig);
    let takeover = time(|| {
        rig.kill(Daemon::Nimbus(0));
        until("the standby leads", || rig.nimbus_ports() == [rig.nimbus(1).port]);
    });
    sleep(ALL_TIMEOUTS);
    assert_undisturbed(rig, &pids);
    takeover
}

/// Starts a second nimbus, and waits until it has its copy of the job.
pub fn start_standby(rig: &mut Rig) {
    rig.start(Daemon::Nimbus(1));
    until("the standby has the artifact", || has_artifact(rig, Daemon::Nimbus(1)));
}

fn has_artifact(rig: &Rig, nimbus: Daemon) -> bool {
    let mut files =
        rig.local_dir(nimbus).join("nimbus/artifacts").read_dir().into_iter().flatten().flatten();
    files.any(|file| file.file_name().len() == 64)
}

/// The longest pause while ZooKeeper is down for three sessions, and after it is back.
pub fn stop_zookeeper(rig: &mut Rig) -> Duration {
    let pids = begin(rig);
    rig.kill(Daemon::ZooKeeper);
    sleep(3 * SESSION);
    rig.arrivals.flow();
    rig.start(Daemon::ZooKeeper);
    rig.await_supervisors(3);
    sleep(ALL_TIMEOUTS);
    rig.await_supervisors(3);
    assert_undisturbed(rig, &pids);
    rig.arrivals.longest_pause()
}

/// From starting the only nimbus on an empty disk until it has the job back. A host that never had
/// the job can then run it.
pub fn wipe_nimbus(rig: &mut Rig) -> Duration {
    let (pids, nimbus) = (begin(rig), Daemon::Nimbus(0));
    rig.kill(nimbus);
    std::fs::remove_dir_all(rig.local_dir(nimbus)).unwrap();
    let recovery = time(|| {
        rig.start(nimbus);
        until("nimbus has the artifact again", || has_artifact(rig, nimbus));
    });
    assert_undisturbed(rig, &pids);
    rig.squall(&["rebalance", "numbers", "-n", "3"]);
    rig.arrivals.flow();
    assert_eq!(
        rig.workers().iter().map(|worker| rig.host_of(worker)).collect::<Vec<_>>(),
        [1, 2, 3]
    );
    recovery
}
