//! The source of a load test: records as fast as they are taken, or on a schedule that nothing slows.

mod replay;
mod stand_in;
mod tally;
mod timeline;
mod watch;

use std::num::NonZeroU64;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use squall_dataplane::{
    Emit, Failure, Next, Result, Retry, Spout, SpoutOutput, State, Task, Tuple,
};

pub use replay::Replay;
pub use stand_in::StandIn;
pub use tally::Tally;
pub use timeline::{Interval, Timeline};
use watch::Watch;

/// At full speed a clock read would cost as much as a tuple, so one of a spout's records is timed
/// about this often, but at least one in so many.
const TIMED_EVERY: Duration = Duration::from_micros(20);
const TIMED_ONE_IN: u64 = 1021;

/// An endless series of records. Each task has one of its own.
#[allow(unused_variables)]
pub trait Records: Send + 'static {
    /// What a record is.
    type Out: Tuple;

    /// Called first.
    fn open(&mut self, task: &Task) {}

    /// The next record.
    fn next(&mut self) -> impl Emit<Self::Out>;

    /// Passes over so many records, after a restore.
    fn skip(&mut self, count: u64) {
        (0..count).for_each(|_| drop(self.next()));
    }

    /// What the sinks' digests add up to, wrapping, once they have had the first `count` records.
    fn digest(&self, count: u64) -> u64 {
        0
    }

    /// The size of each record, if the test is about bytes.
    fn bytes(&self) -> Option<usize> {
        None
    }
}

/// What a [`Load`] is to do. It reads this from the setting [`LoadPlan::KEY`].
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct LoadPlan {
    /// Records a second, over the spout's tasks. Without it, all that the topology takes.
    pub rate: Option<f64>,
    /// Records that are due before this are not timed.
    pub warm_up: Duration,
    /// The input ends this long after the warm-up. Without it, it goes on until it is stopped.
    pub measure: Option<Duration>,
    /// Whether to keep latencies by when they occurred.
    pub has_timeline: bool,
}

impl LoadPlan {
    /// The setting's key.
    pub const KEY: &str = "load.plan";
}

/// An open-loop source. A record's latency runs from when it was due to its ack, across replays, so
/// a stall counts against every record that it held up, whether or not that had been sent.
///
/// `squall::load_test` sets it up and reports its results.
pub struct Load<R> {
    records: R,
    sent: u64,
    acked: u64,
    /// Records before this number leave without a look at the clock.
    untimed_before: u64,
    /// The digest of what was sent before the number of tasks changed.
    earlier_digest: u64,
    watch: Option<Watch>,
}

/// A task in a checkpoint.
#[derive(Serialize, Deserialize)]
struct Saved {
    sent: u64,
    digest: u64,
    /// What its clock said, and when unless it stood still.
    clock: (Duration, Option<SystemTime>),
    tally: Tally,
}

impl<R> Load<R> {
    /// A source of these records.
    pub fn new(records: R) -> Self {
        Self { records, sent: 0, acked: 0, untimed_before: 0, earlier_digest: 0, watch: None }
    }

    #[inline]
    fn watch(&mut self) -> &mut Watch {
        self.watch.as_mut().expect("a spout is opened first")
    }

    /// When the next record was due, or else what to answer.
    fn take_turn(&mut self) -> Result<Duration, Next> {
        let (sent, watch) = (self.sent, self.watch.as_mut().ok_or(Next::End)?);
        let due = watch.plan.rate.map(|_| watch.due(sent));
        if due.is_none_or(|due| due > watch.seen) {
            watch.seen = watch.now();
        }
        let end = watch.plan.measure.map_or(Duration::MAX, |time| watch.plan.warm_up + time);
        if watch.seen >= end {
            watch.stop(sent);
            return Err(Next::End);
        }
        match due {
            Some(due) if due <= watch.seen => Ok(due),
            Some(due) => Err(watch.started.checked_add(due.min(end)).map_or(Next::Idle, Next::At)),
            None => {
                let stride = sent as f64 * watch.tasks * TIMED_EVERY.div_duration_f64(watch.seen);
                self.untimed_before = sent + (stride as u64).min(TIMED_ONE_IN);
                Ok(watch.seen)
            }
        }
    }
}

