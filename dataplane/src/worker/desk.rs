use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::lasting::Lasting;
use super::peek::Taps;
use crate::checkpoint::Orphans;
use crate::emit::Outbox;
use crate::{CheckpointMetrics, Counters, Latency, Plan, TaskId, TaskMetrics, lock};

const ERRORS_PER_INTERVAL: u32 = 5;
const ERROR_INTERVAL: Duration = Duration::from_secs(10);

/// What other threads can see of a task.
#[repr(align(128))]
pub(crate) struct Desk {
    /// Ends the slice after the current call: the output is full, or time is up.
    paused: AtomicBool,
    /// Twice the slices run, and one more during a slice.
    slices: AtomicU64,
    in_call_ms: AtomicU64,
    /// Handles fail on any thread, so this is no ordinary counter.
    errors: AtomicU64,
    /// It grows while the task does not run, so this is none either.
    lag: AtomicU64,
    /// Those that are alive, counted only if a snapshot, a drain or a watermark may wait for them.
    handles: AtomicU64,
    /// When the current interval began, and the errors in it.
    recent_errors: Mutex<Option<(Instant, u32)>>,
    reports_latency: AtomicBool,
    /// Whether it has left its executor's core for a thread of its own.
    pub blocks: AtomicBool,
    published: Mutex<Published>,
    pub lasting: Arc<Lasting>,
    /// Whether it has a way to dead letters.
    pub has_outlet: bool,
    pub orphans: Orphans,
    pub taps: Taps,
}

#[derive(Clone)]
struct Published {
    metrics: TaskMetrics,
    /// When the last slice ended, if that left work undone, and whether the output was full then.
    waiting: Option<(Instant, bool)>,
}

impl Desk {
    pub fn new(plan: &Plan, id: TaskId, core: Option<usize>, past: Option<&Self>) -> Arc<Self> {
        let component = &plan.component_of(id).component;
        let (component, is_spout) = (component.name.clone(), component.is_spout);
        let mut metrics = match past.map(Self::metrics) {
            None => TaskMetrics { id, component, is_spout, core, ..TaskMetrics::default() },
            Some(past @ TaskMetrics { counters, .. }) => {
                let rollbacks = counters.rollbacks + 1;
                let counters = Counters { rollbacks, queued: 0, active: false, ..counters };
                TaskMetrics { counters, core, ..past }
            }
        };
        metrics.counters.flowing = !is_spout;
        let has_outlet = plan.is_checkpointed()
            && plan.readers_of(id).any(|(.., input)| input.reads_dead_letters());
        Arc::new(Self {
            paused: false.into(),
            slices: 0.into(),
            in_call_ms: 0.into(),
            errors: metrics.counters.errors.into(),
            handles: 0.into(),
            lag: 0.into(),
            recent_errors: None.into(),
            reports_latency: false.into(),
            blocks: false.into(),
            lasting: past.map_or_else(Arc::default, |past| past.lasting.clone()),
            has_outlet,
            orphans: Orphans::new(has_outlet),
            taps: Taps::default(),
            published: Published { metrics, waiting: None }.into(),
        })
    }

    pub fn pause(&self) {
        self.paused.store(true, Relaxed);
    }

    #[inline]
    pub fn is_paused(&self) -> bool {
        self.paused.load(Relaxed)
    }

    pub fn begin_slice(&self) {
        self.paused.store(false, Relaxed);
        self.slices.fetch_add(1, SeqCst);
    }

