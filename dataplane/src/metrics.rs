//! What tasks have done. Counters are exact, and are published at the end of each slice.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::time::{Duration, SystemTime};

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::{Readings, TaskId, counted};

/// The metrics of a worker's tasks, or of several workers'.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Metrics {
    /// Each task's own.
    pub tasks: Vec<TaskMetrics>,
}

/// One task's metrics, or the sum of a component's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskMetrics {
    /// The task's id; in a sum, the lowest.
    pub id: TaskId,
    /// Its component's name.
    pub component: String,
    /// Whether that is a spout.
    pub is_spout: bool,
    /// The core of its executor, if that is pinned and the task does not block.
    pub core: Option<usize>,
    /// Its counters.
    pub counters: Counters,
    /// The time spent in its slices.
    pub busy: Duration,
    /// The time between slices in which its output was full.
    pub blocked: Duration,
    /// The time between slices in which it had room, and tuples were still waiting at it.
    pub behind: Duration,
    /// Its deliveries to each input that reads from it, in the topology's order. A sum has none.
    pub deliveries: Vec<u64>,
    /// The component's own counters, gauges and histograms.
    pub readings: Readings,
    /// How long it has been inside the current call, to some 10 ms.
    pub in_call: Duration,
    /// For a spout, from emit to ack. For a bolt, the time a tuple took, averaged over each slice.
    pub latency: Latency,
    /// The last value of each figure that the component reported. A sum has none.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub custom: BTreeMap<String, serde_json::Value>,
    /// The last checkpoint, which the first spout's first task reports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<CheckpointMetrics>,
    /// How far event time has come, in milliseconds since 1970; in a sum, the least.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watermark: Option<i64>,
}

/// A checkpoint that was committed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CheckpointMetrics {
    /// Its number.
    pub id: u64,
    /// The size of all its state.
    pub bytes: u64,
    /// The time from its start to its commit.
    pub took: Duration,
    /// When that was.
    pub committed: SystemTime,
}

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident: $type:ty, $add:tt;)*) => {
        /// Counts since the task started, and the state that it is in.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Counters {
            $($(#[$doc])* pub $name: $type,)*
        }

        impl std::ops::AddAssign for Counters {
            fn add_assign(&mut self, other: Self) {
                $(self.$name $add other.$name;)*
            }
        }
    };
}

counters! {
    /// Tuples emitted, replays included.
    emitted: u64, +=;
    /// Deliveries of those to tasks.
    transferred: u64, +=;
    /// Tuples that a bolt was called with.
    executed: u64, +=;
    /// Records that a spout heard acked.
    acked: u64, +=;
    /// Tries of a spout's records that failed.
    failed: u64, +=;
    /// Those among them that timed out.
    timed_out: u64, +=;
    /// Tuples that it gave up on.
    dead_letters: u64, +=;
    /// Errors of the task's own: returned, panicked, or by a handle.
    errors: u64, +=;
    /// How often it was restarted, after a panic or the end of its script.
    restarts: u64, +=;
    /// How often it heard that a link broke.
    broken_links: u64, +=;
    /// How often it returned to a checkpoint.
    rollbacks: u64, +=;
    /// Tuples emitted or executed that no committed checkpoint covers yet.
    uncommitted: u64, +=;
    /// The last checkpoint whose commit it has acted on. A sum has its last task's.
    checkpoint: u64, =;
    /// A spout's records that are not yet acked, those waiting for a replay included.
    pending: u64, +=;
    /// Records in a spout's source beyond its saved position, if it reports them.
    lag: u64, +=;
    /// Tuples that came after their window had closed.
    late: u64, +=;
    /// Those among them whose stream nobody subscribes to.
    late_dropped: u64, +=;
    /// Tuples waiting at a bolt.
    queued: u64, +=;
    /// Whether a spout is activated.
    active: bool, |=;
    /// Whether tuples may still be on their way to a bolt, or in it.
    flowing: bool, |=;
    /// Whether a finite spout was stopped before its end.
    partial: bool, |=;
    /// Whether the topology takes checkpoints.
    is_checkpointed: bool, |=;
    /// Whether a spout was stopped, so that a later run can resume from the last checkpoint.
    suspended: bool, |=;
    /// Whether a spout saves no position in them.
    cannot_rewind: bool, |=;
    /// Whether a bolt went on from one without what it may have had in memory.
    has_forgotten: bool, |=;
}

impl Metrics {
    /// The sum of each component's tasks, in the topology's order.
    pub fn components(&self) -> Vec<TaskMetrics> {
        let mut tasks: Vec<_> = self.tasks.iter().collect();
        tasks.sort_by_key(|task| task.id);
        let sum = |tasks: &[&TaskMetrics]| {
            let mut sum = TaskMetrics {
                core: None,
                custom: BTreeMap::new(),
                deliveries: Vec::new(),
                ..tasks[0].clone()
            };
            for task in &tasks[1..] {
                sum.counters += task.counters;
                sum.busy += task.busy;
                sum.blocked += task.blocked;
                sum.behind += task.behind;
                sum.readings.add(&task.readings);
                sum.watermark = sum.watermark.into_iter().chain(task.watermark).min();
                sum.in_call = sum.in_call.max(task.in_call);
                sum.latency.add(&task.latency);
            }
            sum
        };
        tasks.chunk_by(|a, b| a.component == b.component).map(sum).collect()
    }

