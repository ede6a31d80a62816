//! What all threads of a worker share.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_utils::atomic::AtomicCell;
use crossbeam_utils::sync::Unparker;

use super::{Assignment, Desk, Event};
use crate::post::PostOffice;
use crate::{Error, Plan, PositionStore, Result, TaskId, anyhow, lock, os};

pub(crate) type OnEvent = Box<dyn Fn(Event) + Send + Sync>;

pub(crate) enum Clock {
    Real,
    Simulated(Arc<Mutex<Instant>>),
}

impl Clock {
    #[inline]
    pub fn now(&self) -> Instant {
        match self {
            Self::Real => Instant::now(),
            Self::Simulated(now) => *lock(now),
        }
    }
}

/// What the owner wants. From `Stopping` on there is no way back.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
pub(crate) enum Phase {
    Active,
    Inactive,
    Stopping,
    Closing,
    Gone,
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

struct Progress {
    /// The tasks that have yet to reach each milestone.
    behind: [usize; 3],
    failure: Option<String>,
}

pub(crate) struct Shared {
    pub plan: Arc<Plan>,
    pub worker: usize,
    pub post: PostOffice,
    pub clock: Clock,
    pub positions: Option<Arc<dyn PositionStore>>,
    /// The cores that the process had before any thread was pinned.
    pub affinity: os::Affinity,
    homes: Vec<Home>,
    phase: AtomicCell<Phase>,
    progress: Mutex<Progress>,
    progressed: Condvar,
    on_event: OnEvent,
    has_final_output: AtomicBool,
    watchdog: Unparker,
    watchdog_dozes: AtomicBool,
}

impl Shared {
    pub fn new(
        plan: Arc<Plan>,
        assignment: &Assignment,
        homes: Vec<Home>,
        post: PostOffice,
        clock: Clock,
        on_event: OnEvent,
        watchdog: Unparker,
    ) -> Self {
        let tasks = homes.iter().filter(|home| matches!(home, Home::Here { .. })).count();
        if tasks == 0 {
            [Event::Ready, Event::Finished].into_iter().for_each(&on_event);
        }
        Self {
            plan,
            worker: assignment.worker,
            post,
            clock,
            positions: assignment.positions.clone(),
            affinity: os::affinity(),
            homes,
            phase: Phase::Inactive.into(),
            progress: Progress { behind: [tasks; 3], failure: None }.into(),
            progressed: Condvar::new(),
            on_event,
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

    fn local_tasks(&self) -> impl Iterator<Item = TaskId> {
        self.plan.tasks().filter(|&task| self.is_local(task))
    }

    pub fn desks(&self) -> impl Iterator<Item = &Desk> {
        self.local_tasks().map(|task| self.desk(task).as_ref())
    }

    pub fn phase(&self) -> Phase {
        self.phase.load()
    }

    pub fn set_phase(&self, phase: Phase) {
        let change = |now| (now < Phase::Stopping || now < phase).then_some(phase);
        if self.phase.fetch_update(change).is_ok() {
            self.local_tasks().for_each(|task| self.post.bell(task).ring());
            self.watchdog.unpark();
        }
    }

    pub fn reach(&self, milestone: Milestone) {
        let mut progress = lock(&self.progress);
        progress.behind[milestone as usize] -= 1;
        if progress.behind[milestone as usize] == 0 {
            self.progressed.notify_all();
            match milestone {
                Milestone::Ready => self.tell(Event::Ready),
                Milestone::Finished if progress.failure.is_none() => self.tell(Event::Finished),
                _ => {}
            }
        }
    }

    /// Returns false on a timeout. A failure ends any wait but that for the tasks to close.
    pub fn wait_for(&self, milestone: Milestone, timeout: Option<Duration>) -> bool {
        let is_ahead = |progress: &mut Progress| {
            progress.behind[milestone as usize] > 0
                && (progress.failure.is_none() || milestone == Milestone::Closed)
        };
        let timeout = timeout.unwrap_or(Duration::MAX);
        let waited = self.progressed.wait_timeout_while(lock(&self.progress), timeout, is_ahead);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    pub fn tell(&self, event: Event) {
        (self.on_event)(event);
    }

    pub fn report_error(&self, task: TaskId, error: &str) {
        if self.phase() < Phase::Closing && self.desk(task).may_report_error(self.clock.now()) {
            let component = self.plan.component_of(task).component.name.clone();
            tracing::warn!("`{component}` (task {task}): {error}");
            self.tell(Event::Error { task, component, error: error.into() });
        }
    }

    /// Fails the run because of a task.
    pub fn abort(&self, task: TaskId, error: Error) {
        self.fail(error.context(format!("`{}`", self.plan.component_of(task).component.name)));
    }

    /// Fails the run. The first error is the one that counts.
    pub fn fail(&self, error: Error) {
        let mut progress = lock(&self.progress);
        if progress.failure.is_none() {
            let failure = progress.failure.insert(format!("{error:#}"));
            self.tell(Event::Fatal(failure.clone()));
            self.progressed.notify_all();
        }
    }

    pub fn outcome(&self) -> Result {
        lock(&self.progress).failure.clone().map_or(Ok(()), |failure| Err(anyhow!(failure)))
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
