//! What nimbus decides by itself: a pure function from the tree and the time to writes.
//!
//! | Status | Ends when | And becomes |
//! |---|---|---|
//! | starting | every worker is ready, and a predecessor has drained | active (or what the predecessor was) |
//! | starting | a worker keeps dying, or the launch timeout passes | failed |
//! | retiring | its successor takes over, or fails | removed, or what it was |
//! | rebalancing | it has drained | what it was, in the new shape |
//! | killed | it has drained | removed |
//! | failed | its submitter has had time to read why | removed |
//!
//! A successor with state *stands by* until its predecessor has drained. Then the two change
//! places, it restores the last checkpoint, and only once that has worked is the predecessor removed.
//!
//! A reconciler lives for one connection to ZooKeeper, and every grace period starts when it first
//! leads. Only the silence of a whole host counts from before, as far as it was watched: that host
//! may have taken the last leader with it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::scheduler::Room;
use crate::nodes::{Assignment, Beat, Placement, Status, Topology};
use crate::settings::Patience;
use crate::store::View;

const FAILURE_KEPT: Duration = Duration::from_secs(60);

/// A change to the nodes of the topology with this id.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "writes are few and short-lived")]
pub enum Write {
    Topology(String, Topology),
    Assignment(String, Assignment),
    Unassign(String),
    Remove(String),
    /// Removes the beat with this key, whose slot is no longer the topology's.
    ForgetBeat(String),
}

/// Writes that happen together or not at all.
#[derive(Debug)]
pub struct Decision {
    /// For the log.
    pub reason: String,
    pub writes: Vec<Write>,
}

impl Decision {
    pub fn new(id: &str, reason: impl std::fmt::Display, writes: Vec<Write>) -> Self {
        Self { reason: format!("{id}: {reason}"), writes }
    }
}

pub fn set_status(id: &str, topology: &Topology, status: Status) -> Write {
    Write::Topology(id.into(), topology.with_status(status))
}

fn stand_by(id: &str, topology: &Topology, status: Status, is_standing_by: bool) -> Write {
    Write::Topology(id.into(), Topology { is_standing_by, ..topology.with_status(status) })
}

/// A value, and since when it has been the same.
struct Unchanged<T>(T, Duration);

impl<T: PartialEq> Unchanged<T> {
    fn age(&mut self, value: T, now: Duration) -> Duration {
        if self.0 != value {
            *self = Self(value, now);
        }
        now - self.1
    }
}

impl<T: Default> Default for Unchanged<T> {
    fn default() -> Self {
        Self(T::default(), Duration::ZERO)
    }
}

/// What has been seen of one topology.
#[derive(Default)]
struct Memory {
    /// Its revision, and whether it is assigned.
    status: Unchanged<Option<(u64, bool)>>,
    workers: Vec<WorkerMemory>,
    waiting_for: Option<String>,
}

#[derive(Default)]
struct WorkerMemory {
    incarnation: Unchanged<u64>,
    /// Its incarnation, with the pid and sequence of its beat.
    beat: Unchanged<(u64, Option<(u32, u64)>)>,
    /// Whether its supervisor says that it is starting.
    starting: Unchanged<Option<bool>>,
}

impl WorkerMemory {
    /// For how long it has written no beat.
    fn silence(&mut self, view: &View, id: &str, worker: &Placement, now: Duration) -> Duration {
        let beat = view.beat(id, worker).map(|beat| (beat.pid, beat.sequence));
        self.beat.age((worker.incarnation, beat), now)
    }
}

pub struct Reconciler {
    patience: Patience,
    memory: BTreeMap<String, Memory>,
}

/// One look at the cluster.
struct Step<'a> {
    view: &'a View,
    room: Room<'a>,
    patience: Patience,
    now: Duration,
}

impl Reconciler {
    pub fn new(patience: Patience) -> Self {
        Self { patience, memory: BTreeMap::new() }
    }

    /// What a topology lacks, if it does not fit.
    pub fn waiting_for(&self, id: &str) -> Option<&str> {
        self.memory.get(id)?.waiting_for.as_deref()
    }

