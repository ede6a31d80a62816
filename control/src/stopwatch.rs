//! The clock by which a daemon judges silence.

use std::time::{Duration, Instant};

/// Measures only the time during which its owner kept looking. A daemon that was suspended, or
/// waited on a slow ZooKeeper, must not blame the workers for what it did not see meanwhile.
pub struct Stopwatch {
    last_look: Instant,
    watched: Duration,
}

impl Stopwatch {
    /// How often the owner should look, at least.
    pub const TICK: Duration = Duration::from_millis(200);

    pub fn start() -> Self {
        Self { last_look: Instant::now(), watched: Duration::ZERO }
    }

    pub fn look(&mut self) -> Duration {
        let last_look = std::mem::replace(&mut self.last_look, Instant::now());
        self.watched += (self.last_look - last_look).min(3 * Self::TICK);
        self.watched
    }
}
