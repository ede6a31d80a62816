//! What a worker remembers across rollbacks, so that one record cannot cause them for ever.
//!
//! A record is known again by its bytes. One that has used up its tries is *condemned*: the next
//! time it is emitted, it goes to the dead letters instead.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Instant;

use squall_acker::Root;
use xxhash_rust::xxh3::xxh3_64;

use crate::{DeadLetter, TaskId, lock};

/// A stall can have any number of records time out, and each would be counted.
const MOST_SUSPECTS: usize = 100_000;

#[derive(Default)]
pub(crate) struct Suspects {
    /// By spout and by the hash of the record.
    tries: Mutex<HashMap<(TaskId, u64), u32>>,
    condemned: Mutex<HashMap<(TaskId, u64), DeadLetter>>,
    /// Until when combiners fold nothing, so that a failure names its record.
    pub apart_until: Mutex<Option<Instant>>,
}

impl Suspects {
    /// Returns how many tries of the record have failed, with this one.
    pub fn strike(&self, spout: TaskId, record: &[u8]) -> u32 {
        let mut tries = lock(&self.tries);
        if tries.len() >= MOST_SUSPECTS {
            tries.clear();
        }
        *tries.entry((spout, xxh3_64(record))).and_modify(|tries| *tries += 1).or_insert(1)
    }

    pub fn condemn(&self, spout: TaskId, letter: DeadLetter) {
        lock(&self.condemned).insert((spout, xxh3_64(&letter.bytes)), letter);
    }

    pub fn screen(&self, spout: TaskId) -> Option<Box<Screen>> {
        let condemned = lock(&self.condemned);
        let own = condemned.iter().filter(|((task, _), _)| *task == spout);
        let letters: HashMap<_, _> = own.map(|(key, letter)| (key.1, letter.clone())).collect();
        (!letters.is_empty()).then(|| Box::new(Screen { letters, ..Screen::default() }))
    }

    /// After a commit: a later record with the same bytes as one that was caught gets its own tries.
    pub fn pardon(&self, spout: TaskId, screen: &mut Screen) {
        for hash in screen.seen.drain(..) {
            screen.letters.remove(&hash);
            lock(&self.tries).remove(&(spout, hash));
            lock(&self.condemned).remove(&(spout, hash));
        }
    }
}

/// Catches a spout's condemned records.
#[derive(Default)]
pub(crate) struct Screen {
    letters: HashMap<u64, DeadLetter>,
    seen: Vec<u64>,
    /// Their trees are planted, and nothing was sent.
    pub caught: Vec<(Root, DeadLetter)>,
}

impl Screen {
    #[cold]
    pub fn catches(&mut self, root: Root, record: &[u8]) -> bool {
        let hash = xxh3_64(record);
        let Some(letter) = self.letters.get(&hash) else { return false };
        self.seen.push(hash);
        self.caught.push((root, letter.clone()));
        true
    }
}
