//! The groups of figures that several pages share.

use serde::{Deserialize, Serialize};

/// The last few seconds of a task, a component or a topology.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Live {
    pub rate: f64,
    pub emit_rate: f64,
    pub ack_rate: f64,
    pub fail_rate: f64,
    #[serde(flatten)]
    pub latency: Quantiles,
    pub busy: f64,
    pub blocked: f64,
    pub queued: u64,
    pub pending: u64,
    pub lag: u64,
    pub watermark_lag_ms: Option<f64>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Quantiles {
    pub p50_us: Option<f32>,
    pub p99_us: Option<f32>,
    pub p999_us: Option<f32>,
}

#[derive(Serialize, Deserialize)]
pub struct Diagnosis {
    pub kind: Finding,
    pub sentence: String,
    pub component: Option<String>,
    pub task: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Finding {
    Unknown,
    Idle,
    Healthy,
    Bottleneck,
    Skew,
    Stuck,
    Failing,
    Unreachable,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failures {
    pub errors: u64,
    pub timeouts: u64,
    pub downstream: u64,
    pub restarts: u64,
    pub broken_links: u64,
    pub dead_letters: u64,
    pub rollbacks: u64,
}

/// Storm's figures for one window. Those that do not apply to a spout, or to a bolt, are left out.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    pub emitted: u64,
    pub transferred: u64,
    pub acked: u64,
    pub failed: u64,
    /// A string, but in `spoutSummary` a number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub complete_latency: Option<serde_json::Value>,
    #[serde(flatten)]
    pub bolt: Option<BoltFigures>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BoltFigures {
    pub executed: u64,
    pub execute_latency: String,
    pub process_latency: String,
    pub capacity: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WindowStats {
    pub window: String,
    pub window_pretty: String,
    #[serde(flatten)]
    pub stats: Stats,
}

/// `GET /topology/{id}/history`
#[derive(Serialize, Deserialize)]
pub struct History {
    pub points: Vec<Point>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Point {
    pub time: u64,
    pub rate: f32,
    pub fail_rate: f32,
    #[serde(flatten)]
    pub latency: Quantiles,
}
