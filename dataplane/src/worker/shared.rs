//! What all threads of a worker share, until it rolls back.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use crossbeam_utils::atomic::AtomicCell;
use crossbeam_utils::sync::Unparker;

use super::assembly::Beginning;
use super::{Assignment, Clock, Desk, Event, Fate};
use crate::checkpoint::{Cause, Checkpoints};
use crate::post::{Kind, PostOffice};
use crate::{Error, Metrics, Plan, PositionStore, TaskId, lock, os};

/// What the owner wants. From `Stopping` on there is no way back.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
pub(crate) enum Phase {
    Active,
    Inactive,
    Stopping,
    Closing,
    Gone,
}

impl Phase {
    pub fn then(self, wanted: Self) -> Self {
        if self < Self::Stopping || self < wanted { wanted } else { self }
    }
}

/// What every task here has to reach before the worker has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Milestone {
    Ready,
    Finished,
    Closed,
}

pub(crate) enum Home {
    Here { executor: usize, desk: Arc<Desk> },
    Worker(usize),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Distance {
    SameExecutor,
    SameWorker,
    OtherWorker,
}

pub(crate) struct Shared {
    pub plan: Arc<Plan>,
    pub worker: usize,
    pub post: PostOffice,
    pub clock: Clock,
    pub positions: Option<Arc<dyn PositionStore>>,
    pub checkpoints: Option<Checkpoints>,
    pub fate: Arc<Fate>,
    /// The cores that the process had before any thread was pinned.
    pub affinity: os::Affinity,
    homes: Vec<Home>,
    phase: AtomicCell<Phase>,
    /// The tasks that have yet to reach each milestone.
    behind: Mutex<[usize; 3]>,
    has_closed: Condvar,
    has_final_output: AtomicBool,
    watchdog: Unparker,
    watchdog_dozes: AtomicBool,
}

impl Shared {
    pub fn new(
        Beginning { plan, fate, phase, checkpoints, .. }: Beginning,
        assignment: &Assignment,
        homes: Vec<Home>,
        post: PostOffice,
        clock: Clock,
        watchdog: Unparker,
    ) -> Self {
        let tasks = homes.iter().filter(|home| matches!(home, Home::Here { .. })).count();
        if tasks == 0 {
            fate.tell(Event::Ready);
            fate.finish();
        }
        Self {
            plan,
            worker: assignment.worker,
            post,
            clock,
            positions: assignment.positions.clone(),
            affinity: os::affinity(),
            homes,
            phase: phase.into(),
            behind: [tasks; 3].into(),
            has_closed: Condvar::new(),
            checkpoints,
            fate,
            has_final_output: false.into(),
            watchdog,
            watchdog_dozes: false.into(),
        }
    }

    fn home(&self, task: TaskId) -> &Home {
        &self.homes[usize::from(task) - 1]
    }

    pub fn worker_of(&self, task: TaskId) -> usize {
        if let Home::Worker(worker) = self.home(task) { *worker } else { self.worker }
    }

    pub fn is_local(&self, task: TaskId) -> bool {
        self.worker_of(task) == self.worker
    }

    pub fn distance(&self, from: TaskId, to: TaskId) -> Distance {
        match (self.home(from), self.home(to)) {
            (Home::Here { executor: a, .. }, Home::Here { executor: b, .. }) if a == b => {
                Distance::SameExecutor
            }
            (_, Home::Here { .. }) => Distance::SameWorker,
            (_, Home::Worker(_)) => Distance::OtherWorker,
        }
    }

    pub fn desk(&self, task: TaskId) -> &Arc<Desk> {
        let Home::Here { desk, .. } = self.home(task) else { panic!("task {task} runs elsewhere") };
        desk
    }

    pub fn local_tasks(&self) -> impl Iterator<Item = TaskId> {
        self.plan.tasks().filter(|&task| self.is_local(task))
    }

    pub fn metrics(&self) -> Metrics {
        Metrics { tasks: self.local_tasks().map(|task| self.desk(task).metrics()).collect() }
    }

