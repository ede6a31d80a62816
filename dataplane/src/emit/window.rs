//! A channel's credit, which bounds its queue in bytes and in time.
//!
//! Behind a slow bolt, a queue that is small in bytes can outlast the message timeout. So a window
//! of tuples starts small and follows the time that batches spend in the bolt's queue. A bolt that
//! holds tuples has executed them, and is not held back.
//!
//! Where the way there and back is slow, as between processes that are short of CPU, each bolt waits
//! that long for the next one's credit. No smaller window would shorten that, so more time is allowed.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use crate::post::Load;

const FIRST_TUPLES: usize = 2;
/// A window grows to so many times the backlog that it has seen pass in time.
const GROWTH: usize = 8;
const MOST_TUPLES: usize = 1 << 24;
/// A queue may take so many times as long as the way there and back.
const TRIPS: u32 = 4;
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
    full_since: Option<Instant>,
    /// How long it has lately stayed full, beyond the time in the bolt's queue.
    trip: Duration,
}

impl Window {
    pub fn new(most_bytes: usize) -> Self {
        let (most_tuples, trip) = (FIRST_TUPLES, Duration::ZERO);
        Self { most_tuples, most_bytes, tuples: 0, bytes: 0, full_since: None, trip }
    }

    pub fn is_full(&self) -> bool {
        self.full_since.is_some()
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
    pub fn take(
        &mut self,
        lane: usize,
        tuples: usize,
        body_bytes: usize,
        now: impl FnOnce() -> Instant,
    ) -> (Load, bool) {
        let bytes = body_bytes + PACKET_BYTES;
        self.tuples += tuples;
        self.bytes += bytes;
        if self.tuples >= self.most_tuples || self.bytes >= self.most_bytes {
            self.full_since.get_or_insert_with(now);
        }
        let awaited = self.is_full() || self.is_over_half();
        (Load { lane, tuples, bytes, backlog: self.tuples }, awaited)
    }

    pub fn give_back(
        &mut self,
        load: Load,
        waited: Duration,
        queue_time: &RangeInclusive<Duration>,
        now: impl FnOnce() -> Instant,
    ) {
        let allowed = (TRIPS * self.trip).clamp(*queue_time.start(), *queue_time.end());
        self.tuples -= load.tuples;
        self.bytes -= load.bytes;
        // The backlog that would have taken just the allowed time.
        let fits = (load.backlog as f32 * allowed.div_duration_f32(waited)) as usize;
        self.most_tuples = match waited > allowed {
            true => fits.clamp(1, self.most_tuples),
            false => fits.min(GROWTH * load.backlog).clamp(self.most_tuples, MOST_TUPLES),
        };
        if !self.is_over_half()
            && let Some(since) = self.full_since.take()
        {
            self.trip = (now() - since).saturating_sub(waited).max(self.trip * 7 / 8);
        }
    }

    fn is_over_half(&self) -> bool {
        2 * self.tuples > self.most_tuples || 2 * self.bytes > self.most_bytes
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);
    const QUEUE_TIME: RangeInclusive<Duration> =
        Duration::from_millis(100)..=Duration::from_secs(1);

    /// Keeps the window full in front of a bolt that takes `each` for a tuple.
    fn settle(window: &mut Window, each: Duration) -> usize {
        let (mut queue, mut backlog, mut now) = (VecDeque::new(), 0, Instant::now());
        for _ in 0..5_000 {
            while !window.is_full() {
                queue.push_back(window.take(0, 1, 0, || now));
                backlog = queue.len();
            }
            let (load, _) = queue.pop_front().unwrap();
            now += each;
            window.give_back(load, each * load.backlog as u32, &QUEUE_TIME, || now);
        }
        (window.tuples, window.bytes, window.full_since) = (0, 0, None);
        backlog
    }

    #[test]
    fn the_backlog_follows_the_bolts_speed_up_to_the_bytes_allowed() {
        let mut window = Window::new(1000 * PACKET_BYTES);
        assert!((9..=10).contains(&settle(&mut window, 10 * MILLISECOND)));
        assert_eq!(settle(&mut window, Duration::from_micros(1)), 1000);
        assert_eq!(settle(&mut window, 1000 * MILLISECOND), 1);
    }

    /// The window after 30 round trips, in each of which the bolt waits for credit of its own.
    fn after_trips(trip: Duration, waited: Duration) -> usize {
        let (mut window, mut now) = (Window::new(usize::MAX / 4), Instant::now());
        for _ in 0..30 {
            let (load, _) = window.take(0, window.most_tuples(), 0, || now);
            now += trip + waited;
            window.give_back(load, waited, &QUEUE_TIME, || now);
        }
        window.most_tuples()
    }

    #[test]
    fn a_slow_way_allows_a_longer_wait_but_none_that_nears_the_timeout() {
        assert!(after_trips(200 * MILLISECOND, 200 * MILLISECOND) > 10_000);
        assert_eq!(after_trips(MILLISECOND, 200 * MILLISECOND), 1);
        assert_eq!(after_trips(2000 * MILLISECOND, 2000 * MILLISECOND), 1);
    }

    #[test]
    fn an_empty_channel_admits_a_batch_of_any_size() {
        let mut window = Window::new(10);
        let (load, awaited) = window.take(0, 1, 1 << 20, Instant::now);
        assert!(awaited && window.is_full());
        window.give_back(load, Duration::ZERO, &QUEUE_TIME, Instant::now);
        assert!(!window.is_full());
    }
}
