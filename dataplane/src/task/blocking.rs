//! Finds out whether a task waits inside its calls.

use std::time::{Duration, Instant};

use crate::os::ThreadUsage;

/// Measuring costs system calls, so it starts only after a slice this slow, or this slow per call.
const SLOW_SLICE: Duration = Duration::from_micros(400);
const SLOW_CALL: Duration = Duration::from_micros(30);
const SLICES_MEASURED: u32 = 32;

/// A task blocks once it has waited this long. One wait is never enough: it may have been SIGSTOP.
const BLOCKED: Duration = Duration::from_millis(15);
const LONGEST_WAIT: Duration = Duration::from_millis(10);
/// A task may wait for one part in this many of the time.
const TOLERANCE: u32 = 100;
/// A task that has not waited for this long goes back to its executor.
const FORGIVEN_AFTER: Duration = Duration::from_secs(10);

pub(super) struct BlockingMeter {
    declared: bool,
    found: bool,
    slices_to_measure: u32,
    waited: Duration,
    last_wait: Instant,
}

impl BlockingMeter {
    pub fn new(declared: bool) -> Self {
        let (waited, last_wait) = (Duration::ZERO, Instant::now());
        Self { declared, found: false, slices_to_measure: 0, waited, last_wait }
    }

    pub fn blocks(&self) -> bool {
        self.declared || self.found
    }

    pub fn before(&self) -> Option<ThreadUsage> {
        (self.slices_to_measure > 0 && !self.declared).then(ThreadUsage::now)
    }

    pub fn after(
        &mut self,
        before: Option<ThreadUsage>,
        calls: usize,
        took: Duration,
        now: Instant,
    ) {
        let is_slow = took > SLOW_SLICE || took > SLOW_CALL * calls.max(1) as u32;
        self.slices_to_measure =
            if is_slow { SLICES_MEASURED } else { self.slices_to_measure.saturating_sub(1) };

        // A thread that was only preempted has not gone to sleep.
        if let Some(used) = before.filter(|_| is_slow).map(ThreadUsage::since)
            && used.sleeps > 0
            && used.cpu < took / 2
        {
            let tolerated = (now - self.last_wait) / TOLERANCE;
            self.waited = self.waited.saturating_sub(tolerated) + LONGEST_WAIT.min(took - used.cpu);
            self.waited = self.waited.min(2 * BLOCKED);
            self.last_wait = now;
            self.found |= self.waited > BLOCKED;
        } else if self.found && now - self.last_wait > FORGIVEN_AFTER {
            self.found = false;
        }
    }
}