    pub fn end_slice(&self, outbox: &mut Outbox, took: Duration, now: Instant) {
        let Published { metrics, waiting } = &mut *lock(&self.published);
        let executed = outbox.counters.executed - metrics.counters.executed;
        if let Some(each) = took.checked_div(executed as u32)
            && !self.reports_latency.load(Relaxed)
        {
            metrics.latency.record(each, executed);
        }
        for (sent, count) in outbox.completions.drain(..) {
            metrics.latency.record(now - sent, count);
        }
        metrics.counters = outbox.counters;
        metrics.busy += took;
        metrics.deliveries.clone_from(&outbox.deliveries);
        let is_blocked = !outbox.has_room();
        let waits = (is_blocked || outbox.counters.queued > 0).then_some((now, is_blocked));
        add_wait(metrics, std::mem::replace(waiting, waits), now - took);
        self.slices.store(self.slices.load(Relaxed) + 1, Relaxed);
    }

    /// Whether a slice is running, and a number that changes when one begins or ends.
    pub fn slices(&self) -> (bool, u64) {
        let slices = self.slices.load(SeqCst);
        (slices % 2 == 1, slices)
    }

    /// Adds to the time spent in the current call, or starts over. Returns the sum.
    pub fn time_call(&self, more: Option<Duration>) -> Duration {
        let ms = more.map_or(0, |more| self.in_call_ms.load(Relaxed) + more.as_millis() as u64);
        self.in_call_ms.store(ms, Relaxed);
        Duration::from_millis(ms)
    }

    /// What the life before this one delivered on an edge.
    pub fn past_deliveries(&self, edge: usize) -> u64 {
        lock(&self.published).metrics.deliveries.get(edge).copied().unwrap_or(0)
    }

    pub fn report_latency(&self, each: Duration, tuples: u64) {
        let metrics = &mut lock(&self.published).metrics;
        if !self.reports_latency.swap(true, Relaxed) {
            metrics.latency = Latency::default();
        }
        metrics.latency.record(each, tuples);
    }

    pub fn report_metric(&self, name: &str, value: serde_json::Value) {
        lock(&self.published).metrics.custom.insert(name.into(), value);
    }

    pub fn report_checkpoint(&self, checkpoint: CheckpointMetrics) {
        lock(&self.published).metrics.checkpoint = Some(checkpoint);
    }

    pub fn report_watermark(&self, watermark: Option<i64>) {
        lock(&self.published).metrics.watermark = watermark;
    }

    pub fn add_handle(&self) {
        self.handles.fetch_add(1, SeqCst);
    }

    /// Returns how many are left.
    pub fn remove_handle(&self) -> u64 {
        self.handles.fetch_sub(1, SeqCst) - 1
    }

    pub fn handles(&self) -> u64 {
        self.handles.load(SeqCst)
    }

    pub fn count_error(&self) {
        self.errors.fetch_add(1, Relaxed);
    }

    pub fn set_lag(&self, records: u64) {
        self.lag.store(records, Relaxed);
    }

    /// Keeps a task that fails every tuple from filling the log.
    pub fn may_report_error(&self, now: Instant) -> bool {
        let mut recent = lock(&self.recent_errors);
        recent.take_if(|(since, _)| now - *since > ERROR_INTERVAL);
        let (_, errors) = recent.get_or_insert((now, 0));
        *errors = errors.saturating_add(1);
        *errors <= ERRORS_PER_INTERVAL
    }

    pub fn metrics(&self) -> TaskMetrics {
        let Published { mut metrics, waiting } = lock(&self.published).clone();
        if !self.slices().0 {
            add_wait(&mut metrics, waiting, Instant::now());
        }
        metrics.core.take_if(|_| self.blocks.load(Relaxed));
        metrics.readings = lock(&self.lasting.instruments).read();
        metrics.counters.errors = self.errors.load(Relaxed);
        metrics.counters.lag = self.lag.load(Relaxed);
        metrics.in_call = Duration::from_millis(self.in_call_ms.load(Relaxed));
        metrics
    }
}

fn add_wait(metrics: &mut TaskMetrics, waiting: Option<(Instant, bool)>, until: Instant) {
    if let Some((since, is_blocked)) = waiting {
        *(if is_blocked { &mut metrics.blocked } else { &mut metrics.behind }) += until - since;
    }
}