    /// The sum of one component's counters.
    pub fn of(&self, component: &str) -> Counters {
        self.sum(|task| task.component == component)
    }

    /// The sum of all counters.
    pub fn total(&self) -> Counters {
        self.sum(|_| true)
    }

    /// Whether the spouts are deactivated and all that they emitted is through, tracked or not.
    pub fn is_drained(&self) -> bool {
        let total = self.total();
        !total.active && !total.flowing && total.pending + total.uncommitted == 0
    }

    /// The last checkpoint, if there has been one.
    pub fn checkpoint(&self) -> Option<CheckpointMetrics> {
        self.tasks.iter().find_map(|task| task.checkpoint)
    }

    /// Why totals in a bolt's memory may be wrong, if they may. Emits are never taken back, so a
    /// tuple that failed may have been counted twice or not at all.
    pub fn doubt(&self) -> Option<String> {
        if let Some(task) = self.tasks.iter().find(|task| task.counters.has_forgotten) {
            return Some(format!(
                "`{}` went on from a checkpoint that has nothing of it; have it save its state, or \
                 declare `stateful: false` if it keeps none",
                task.component
            ));
        }
        match self.total() {
            _ if self.sum(|task| task.counters.cannot_rewind).restarts > 0 => {
                Some("a source that cannot rewind was restarted".into())
            }
            Counters { late_dropped: late @ 1.., .. } => Some(format!(
                "windows left out {}; allow more lateness, or read their stream `late`",
                counted(late, "late tuple")
            )),
            Counters { is_checkpointed: true, .. } => None,
            Counters { broken_links: 1.., .. } => Some("a worker was lost".into()),
            Counters { restarts: 1.., .. } => Some("a task was restarted".into()),
            Counters { failed: 0, errors: 0, .. } => None,
            Counters { failed, errors, .. } => {
                Some(format!("{} failed", counted(failed.max(errors), "tuple")))
            }
        }
    }

    /// The error of a stop that did not drain in time.
    pub fn not_drained(&self, deadline: Duration) -> String {
        let (pending, key) = (counted(self.total().pending, "record"), crate::keys::DRAIN_TIMEOUT);
        format!("stopped unfinished after {deadline:?} ({key}), with {pending} pending")
    }

    fn sum(&self, include: impl Fn(&TaskMetrics) -> bool) -> Counters {
        let mut sum = Counters::default();
        self.tasks.iter().filter(|task| include(task)).for_each(|task| sum += task.counters);
        sum
    }
}

/// The error of an embedded run that is done, but whose totals may be wrong. It is what exit code 3
/// is to a job, and [`replays_are_harmless`](crate::Topology::replays_are_harmless) waives both.
#[derive(Debug)]
pub struct Inexact {
    /// See [`Metrics::doubt`].
    pub doubt: String,
    /// The final metrics.
    pub metrics: Metrics,
}

impl Display for Inexact {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "totals may be inexact, because {}", self.doubt)
    }
}

impl std::error::Error for Inexact {}

/// An HdrHistogram of durations, exact to 1%.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Vec<(u64, u64)>", into = "Vec<(u64, u64)>")]
pub struct Latency(Histogram<u64>);

impl Latency {
    /// Records a duration so many times.
    pub fn record(&mut self, duration: Duration, count: u64) {
        let grows = "the histogram grows to fit";
        self.0.record_n(duration.as_nanos().min(1 << 60) as u64, count).expect(grows);
    }

    /// Adds another histogram's values.
    pub fn add(&mut self, other: &Self) {
        self.0.add(&other.0).expect("the histogram grows to fit");
    }

    /// The duration that this share of the values does not exceed, such as 0.99.
    pub fn quantile(&self, share: f64) -> Duration {
        Duration::from_nanos(self.0.value_at_quantile(share))
    }

    /// The histogram itself, in nanoseconds.
    pub fn histogram(&self) -> &Histogram<u64> {
        &self.0
    }
}

impl Default for Latency {
    fn default() -> Self {
        Self(Histogram::new(2).expect("two figures are within its range"))
    }
}

impl From<Vec<(u64, u64)>> for Latency {
    fn from(counts: Vec<(u64, u64)>) -> Self {
        let mut latency = Self::default();
        counts.into_iter().for_each(|(ns, count)| latency.record(Duration::from_nanos(ns), count));
        latency
    }
}

impl From<Latency> for Vec<(u64, u64)> {
    fn from(latency: Latency) -> Self {
        latency.0.iter_recorded().map(|it| (it.value_iterated_to(), it.count_at_value())).collect()
    }
}
