//! Drives the real reconcilers through seeded schedules of faults, on a simulated clock.
//!
//! The tree is a [`View`] that writes change at once, and a worker is a few flags. A failure prints
//! its seed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use fastrand::Rng;

use crate::api::{Rebalance, Submission};
use crate::nimbus::reconcile::{Decision, Write};
use crate::nimbus::{self, commands};
use crate::nodes::{
    Address, Beat, Component, FORMAT, Job, Shape, Status, Supervised, Supervisor, WorkerId,
    platform,
};
use crate::settings::{Patience, Settings};
use crate::store::View;
use crate::supervisor::reconcile::{Action, Reconciler, Seen, Wanted};

const TICK: Duration = Duration::from_millis(500);
const HOSTS: usize = 3;
const CORES: usize = 4;
/// The argument of a job whose workers die as they start.
const BROKEN: &str = "broken";

pub fn patience() -> Patience {
    static DEFAULTS: std::sync::LazyLock<Patience> =
        std::sync::LazyLock::new(|| Settings::parse("", "/".as_ref(), &[]).unwrap().patience);
    *DEFAULTS
}

pub fn job() -> Job {
    Job {
        artifact: "0".repeat(64).try_into().unwrap(),
        resources: None,
        platform: platform(),
        args: Vec::new(),
        settings: BTreeMap::new(),
        fingerprint: String::new(),
        message_timeout_secs: 30,
        worker_cores: None,
    }
}

pub fn shape(workers: usize, tasks: usize) -> Shape {
    Shape {
        workers,
        parallelism: vec![Component { name: "all".into(), spout: true, tasks, max_tasks: None }],
    }
}

pub fn submission(name: &str, workers: usize, replace: bool) -> Submission {
    Submission { version: FORMAT, name: name.into(), shape: shape(workers, 8), job: job(), replace }
}

pub fn supervisor(host: usize, cores: usize) -> Supervisor {
    Supervisor {
        address: Address { host: format!("h{host}"), port: 8000 },
        ports: (6700..6704).collect(),
        used_ports: Vec::new(),
        cores,
        platform: platform(),
        release: String::new(),
        started_at: 0,
        workers: Vec::new(),
    }
}

/// Something that is out of order until a time.
#[derive(Default, Clone, Copy)]
struct Outage(Duration);

impl Outage {
    fn holds(self, now: Duration) -> bool {
        now < self.0
    }
}

struct Process {
    seen: Seen,
    pid: u32,
    frozen: bool,
    broken: bool,
}

#[derive(Default)]
struct Host {
    /// Absent while the supervisor is down.
    reconciler: Option<Reconciler>,
    orders: BTreeMap<WorkerId, Wanted>,
    processes: BTreeMap<WorkerId, Process>,
    supervisor_down: Outage,
    cut_off: Outage,
}

#[derive(Default)]
struct World {
    now: Duration,
    tree: View,
    nimbus: Option<nimbus::reconcile::Reconciler>,
    nimbus_down: Outage,
    zookeeper_down: Outage,
    hosts: [Host; HOSTS],
    submissions: u32,
    starts: u32,
    assignments_written: u32,
}

impl World {
    /// A cluster on which the topologies `a` and `b` run.
    fn running(rng: &mut Rng) -> Self {
        let mut world = Self::default();
        world.run(TICK);
        world.submit(submission("a", rng.usize(1..=3), false));
        world.submit(submission("b", rng.usize(1..=2), false));
        world.run(10 * TICK);
        world.assert_settled(&["a", "b"]);
        world
    }

    fn submit(&mut self, submission: Submission) {
        if let Ok(topology) = commands::admit(&self.tree, submission, 0) {
            self.submissions += 1;
            self.tree
                .topologies
                .insert(format!("{}-{}", topology.name, self.submissions), topology);
        }
    }

