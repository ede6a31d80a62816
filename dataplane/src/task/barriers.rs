//! Aligns a bolt's barriers: what follows one is set aside until all the others have come.

use std::collections::VecDeque;
use std::time::Instant;

use squall_acker::Letter;

use crate::post::{Kind, Packet};

/// Each packet, and when it was queued.
pub(super) type Queue = VecDeque<(Letter<Packet>, Instant)>;

pub(super) struct Barriers {
    /// By channel, whether its barrier has come.
    is_barred: Vec<bool>,
    barred: usize,
    aside: Vec<Letter<Packet>>,
}

impl Barriers {
    pub fn new(channels: usize) -> Self {
        Self { is_barred: vec![false; channels], barred: 0, aside: Vec::new() }
    }

    /// Returns the packet, unless it is behind its channel's barrier.
    pub fn admit(&mut self, channel: usize, packet: Letter<Packet>) -> Option<Letter<Packet>> {
        if self.is_barred[channel] {
            self.aside.push(packet);
            return None;
        }
        if packet.envelope.kind == Kind::Barrier {
            self.is_barred[channel] = true;
            self.barred += 1;
        }
        Some(packet)
    }

    pub fn has_any_come(&self) -> bool {
        self.barred > 0
    }

    pub fn have_all_come(&self) -> bool {
        self.barred == self.is_barred.len()
    }

    /// Queues what was set aside. That has no barrier, since the next checkpoint waits for this one.
    pub fn lift(&mut self, queue: &mut Queue, now: Instant) {
        self.is_barred.fill(false);
        self.barred = 0;
        queue.extend(self.aside.drain(..).map(|packet| (packet, now)));
    }
}
