//! Chooses hosts for workers, and workers for tasks.

use std::collections::{BTreeMap, BTreeSet};

use super::homes::{self, Homes};
use crate::nodes::{Address, Assignment, Job, Placement, Shape, Supervisor};
use crate::store::View;

/// What is still free on the registered supervisors.
#[derive(Clone)]
pub struct Room<'a> {
    hosts: BTreeMap<&'a str, Host<'a>>,
    /// The time to write into new placements.
    unix_now: u64,
}

#[derive(Clone)]
struct Host<'a> {
    supervisor: &'a Supervisor,
    free_ports: BTreeSet<u16>,
    /// Below zero when workers share cores.
    free_cores: isize,
}

/// A topology does not fit. This is what it waits for.
pub type Shortage = String;

/// How many of one topology's workers each host has.
type Spread = BTreeMap<String, usize>;

impl Host<'_> {
    fn admits(&self, job: &Job) -> bool {
        job.runs_on(&self.supervisor.platform)
            && !self.free_ports.is_empty()
            && job.worker_cores.is_none_or(|cores| self.free_cores >= cores as isize)
    }

    /// By default a worker gets one slot's share of the host, but no more cores than it has tasks.
    fn cores_for(&self, job: &Job, tasks: usize) -> usize {
        job.worker_cores.unwrap_or_else(|| {
            (self.supervisor.cores / self.supervisor.ports.len()).min(tasks).max(1)
        })
    }
}

