//! A worker: the executors of one process, and the handle by which they are run and stopped.

mod assembly;
mod assignment;
mod desk;
mod shared;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, ensure};
use crossbeam_utils::sync::Parker;

pub(crate) use assembly::assemble;
pub use assignment::{Assignment, Cores};
pub(crate) use desk::Desk;
pub(crate) use shared::{Clock, Distance, Milestone, Phase, Shared};

use crate::link::{Link, Peers};
use crate::{Inexact, Metrics, Peer, Plan, Result, TaskId, executor, lock};

/// After the drain's deadline, what `close` and `cleanup` still get.
const CLOSING_TIME: Duration = Duration::from_secs(2);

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
}

/// A running topology, or one process's part of it. Dropping it closes every task at once.
pub struct Worker {
    shared: Arc<Shared>,
    peers: Peers,
    doorbells: Vec<Arc<crate::post::Doorbell>>,
}

impl Worker {
    /// Starts the assigned tasks. `on_event` is called from their threads, and must not block.
    pub fn start(
        plan: Arc<Plan>,
        assignment: Assignment,
        on_event: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Self> {
        let watchdog = Parker::new();
        let (shared, executors) = assemble(
            plan,
            &assignment,
            Clock::Real,
            Box::new(on_event),
            watchdog.unparker().clone(),
        )?;
        let peers =
            Peers::new(assignment.network.as_ref().map_or(Vec::new(), |it| it.peers.clone()));
        if let Some(network) = assignment.network {
            let mut agenda = lock(&executors[0].agenda);
            let link = Link::start(&shared, network, &peers, &agenda.poll);
            agenda.link = Some(link.context("cannot start the links to other workers")?);
        }

        let doorbells = executors.iter().map(|it| lock(&it.agenda).doorbell.clone()).collect();
        let worker = Self { shared: shared.clone(), peers, doorbells };
        executors.iter().try_for_each(|executor| executor.spawn())?;
        let watch = move || executor::watch(&shared, &executors, &watchdog);
        thread::Builder::new().name("watchdog".into()).spawn(watch)?;
        Ok(worker)
    }

    /// Has the spouts asked for tuples.
    pub fn activate(&self) {
        self.shared.set_phase(Phase::Active);
    }

    /// Pauses the spouts. What is pending drains, and bolts keep running.
    pub fn deactivate(&self) {
        self.shared.set_phase(Phase::Inactive);
    }

    /// Ends the spouts' input for good, without waiting. Once all is acked, bolts finish.
    pub fn end_input(&self) {
        self.shared.set_phase(Phase::Stopping);
    }

    /// Follows peers that have moved or were replaced.
    pub fn set_peers(&self, peers: Vec<Peer>) {
        self.peers.send_replace(peers);
        self.doorbells[0].interrupt();
    }

    /// The metrics of the tasks here.
    pub fn metrics(&self) -> Metrics {
        Metrics { tasks: self.shared.desks().map(Desk::metrics).collect() }
    }

    /// Whether every task has finished, or the run has failed.
    pub fn is_over(&self) -> bool {
        self.shared.wait_for(Milestone::Finished, Some(Duration::ZERO))
    }

    /// Waits for the input to end. If totals may be wrong by then, the error is an [`Inexact`].
    pub fn wait(self) -> Result<Metrics> {
        self.shared.wait_for(Milestone::Finished, None);
        self.shut_down();
        self.shared.outcome()?;
        self.exact_metrics()
    }

    /// Ends the input, and waits until all has drained and finished or the deadline has passed.
    /// If totals may be wrong by then, the error is an [`Inexact`].
    pub fn stop(self) -> Result<Metrics> {
        self.end_input();
        let deadline = self.shared.plan.drain_timeout();
        let has_drained = self.shared.wait_for(Milestone::Finished, Some(deadline));
        self.shut_down();
        self.shared.outcome()?;
        ensure!(has_drained, self.metrics().not_drained(deadline));
        self.exact_metrics()
    }

    /// Runs `close` and `cleanup` now, whatever is pending. Returns the run's error if it had one.
    pub fn close(self) -> Result<Metrics> {
        self.shut_down();
        self.shared.outcome().map(|()| self.metrics())
    }

    fn exact_metrics(&self) -> Result<Metrics> {
        let metrics = self.metrics();
        match metrics.doubt().filter(|_| !self.shared.plan.replays_are_harmless()) {
            Some(doubt) => Err(Inexact { doubt, metrics }.into()),
            None => Ok(metrics),
        }
    }

    fn shut_down(&self) {
        if self.shared.phase() != Phase::Gone {
            self.shared.set_phase(Phase::Closing);
            // A task that never returns from a call keeps its thread, and is left behind.
            self.shared.wait_for(Milestone::Closed, Some(CLOSING_TIME));
            self.shared.set_phase(Phase::Gone);
            self.doorbells.iter().for_each(|doorbell| doorbell.interrupt());
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.shut_down();
    }
}