    fn apply(&mut self, decision: Decision) {
        let tree = &mut self.tree;
        for write in decision.writes {
            match write {
                Write::Topology(id, topology) => assert!(
                    tree.topologies.insert(id, topology).is_some(),
                    "a removed topology came back"
                ),
                Write::Assignment(id, assignment) => {
                    assert!(tree.topologies.contains_key(&id), "a removed topology was assigned");
                    let mut tasks: Vec<_> =
                        assignment.workers.iter().flat_map(|worker| worker.tasks.clone()).collect();
                    tasks.sort();
                    assert!(
                        tasks.into_iter().eq(1..=assignment.parallelism[0].tasks as u32),
                        "each task runs once"
                    );
                    tree.assignments.insert(id, assignment);
                    self.assignments_written += 1;
                    let mut slots = BTreeSet::new();
                    assert!(
                        tree.assignments
                            .values()
                            .flat_map(|all| &all.workers)
                            .all(|worker| slots.insert(&worker.address))
                    );
                }
                Write::Unassign(id) => drop(tree.assignments.remove(&id).unwrap()),
                Write::Remove(id) => {
                    tree.topologies.remove(&id).unwrap();
                    tree.assignments.remove(&id);
                }
                Write::ForgetBeat(key) => drop(tree.beats.remove(&key).unwrap()),
            }
        }
        let mut emitting = BTreeSet::new();
        let active = tree.topologies.values().filter(|topology| topology.status == Status::Active);
        assert!(
            active.into_iter().all(|topology| emitting.insert(&topology.name)),
            "two builds are active at once"
        );
    }

    fn run(&mut self, duration: Duration) {
        let end = self.now + duration;
        while self.now < end {
            self.now += TICK;
            if self.nimbus_down.holds(self.now) || self.zookeeper_down.holds(self.now) {
                self.nimbus = None;
            } else {
                let nimbus = self
                    .nimbus
                    .get_or_insert_with(|| nimbus::reconcile::Reconciler::new(patience()));
                nimbus
                    .step(&self.tree, self.now, 0)
                    .into_iter()
                    .for_each(|decision| self.apply(decision));
            }
            for index in 0..HOSTS {
                let node = format!("h{index}");
                let connected = !self.zookeeper_down.holds(self.now)
                    && !self.hosts[index].cut_off.holds(self.now);
                self.supervise(index, &node, connected);
                self.work(index, &node, connected);
            }
        }
    }

    fn supervise(&mut self, index: usize, node: &str, connected: bool) {
        let (host, tree) = (&mut self.hosts[index], &mut self.tree);
        tree.supervisors.remove(node);
        if host.supervisor_down.holds(self.now) {
            host.reconciler = None;
            return;
        }
        if connected {
            host.orders.clear();
            for (id, assignment) in &tree.assignments {
                let replaces = tree.topologies[id].replaces().map(String::from);
                for worker in assignment.workers.iter().filter(|worker| worker.node == node) {
                    host.orders.insert(
                        worker.id(id),
                        Wanted { cores: worker.cores, prepared: true, replaces: replaces.clone() },
                    );
                }
            }
        }
        let reconciler = host
            .reconciler
            .get_or_insert_with(|| Reconciler::new(patience(), (0..CORES).collect()));
        let seen =
            host.processes.iter().map(|(id, process)| (id.clone(), process.seen.clone())).collect();
        for (id, action) in reconciler.step(&host.orders, |_| false, &seen, self.now) {
            match action {
                Action::Start { cores } => {
                    assert!(
                        host.processes.keys().all(|other| other.port != id.port),
                        "two workers on one port"
                    );
                    let same_name = |other: &WorkerId| {
                        other.topology[..1] == id.topology[..1] && other.topology != id.topology
                    };
                    let mut rivals = host
                        .processes
                        .iter()
                        .filter(|(other, _)| host.orders.contains_key(other) && !same_name(other));
                    assert!(
                        rivals.all(|(_, rival)| rival
                            .seen
                            .cores
                            .iter()
                            .all(|core| !cores.contains(core))),
                        "a core has two owners"
                    );
                    self.starts += 1;
                    let broken = tree
                        .topologies
                        .get(&id.topology)
                        .is_some_and(|topology| topology.job.args == [BROKEN]);
                    let seen = Seen { alive: true, pulse: Some(SystemTime::UNIX_EPOCH), cores };
                    host.processes
                        .insert(id, Process { seen, pid: self.starts, frozen: false, broken });
                }
                Action::Terminate => host
                    .processes
                    .get_mut(&id)
                    .map(|process| process.seen.alive = process.frozen)
                    .unwrap(),
                Action::Kill(_) => host.processes.get_mut(&id).unwrap().seen.alive = false,
                Action::Bury { .. } => assert!(!host.processes.remove(&id).unwrap().seen.alive),
            }
        }
        if connected {
            let account = |id: &WorkerId| Supervised {
                id: id.clone(),
                cores: Vec::new(),
                deaths: reconciler.deaths(id),
                trouble: None,
            };
            tree.supervisors.insert(
                node.into(),
                Supervisor {
                    workers: host.orders.keys().map(account).collect(),
                    ..supervisor(index, CORES)
                },
            );
        }
    }