impl<'a> Room<'a> {
    pub fn new(view: &'a View, unix_now: u64) -> Self {
        let host = |supervisor: &'a Supervisor| Host {
            supervisor,
            free_ports: supervisor.ports.iter().copied().collect(),
            free_cores: supervisor.cores as isize,
        };
        let hosts = view
            .supervisors
            .iter()
            .map(|(id, supervisor)| (id.as_str(), host(supervisor)))
            .collect();
        let mut room = Self { hosts, unix_now };
        view.assignments
            .values()
            .flat_map(|assignment| &assignment.workers)
            .for_each(|worker| room.take(worker));
        room
    }

    fn take(&mut self, worker: &Placement) {
        if let Some(host) = self.hosts.get_mut(worker.node.as_str()) {
            host.free_ports.remove(&worker.address.port);
            host.free_cores -= worker.cores as isize;
        }
    }

    fn release_cores(&mut self, worker: &Placement) {
        if let Some(host) = self.hosts.get_mut(worker.node.as_str()) {
            host.free_cores += worker.cores as isize;
        }
    }

    fn release(&mut self, worker: &Placement) {
        self.release_cores(worker);
        if let Some(host) = self.hosts.get_mut(worker.node.as_str()) {
            host.free_ports
                .extend(host.supervisor.ports.iter().filter(|&&port| port == worker.address.port));
        }
    }

    /// Places a whole topology, or nothing of it.
    ///
    /// Workers of its `current` assignment stay where they are, as far as an even spread allows. It
    /// may use the cores of a `predecessor`, because the two never work at the same time.
    pub fn assign(
        &mut self,
        job: &Job,
        shape: &Shape,
        current: Option<&Assignment>,
        predecessor: Option<&Assignment>,
    ) -> Result<Assignment, Shortage> {
        let mut room = self.clone();
        let (current_workers, lent) = (workers_of(current), workers_of(predecessor));
        current_workers.iter().for_each(|worker| room.release(worker));
        lent.iter().for_each(|worker| room.release_cores(worker));

        let epoch = current.map_or(1, |current| current.epoch + 1);
        let same_tasks = current.is_some_and(|current| {
            current.parallelism == shape.parallelism && current.workers.len() == shape.workers
        });
        let homes = Homes::new(shape, current.or(predecessor), |name| self.node_called(name))?;
        let tasks_of = |index| homes.tasks_of(index);
        let suits = |index, node: &str| homes.node_of(index).is_none_or(|home| home == node);
        let fair_share = shape
            .workers
            .div_ceil(room.hosts.values().filter(|host| host.admits(job)).count().max(1));

        let mut spread = Spread::new();
        let mut workers = vec![None; shape.workers];
        for (index, worker) in current_workers.iter().enumerate().take(shape.workers) {
            let port = worker.address.port;
            let stays = spread.get(&worker.node).copied().unwrap_or(0) < fair_share
                && suits(index, &worker.node)
                && room
                    .hosts
                    .get(worker.node.as_str())
                    .is_some_and(|host| host.admits(job) && host.free_ports.contains(&port));
            if stays {
                let same_cores = job.worker_cores.is_none_or(|cores| cores == worker.cores);
                let kept = if same_tasks && same_cores && worker.tasks == tasks_of(index) {
                    worker.clone()
                } else {
                    room.placement(job, &worker.node, port, tasks_of(index), epoch)
                };
                workers[index] = Some(room.settle(kept, &mut spread));
            }
        }
        for index in 0..shape.workers {
            if workers[index].is_none() {
                let Some((node, port)) = room.best_slot(job, &spread, |node| suits(index, node))
                else {
                    if let Some(home) = homes.node_of(index) {
                        return Err(format!("a free slot on {home}, where a component stays"));
                    }
                    return Err(
                        self.shortage(job, shape.workers - workers.iter().flatten().count())
                    );
                };
                let placed = room.placement(job, node, port, tasks_of(index), epoch);
                workers[index] = Some(room.settle(placed, &mut spread));
            }
        }
        lent.iter().for_each(|worker| room.take(worker));
        *self = room;
        Ok(Assignment {
            epoch,
            parallelism: shape.parallelism.clone(),
            workers: workers.into_iter().flatten().collect(),
        })
    }

    /// Has all workers of a new assignment start afresh, also those that stay where they are.
    pub fn restart(&mut self, job: &Job, assignment: &mut Assignment) {
        for worker in &mut assignment.workers {
            self.release(worker);
            let tasks = std::mem::take(&mut worker.tasks);
            *worker =
                self.placement(job, &worker.node, worker.address.port, tasks, assignment.epoch);
            self.take(worker);
        }
    }

    /// Finds one worker a place on another host or, failing that and if `or_port`, on another port.
    /// One with a component that stays on its host can only change ports.
    pub fn relocate(
        &mut self,
        job: &Job,
        assignment: &Assignment,
        index: usize,
        or_port: bool,
    ) -> Result<Placement, Shortage> {
        let old = &assignment.workers[index];
        let mut spread = Spread::new();
        for worker in &assignment.workers {
            *spread.entry(worker.node.clone()).or_default() += 1;
        }
        let (node, port) = match homes::settled(assignment).find(|(_, worker)| *worker == index) {
            Some((component, _)) => (self
                .best_slot(job, &spread, |node| or_port && node == old.node))
            .ok_or_else(|| format!("{}, the host that `{component}` stays on", old.address.host))?,
            None => (self.best_slot(job, &spread, |node| node != old.node))
                .or_else(|| self.best_slot(job, &spread, |_| or_port))
                .ok_or_else(|| self.shortage(job, 1))?,
        };
        // Whatever holds its port on one host, such as a Storm cluster, may hold it on all.
        let other_port =
            self.hosts[node].free_ports.iter().find(|&&free| or_port && free != old.address.port);
        let port = other_port.copied().unwrap_or(port);
        let placed = self.placement(job, node, port, old.tasks.clone(), assignment.epoch);
        self.take(&placed);
        Ok(Placement { moves: old.moves + 1, ..placed })
    }

    /// The supervisor with this id or on this host.
    fn node_called(&self, name: &str) -> Option<String> {
        let is_called = |node: &str, host: &Host| {
            node == name || host.supervisor.address.host.eq_ignore_ascii_case(name)
        };
        self.hosts.iter().find(|(node, host)| is_called(node, host)).map(|(&node, _)| node.into())
    }

    /// Prefers a host with a free core, then one with few of this topology's workers, then the
    /// emptiest.
    fn best_slot(
        &self,
        job: &Job,
        spread: &Spread,
        allowed: impl Fn(&str) -> bool,
    ) -> Option<(&'a str, u16)> {
        let candidates = self.hosts.iter().filter(|(node, host)| host.admits(job) && allowed(node));
        let (node, host) = candidates.min_by_key(|&(&node, host)| {
            (
                host.free_cores <= 0,
                spread.get(node).copied(),
                -host.free_cores,
                std::cmp::Reverse(host.free_ports.len()),
            )
        })?;
        Some((node, *host.free_ports.first()?))
    }

    fn placement(
        &self,
        job: &Job,
        node: &str,
        port: u16,
        tasks: Vec<u32>,
        epoch: u64,
    ) -> Placement {
        let host = &self.hosts[node];
        let cores = host.cores_for(job, tasks.len());
        Placement {
            node: node.into(),
            address: Address { host: host.supervisor.address.host.clone(), port },
            cores: if host.free_cores > 0 { cores.min(host.free_cores as usize) } else { cores },
            incarnation: epoch,
            since: self.unix_now,
            moves: 0,
            tasks,
        }
    }

    fn settle(&mut self, worker: Placement, spread: &mut Spread) -> Placement {
        self.take(&worker);
        *spread.entry(worker.node.clone()).or_default() += 1;
        worker
    }

    fn shortage(&self, job: &Job, missing: usize) -> Shortage {
        let slots = if missing == 1 { "slot" } else { "slots" };
        let cores =
            job.worker_cores.map(|cores| format!(" with {cores} free cores")).unwrap_or_default();
        let hosts =
            self.hosts.values().filter(|host| job.runs_on(&host.supervisor.platform)).count();
        let platform = job.platform.as_deref().unwrap_or("any platform");
        format!("{missing} more free {slots}{cores} (supervisors for {platform}: {hosts})")
    }
}

