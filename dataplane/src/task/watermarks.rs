//! How far event time has come at one task.
//!
//! A task hears of time from the watermarks on its channels, and from the stamps on its own streams,
//! which it keeps apart by [partition](Partitions). Each of those is a *hand*, and the slowest one
//! that is not idle sets the task's watermark.

use std::time::{Duration, Instant};

use super::partitions::Partitions;
use crate::emit::{Mark, Outbox};
use crate::post::{Kind, Packet, Partition};
use crate::{Supply, Task, Tuple, tuple};

/// The least time between two watermarks, each of which costs a packet on every lane.
const INTERVAL: Duration = Duration::from_millis(10);
const UNKNOWN: Mark = Mark { time: i64::MIN, is_idle: false };
const CHECKED: &str = "it was written here or checked by the link";

pub(crate) struct Watermarks {
    /// By channel; `None` where the sender knows no event time.
    inputs: Vec<Option<Mark>>,
    partitions: Partitions,
    /// Or else it only passes on partitions.
    has_event_time: bool,
    /// The time in which tuples could have come. Backpressure and pauses make nobody idle.
    listened: Duration,
    looked: Instant,
    is_listening: bool,
    idle_timeout: Duration,
    next_send: Instant,
}

impl Watermarks {
    /// `None` for a task that has nothing to do with event time.
    pub fn new(task: &Task, outbox: &Outbox) -> Option<Self> {
        let (plan, planned) = (&task.shared().plan, task.planned());
        let channels = planned.component.inputs.iter().flat_map(|input| {
            let mark = plan.components[input.source].has_event_time.then_some(UNKNOWN);
            plan.senders(input).map(move |_| mark)
        });
        planned.knows_event_time().then(|| {
            let inputs = Vec::from_iter(channels);
            Self {
                partitions: Partitions::new(inputs.len().max(1), planned.feeds_event_time, outbox),
                inputs,
                has_event_time: planned.has_event_time,
                listened: Duration::ZERO,
                looked: task.now(),
                is_listening: false,
                idle_timeout: task.tuning().idle_timeout,
                next_send: task.now(),
            }
        })
    }

    /// Takes up a bolt's next packet. Returns the watermark of its input, if the packet bears on that.
    pub fn read(&mut self, channel: usize, packet: &Packet, outbox: &mut Outbox) -> Option<i64> {
        self.turn_to(packet.envelope.partition, None, outbox);
        match packet.envelope.kind {
            Kind::Watermark => {
                let mark = tuple::decode::<Mark>(packet.body()).expect(CHECKED);
                self.inputs[channel] = Some(Mark::owned(mark));
            }
            Kind::End => {
                self.partitions.note_all(Some(channel), Supply::Ended, outbox);
                self.inputs[channel].iter_mut().for_each(|mark| mark.is_idle = true);
            }
            Kind::Notice => {
                let notice = tuple::decode::<(Partition, Supply)>(packet.body()).expect(CHECKED);
                let (partition, supply) = <(Partition, Supply)>::owned(notice);
                self.partitions.note((partition, channel), supply, outbox);
                return None;
            }
            _ => return None,
        }
        slowest(self.inputs.iter().flatten().copied()).and_then(Mark::known)
    }

    /// Takes a spout's word on one of its partitions.
    pub fn report(&mut self, partition: Partition, supply: Supply, outbox: &mut Outbox) {
        self.collect(Some(0), outbox);
        self.partitions.note((partition, 0), supply, outbox);
        self.partitions.note((Partition::NONE, 0), Supply::Ended, outbox);
    }

    /// No word may come any more of the partitions that are behind, so they are left to go idle.
    pub fn lose_track(&mut self, outbox: &mut Outbox) {
        self.partitions.note_all(None, Supply::CaughtUp, outbox);
    }

    /// Credits what was stamped since the last call to a channel, or else to all.
    pub fn collect(&mut self, channel: Option<usize>, outbox: &mut Outbox) {
        self.partitions.collect(channel, outbox);
    }

    /// Collects, and has what is emitted from here on belong to this partition.
    pub fn turn_to(&mut self, partition: Partition, channel: Option<usize>, outbox: &mut Outbox) {
        self.collect(channel, outbox);
        self.partitions.turn_to(partition, outbox);
    }

    /// Notes that all which came before `heard` is handled, and whether more can come from here on.
    /// Returns when the next hand goes idle, if it gets no tuple.
    pub fn listen(&mut self, heard: Instant, is_listening: bool) -> Option<Instant> {
        if self.is_listening {
            self.listened += heard.saturating_duration_since(self.looked);
        }
        (self.looked, self.is_listening) = (self.looked.max(heard), is_listening);
        let left = self.partitions.find_silent(self.listened, self.idle_timeout);
        left.filter(|_| is_listening).map(|left| self.looked + left)
    }

    /// Sends the task's watermark, which stays below a timer that is `overdue`, and its news of
    /// partitions. Returns when to try again, if it is too soon.
    pub fn send(
        &mut self,
        outbox: &mut Outbox,
        overdue: Option<i64>,
        now: Instant,
    ) -> Option<Instant> {
        let hands = self.inputs.iter().flatten().copied().chain(self.partitions.marks());
        let latest = Mark { time: outbox.latest, is_idle: true };
        let timer = overdue.map(|time| Mark { time: time.saturating_sub(1), is_idle: false });
        let sent = outbox.watermark.unwrap_or(UNKNOWN);
        let mark = slowest(hands.chain([latest]).chain(timer))
            .map(|mark| Mark { time: mark.time.max(sent.time), ..mark })
            .filter(|mark| self.has_event_time && *mark != sent);
        if mark.is_none() && !self.partitions.has_news() {
            return None;
        } else if now < self.next_send {
            return Some(self.next_send);
        }
        self.next_send = now + INTERVAL;
        self.partitions.tell(outbox);
        mark.into_iter().for_each(|mark| outbox.send_watermark(mark));
        None
    }
}

/// When all are idle none is waited for, so the fastest counts.
fn slowest(hands: impl Iterator<Item = Mark>) -> Option<Mark> {
    hands.min_by_key(|mark| (mark.is_idle, if mark.is_idle { !mark.time } else { mark.time }))
}
