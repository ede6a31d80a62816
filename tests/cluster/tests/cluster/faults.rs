//! Any one thing may fail, and every number arrives.

use std::thread::sleep;
use std::time::Duration;

use squall_drills::drills::{self, ALL_TIMEOUTS, assert_undisturbed, begin};
use squall_drills::{Daemon, Rig, Signal, is_alive, signal, until};

use crate::doors;

fn rig() -> Rig {
    Rig::on_loopback(3, "")
}

#[test]
fn a_killed_worker_is_restarted() {
    drills::kill_worker(&mut rig());
}

#[test]
fn a_frozen_worker_is_replaced_exactly_once() {
    drills::freeze_worker(&mut rig());
}

#[test]
fn a_lost_hosts_tasks_run_elsewhere() {
    drills::lose_host(&mut rig());
}

#[test]
fn a_cut_off_hosts_tasks_run_elsewhere_and_its_worker_exits() {
    crate::across_hosts(3).as_mut().map(drills::cut_off_host);
}

#[test]
fn the_manuals_three_hosts_survive_losing_the_one_with_both_leaders() {
    match Rig::as_in_the_manual("") {
        Some(mut rig) => println!("recovered in {:?}", drills::cut_off_leaders(&mut rig)),
        None => crate::skip("making network namespaces"),
    }
}

#[test]
fn a_replaced_worker_that_cannot_reach_zookeeper_learns_it_from_its_peer() {
    // The first worker waits for calls, and the second makes them.
    for index in [0, 1] {
        let Some(mut rig) = crate::across_hosts(3) else { return };
        let replaced = begin(&mut rig)[index];
        let host = rig.host_of(&rig.workers()[index]);
        rig.cut_off_from_control(host);
        until("it exits", || !is_alive(replaced));
        rig.arrivals.flow();
        let log = || rig.log(Daemon::Supervisor(host));
        until("its supervisor lets it go", || log().contains("is gone"));
        assert_eq!(log().matches("started the worker").count(), 1);
    }
}

#[test]
fn a_restarted_supervisor_adopts_its_workers() {
    drills::restart_supervisor(&mut rig());
}

#[test]
fn a_standby_takes_over_and_moves_nothing() {
    drills::kill_leader(&mut rig());
}

#[test]
fn an_outage_of_zookeeper_moves_nothing() {
    drills::stop_zookeeper(&mut rig());
}

#[test]
fn a_nimbus_with_an_empty_disk_gets_its_artifacts_back() {
    drills::wipe_nimbus(&mut rig());
}

#[test]
fn a_slow_zookeeper_moves_nothing() {
    let mut rig = rig();
    let pids = begin(&mut rig);
    for _ in 0..ALL_TIMEOUTS.as_secs() / 2 {
        signal(rig.pid(Daemon::ZooKeeper), Signal::STOP);
        sleep(Duration::from_secs(2));
        signal(rig.pid(Daemon::ZooKeeper), Signal::CONT);
        sleep(Duration::from_millis(200));
    }
    assert_undisturbed(&mut rig, &pids);
}

#[test]
fn a_leader_that_wakes_up_deposed_changes_nothing() {
    let mut rig = rig();
    let pids = begin(&mut rig);
    drills::start_standby(&mut rig);
    let [first, second] = [0, 1].map(|number| rig.nimbus(number).port);
    signal(rig.pid(Daemon::Nimbus(0)), Signal::STOP);
    until("the standby leads", || rig.nimbus_ports() == [second]);
    // This waits in its socket, for a nimbus that still believes it leads.
    let [token, ..] = doors::secrets(&rig);
    let reply = doors::send(
        &rig.nimbus(0).to_string(),
        "POST /api/v1/topology/numbers/kill/0",
        &token,
        0,
        "",
    );
    signal(rig.pid(Daemon::Nimbus(0)), Signal::CONT);
    assert!(reply().starts_with("HTTP/1.1 5"));
    until("the old leader stands behind it", || rig.nimbus_ports() == [second, first]);
    assert_undisturbed(&mut rig, &pids);
    // A client that knows only the one that does not lead is sent on.
    rig.squall(&["kill", "numbers", &format!("-cnimbus.seeds=[\"{}\"]", rig.nimbus(0))]);
}

#[test]
fn a_worker_is_restarted_while_zookeeper_and_nimbus_are_down() {
    let mut rig = rig();
    let pids = begin(&mut rig);
    let supervisor = Daemon::Supervisor(rig.host_of(&rig.workers()[0]));
    [Daemon::ZooKeeper, Daemon::Nimbus(0), supervisor]
        .into_iter()
        .for_each(|daemon| rig.kill(daemon));
    signal(pids[0], Signal::KILL);
    rig.start(supervisor);
    rig.arrivals.flow();
}

#[test]
fn links_come_back_after_fifty_kills_also_during_start_up() {
    // Deaths are forgotten at once, so that nothing backs off or moves.
    let mut rig = Rig::on_loopback(
        2,
        "blacklist.scheduler.tolerance.time.secs: 0.01\nblacklist.scheduler.tolerance.count: 100",
    );
    begin(&mut rig);
    for round in 0..25 {
        let supervisor = Daemon::Supervisor(1 + round as usize % 2);
        let newest = |rig: &Rig| {
            let log = rig.log(supervisor);
            log.lines().rev().find_map(|line| line.split_once(", pid ")?.1.parse().ok()).unwrap()
        };
        for _ in 0..2 {
            let victim = newest(&rig);
            signal(victim, Signal::KILL);
            until("it is started again", || newest(&rig) != victim);
            sleep(Duration::from_millis(round));
        }
        rig.arrivals.flow();
    }
}

#[test]
fn a_worker_that_keeps_dying_moves_and_its_peer_follows_without_a_restart() {
    let mut rig = rig();
    let peer = begin(&mut rig)[0];
    // Every third death moves it, so it comes back on the same port, on other ports and on other
    // hosts.
    for death in 1..=9 {
        let victim = rig.workers().remove(1);
        signal(victim.pid.unwrap(), Signal::KILL);
        until("it is dead", || !is_alive(victim.pid.unwrap()));
        if death % 3 == 0 {
            until("it has moved", || rig.workers()[1].host != victim.host);
        }
        rig.arrivals.flow();
    }
    assert_eq!(rig.pids()[0], peer);
}
