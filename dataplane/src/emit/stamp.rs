//! Reads the event times of a stream's tuples as they are emitted.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use super::Routes;
use crate::Tuple;
use crate::worker::Clock;

/// A time further ahead of the clock is a mistake, and would make every later tuple late.
const AHEAD_MS: i64 = 24 * 3600 * 1000;

type TimeFn<T> = Arc<dyn Fn(<T as Tuple>::Ref<'_>) -> Option<i64> + Send + Sync>;
type Attach = Box<dyn Fn(&mut dyn Any, usize) + Send + Sync>;

/// The declaration that one of a component's streams has event times.
pub(crate) struct EventTime {
    /// `None` for the main stream.
    pub side: Option<&'static str>,
    /// Adds a [`Stamp`] with this index to the stream's `Routes`.
    pub attach: Attach,
}

impl EventTime {
    pub fn new<T: Tuple>(side: Option<&'static str>, time: TimeFn<T>, lateness: Duration) -> Self {
        let lateness = lateness.as_millis().try_into().unwrap_or(i64::MAX);
        let attach = move |routes: &mut dyn Any, index| {
            if let Some(routes) = routes.downcast_mut::<Routes<T>>() {
                routes.add_stamp(Stamp { time: time.clone(), lateness, index, horizon: i64::MIN });
            }
        };
        Self { side, attach: Box::new(attach) }
    }
}

pub(crate) struct Stamp<T: Tuple> {
    time: TimeFn<T>,
    lateness: i64,
    index: usize,
    /// Times up to this are believed without a look at the clock.
    horizon: i64,
}

impl<T: Tuple> Stamp<T> {
    /// Raises its entry to the watermark that this tuple allows.
    pub fn read(&mut self, tuple: T::Ref<'_>, stamped: &mut [Option<i64>]) {
        let Some(time) = (self.time)(tuple) else { return };
        if time > self.horizon {
            self.horizon = Clock::Real.millis() + AHEAD_MS;
        }
        if time <= self.horizon {
            let entry = &mut stamped[self.index];
            *entry = (*entry).max(Some(time.saturating_sub(self.lateness)));
        }
    }
}