    /// Notes the beats while another nimbus leads.
    pub fn stand_by(&mut self, view: &View, now: Duration) {
        self.memory.retain(|id, _| view.topologies.contains_key(id));
        for (id, assignment) in &view.assignments {
            let memory = &mut self.memory.entry(id.clone()).or_default().workers;
            memory.resize_with(assignment.workers.len(), WorkerMemory::default);
            for (worker, seen) in assignment.workers.iter().zip(memory) {
                seen.silence(view, id, worker, now);
            }
        }
    }

    pub fn step(&mut self, view: &View, now: Duration, unix_now: u64) -> Vec<Decision> {
        self.memory.retain(|id, _| view.topologies.contains_key(id));
        let mut step = Step { view, room: Room::new(view, unix_now), patience: self.patience, now };
        let mut decisions = Vec::new();
        let clear = || view.topologies.iter().filter(|(id, _)| !view.is_obscure(id));
        // Ages are noted first, because one topology's decision can depend on another's.
        let mut ages = BTreeMap::new();
        for (id, topology) in clear() {
            let memory = self.memory.entry(id.clone()).or_default();
            memory.waiting_for = None;
            ages.insert(
                id.as_str(),
                memory
                    .status
                    .age(Some((topology.revision, view.assignments.contains_key(id))), now),
            );
        }
        decisions.extend(clear().filter_map(|(id, topology)| step.advance(id, topology, &ages)));

        let changed: BTreeSet<_> =
            decisions.iter().flat_map(|decision| &decision.writes).map(Write::id).collect();
        let unchanged: Vec<_> = clear().filter(|(id, _)| !changed.contains(id.as_str())).collect();
        // Workers that have lost their place go before topologies that never had one.
        let (assigned, new): (Vec<_>, Vec<_>) =
            unchanged.into_iter().partition(|(id, _)| view.assignments.contains_key(*id));
        for (id, topology) in assigned.into_iter().chain(new) {
            let memory = self.memory.get_mut(id).expect("noted above");
            decisions.extend(match view.assignments.get(id) {
                Some(assignment) => step.mend(id, topology, assignment, memory),
                None => step.place(id, topology, memory),
            });
        }
        decisions.extend(step.stray_beats());
        decisions
    }
}

impl Write {
    fn id(&self) -> &str {
        let (Self::Topology(id, _)
        | Self::Assignment(id, _)
        | Self::Unassign(id)
        | Self::Remove(id)
        | Self::ForgetBeat(id)) = self;
        id
    }
}

