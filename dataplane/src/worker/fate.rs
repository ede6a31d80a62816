//! How a worker's run stands. It outlasts rollbacks.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::Event;
use crate::{Error, Result, anyhow, lock};

const ERRORS_KEPT: usize = 10;
const LONGEST_ERROR: usize = 4000;

/// An [`Event::Error`] that a worker remembers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecentError {
    /// Whose it was.
    pub component: String,
    /// What went wrong.
    pub error: String,
    /// When.
    pub at: SystemTime,
}

pub(crate) struct Fate {
    is_ready: AtomicBool,
    errors: Mutex<Vec<RecentError>>,
    progress: Mutex<Progress>,
    changed: Condvar,
    on_event: Box<dyn Fn(Event) + Send + Sync>,
}

#[derive(Default)]
struct Progress {
    has_finished: bool,
    failure: Option<String>,
}

impl Fate {
    pub fn new(on_event: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self {
            is_ready: false.into(),
            errors: Mutex::default(),
            progress: Mutex::default(),
            changed: Condvar::new(),
            on_event: Box::new(on_event),
        }
    }

    pub fn tell(&self, event: Event) {
        match &event {
            Event::Ready => self.is_ready.store(true, Relaxed),
            Event::Error { component, error, .. } => self.remember(component, error),
            _ => {}
        }
        (self.on_event)(event);
    }

    fn remember(&self, component: &str, error: &str) {
        let mut errors = lock(&self.errors);
        let own = (0..errors.len()).filter(|&index| errors[index].component == component);
        if let Some(oldest) = own.rev().nth(ERRORS_KEPT - 1) {
            errors.remove(oldest);
        }
        let (component, error) = (component.into(), format!("{error:.LONGEST_ERROR$}"));
        errors.push(RecentError { component, error, at: SystemTime::now() });
    }

    pub fn errors(&self) -> Vec<RecentError> {
        lock(&self.errors).clone()
    }

    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Relaxed)
    }

    pub fn finish(&self) {
        let mut progress = lock(&self.progress);
        if progress.failure.is_none() {
            progress.has_finished = true;
            self.tell(Event::Finished);
            self.changed.notify_all();
        }
    }

    pub fn roll_back(&self) {
        lock(&self.progress).has_finished = false;
        self.tell(Event::RollingBack);
    }

    /// The first error is the one that counts.
    pub fn fail(&self, error: Error) {
        let mut progress = lock(&self.progress);
        if progress.failure.is_none() {
            let failure = progress.failure.insert(format!("{error:#}"));
            self.tell(Event::Fatal(failure.clone()));
            self.changed.notify_all();
        }
    }

    /// Waits until the run has finished or failed. Returns false on a timeout.
    pub fn wait(&self, timeout: Duration) -> bool {
        let goes_on = |it: &mut Progress| !it.has_finished && it.failure.is_none();
        let waited = self.changed.wait_timeout_while(lock(&self.progress), timeout, goes_on);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    pub fn is_over(&self) -> bool {
        self.wait(Duration::ZERO)
    }

    pub fn outcome(&self) -> Result {
        lock(&self.progress).failure.clone().map_or(Ok(()), |failure| Err(anyhow!(failure)))
    }
}
