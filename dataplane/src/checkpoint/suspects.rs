//! What a worker remembers across rollbacks, so that one tuple cannot cause them for ever.
//!
//! A tuple is known again by its bytes. One that has used up its tries is *condemned*: the next
//! time it comes, it goes to the dead letters instead.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Instant;

use squall_acker::Root;
use xxhash_rust::xxh3::xxh3_64;

use crate::{DeadLetter, Task, TaskId, lock};

/// A stall can have any number of records time out, and each would be counted.
const MOST_SUSPECTS: usize = 100_000;

#[derive(Default)]
pub(crate) struct Suspects {
    /// By their keeper and their hash.
    tries: Mutex<HashMap<(TaskId, u64), u32>>,
    condemned: Mutex<HashMap<(TaskId, u64), DeadLetter>>,
    /// By keeper, the rollbacks for orphans since any of its work was committed, and the first's time.
    setbacks: Mutex<HashMap<TaskId, (u32, Instant)>>,
    /// Until when combiners fold nothing, so that a failure names its record.
    pub apart_until: Mutex<Option<Instant>>,
}

impl Suspects {
    /// Returns how many tries of the tuple have failed, with this one.
    pub fn strike(&self, task: &Task, tuple: &[u8]) -> u32 {
        let mut tries = lock(&self.tries);
        if tries.len() >= MOST_SUSPECTS {
            tries.clear();
        }
        *tries.entry((keeper(task), xxh3_64(tuple))).and_modify(|tries| *tries += 1).or_insert(1)
    }

    pub fn condemn(&self, task: &Task, letter: DeadLetter) {
        lock(&self.condemned).insert((keeper(task), xxh3_64(&letter.bytes)), letter);
    }

    pub fn screen(&self, task: &Task) -> Option<Box<Screen>> {
        let condemned = lock(&self.condemned);
        let own = condemned.iter().filter(|(key, _)| key.0 == keeper(task));
        let letters: HashMap<_, _> = own.map(|(key, letter)| (key.1, letter.clone())).collect();
        (!letters.is_empty()).then(|| Box::new(Screen { letters, ..Screen::default() }))
    }

    /// After a commit: a later tuple with the same bytes as one that was caught gets its own tries.
    pub fn pardon(&self, task: &Task, screen: &mut Screen) {
        for hash in screen.seen.drain(..) {
            screen.letters.remove(&hash);
            lock(&self.tries).remove(&(keeper(task), hash));
            lock(&self.condemned).remove(&(keeper(task), hash));
        }
    }

    pub fn set_back(&self, task: &Task) -> (u32, Instant) {
        let mut setbacks = lock(&self.setbacks);
        *setbacks.entry(keeper(task)).and_modify(|it| it.0 += 1).or_insert((1, Instant::now()))
    }

    pub fn forgive(&self, task: &Task) {
        lock(&self.setbacks).remove(&keeper(task));
    }
}

/// A bolt's tasks share their suspects, since a shuffle may send one to any of them.
fn keeper(task: &Task) -> TaskId {
    if task.planned().component.is_spout { task.id() } else { task.peers().start }
}

/// Catches a task's condemned tuples.
#[derive(Default)]
pub(crate) struct Screen {
    letters: HashMap<u64, DeadLetter>,
    seen: Vec<u64>,
    /// A spout has planted their trees, and sent nothing.
    pub caught: Vec<(Root, DeadLetter)>,
}

impl Screen {
    pub fn would_catch(&self, tuple: &[u8]) -> bool {
        !self.letters.is_empty() && self.letters.contains_key(&xxh3_64(tuple))
    }

    #[cold]
    pub fn catches(&mut self, root: Root, tuple: &[u8]) -> bool {
        let hash = xxh3_64(tuple);
        let Some(letter) = self.letters.get(&hash) else { return false };
        self.seen.push(hash);
        self.caught.push((root, letter.clone()));
        true
    }
}
