//! What a worker says of itself to whoever watches its topology.

use std::collections::BTreeMap;
use std::time::{Instant, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use squall_dataplane::{
    CheckpointMetrics, Counters, Description, Distribution, Readings, Remote, TaskId, TaskMetrics,
};

use crate::logging::{self, Levels};

/// The answer to [`Inquiry::Report`](crate::inquiry::Inquiry::Report).
#[derive(Serialize, Deserialize)]
pub struct Report {
    /// Tells one life of a worker from the next.
    pub(crate) started_at: SystemTime,
    /// In seconds, by the clock that its tasks' times are measured with.
    pub(crate) uptime: f64,
    pub(crate) pid: u32,
    pub(crate) is_ready: bool,
    pub(crate) description: Description,
    pub(crate) levels: Levels,
    /// By component.
    pub(crate) last_errors: BTreeMap<String, String>,
    pub(crate) tasks: Vec<TaskReport>,
}

impl Report {
    /// Of a worker that `started` then, by both clocks.
    pub fn of(worker: &Remote, started: (SystemTime, Instant)) -> Result<Self> {
        Ok(Self {
            tasks: worker.metrics()?.tasks.into_iter().map(TaskReport::from).collect(),
            started_at: started.0,
            uptime: started.1.elapsed().as_secs_f64(),
            pid: std::process::id(),
            is_ready: worker.is_ready()?,
            description: worker.plan()?.description(),
            levels: logging::levels(),
            last_errors: worker.errors()?.into_iter().map(|it| (it.component, it.error)).collect(),
        })
    }
}

/// Times are seconds, and like the counts they run from the worker's start.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TaskReport {
    pub id: TaskId,
    pub component: String,
    pub core: Option<usize>,
    pub counters: Counters,
    pub deliveries: Vec<u64>,
    pub busy: f64,
    pub blocked: f64,
    pub behind: f64,
    pub in_call: f64,
    pub latency: Distribution,
    pub watermark_lag: Option<f64>,
    pub checkpoint: Option<CheckpointMetrics>,
    pub readings: Readings,
}

impl From<TaskMetrics> for TaskReport {
    fn from(task: TaskMetrics) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let mut readings = task.readings;
        let numbers = task.custom.into_iter().filter_map(|(name, it)| Some((name, it.as_f64()?)));
        readings.gauges.extend(numbers);
        Self {
            id: task.id,
            component: task.component,
            core: task.core,
            counters: task.counters,
            deliveries: task.deliveries,
            // A slice's time is published only at its end.
            busy: (task.busy + task.in_call).as_secs_f64(),
            blocked: task.blocked.as_secs_f64(),
            behind: task.behind.as_secs_f64(),
            in_call: task.in_call.as_secs_f64(),
            latency: (&task.latency).into(),
            watermark_lag: task
                .watermark
                .filter(|it| ![i64::MIN, i64::MAX].contains(it))
                .map(|millis| now - millis as f64 / 1e3),
            checkpoint: task.checkpoint,
            readings,
        }
    }
}
