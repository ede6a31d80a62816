//! A worker: the executors of one process, and the handle by which they are run and stopped.

mod assembly;
mod assignment;
mod clock;
mod desk;
mod fate;
mod lasting;
mod life;
mod lives;
mod peek;
mod remote;
mod shared;

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;

pub(crate) use assembly::{Beginning, assemble};
pub use assignment::{Assignment, Cores};
pub(crate) use clock::Clock;
pub(crate) use desk::Desk;
pub(crate) use fate::Fate;
pub use fate::RecentError;
pub(crate) use lasting::Survivor;
use lives::Lives;
pub use peek::Peek;
pub use remote::Remote;
pub(crate) use shared::{Distance, Milestone, Phase, Shared};

use crate::{Inexact, Metrics, Peer, Plan, Result, TaskId};

/// What a worker tells its owner.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// Every task here has been opened or prepared.
    Ready,
    /// A task had an error and goes on. Each task reports five in ten seconds at most.
    Error {
        /// The task.
        task: TaskId,
        /// Its component's name.
        component: String,
        /// What went wrong.
        error: String,
    },
    /// The run cannot go on. Close the worker.
    Fatal(String),
    /// A peer knows of a later incarnation of this worker. Close it.
    Replaced,
    /// Every task here has sent its last tuple and is closed. Peers may still need the links.
    Finished,
    /// Its tasks are closed and start again from the last checkpoint, even if they had finished.
    /// A spout that cannot rewind stays open.
    RollingBack,
}

/// A running topology, or one process's part of it. Dropping it closes every task at once.
pub struct Worker(Arc<Lives>);

impl Worker {
    /// Starts the assigned tasks. `on_event` is called from their threads, and must not block.
    #[doc(hidden)]
    pub fn start(
        plan: Arc<Plan>,
        assignment: Assignment,
        on_event: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Self> {
        Lives::start(plan, assignment, Fate::new(on_event)).map(Self)
    }

    /// Has the spouts asked for tuples.
    pub fn activate(&self) {
        self.0.set_phase(Phase::Active);
    }

    /// Pauses the spouts. What is pending drains, and bolts keep running.
    pub fn deactivate(&self) {
        self.0.set_phase(Phase::Inactive);
    }

    /// Ends the spouts' input for good, without waiting. Once all is acked, bolts finish.
    pub fn end_input(&self) {
        self.0.set_phase(Phase::Stopping);
    }

    /// Follows peers that have moved or were replaced.
    #[doc(hidden)]
    pub fn set_peers(&self, peers: Vec<Peer>) {
        self.0.set_peers(peers);
    }

    /// The metrics of the tasks here.
    pub fn metrics(&self) -> Metrics {
        self.0.current().shared.metrics()
    }

    /// A handle for other threads.
    #[doc(hidden)]
    pub fn remote(&self) -> Remote {
        Remote(Arc::downgrade(&self.0))
    }

    /// Whether every task has finished, or the run has failed.
    pub fn is_over(&self) -> bool {
        self.0.fate.is_over()
    }

    /// Waits for the input to end. If totals may be wrong by then, the error is an [`Inexact`].
    pub fn wait(self) -> Result<Metrics> {
        self.0.fate.wait(Duration::MAX);
        self.0.end();
        self.0.fate.outcome()?;
        self.conclude()
    }

    /// Ends the input, and waits until all has drained and finished or the deadline has passed.
    /// If totals may be wrong by then, the error is an [`Inexact`].
    pub fn stop(self) -> Result<Metrics> {
        self.end_input();
        let deadline = self.0.plan.drain_timeout();
        let has_drained = self.0.fate.wait(deadline);
        self.0.end();
        self.0.fate.outcome()?;
        ensure!(has_drained, self.metrics().not_drained(deadline));
        self.conclude()
    }

    /// Runs `close` and `cleanup` now, whatever is pending. Returns the run's error if it had one.
    pub fn close(self) -> Result<Metrics> {
        self.0.end();
        self.0.fate.outcome().map(|()| self.metrics())
    }

    fn conclude(&self) -> Result<Metrics> {
        let (metrics, life) = (self.metrics(), self.0.current());
        if self.0.plan.workers() == 1 && !metrics.total().suspended {
            life.shared.checkpoints.iter().try_for_each(|it| it.store.retire())?;
        }
        match metrics.doubt().filter(|_| !self.0.plan.replays_are_harmless()) {
            Some(doubt) => Err(Inexact { doubt, metrics }.into()),
            None => Ok(metrics),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.0.end();
    }
}
