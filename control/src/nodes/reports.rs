//! What workers write.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use squall_dataplane::{Counters, TaskId};

use super::Address;

/// `workerbeats/<topology-id>/<node>-<port>`: a worker's sign of life.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Beat {
    /// See [`Placement::incarnation`](super::Placement::incarnation).
    pub incarnation: u64,
    /// Its process id.
    pub pid: u32,
    /// When the process started.
    pub started_at: u64,
    /// When it wrote this.
    pub beat_at: u64,
    /// Counts the process's beats, so that each differs from the last.
    pub sequence: u64,
    /// Whether all its tasks have opened.
    pub ready: bool,
    /// The topology's revision under which its spouts are paused with nothing pending.
    pub drained: Option<u64>,
    /// Whether it waits for the state of a predecessor, and has no tasks yet.
    #[serde(default)]
    pub standing_by: bool,
    /// The last checkpoint whose commit all its tasks have acted on.
    #[serde(default)]
    pub checkpoint: u64,
    /// Once it has drained, a checkpoint that covers all that it did.
    #[serde(default)]
    pub covered_by: u64,
    /// Its tasks' statistics, by component.
    pub stats: BTreeMap<String, Vec<TaskStats>>,
}

/// What a task has done since its worker started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskStats {
    /// Its id.
    pub task: u32,
    /// Tuples it emitted.
    pub emitted: u64,
    /// A bolt's inputs.
    pub executed: u64,
    /// A spout's completed trees.
    pub acked: u64,
    /// A spout's failed trees, or a bolt's errors.
    pub failed: u64,
    /// A spout's trees under way.
    pub pending: u64,
    /// The records that wait in a spout's source.
    #[serde(default)]
    pub lag: u64,
    /// Its median latency.
    pub p50_us: u64,
    /// Its 99th percentile latency.
    pub p99_us: u64,
}

impl TaskStats {
    /// `quantile` gives its latency at a share such as 0.99.
    pub fn new(
        task: TaskId,
        is_spout: bool,
        counters: &Counters,
        quantile: impl Fn(f64) -> Duration,
    ) -> Self {
        Self {
            task: task.into(),
            emitted: counters.emitted,
            executed: counters.executed,
            acked: counters.acked,
            failed: if is_spout { counters.failed } else { counters.errors },
            pending: counters.pending,
            lag: counters.lag,
            p50_us: quantile(0.5).as_micros() as u64,
            p99_us: quantile(0.99).as_micros() as u64,
        }
    }
}

/// `errors/<topology-id>/<component>/e<sequence>`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ErrorReport {
    /// What went wrong.
    pub error: String,
    /// When.
    pub at: u64,
    /// The worker it happened in.
    #[serde(flatten)]
    pub worker: Address,
}