    fn work(&mut self, index: usize, node: &str, connected: bool) {
        for (id, process) in self.hosts[index]
            .processes
            .iter_mut()
            .filter(|(_, process)| process.seen.alive && !process.frozen)
        {
            process.seen.pulse = Some(SystemTime::UNIX_EPOCH + self.now);
            process.seen.alive = !process.broken;
            if connected && process.seen.alive {
                let mut workers = self
                    .tree
                    .assignments
                    .get(&id.topology)
                    .into_iter()
                    .flat_map(|assignment| &assignment.workers);
                let Some(placement) =
                    workers.find(|worker| worker.node == node && worker.id(&id.topology) == *id)
                else {
                    process.seen.alive = false;
                    continue;
                };
                let topology = &self.tree.topologies[&id.topology];
                let beat = Beat {
                    incarnation: id.incarnation,
                    pid: process.pid,
                    sequence: self.now.as_millis() as u64,
                    ready: true,
                    drained: (topology.status != Status::Active).then_some(topology.revision),
                    ..Beat::default()
                };
                self.tree.beats.insert(format!("{}/{}", id.topology, placement.slot()), beat);
            }
        }
    }

    fn outage(&self, rng: &mut Rng) -> Outage {
        Outage(self.now + Duration::from_secs(rng.u64(1..30)))
    }

    /// A fault that must not disturb any worker.
    fn hurt_the_control_plane(&mut self, rng: &mut Rng) {
        let outage = self.outage(rng);
        match rng.u8(..4) {
            0 => self.nimbus_down = outage,
            1 => self.zookeeper_down = outage,
            2 => self.hosts[rng.usize(..HOSTS)].supervisor_down = outage,
            _ => self.nimbus = None,
        }
    }

    fn hurt_a_worker(&mut self, rng: &mut Rng) {
        let mut processes: Vec<_> =
            self.hosts.iter_mut().flat_map(|host| host.processes.values_mut()).collect();
        match rng.choice(&mut processes) {
            Some(process) if rng.bool() => process.frozen = true,
            Some(process) => process.seen.alive = false,
            None => {}
        }
    }

    fn hurt_a_host(&mut self, rng: &mut Rng) {
        let outage = self.outage(rng);
        let host = &mut self.hosts[rng.usize(..HOSTS)];
        host.cut_off = outage;
        if rng.bool() {
            host.supervisor_down = outage;
            host.processes.values_mut().for_each(|process| process.seen.alive = false);
        }
    }

    /// Replaces or rebalances `a`, or kills `b`.
    fn command(&mut self, rng: &mut Rng) {
        if self.nimbus.is_none() {
            return;
        }
        let (id, topology) = commands::find(&self.tree, "a").expect("nobody killed it");
        let decision = match rng.u8(..4) {
            0 => return self.submit(submission("a", rng.usize(1..=3), true)),
            1 => {
                return self.submit(Submission {
                    job: Job { args: vec![BROKEN.into()], ..job() },
                    ..submission("a", 2, true)
                });
            }
            2 => {
                let request = Rebalance {
                    workers: Some(rng.usize(1..=3)),
                    tasks: [("all".into(), rng.usize(3..20))].into(),
                };
                commands::rebalance(&self.tree, id, topology, request, None)
            }
            _ => {
                commands::find(&self.tree, "b").map(|(id, _)| commands::kill(&self.tree, id, None))
            }
        };
        decision.into_iter().for_each(|decision| self.apply(decision));
    }

    /// Exactly these topologies are active, and exactly their workers run.
    fn assert_settled(&self, names: &[&str]) {
        let living: Vec<_> = commands::living(&self.tree).map(|(_, topology)| topology).collect();
        assert_eq!(living.iter().map(|topology| &topology.name).collect::<Vec<_>>(), names);
        assert!(
            living
                .iter()
                .all(|topology| topology.status == Status::Active && topology.job.args.is_empty()),
            "{living:?}"
        );
        let assignments = self.tree.assignments.iter();
        let assigned: BTreeSet<_> = assignments
            .flat_map(|(id, all)| {
                all.workers.iter().map(|worker| (worker.node.clone(), worker.id(id)))
            })
            .collect();
        assert_eq!(
            assigned.len(),
            living.iter().map(|topology| topology.shape.workers).sum::<usize>()
        );
        let mut running = BTreeSet::new();
        for (index, host) in self.hosts.iter().enumerate() {
            assert!(host.processes.values().all(|process| process.seen.alive && !process.frozen));
            running.extend(host.processes.keys().map(|id| (format!("h{index}"), id.clone())));
        }
        assert_eq!(running, assigned);
    }
}

