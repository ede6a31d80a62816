//! Drives the real reconcilers through seeded schedules of faults, on a simulated clock.
//!
//! The tree is a [`View`] that writes change at once, and a worker is a few flags. A failure prints
//! its seed.

mod samples;
mod schedules;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use fastrand::Rng;

pub use self::samples::*;
use crate::api::{Rebalance, Submission};
use crate::nimbus::reconcile::{Decision, Write};
use crate::nimbus::{self, commands};
use crate::nodes::{Beat, Job, Status, Supervised, Supervisor, WorkerId};

use crate::store::View;
use crate::supervisor::reconcile::{Action, Reconciler, Seen, Wanted};

const TICK: Duration = Duration::from_millis(500);
const HOSTS: usize = 3;
const CORES: usize = 4;
/// The argument of a job whose workers die as they start.
const BROKEN: &str = "broken";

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
    /// Until its job has built the topology.
    loading: Outage,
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
    load_time: Duration,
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
                    let seen = Seen { alive: true, pulse: None, cores };
                    let loading = Outage(self.now + self.load_time);
                    host.processes.insert(
                        id,
                        Process { seen, pid: self.starts, frozen: false, broken, loading },
                    );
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
                starting: reconciler.is_starting(id),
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
            .filter(|(_, process)| !process.loading.holds(self.now))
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
                    settings: [("mood".into(), rng.bool().into())].into(),
                    cores: None,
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