fn workers_of(assignment: Option<&Assignment>) -> &[Placement] {
    assignment.map_or(&[], |assignment| &assignment.workers)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nodes::Component;
    use crate::simulation::{job, shape, supervisor};

    fn cluster(cores: &[usize]) -> View {
        let hosts = cores
            .iter()
            .enumerate()
            .map(|(host, &cores)| (format!("h{host}"), supervisor(host, cores)));
        View { supervisors: hosts.collect(), ..View::default() }
    }

    fn nodes(assignment: &Assignment) -> Vec<&str> {
        assignment.workers.iter().map(|worker| worker.node.as_str()).collect()
    }

    #[test]
    fn spreads_workers_and_deals_tasks() {
        let view = cluster(&[8, 8]);
        let assignment = Room::new(&view, 0).assign(&job(), &shape(4, 10), None, None).unwrap();
        assert_eq!(nodes(&assignment), ["h0", "h1", "h0", "h1"]);
        assert_eq!(assignment.workers[1].tasks, [2, 6, 10]);
        assert_eq!(assignment.workers[3].tasks, [4, 8]);
        assert!(assignment.workers.iter().all(|worker| worker.cores == 2));
    }

    #[test]
    fn uses_free_cores_before_sharing() {
        let view = cluster(&[1, 4]);
        let assignment = Room::new(&view, 0).assign(&job(), &shape(4, 4), None, None).unwrap();
        assert_eq!(nodes(&assignment), ["h1", "h0", "h1", "h1"]);
    }

    #[test]
    fn says_what_is_missing_and_takes_nothing() {
        let view = cluster(&[4, 2]);
        let mut room = Room::new(&view, 0);
        let hungry = Job { worker_cores: Some(3), ..job() };
        assert!(
            room.assign(&hungry, &shape(2, 2), None, None)
                .unwrap_err()
                .starts_with("1 more free slot with 3 free cores")
        );
        assert!(
            room.assign(&job(), &shape(10, 10), None, None)
                .unwrap_err()
                .starts_with("2 more free slots")
        );
        assert!(room.assign(&job(), &shape(8, 8), None, None).is_ok());
    }

    #[test]
    fn a_successor_may_use_its_predecessors_cores() {
        let mut view = cluster(&[4]);
        let hungry = Job { worker_cores: Some(4), ..job() };
        let old = Room::new(&view, 0).assign(&hungry, &shape(1, 4), None, None).unwrap();
        view.assignments.insert("old".into(), old.clone());
        assert!(Room::new(&view, 0).assign(&hungry, &shape(1, 4), None, None).is_err());
        let new = Room::new(&view, 0).assign(&hungry, &shape(1, 4), None, Some(&old)).unwrap();
        assert_ne!(new.workers[0].address, old.workers[0].address);
    }

    /// A source of two tasks and a sink that stay on their hosts, with four free tasks between.
    fn with_homes(workers: usize, source: Option<&str>, sink: Option<&str>) -> Shape {
        let mut shape = shape(workers, 4);
        let settled = |name: &str, tasks, host: Option<&str>| Component {
            name: name.into(),
            tasks,
            stays_on_host: true,
            host: host.map(Into::into),
            ..Component::default()
        };
        shape.parallelism.insert(0, settled("source", 2, source));
        shape.parallelism.push(settled("sink", 1, sink));
        shape
    }

    #[test]
    fn components_go_to_the_hosts_they_name_or_else_together() {
        let view = cluster(&[4, 4, 4]);
        let assign = |shape| Room::new(&view, 0).assign(&job(), &shape, None, None);
        let named = assign(with_homes(3, Some("h2"), Some("h1"))).unwrap();
        assert_eq!(nodes(&named), ["h2", "h1", "h0"]);
        let tasks = Vec::from_iter(named.workers.iter().map(|worker| &worker.tasks[..]));
        assert_eq!(tasks, [&[1, 2, 4][..], &[5, 7], &[3, 6]]);
        assert_eq!(assign(with_homes(2, None, None)).unwrap().workers[0].tasks, [1, 2, 4, 6, 7]);
        assert_eq!(
            assign(with_homes(2, Some("h9"), None)).unwrap_err(),
            "a supervisor on h9, where `source` is to run"
        );
    }

    #[test]
    fn a_component_keeps_its_host_through_faults_rebalances_and_new_builds() {
        let shape = with_homes(2, None, None);
        let old = Room::new(&cluster(&[1]), 0).assign(&job(), &shape, None, None).unwrap();
        let mut view = cluster(&[1, 8, 8]);
        view.assignments.insert("old".into(), old.clone());
        let room = || Room::new(&view, 0);

        let waits = room().relocate(&job(), &old, 0, false).unwrap_err();
        assert_eq!(waits, "h0, the host that `source` stays on");
        assert_eq!(room().relocate(&job(), &old, 0, true).unwrap().node, "h0");
        assert_eq!(room().relocate(&job(), &old, 1, false).unwrap().node, "h1");
        let alone = with_homes(1, None, None);
        assert_eq!(nodes(&room().assign(&job(), &alone, Some(&old), None).unwrap()), ["h0"]);
        assert_eq!(nodes(&room().assign(&job(), &shape, None, Some(&old)).unwrap()), ["h0", "h1"]);

        view.supervisors.remove("h0");
        let waits = Room::new(&view, 0).assign(&job(), &shape, Some(&old), None).unwrap_err();
        assert_eq!(waits, "a free slot on h0, where a component stays");
    }

    #[test]
    fn a_rebalance_moves_only_what_must_move() {
        let before = Room::new(&cluster(&[4]), 0).assign(&job(), &shape(2, 4), None, None).unwrap();
        let mut view = cluster(&[4, 4]);
        view.assignments.insert("t".into(), before.clone());
        let after = Room::new(&view, 0).assign(&job(), &shape(2, 4), Some(&before), None).unwrap();
        assert_eq!(after.workers[0], before.workers[0]);
        assert_eq!((nodes(&after), after.workers[1].incarnation), (vec!["h0", "h1"], 2));
    }
}
