//! A channel's credit, which bounds its queue in bytes and in time.
//!
//! Behind a slow bolt, a queue that is small in bytes can outlast the message timeout. So a window
//! of tuples starts small and follows the time that batches spend in the bolt's queue. A bolt that
//! holds tuples has executed them, and is not held back.

use std::time::Duration;

use crate::post::Load;

const FIRST_TUPLES: usize = 2;
/// A window grows to so many times the backlog that it has seen pass in time.
const GROWTH: usize = 8;
const MOST_TUPLES: usize = 1 << 24;
/// What a batch costs beyond its body.
const PACKET_BYTES: usize = 128;

pub(super) struct Window {
    most_tuples: usize,
    most_bytes: usize,
    tuples: usize,
    bytes: usize,
    /// Set at either limit, and cleared at half of both: a sender that went on as soon as a little
    /// came back would send ever smaller batches. Only `take` sets it, so the batch that filled the
    /// window is always one whose return wakes the sender.
    is_full: bool,
}

impl Window {
    pub fn new(most_bytes: usize) -> Self {
        Self { most_tuples: FIRST_TUPLES, most_bytes, tuples: 0, bytes: 0, is_full: false }
    }

    pub fn is_full(&self) -> bool {
        self.is_full
    }

    pub fn most_tuples(&self) -> usize {
        self.most_tuples
    }

    /// How many tuples the next batch takes. Half a window lets both ends work at once.
    pub fn batch_tuples(&self) -> usize {
        if self.is_full() {
            // Only the rest of one call's output is still to come.
            return MOST_TUPLES;
        }
        self.most_tuples.saturating_sub(self.tuples).min(self.most_tuples / 2).max(1)
    }

    /// Takes credit for a batch. Also returns whether its return should wake the sender.
    pub fn take(&mut self, lane: usize, tuples: usize, body_bytes: usize) -> (Load, bool) {
        let bytes = body_bytes + PACKET_BYTES;
        self.tuples += tuples;
        self.bytes += bytes;
        self.is_full |= self.tuples >= self.most_tuples || self.bytes >= self.most_bytes;
        let awaited = self.is_full || self.is_over_half();
        (Load { lane, tuples, bytes, backlog: self.tuples }, awaited)
    }

    pub fn give_back(&mut self, load: Load, waited: Duration, allowed: Duration) {
        self.tuples -= load.tuples;
        self.bytes -= load.bytes;
        // The backlog that would have taken just the allowed time.
        let fits = (load.backlog as f32 * allowed.div_duration_f32(waited)) as usize;
        self.most_tuples = match waited > allowed {
            true => fits.clamp(1, self.most_tuples),
            false => fits.min(GROWTH * load.backlog).clamp(self.most_tuples, MOST_TUPLES),
        };
        self.is_full &= self.is_over_half();
    }

    fn is_over_half(&self) -> bool {
        2 * self.tuples > self.most_tuples || 2 * self.bytes > self.most_bytes
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    const ALLOWED: Duration = Duration::from_millis(100);

    /// Keeps the window full in front of a bolt that takes `each` for a tuple.
    fn settle(window: &mut Window, each: Duration) -> usize {
        let (mut queue, mut backlog) = (VecDeque::new(), 0);
        for _ in 0..5_000 {
            while !window.is_full() {
                queue.push_back(window.take(0, 1, 0));
                backlog = queue.len();
            }
            let (load, _) = queue.pop_front().unwrap();
            window.give_back(load, each * load.backlog as u32, ALLOWED);
        }
        (window.tuples, window.bytes, window.is_full) = (0, 0, false);
        backlog
    }

    #[test]
    fn the_backlog_follows_the_bolts_speed_up_to_the_bytes_allowed() {
        let mut window = Window::new(1000 * PACKET_BYTES);
        assert!((9..=10).contains(&settle(&mut window, Duration::from_millis(10))));
        assert_eq!(settle(&mut window, Duration::from_micros(1)), 1000);
        assert_eq!(settle(&mut window, Duration::from_secs(1)), 1);
    }

    #[test]
    fn an_empty_channel_admits_a_batch_of_any_size() {
        let mut window = Window::new(10);
        let (load, awaited) = window.take(0, 1, 1 << 20);
        assert!(awaited && window.is_full());
        window.give_back(load, Duration::ZERO, ALLOWED);
        assert!(!window.is_full());
    }
}