impl<R: Records> Load<R> {
    fn digest(&self) -> u64 {
        self.records.digest(self.sent).wrapping_add(self.earlier_digest)
    }

    fn save(&mut self) -> Saved {
        let (sent, digest, watch) = (self.sent, self.digest(), self.watch());
        let clock = watch.stopped.map_or((watch.now(), Some(SystemTime::now())), |it| (it, None));
        Saved { sent, digest, clock, tally: watch.tally.clone() }
    }

    /// The clock has run on, so that the outage counts. With other tasks, the test starts anew.
    fn restore(&mut self, mut saved: Vec<Saved>, task: &Task) {
        if saved.len() != task.peers().len() {
            let digests = saved.iter().filter(|_| task.index() == 0).map(|it| it.digest);
            self.earlier_digest = digests.fold(0, u64::wrapping_add);
            return;
        }
        let Saved { sent, digest, clock: (time, since), tally } = saved.swap_remove(task.index());
        self.records.skip(sent);
        (self.sent, self.acked) = (sent, sent);
        self.earlier_digest = digest.wrapping_sub(self.records.digest(sent));
        let (watch, outage) = (self.watch(), since.and_then(|it| it.elapsed().ok()));
        (watch.stopped, watch.counted) = (Some(time + outage.unwrap_or_default()), sent);
        (watch.last_ack, watch.tally) = (time.saturating_sub(watch.plan.warm_up), tally);
    }
}

impl<R: Records> Spout for Load<R> {
    type Out = R::Out;
    /// When a timed record was due, in nanoseconds.
    type Id = Option<NonZeroU64>;

    fn open(&mut self, task: &Task) -> Result {
        self.records.open(task);
        let plan: LoadPlan = task.settings().get(LoadPlan::KEY)?.unwrap_or_default();
        self.watch = Some(Watch::new(task, plan));
        Ok(())
    }

    fn state(&mut self, state: &mut State) -> Result {
        let (mut own, task) = (serde_json::to_string(&self.save())?, state.task().clone());
        state.spread("load", &mut own, |saved| {
            let saved = saved.iter().map(|json| serde_json::from_str(json));
            self.restore(saved.collect::<Result<_, _>>()?, &task);
            Ok(String::new())
        })
    }

    #[inline]
    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let mut id = None;
        if self.sent >= self.untimed_before {
            match self.take_turn() {
                Ok(due) => id = NonZeroU64::new(due.as_nanos() as u64),
                Err(next) => return Ok(next),
            }
        }
        self.sent += 1;
        out.emit(id, self.records.next());
        Ok(Next::More)
    }

    #[inline]
    fn ack(&mut self, due: Self::Id) {
        self.acked += 1;
        if let Some(due) = due {
            let watch = self.watch();
            let now = watch.heard();
            watch.record(Duration::from_nanos(due.get()), now, 1);
        }
    }

    fn fail(&mut self, _: &Self::Id, _: &Failure) -> Retry {
        self.watch().tally.failed += 1;
        Retry::Yes
    }

    fn attend(&mut self, out: &mut SpoutOutput<Self>) -> Result<Option<Instant>> {
        let Some(watch) = &mut self.watch else { return Ok(None) };
        if self.acked > watch.counted {
            watch.count(self.acked);
        }
        if watch.owes_tally && self.acked == self.sent {
            (watch.owes_tally, watch.tally.task) = (false, watch.task.id());
            watch.tally.digest = self.records.digest(self.sent).wrapping_add(self.earlier_digest);
            watch.tally.record_bytes = self.records.bytes();
            out.side(Tally::STREAM).emit_untracked(serde_json::to_string(&watch.tally)?);
        }
        Ok(None)
    }

    /// An operator's pause is no stall: the clock goes on from where it was stopped.
    fn activate(&mut self) {
        let watch = self.watch();
        let stopped = watch.stopped.take().unwrap_or_default();
        (watch.started, watch.seen) = (watch.task.now() - stopped, stopped);
        watch.owes_tally = false;
    }

    fn deactivate(&mut self) {
        let sent = self.sent;
        self.watch().stop(sent);
    }
}