    pub fn phase(&self) -> Phase {
        self.phase.load()
    }

    pub fn set_phase(&self, phase: Phase) {
        let change = |now: Phase| (now.then(phase) == phase).then_some(phase);
        if self.phase.fetch_update(change).is_ok() {
            self.local_tasks().for_each(|task| self.post.bell(task).ring());
            self.watchdog.unpark();
        }
    }

    pub fn reach(&self, milestone: Milestone) {
        let mut behind = lock(&self.behind);
        behind[milestone as usize] -= 1;
        match milestone {
            _ if behind[milestone as usize] > 0 => {}
            Milestone::Ready => self.fate.tell(Event::Ready),
            Milestone::Finished if self.is_doomed() => {}
            Milestone::Finished => self.fate.finish(),
            Milestone::Closed => self.has_closed.notify_all(),
        }
    }

    pub fn wait_until_closed(&self, timeout: Duration) {
        let is_open = |behind: &mut [usize; 3]| behind[Milestone::Closed as usize] > 0;
        drop(self.has_closed.wait_timeout_while(lock(&self.behind), timeout, is_open));
    }

    pub fn report_error(&self, task: TaskId, error: &str) {
        if self.phase() < Phase::Closing && self.desk(task).may_report_error(self.clock.now()) {
            let component = self.plan.component_of(task).component.name.clone();
            tracing::warn!("`{component}` (task {task}): {error}");
            self.fate.tell(Event::Error { task, component, error: error.into() });
        }
    }

    /// Fails the run because of a task.
    pub fn abort(&self, task: TaskId, error: Error) {
        let error = error.context(format!("`{}`", self.plan.component_of(task).component.name));
        // A spout that survives is not opened again, so its error would not come again.
        let survives = self.is_local(task) && self.desk(task).lasting.is_claimed();
        if survives { self.fate.fail(error) } else { self.fail(error) }
    }

    /// Fails the run, unless it rolls back: an error that outlasts that will come again.
    pub fn fail(&self, error: Error) {
        if !self.is_doomed() {
            self.fate.fail(error);
        }
    }

    #[inline]
    pub fn is_doomed(&self) -> bool {
        self.checkpoints.as_ref().is_some_and(Checkpoints::is_doomed)
    }

    /// Ends this life, if the topology takes checkpoints.
    pub fn roll_back(&self, cause: Cause) {
        if let Some(checkpoints) =
            self.checkpoints.as_ref().filter(|_| self.phase() < Phase::Closing)
        {
            checkpoints.doom(cause);
        }
    }

    /// Counts and reports an error that no tuple can be blamed for. With checkpoints it rolls back.
    pub fn report_fault(&self, task: TaskId, error: &str) {
        if !self.is_doomed() {
            self.desk(task).count_error();
            match self.checkpoints {
                Some(_) => self.roll_back_for(task, error),
                None => self.report_error(task, error),
            }
        }
    }

    /// Rolls back for an error that no tuple can be blamed for. The first spout hears of it, since
    /// only a spout knows whether the input is finite, so that trying for ever makes no sense.
    pub fn roll_back_for(&self, task: TaskId, error: &str) {
        self.report_error(task, error);
        let error = format!("`{}`: {error}", self.plan.component_of(task).component.name);
        self.post.notify(Kind::RollBack, task, self.plan.first_spout(), error.as_bytes());
        self.roll_back(Cause::Error(error));
    }

    /// Output of `finish` has left a task here, or arrived from another worker.
    pub fn note_final_output(&self) {
        self.has_final_output.store(true, SeqCst);
    }

    pub fn has_final_output(&self) -> bool {
        self.has_final_output.load(SeqCst)
    }

    pub fn let_watchdog_doze(&self, dozes: bool) {
        self.watchdog_dozes.store(dozes, SeqCst);
    }

    pub fn rouse_watchdog(&self) {
        if self.watchdog_dozes.load(SeqCst) && self.watchdog_dozes.swap(false, SeqCst) {
            self.watchdog.unpark();
        }
    }
}