impl Step<'_> {
    fn workers(&self, id: &str) -> impl Iterator<Item = &Placement> {
        self.view.assignments.get(id).into_iter().flat_map(|assignment| &assignment.workers)
    }

    /// Moves a topology on to its next status, if it is time.
    fn advance(
        &mut self,
        id: &str,
        topology: &Topology,
        ages: &BTreeMap<&str, Duration>,
    ) -> Option<Decision> {
        let view = self.view;
        match &topology.status {
            Status::Active | Status::Inactive => None,
            Status::Starting { replaces } => {
                self.finish_starting(id, topology, replaces.as_deref(), ages)
            }
            Status::Retiring { was_active } => {
                let abandoned = view.topologies.values().all(|other| other.replaces() != Some(id));
                let resume = || vec![stand_by(id, topology, Status::running(*was_active), false)];
                abandoned
                    .then(|| Decision::new(id, "carries on, since its successor is gone", resume()))
            }
            Status::Rebalancing { to, job, wait_secs, was_active } => {
                let how = self.drained(id, topology, ages[id], *wait_secs)?;
                let resumed = topology.with_status(Status::running(*was_active));
                let job = job.as_deref().unwrap_or(&topology.job).clone();
                Some(match self.room.assign(&job, to, view.assignments.get(id), None) {
                    Ok(mut assignment) => {
                        if job != topology.job {
                            self.room.restart(&job, &mut assignment);
                        }
                        let reshaped = Write::Topology(
                            id.into(),
                            Topology { shape: to.clone(), job, ..resumed },
                        );
                        Decision::new(
                            id,
                            format!("rebalanced {how}"),
                            vec![reshaped, Write::Assignment(id.into(), assignment)],
                        )
                    }
                    Err(shortage) => Decision::new(
                        id,
                        format!("not rebalanced, for want of {shortage}"),
                        vec![Write::Topology(
                            id.into(),
                            Topology { rebalance_shortage: Some(shortage), ..resumed },
                        )],
                    ),
                })
            }
            Status::Killed { wait_secs } => {
                let how = self.drained(id, topology, ages[id], *wait_secs)?;
                Some(Decision::new(id, format!("removed {how}"), vec![Write::Remove(id.into())]))
            }
            Status::Failed { .. } => (ages[id] >= FAILURE_KEPT)
                .then(|| Decision::new(id, "forgotten", vec![Write::Remove(id.into())])),
        }
    }

    fn finish_starting(
        &self,
        id: &str,
        topology: &Topology,
        replaces: Option<&str>,
        ages: &BTreeMap<&str, Duration>,
    ) -> Option<Decision> {
        let view = self.view;
        view.assignments.get(id)?;
        let is_ready = |beat: &Beat| beat.ready || beat.standing_by && topology.is_standing_by;
        if let Some(late) = self.workers(id).find(|it| !view.beat(id, it).is_some_and(is_ready)) {
            let timeout = self.patience.launch_timeout;
            return (ages[id] >= timeout).then(|| {
                self.fail(id, topology, late, &format!("was not ready after {timeout:?}"))
            });
        }
        if replaces.is_some_and(|old| view.is_obscure(old)) {
            return None;
        }
        let Some((old_id, old)) = replaces.and_then(|old| view.topologies.get_key_value(old))
        else {
            return Some(Decision::new(
                id,
                "started",
                vec![stand_by(id, topology, Status::Active, false)],
            ));
        };
        if let Status::Retiring { was_active } = old.status {
            let how = match old.is_standing_by {
                true => "with its state",
                false => {
                    self.drained(old_id, old, ages[old_id.as_str()], old.job.message_timeout_secs)?
                }
            };
            if topology.is_standing_by {
                let handover = vec![
                    stand_by(old_id, old, old.status.clone(), true),
                    stand_by(id, topology, topology.status.clone(), false),
                ];
                return Some(Decision::new(
                    id,
                    format!("takes the state of {old_id} {how}"),
                    handover,
                ));
            }
            let switch = vec![
                Write::Remove(old_id.clone()),
                set_status(id, topology, Status::running(was_active)),
            ];
            return Some(Decision::new(id, format!("replaced {old_id} {how}"), switch));
        }
        let was_active = old.status.settled()?;
        Some(Decision::new(
            old_id,
            format!("retiring for {id}"),
            vec![set_status(old_id, old, Status::Retiring { was_active })],
        ))
    }

    fn fail(&self, id: &str, topology: &Topology, worker: &Placement, what: &str) -> Decision {
        let trouble =
            self.view.supervised(id, worker).and_then(|supervised| supervised.trouble.as_deref());
        let reason = format!(
            "the worker at {} {what}{}",
            worker.address,
            trouble.map(|text| format!(": {text}")).unwrap_or_default()
        );
        Decision::new(
            id,
            &reason,
            vec![
                set_status(id, topology, Status::Failed { reason: reason.clone() }),
                Write::Unassign(id.into()),
            ],
        )
    }

    /// Says how draining ended, once it has.
    fn drained(
        &self,
        id: &str,
        topology: &Topology,
        age: Duration,
        wait_secs: u64,
    ) -> Option<&'static str> {
        // A worker that has not got going has nothing pending.
        let idle = |worker: &Placement| match self.view.beat(id, worker) {
            Some(beat) => !beat.ready || beat.drained == Some(topology.revision),
            None => self
                .view
                .supervised(id, worker)
                .is_some_and(|supervised| supervised.trouble.is_some()),
        };
        // One that looks idle may still have to publish what another's last tuples caused.
        let last = self.view.beats_of(id).map(|beat| beat.covered_by).max().unwrap_or(0);
        if self.workers(id).all(idle) && self.view.checkpoint(id) >= last {
            Some("with nothing pending")
        } else {
            (age.as_secs() >= wait_secs).then_some("at the end of the wait, before it had drained")
        }
    }

    fn place(&mut self, id: &str, topology: &Topology, memory: &mut Memory) -> Option<Decision> {
        if matches!(topology.status, Status::Failed { .. } | Status::Killed { .. }) {
            return None;
        }
        let predecessor = topology.replaces().and_then(|old| self.view.assignments.get(old));
        let assigned = self.room.assign(&topology.job, &topology.shape, None, predecessor);
        let assignment = assigned.map_err(|shortage| memory.waiting_for = Some(shortage)).ok()?;
        Some(Decision::new(id, "assigned", vec![Write::Assignment(id.into(), assignment)]))
    }

    /// Moves the workers that have gone silent or keep dying, and no others.
    fn mend(
        &mut self,
        id: &str,
        topology: &Topology,
        assignment: &Assignment,
        memory: &mut Memory,
    ) -> Option<Decision> {
        memory.workers.resize_with(assignment.workers.len(), WorkerMemory::default);
        let mut mended: Option<Assignment> = None;
        let mut reasons = Vec::new();
        for (index, (worker, seen)) in
            assignment.workers.iter().zip(&mut memory.workers).enumerate()
        {
            let silent = self.is_silent(id, worker, seen);
            let dying = self
                .view
                .supervised(id, worker)
                .is_some_and(|supervised| supervised.deaths >= self.patience.death_limit);
            // A worker that dies everywhere must not race around the cluster.
            let rested = seen.incarnation.age(worker.incarnation, self.now).as_secs()
                >= (1 << worker.moves.min(8)) - 1;
            let hopeless = dying && matches!(topology.status, Status::Starting { .. });
            if hopeless && worker.moves > 0 {
                return Some(self.fail(id, topology, worker, "cannot start"));
            }
            if !(if dying { rested } else { silent }) {
                continue;
            }
            let next = mended.get_or_insert_with(|| Assignment {
                epoch: assignment.epoch + 1,
                ..assignment.clone()
            });
            let why = if dying { "keeps dying" } else { "is silent" };
            match self.room.relocate(&topology.job, next, index, dying) {
                Ok(moved) => {
                    reasons.push(format!(
                        "the worker at {} {why}, and moves to {}",
                        worker.address, moved.address
                    ));
                    next.workers[index] = moved;
                }
                Err(_) if hopeless => return Some(self.fail(id, topology, worker, "cannot start")),
                Err(shortage) => {
                    memory.waiting_for =
                        Some(format!("{shortage}, because the worker at {} {why}", worker.address))
                }
            }
        }
        let mended = mended.filter(|_| !reasons.is_empty())?;
        Some(Decision::new(id, reasons.join("; "), vec![Write::Assignment(id.into(), mended)]))
    }

    fn is_silent(&self, id: &str, worker: &Placement, seen: &mut WorkerMemory) -> bool {
        let Patience { nimbus_timeout, launch_timeout, .. } = self.patience;
        let silence = seen.silence(self.view, id, worker, self.now);
        let starting = self.view.supervised(id, worker).is_some_and(|worker| worker.starting);
        let since_news = seen.starting.age(Some(starting), self.now);
        if !self.view.supervisors.contains_key(&worker.node) {
            // ZooKeeper has given up on its host too, and no supervisor is about to restart it.
            return silence >= nimbus_timeout * 2 / 3;
        }
        let launching = starting || self.view.beat(id, worker).is_none();
        silence.min(since_news) >= if launching { launch_timeout } else { nimbus_timeout }
    }

    fn stray_beats(&self) -> Vec<Decision> {
        let assignments = self.view.assignments.iter();
        let slots: BTreeSet<_> = assignments
            .flat_map(|(id, all)| {
                all.workers.iter().map(move |worker| format!("{id}/{}", worker.slot()))
            })
            .collect();
        let is_stray = |key: &&String| {
            !slots.contains(*key)
                && key.split_once('/').is_some_and(|(id, _)| self.view.assignments.contains_key(id))
        };
        let forget = |key: &String| {
            Decision::new(key, "this slot was given up", vec![Write::ForgetBeat(key.clone())])
        };
        self.view.beats.keys().filter(is_stray).map(forget).collect()
    }
}
