use std::time::Duration;

use serde::{Deserialize, Serialize};
use squall_dataplane::Latency;

const FIRST_WIDTH: Duration = Duration::from_millis(100);
const MOST_INTERVALS: u32 = 100;

/// Acks and latencies by when they came. As time goes on its intervals get wider, not more.
#[derive(Clone, Serialize, Deserialize)]
pub struct Timeline {
    /// The time that an interval covers.
    pub width: Duration,
    /// From the warm-up's end. The last may be cut short.
    pub intervals: Vec<Interval>,
    most: u32,
    /// Where the last interval ends.
    #[serde(skip)]
    end: Duration,
}

/// A part of a [`Timeline`].
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Interval {
    /// The records that were acked.
    pub acked: u64,
    /// The latencies of those that were timed.
    pub latency: Latency,
}

impl Interval {
    fn add(&mut self, other: &Self) {
        self.acked += other.acked;
        self.latency.add(&other.latency);
    }

    fn sum(intervals: &[Self]) -> Self {
        let mut sum = Self::default();
        intervals.iter().for_each(|interval| sum.add(interval));
        sum
    }
}

impl Default for Timeline {
    fn default() -> Self {
        Self::new(false)
    }
}

impl Timeline {
    pub(super) fn new(is_detailed: bool) -> Self {
        let most = if is_detailed { MOST_INTERVALS } else { 1 };
        Self { width: FIRST_WIDTH, intervals: Vec::new(), most, end: Duration::ZERO }
    }

    /// All intervals as one.
    pub fn total(&self) -> Interval {
        Interval::sum(&self.intervals)
    }

    #[inline]
    pub(super) fn at(&mut self, time: Duration) -> &mut Interval {
        if time >= self.end {
            self.extend_to(time);
        }
        self.intervals.last_mut().expect("it has just been extended")
    }

    #[cold]
    fn extend_to(&mut self, time: Duration) {
        while time >= self.width * self.most {
            self.widen();
        }
        let count = (time.as_nanos() / self.width.as_nanos()) as u32 + 1;
        self.intervals.resize_with(count as usize, Interval::default);
        self.end = self.width * count;
    }

    pub(super) fn add(&mut self, mut other: Self) {
        while self.width != other.width {
            if self.width < other.width { self.widen() } else { other.widen() }
        }
        let count = self.intervals.len().max(other.intervals.len());
        self.intervals.resize_with(count, Interval::default);
        self.intervals.iter_mut().zip(&other.intervals).for_each(|(sum, it)| sum.add(it));
    }

    fn widen(&mut self) {
        self.width *= 2;
        if self.intervals.len() > 1 {
            self.intervals = self.intervals.chunks(2).map(Interval::sum).collect();
        }
    }
}
