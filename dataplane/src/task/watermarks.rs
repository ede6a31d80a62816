//! How far event time has come at one task.
//!
//! A task hears of time from the watermarks on its channels, and from the stamps on its own streams.
//! Each of those is a *hand*, and the slowest one that is not idle sets the task's watermark. A bolt's
//! stamp has a hand for each channel, so that a source which is behind is not outrun by another.

use std::time::{Duration, Instant};

use crate::emit::{Mark, Outbox};
use crate::{Task, Tuple, tuple};

/// The least time between two watermarks, each of which costs a packet on every lane.
const INTERVAL: Duration = Duration::from_millis(10);
const UNKNOWN: Mark = Mark { time: i64::MIN, is_idle: false };

pub(super) struct Watermarks {
    /// By channel; `None` where the sender knows no event time.
    inputs: Vec<Option<Mark>>,
    /// By channel and then by stamp, each with the value of `listened` when it last had a tuple;
    /// `None` if that was since the last look.
    stamps: Vec<(Mark, Option<Duration>)>,
    /// The time in which tuples could have come. Backpressure and pauses make nobody idle.
    listened: Duration,
    looked: Instant,
    is_listening: bool,
    idle_timeout: Duration,
    next_send: Instant,
}

impl Watermarks {
    /// `None` for a task that event time does not reach.
    pub fn new(task: &Task, outbox: &Outbox) -> Option<Self> {
        let (plan, planned) = (&task.shared().plan, task.planned());
        let channels = planned.component.inputs.iter().flat_map(|input| {
            let mark = plan.components[input.source].has_event_time.then_some(UNKNOWN);
            plan.senders(input).map(move |_| mark)
        });
        planned.has_event_time.then(|| {
            let inputs = Vec::from_iter(channels);
            let hands = inputs.len().max(1) * outbox.stamped.len();
            Self {
                inputs,
                stamps: vec![(UNKNOWN, None); hands],
                listened: Duration::ZERO,
                looked: task.now(),
                is_listening: false,
                idle_timeout: task.tuning().idle_timeout,
                next_send: task.now(),
            }
        })
    }

    /// Takes a watermark's packet. Returns the watermark of the task's input.
    pub fn read(&mut self, channel: usize, body: &[u8]) -> Option<i64> {
        let mark = tuple::decode::<Mark>(body).expect("it was written here or checked by the link");
        self.inputs[channel] = Some(Mark::owned(mark));
        self.of_inputs()
    }

    /// A channel that has ended is idle for good. Returns the watermark of the task's input.
    pub fn end(&mut self, channel: usize) -> Option<i64> {
        let each = self.stamps.len() / self.inputs.len();
        let stamps = self.stamps[channel * each..][..each].iter_mut().map(|hand| &mut hand.0);
        stamps.chain(&mut self.inputs[channel]).for_each(|mark| mark.is_idle = true);
        self.of_inputs()
    }

    /// Credits what was stamped since the last call to a channel, or else to all.
    pub fn collect(&mut self, channel: Option<usize>, outbox: &mut Outbox) {
        let each = outbox.stamped.len();
        for (index, stamped) in outbox.stamped.iter_mut().enumerate() {
            let Some(time) = stamped.take() else { continue };
            outbox.latest = outbox.latest.max(time);
            let (first, count) = channel.map_or((0, usize::MAX), |channel| (channel, 1));
            for hand in self.stamps.iter_mut().skip(first * each + index).step_by(each).take(count)
            {
                *hand = (Mark { time: hand.0.time.max(time), is_idle: false }, None);
            }
        }
    }

    /// Notes that all which came before `heard` is handled, and whether more can come from here on.
    pub fn listen(&mut self, heard: Instant, is_listening: bool) {
        if self.is_listening {
            self.listened += heard.saturating_duration_since(self.looked);
        }
        (self.looked, self.is_listening) = (self.looked.max(heard), is_listening);
        for (mark, since) in &mut self.stamps {
            mark.is_idle |=
                self.listened - *since.get_or_insert(self.listened) >= self.idle_timeout;
        }
    }

    /// When the next hand goes idle, if it gets no tuple.
    pub fn idle_at(&self) -> Option<Instant> {
        let active = self.stamps.iter().filter(|(mark, _)| self.is_listening && !mark.is_idle);
        let silent =
            active.map(|(_, since)| self.listened - since.unwrap_or(self.listened)).max()?;
        Some(self.looked + (self.idle_timeout - silent))
    }

    /// Sends the task's watermark, which stays below a timer that is `overdue`. Returns when to try
    /// again, if it is too soon.
    pub fn send(
        &mut self,
        outbox: &mut Outbox,
        overdue: Option<i64>,
        now: Instant,
    ) -> Option<Instant> {
        let hands = self.inputs.iter().flatten().chain(self.stamps.iter().map(|hand| &hand.0));
        let latest = Mark { time: outbox.latest, is_idle: true };
        let timer = overdue.map(|time| Mark { time: time.saturating_sub(1), is_idle: false });
        let mut mark = slowest(hands.copied().chain([latest]).chain(timer))?;
        let sent = outbox.watermark.unwrap_or(UNKNOWN);
        mark.time = mark.time.max(sent.time);
        if mark == sent {
            return None;
        } else if now < self.next_send {
            return Some(self.next_send);
        }
        self.next_send = now + INTERVAL;
        outbox.send_watermark(mark);
        None
    }

    fn of_inputs(&self) -> Option<i64> {
        slowest(self.inputs.iter().flatten().copied()).and_then(Mark::known)
    }
}

/// When all are idle none is waited for, so the fastest counts.
fn slowest(hands: impl Iterator<Item = Mark> + Clone) -> Option<Mark> {
    let active = hands.clone().filter(|mark| !mark.is_idle).min_by_key(|mark| mark.time);
    active.or_else(|| hands.max_by_key(|mark| mark.time))
}
