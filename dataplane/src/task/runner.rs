use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::blocking::BlockingMeter;
use super::{Role, Slice, Step};
use crate::worker::{Desk, Milestone, Phase};
use crate::{Backoff, Result, Task, anyhow, os};

/// Long enough to spread a slice's fixed costs, short enough to keep neighbours responsive.
const SLICE_TIME: Duration = Duration::from_micros(100);
/// Among many tasks slices are shorter, so that what one emits is still cached when it is read.
const ROUND: Duration = Duration::from_millis(3);
const SHORTEST_SLICE: Duration = Duration::from_micros(25);
/// The fixed costs grow with a task's channels, since each may have a batch to take up or to send.
const TIME_PER_CHANNEL: Duration = Duration::from_micros(2);
const LONGEST_SLICE: Duration = Duration::from_millis(2);
const MOST_CALLS: usize = 1 << 18;
const REBUILD: Backoff = Backoff { first: Duration::from_millis(1), most: Duration::from_secs(1) };

#[derive(Clone, Copy, PartialEq)]
enum Condition {
    New,
    Running,
    /// After a panic, until this time.
    Down(Instant),
    /// Closed after its last tuple, and still answering its mail.
    Done,
    /// It has stopped the run.
    Broken,
    Closed,
}

pub(crate) struct Runner {
    task: Task,
    desk: Arc<Desk>,
    role: Box<dyn Role>,
    condition: Condition,
    slice_time: Duration,
    quota: usize,
    most_calls: usize,
    /// How many calls its last slice made.
    pub calls: usize,
    panics_in_a_row: u32,
    meter: BlockingMeter,
}

impl Runner {
    /// `neighbours` are the tasks of its executor.
    pub fn new(task: Task, neighbours: usize) -> Self {
        let (component, blocking) = (&task.planned().component, task.tuning().blocking);
        let channels = task.shared().plan.channels_of(task.id());
        let least = (ROUND / neighbours as u32).clamp(SHORTEST_SLICE, SLICE_TIME);
        Self {
            desk: task.desk().clone(),
            role: (component.new_task)(task.clone()),
            condition: Condition::New,
            slice_time: (TIME_PER_CHANNEL * channels as u32).clamp(least, LONGEST_SLICE),
            quota: 1,
            // What a spout has emitted must not sit in a batch while it waits for more.
            most_calls: if blocking && component.is_spout { 1 } else { MOST_CALLS },
            calls: 0,
            panics_in_a_row: 0,
            meter: BlockingMeter::new(blocking),
            task,
        }
    }

    /// Whether the task should have a thread to itself.
    pub fn blocks(&self) -> bool {
        self.meter.blocks()
    }

    pub fn is_closed(&self) -> bool {
        self.condition == Condition::Closed
    }

    /// Runs one slice, and moves `now` to its end. A spout that may not emit only reads its mail.
    pub fn run(&mut self, now: &mut Instant, may_emit: bool) -> Step {
        self.desk.begin_slice();
        self.task.shared().rouse_watchdog();
        let usage = self.meter.before();

        let mut slice =
            Slice { began: *now, quota: if may_emit { self.quota } else { 0 }, calls: 0 };
        let step = self.advance(&mut slice).unwrap_or_else(|error| {
            self.task.shared().abort(self.task.id(), error);
            self.condition = Condition::Broken;
            Step::Idle(None)
        });
        self.role.outbox().flush();

        *now = self.task.now();
        self.role.outbox().give_back_read(*now);
        let took = *now - slice.began;
        self.calls = slice.calls;
        self.pace(slice.calls, took);
        self.meter.after(usage, slice.calls, took, *now);
        self.desk.blocks.store(self.blocks(), Relaxed);
        self.desk.end_slice(self.role.outbox(), took, *now);
        if self.condition == Condition::Running && self.role.is_done() {
            self.close(Condition::Done, Milestone::Finished);
        }
        self.close_if_due();
        step
    }

    fn advance(&mut self, slice: &mut Slice) -> Result<Step> {
        self.close_if_due();
        match self.condition {
            Condition::Broken | Condition::Closed => Ok(Step::Idle(None)),
            Condition::Down(_) if self.task.shared().is_doomed() => Ok(Step::Idle(None)),
            Condition::Down(until) if slice.began < until => Ok(Step::Idle(Some(until))),
            // The life before still has its spout, in a call that has not returned.
            Condition::New if self.desk.lasting.is_in_use() => Ok(Step::Idle(None)),
            Condition::New | Condition::Down(_) => self.start(),
            Condition::Running | Condition::Done => match attempt(|| self.role.work(slice)) {
                Ok(step) => {
                    if let (Ok(_), Some(error)) = (&step, self.role.outbox().restart.take()) {
                        return self.go_down(&error);
                    }
                    self.panics_in_a_row *= u32::from(slice.calls == 0);
                    step
                }
                Err(panic) => self.go_down(&panic),
            },
        }
    }

    fn start(&mut self) -> Result<Step> {
        // Threads and child processes inherit the affinity of the thread that starts them.
        match os::with_affinity(&self.task.shared().affinity, || guarded(|| self.role.start())) {
            Err(error) if self.condition == Condition::New => return Err(error),
            Err(error) => return self.go_down(&format!("{error:#}")),
            Ok(()) if self.condition == Condition::New => {
                self.task.shared().reach(Milestone::Ready)
            }
            Ok(()) => {}
        }
        self.condition = Condition::Running;
        Ok(Step::Busy)
    }

    fn go_down(&mut self, panic: &str) -> Result<Step> {
        self.role.outbox().discard_unfinished();
        self.role.outbox().counters.restarts += 1;
        // A second panic can only come from the component's `Drop`, which is the last step.
        attempt(|| self.role.abandon(panic)).unwrap_or(Ok(()))?;
        self.panics_in_a_row += 1;
        let until = self.task.now() + REBUILD.after(self.panics_in_a_row);
        self.condition = Condition::Down(until);
        Ok(Step::Idle(Some(until)))
    }

    fn close_if_due(&mut self) {
        let is_due = match self.task.shared().phase() {
            Phase::Closing => true,
            // However late, since the next life waits for the spout.
            Phase::Gone => self.desk.lasting.is_claimed(),
            _ => false,
        };
        if is_due && !self.is_closed() {
            self.close(Condition::Closed, Milestone::Closed);
        }
    }

    fn close(&mut self, condition: Condition, milestone: Milestone) {
        let shared = self.task.shared();
        if let Err(error) = guarded(|| self.role.close()) {
            shared.abort(self.task.id(), error);
        }
        self.condition = condition;
        shared.reach(milestone);
    }

    /// Fits the number of calls to the time that they take, so that no call needs the clock.
    fn pace(&mut self, calls: usize, took: Duration) {
        if calls > 0 && took > self.slice_time {
            self.quota = ((calls as f32 * self.slice_time.div_duration_f32(took)) as usize).max(1);
        } else if calls >= self.quota && 3 * took < 2 * self.slice_time {
            self.quota = (self.quota + self.quota.div_ceil(2)).min(self.most_calls);
        }
    }
}

/// Calls users' code, for which a panic is an error like any other.
pub(super) fn guarded(call: impl FnOnce() -> Result) -> Result {
    attempt(call).unwrap_or_else(|panic| Err(anyhow!(panic)))
}

/// Calls users' code, and turns a panic into its message.
fn attempt<T>(call: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|payload: Box<dyn Any + Send>| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        format!("panicked: {}", text.or(payload.downcast_ref().copied()).unwrap_or("no message"))
    })
}
