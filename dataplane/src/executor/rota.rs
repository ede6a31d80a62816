//! Spouts that always have more to emit take turns of several slices.
//!
//! Slice by slice in turn, hundreds of them would each find its table of pending records pushed out
//! of the cache. Bolts, acks, and spouts that keep up with their input do not wait for a turn.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const LONGEST_TURN: Duration = Duration::from_millis(2);
/// No spout waits much longer than this.
const LONGEST_ROUND: Duration = Duration::from_millis(250);

pub(super) struct Rota {
    /// Whose turn it is, and until when.
    turn: Option<(usize, Instant)>,
    waiting: VecDeque<usize>,
    /// By slot.
    is_waiting: Vec<bool>,
}

impl Rota {
    pub fn new(slots: usize) -> Self {
        Self { turn: None, waiting: VecDeque::new(), is_waiting: vec![false; slots] }
    }

    pub fn is_waiting(&self, slot: usize) -> bool {
        self.is_waiting[slot]
    }

    /// Returns whether the spout may go on at once. Otherwise it joins the queue.
    pub fn request(&mut self, slot: usize) -> bool {
        let has_turn = self.turn.is_some_and(|(holder, _)| holder == slot);
        if !has_turn && !std::mem::replace(&mut self.is_waiting[slot], true) {
            self.waiting.push_back(slot);
        }
        has_turn
    }

    pub fn is_turn_over(&self, now: Instant) -> bool {
        self.turn.is_none_or(|(_, end)| end <= now)
    }

    /// Gives the turn to the spout that has waited longest, if any waits.
    pub fn pass_on(&mut self, now: Instant) -> Option<usize> {
        let slot = self.waiting.pop_front()?;
        let time = LONGEST_TURN.min(LONGEST_ROUND / (self.waiting.len() as u32 + 1));
        (self.turn, self.is_waiting[slot]) = (Some((slot, now + time)), false);
        Some(slot)
    }
}
