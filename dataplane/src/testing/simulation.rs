use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::ensure;
use crossbeam_utils::sync::Parker;

use crate::executor::Executor;
use crate::worker::{Clock, Desk, Milestone, Phase, Shared, assemble};
use crate::{Assignment, Cores, Metrics, Result, Topology, lock};

/// What each slice takes on the simulated clock, so that time passes even for a tireless spout.
const SLICE: Duration = Duration::from_micros(100);
const PATIENCE: Duration = Duration::from_secs(24 * 3600);

/// A topology on the real engine, but on the calling thread. Whenever no task has work, the clock
/// jumps to the next tick, timeout or replay.
pub struct Simulation {
    shared: Arc<Shared>,
    executor: Arc<Executor>,
    clock: Arc<Mutex<Instant>>,
}

impl Simulation {
    /// Checks the topology. Nothing is called yet.
    pub fn new(topology: Topology) -> Result<Self> {
        let plan = topology.plan()?;
        let placement = vec![0; plan.tasks().len()];
        let assignment = Assignment {
            worker: 0,
            placement,
            cores: Cores::Shared(1),
            active: true,
            network: None,
            positions: None,
        };
        let clock = Arc::new(Mutex::new(Instant::now()));
        let no_watchdog = Parker::new().unparker().clone();
        let (shared, mut executors) = assemble(
            plan,
            &assignment,
            Clock::Simulated(clock.clone()),
            Box::new(drop),
            no_watchdog,
        )?;
        Ok(Self { shared, executor: executors.remove(0), clock })
    }

    /// Runs until the input has ended and every bolt has finished, for a simulated day at most.
    pub fn run(mut self) -> Result<Metrics> {
        self.advance(PATIENCE)?;
        ensure!(self.is_over(), "the input has not ended after a simulated day");
        Ok(self.metrics())
    }

    /// Runs for a time, or until the run is over.
    pub fn advance(&mut self, time: Duration) -> Result {
        let until = self.now() + time;
        while self.now() < until && !self.is_over() {
            if !self.run_slice() {
                let timer = lock(&self.executor.agenda).earliest_timer();
                *lock(&self.clock) = timer.map_or(until, |timer| timer.min(until));
            }
        }
        self.shared.outcome()
    }

    /// Runs until no task has work, without waiting for any timer.
    pub fn settle(&mut self) -> Result {
        while self.run_slice() {}
        self.shared.outcome()
    }

    /// Activates or deactivates the spouts.
    pub fn set_active(&mut self, active: bool) {
        self.shared.set_phase(if active { Phase::Active } else { Phase::Inactive });
    }

    /// Ends the spouts' input, as Ctrl-C would.
    pub fn end_input(&mut self) {
        self.shared.set_phase(Phase::Stopping);
    }

    /// The simulated time.
    pub fn now(&self) -> Instant {
        *lock(&self.clock)
    }

    /// The metrics so far.
    pub fn metrics(&self) -> Metrics {
        Metrics { tasks: self.shared.desks().map(Desk::metrics).collect() }
    }

    fn is_over(&self) -> bool {
        self.shared.wait_for(Milestone::Finished, Some(Duration::ZERO))
    }

    fn run_slice(&mut self) -> bool {
        let (mut agenda, mut now) = (lock(&self.executor.agenda), self.now());
        agenda.serve_io(now);
        let Some(slot) = agenda.next_task(now) else { return false };
        agenda.note(slot, lock(&self.executor.seats[slot].1).runner.run(&mut now));
        *lock(&self.clock) += SLICE;
        true
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        self.shared.set_phase(Phase::Closing);
        while self.run_slice() {}
    }
}
