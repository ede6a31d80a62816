//! How a worker's run stands. It outlasts rollbacks.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::Event;
use crate::{Error, Result, anyhow, lock};

pub(crate) struct Fate {
    standing: Mutex<Standing>,
    changed: Condvar,
    on_event: Box<dyn Fn(Event) + Send + Sync>,
}

#[derive(Default)]
struct Standing {
    has_finished: bool,
    failure: Option<String>,
}

impl Fate {
    pub fn new(on_event: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self { standing: Mutex::default(), changed: Condvar::new(), on_event: Box::new(on_event) }
    }

    pub fn tell(&self, event: Event) {
        (self.on_event)(event);
    }

    pub fn finish(&self) {
        let mut standing = lock(&self.standing);
        if standing.failure.is_none() {
            standing.has_finished = true;
            self.tell(Event::Finished);
            self.changed.notify_all();
        }
    }

    pub fn roll_back(&self) {
        lock(&self.standing).has_finished = false;
        self.tell(Event::RollingBack);
    }

    /// The first error is the one that counts.
    pub fn fail(&self, error: Error) {
        let mut standing = lock(&self.standing);
        if standing.failure.is_none() {
            let failure = standing.failure.insert(format!("{error:#}"));
            self.tell(Event::Fatal(failure.clone()));
            self.changed.notify_all();
        }
    }

    /// Waits until the run has finished or failed. Returns false on a timeout.
    pub fn wait(&self, timeout: Duration) -> bool {
        let goes_on = |it: &mut Standing| !it.has_finished && it.failure.is_none();
        let waited = self.changed.wait_timeout_while(lock(&self.standing), timeout, goes_on);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    pub fn is_over(&self) -> bool {
        self.wait(Duration::ZERO)
    }

    pub fn outcome(&self) -> Result {
        lock(&self.standing).failure.clone().map_or(Ok(()), |failure| Err(anyhow!(failure)))
    }
}
