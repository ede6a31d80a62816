//! How far a bolt's child is behind.
//!
//! Pipes hold hundreds of tuples, which in front of a slow script would time out. So the tuples
//! that it has not read are limited to a window that follows its speed. It has read a tuple once it
//! acks a later one, or answers a later heartbeat.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const FEW_TUPLES: u64 = 32;
const MOST_TUPLES: u64 = 4096;
const LONGEST_WAIT: Duration = Duration::from_millis(100);

pub(super) struct Backlog {
    /// The ids of the last tuple sent and of the last known to be read. They count from 1.
    sent: u64,
    read: u64,
    window: u64,
    allowed: Duration,
    probes: VecDeque<Probe>,
    last_probed: u64,
    /// Whether it may be dying, and gets nothing more until it has answered every probe.
    is_doubted: bool,
}

/// A message that the child answers with `sync`.
struct Probe {
    sent: Instant,
    after: u64,
    backlog: u64,
    follows_tick: bool,
}

impl Backlog {
    pub fn new(message_timeout: Option<Duration>) -> Self {
        let allowed = message_timeout.map_or(LONGEST_WAIT, |it| LONGEST_WAIT.min(it / 16));
        Self {
            sent: 0,
            read: 0,
            window: 1,
            allowed,
            probes: VecDeque::new(),
            last_probed: 0,
            is_doubted: false,
        }
    }

    pub fn next_id(&self) -> u64 {
        self.sent + 1
    }

    /// Notes a tuple. Returns whether a heartbeat should follow it.
    pub fn add_tuple(&mut self) -> bool {
        self.sent += 1;
        2 * (self.sent - self.last_probed) >= self.window
    }

    pub fn add_probe(&mut self, now: Instant, follows_tick: bool) {
        let (after, backlog) = (self.sent, self.sent - self.read);
        self.probes.push_back(Probe { sent: now, after, backlog, follows_tick });
        self.last_probed = after;
    }

    pub fn doubt(&mut self) {
        self.is_doubted = true;
    }

    pub fn note_read(&mut self, id: u64) {
        self.read = self.read.max(id);
    }

    /// Notes a `sync`. One too many is no fault: pystorm sends one after each error.
    pub fn note_answer(&mut self, now: Instant) {
        let Some(Probe { sent, after, backlog, .. }) = self.probes.pop_front() else { return };
        self.note_read(after);
        self.is_doubted &= !self.probes.is_empty();
        if backlog > 0 {
            // The backlog that would have taken just the allowed time.
            let fits = (backlog as f32 * self.allowed.div_duration_f32(now - sent)) as u64;
            let is_late = now - sent > self.allowed;
            let (least, most) = if is_late { (1, self.window) } else { (self.window, 2 * backlog) };
            self.window = fits.min(most).max(least).min(MOST_TUPLES);
        }
    }

    pub fn is_full(&self) -> bool {
        self.sent - self.read >= self.window || self.is_doubted
    }

    /// Whether it will be at work for a good while.
    pub fn is_deep(&self) -> bool {
        self.sent - self.read >= FEW_TUPLES.max(self.window / 2)
    }

    pub fn has_unread_tick(&self) -> bool {
        self.probes.iter().any(|probe| probe.follows_tick)
    }

    /// When the oldest probe without an answer was sent.
    pub fn owes_since(&self) -> Option<Instant> {
        self.probes.front().map(|probe| probe.sent)
    }
}
