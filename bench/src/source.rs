//! The load: records as fast as they are taken, or on a schedule that nothing slows.

use std::num::NonZeroU64;
use std::time::{Duration, Instant};

use squall::Emit;
use squall::prelude::*;

use crate::measure::WARM_UP;
use crate::tally::Tally;

/// At full speed a clock read would cost as much as a tuple, so only one in so many is timed.
const TIMED_ONE_IN: u64 = 1024;

/// An endless series of records.
pub trait Records: Send + 'static {
    type Out: Tuple;

    fn next(&mut self) -> impl Emit<Self::Out>;

    /// What the sinks' digests add up to once they have had the first `count` records.
    fn digest(&self, count: u64) -> u64;
}

pub struct Source<R> {
    records: R,
    /// This task's records a second.
    rate: Option<f64>,
    sent: u64,
    started: Instant,
    last_ack: Option<Instant>,
    tally: Tally,
    task: Option<Task>,
}

impl<R> Source<R> {
    pub fn new(records: R, rate: Option<f64>) -> Self {
        let (started, tally) = (Instant::now(), Tally::default());
        Self { records, rate, sent: 0, started, last_ack: None, tally, task: None }
    }
}

impl<R: Records> Spout for Source<R> {
    type Out = R::Out;
    /// When a timed record was due, in nanoseconds from the start.
    type Id = Option<NonZeroU64>;

    fn open(&mut self, task: &Task) -> Result {
        self.task = Some(task.clone());
        Ok(())
    }

    #[inline]
    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let due = match self.rate {
            None if self.sent.is_multiple_of(TIMED_ONE_IN) => self.started.elapsed(),
            None => Duration::ZERO,
            Some(0.0) => return Ok(Next::Idle),
            Some(rate) => {
                let due = Duration::from_secs_f64(self.sent as f64 / rate);
                if due > self.started.elapsed() {
                    return Ok(Next::At(self.started + due));
                }
                due
            }
        };
        self.sent += 1;
        out.emit(NonZeroU64::new(due.as_nanos() as u64), self.records.next());
        Ok(Next::More)
    }

    #[inline]
    fn ack(&mut self, due: Self::Id) {
        if let Some(due) =
            due.map(|due| Duration::from_nanos(due.get())).filter(|due| *due > WARM_UP)
        {
            let now = Instant::now();
            self.tally.latency.record(now - (self.started + due), 1);
            let pause = now - self.last_ack.replace(now).unwrap_or(now);
            self.tally.longest_pause = self.tally.longest_pause.max(pause);
        }
    }

    fn close(&mut self) -> Result {
        self.tally.sent = self.records.digest(self.sent);
        self.task.iter().try_for_each(|task| self.tally.hand_in(task))
    }
}
