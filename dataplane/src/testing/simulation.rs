use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use crossbeam_utils::sync::Parker;

use crate::executor::Executor;
use crate::worker::{Beginning, Clock, Fate, Phase, Shared, assemble};
use crate::{Assignment, Cores, Metrics, Result, Topology, lock};

/// What each slice takes on the simulated clock, so that time passes even for a tireless spout.
const SLICE: Duration = Duration::from_micros(100);
const PATIENCE: Duration = Duration::from_secs(24 * 3600);
/// The work after which `run` and `settle` take a spout to be endless, in calls of components.
const MOST_CALLS: usize = 10_000_000;
/// The calls that a slice counts as at least.
const SLICE_CALLS: usize = 10;

/// A topology on the real engine, but on the calling thread. Whenever no task has work, the clock
/// jumps to the next tick, timeout or replay. It takes no checkpoints, so a failure is replayed.
pub struct Simulation {
    shared: Arc<Shared>,
    executor: Arc<Executor>,
    clock: Arc<Mutex<Instant>>,
    /// The work done so far.
    calls: usize,
}

impl Simulation {
    /// Checks the topology. Nothing is called yet.
    pub fn new(topology: Topology) -> Result<Self> {
        let plan = topology.plan()?;
        let placement = vec![0; plan.tasks().len()];
        let assignment =
            Assignment { placement, cores: Cores::Shared(1), ..Assignment::local(&plan, 0, None) };
        let beginning = Beginning::first(plan, Arc::new(Fate::new(drop)), Phase::Active);
        let began = Instant::now();
        let clock = Arc::new(Mutex::new(began));
        let no_watchdog = Parker::new().unparker().clone();
        let (shared, mut executors) =
            assemble(&assignment, beginning, Clock::Simulated(clock.clone(), began), no_watchdog)?;
        Ok(Self { shared, executor: executors.remove(0), clock, calls: 0 })
    }

    /// Runs until the input has ended and every bolt has finished. It gives up after a simulated
    /// day or ten million calls.
    ///
    /// Replays are no error here, as they are for a real run: see [`Metrics::doubt`].
    pub fn run(mut self) -> Result<Metrics> {
        let (until, calls) = (self.now() + PATIENCE, self.calls);
        while self.step_towards(until) {
            self.check_work_since(calls)?;
        }
        self.shared.fate.outcome()?;
        ensure!(self.is_over(), "the input has not ended after a simulated day");
        Ok(self.metrics())
    }

    /// Runs for a time, or until the run is over.
    pub fn advance(&mut self, time: Duration) -> Result {
        let until = self.now() + time;
        while self.step_towards(until) {}
        self.shared.fate.outcome()
    }

    /// Runs until no task has work, without waiting for any timer. It gives up after ten million
    /// calls.
    pub fn settle(&mut self) -> Result {
        let calls = self.calls;
        while self.run_slice() {
            self.check_work_since(calls)?;
        }
        self.shared.fate.outcome()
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
        self.shared.metrics()
    }

    fn is_over(&self) -> bool {
        self.shared.fate.is_over()
    }

    /// Runs a slice, or else moves the clock. Returns false once the time or the run is over.
    fn step_towards(&mut self, until: Instant) -> bool {
        let goes_on = self.now() < until && !self.is_over();
        if goes_on && !self.run_slice() {
            let timer = lock(&self.executor.agenda).earliest_timer();
            *lock(&self.clock) = timer.map_or(until, |timer| timer.min(until));
        }
        goes_on
    }

    fn check_work_since(&self, calls: usize) -> Result {
        if self.calls - calls <= MOST_CALLS {
            return Ok(());
        }
        self.shared.fate.outcome()?;
        bail!("there is still work after {MOST_CALLS} calls; for an endless spout, use `advance`")
    }

    fn run_slice(&mut self) -> bool {
        let (mut agenda, mut now) = (lock(&self.executor.agenda), self.now());
        agenda.serve_io(now);
        let Some(slot) = agenda.next_task(now) else { return false };
        let runner = &mut lock(&self.executor.seats[slot].1).runner;
        let step = runner.run(&mut now, !agenda.is_waiting(slot));
        agenda.note(slot, step);
        self.calls += runner.calls.max(SLICE_CALLS);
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
