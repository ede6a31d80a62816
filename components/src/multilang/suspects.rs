//! The tuples that a script had when it died.
//!
//! One of them may have killed it, and they are replayed together. So that the others do not share
//! its fate until their tries are used up, nothing is sent behind a suspect until that has been read.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Suspects that never come back must not pile up.
const MOST: usize = 1 << 16;

/// Tuples by their hashes.
#[derive(Clone, Default)]
pub(super) struct Suspects(Arc<Mutex<HashSet<u64>>>);

impl Suspects {
    pub fn add(&self, hashes: impl Iterator<Item = u64>) {
        let mut suspects = self.lock();
        if suspects.len() > MOST {
            suspects.clear();
        }
        suspects.extend(hashes);
    }

    /// Whether the tuple was a suspect. If the script dies of it, it becomes one again.
    pub fn take(&self, hash: u64) -> bool {
        self.lock().remove(&hash)
    }

    fn lock(&self) -> MutexGuard<'_, HashSet<u64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
