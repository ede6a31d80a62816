use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use squall_dataplane::{Held, Key};

/// Tuples that wait for an earlier call with their key.
pub(super) struct Turns<T> {
    /// For each key whose call is running: who waits, and when their timeouts were last restarted.
    lines: HashMap<Key, (VecDeque<(T, Held)>, Instant)>,
    waiting: usize,
    /// A long line outlasts the message timeout, which must not fail tuples that only wait.
    pub extend_after: Duration,
}

impl<T> Default for Turns<T> {
    fn default() -> Self {
        Self { lines: HashMap::new(), waiting: 0, extend_after: Duration::MAX }
    }
}

impl<T> Turns<T> {
    pub fn waiting(&self) -> usize {
        self.waiting
    }

    /// Gives the tuple back if its call can start now.
    pub fn arrive(&mut self, key: Option<Key>, tuple: T, held: Held) -> Option<(T, Held)> {
        match key.map(|key| self.lines.entry(key)) {
            Some(Entry::Occupied(line)) => {
                line.into_mut().0.push_back((tuple, held));
                self.waiting += 1;
                return None;
            }
            Some(Entry::Vacant(line)) => _ = line.insert((VecDeque::new(), Instant::now())),
            None => {}
        }
        Some((tuple, held))
    }

    /// A call for this key has ended. Returns the tuple whose turn it is.
    pub fn pass_on(&mut self, key: Key) -> Option<(T, Held)> {
        let (line, extended) = self.lines.get_mut(&key)?;
        if extended.elapsed() > self.extend_after {
            line.iter().for_each(|(_, held)| held.extend());
            *extended = Instant::now();
        }
        let next = line.pop_front();
        match next {
            Some(_) => self.waiting -= 1,
            None => _ = self.lines.remove(&key),
        }
        next
    }
}