fn for_seeds(count: u64, schedule: impl Fn(&mut World, &mut Rng) + std::panic::RefUnwindSafe) {
    for seed in 0..count {
        let outcome = std::panic::catch_unwind(|| {
            let rng = &mut Rng::with_seed(seed);
            schedule(&mut World::running(rng), rng);
        });
        assert!(outcome.is_ok(), "failed with seed {seed}");
    }
}

#[test]
fn faults_of_the_control_plane_move_and_restart_nothing() {
    for_seeds(1000, |world, rng| {
        let before = (world.starts, world.assignments_written);
        for _ in 0..5 {
            world.hurt_the_control_plane(rng);
            world.run(TICK * rng.u32(1..20));
        }
        world.run(Duration::from_secs(45));
        world.assert_settled(&["a", "b"]);
        assert_eq!((world.starts, world.assignments_written), before);
    });
}

#[test]
fn a_dead_or_frozen_worker_is_replaced_exactly_once() {
    for_seeds(500, |world, rng| {
        let before = (world.starts + 1, world.assignments_written);
        world.hurt_a_worker(rng);
        world.run(Duration::from_secs(20));
        world.assert_settled(&["a", "b"]);
        assert_eq!((world.starts, world.assignments_written), before);
    });
}

#[test]
fn any_mix_of_faults_and_commands_settles() {
    for_seeds(1500, |world, rng| {
        let mut b_killed = false;
        for _ in 0..12 {
            let events = [
                World::hurt_the_control_plane,
                World::hurt_a_worker,
                World::hurt_a_host,
                World::command,
            ];
            events[rng.usize(..events.len())](world, rng);
            b_killed |= commands::find(&world.tree, "b")
                .is_ok_and(|(_, b)| matches!(b.status, Status::Killed { .. }));
            world.run(TICK * rng.u32(1..12));
        }
        world.run(Duration::from_secs(75));
        world.assert_settled(if b_killed { &["a"] } else { &["a", "b"] });
    });
}

#[test]
fn a_worker_that_keeps_dying_moves_to_another_host() {
    let mut world = World::running(&mut Rng::with_seed(1));
    let before = world.tree.assignments["a-1"].clone();
    let host: usize = before.workers[0].node[1..].parse().unwrap();
    for _ in 0..patience().death_limit {
        world.hosts[host].processes.get_mut(&before.workers[0].id("a-1")).unwrap().frozen = true;
        world.run(Duration::from_secs(8));
    }
    world.assert_settled(&["a", "b"]);
    let after = &world.tree.assignments["a-1"];
    assert_ne!(after.workers[0].node, before.workers[0].node);
    assert_eq!(after.workers[1..], before.workers[1..]);
}

#[test]
fn a_topology_with_an_unreadable_node_is_left_alone() {
    let mut world = World::running(&mut Rng::with_seed(1));
    world.tree.assignments.remove("a-1");
    world.tree.unreadable.insert("/assignments/a-1".into());
    assert!(world.nimbus.unwrap().step(&world.tree, world.now, 0).is_empty());
}

/// Prints its times, for `--release -- --nocapture`.
#[test]
fn schedules_100_000_tasks_on_1000_supervisors() {
    for (topologies, workers) in [(4, 1000), (100, 40), (1000, 4)] {
        let mut world = World::default();
        world.tree.supervisors =
            (0..1000).map(|host| (format!("h{host}"), supervisor(host, 16))).collect();
        for number in 0..topologies {
            let shape = shape(workers, 100_000 / topologies);
            world.submit(Submission { shape, ..submission(&format!("t{number}"), 1, false) });
        }
        let began = std::time::Instant::now();
        let decisions = nimbus::reconcile::Reconciler::new(patience()).step(&world.tree, TICK, 0);
        println!("{topologies} topologies of {workers} workers: {:?}", began.elapsed());

        let mut tasks = BTreeMap::<_, usize>::new();
        for write in decisions.into_iter().flat_map(|decision| decision.writes) {
            let Write::Assignment(_, assignment) = write else { panic!("{write:?}") };
            assignment
                .workers
                .into_iter()
                .for_each(|worker| *tasks.entry(worker.node).or_default() += worker.tasks.len());
        }
        assert!(tasks.len() == 1000 && tasks.values().all(|&count| count == 100));
    }
}
