use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use squall_dataplane::{Side, TaskId};

use super::Timeline;

/// What one task of a [`Load`](super::Load) saw, or the sum of several.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    /// Whose it is.
    pub task: TaskId,
    /// The time from the warm-up's end to the stop.
    pub measured: Duration,
    /// The acks of that time, and the latency of the records that were due in it.
    pub timeline: Timeline,
    /// The longest time in it without an ack.
    pub longest_pause: Duration,
    /// When the very first ack came.
    pub first_ack: Option<SystemTime>,
    /// Tries that failed, the warm-up's included.
    pub failed: u64,
    /// Records that were due at the stop and not yet sent.
    pub unsent: u64,
    /// The [`Records::digest`](super::Records::digest) of all that was sent.
    pub digest: u64,
    /// See [`Records::bytes`](super::Records::bytes).
    pub record_bytes: Option<usize>,
}

impl Tally {
    /// Each task emits its tally here as JSON, once it has stopped and all its records are acked.
    pub const STREAM: Side<String> = Side::new("tally");

    /// Adds another task's.
    pub fn add(&mut self, other: Self) {
        self.measured = self.measured.max(other.measured);
        self.timeline.add(other.timeline);
        self.longest_pause = self.longest_pause.max(other.longest_pause);
        self.first_ack = self.first_ack.into_iter().chain(other.first_ack).min();
        self.failed += other.failed;
        self.unsent += other.unsent;
        self.digest = self.digest.wrapping_add(other.digest);
        self.record_bytes = other.record_bytes;
    }
}
