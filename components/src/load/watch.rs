use std::time::{Duration, Instant, SystemTime};

use squall_dataplane::Task;

use super::{LoadPlan, Tally, Timeline};

/// The records that were due and never sent are recorded in so many groups.
const UNSENT_GROUPS: u64 = 1000;

/// Keeps a task's schedule and takes its times, which count from its first activation.
pub(super) struct Watch {
    pub task: Task,
    index: f64,
    pub tasks: f64,
    pub plan: LoadPlan,
    pub started: Instant,
    /// A time that has passed. Records that were due by then need no new one.
    pub seen: Duration,
    /// When this slice's acks came, if anybody has asked.
    heard: Option<Duration>,
    pub last_ack: Duration,
    pub counted: u64,
    pub stopped: Option<Duration>,
    pub owes_tally: bool,
    pub tally: Tally,
}

impl Watch {
    pub fn new(task: &Task, plan: LoadPlan) -> Self {
        Self {
            task: task.clone(),
            index: task.index() as f64,
            tasks: task.peers().len() as f64,
            plan,
            started: task.now(),
            seen: Duration::ZERO,
            heard: None,
            last_ack: Duration::ZERO,
            counted: 0,
            stopped: Some(Duration::ZERO),
            owes_tally: false,
            tally: Tally { timeline: Timeline::new(plan.has_timeline), ..Tally::default() },
        }
    }

    pub fn now(&self) -> Duration {
        self.task.now() - self.started
    }

    /// Tasks take the spout's records in turn, so that together they keep an even pace.
    pub fn due(&self, number: u64) -> Duration {
        let seconds = (number as f64 * self.tasks + self.index) / self.plan.rate.unwrap_or(0.0);
        Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
    }

    pub fn heard(&mut self) -> Duration {
        *self.heard.get_or_insert_with(|| self.task.now() - self.started)
    }

    pub fn record(&mut self, due: Duration, done: Duration, records: u64) {
        if due >= self.plan.warm_up {
            let time = self.stopped.unwrap_or(done).saturating_sub(self.plan.warm_up);
            self.tally.timeline.at(time).latency.record(done.saturating_sub(due), records);
        }
    }

    pub fn count(&mut self, acked: u64) {
        let (now, new) = (self.heard(), acked - std::mem::replace(&mut self.counted, acked));
        (self.seen, self.heard) = (now, None);
        self.tally.first_ack.get_or_insert_with(SystemTime::now);
        let Some(time) = now.checked_sub(self.plan.warm_up) else { return };
        let pause = time.saturating_sub(std::mem::replace(&mut self.last_ack, time));
        self.tally.longest_pause = self.tally.longest_pause.max(pause);
        if self.stopped.is_none() {
            self.tally.timeline.at(time).acked += new;
        }
    }

    /// A record that is overdue and unsent counts with the time that it has waited so far.
    pub fn stop(&mut self, sent: u64) {
        if self.stopped.is_some() {
            return;
        }
        let now = self.now();
        (self.stopped, self.owes_tally) = (Some(now), true);
        self.tally.measured = now.saturating_sub(self.plan.warm_up);

        let (index, tasks, rate) = (self.index, self.tasks, self.plan.rate.unwrap_or(0.0));
        let due_before =
            |time: Duration| ((time.as_secs_f64() * rate - index) / tasks).ceil() as u64;
        self.tally.unsent = due_before(now).saturating_sub(sent);
        let (mut first, end) = (due_before(self.plan.warm_up).max(sent), due_before(now));
        let size = end.saturating_sub(first).div_ceil(UNSENT_GROUPS);
        while first < end {
            let records = size.min(end - first);
            self.record(self.due(first + records / 2), now, records);
            first += records;
        }
    }
}
