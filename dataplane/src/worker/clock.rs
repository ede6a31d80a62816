use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::lock;

pub(crate) enum Clock {
    Real,
    /// The time, and when it began.
    Simulated(Arc<Mutex<Instant>>, Instant),
}

impl Clock {
    #[inline]
    pub fn now(&self) -> Instant {
        match self {
            Self::Real => Instant::now(),
            Self::Simulated(now, _) => *lock(now),
        }
    }

    pub fn millis(&self) -> i64 {
        let since = match self {
            Self::Real => std::time::UNIX_EPOCH.elapsed().unwrap_or_default(),
            Self::Simulated(now, began) => *lock(now) - *began,
        };
        since.as_millis() as i64
    }
}
