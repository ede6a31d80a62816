//! The pages of a topology and of a component.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Diagnosis, Failures, Live, Stats, WindowStats};

/// `GET /topology/summary`
#[derive(Serialize, Deserialize)]
pub struct Topologies {
    pub topologies: Vec<TopologySummary>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TopologySummary {
    pub id: String,
    pub encoded_id: String,
    pub name: String,
    pub owner: String,
    pub status: String,
    pub uptime: String,
    pub uptime_seconds: u64,
    pub tasks_total: usize,
    pub workers_total: usize,
    pub executors_total: usize,
    pub replication_count: usize,
    /// What it is waiting for, or why it failed.
    pub scheduler_info: Option<String>,
    pub assigned_total_mem: f64,
    pub assigned_cpu: f64,
    pub live: Live,
    pub diagnosis: Diagnosis,
}

/// `GET /topology/{id}`
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TopologyPage {
    #[serde(flatten)]
    pub summary: TopologySummary,
    pub window: String,
    pub window_hint: String,
    pub msg_timeout: u64,
    pub configuration: BTreeMap<String, Value>,
    pub topology_stats: Vec<WindowStats>,
    pub spouts: Vec<ComponentRow>,
    pub bolts: Vec<ComponentRow>,
    pub components: Vec<ComponentSummary>,
    pub workers: Vec<WorkerSummary>,
    pub edges: Vec<Edge>,
    pub failures: Failures,
    pub checkpoint: Option<Checkpoints>,
    /// On a cluster, where its checkpoints are.
    pub state_location: Option<String>,
    /// What the last rebalance lacked, if it changed nothing for that reason.
    pub rebalance_shortage: Option<String>,
}

/// One of `spouts` or `bolts`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ComponentRow {
    #[serde(flatten)]
    pub id: ComponentId,
    pub executors: usize,
    pub tasks: usize,
    #[serde(flatten)]
    pub stats: Stats,
    pub last_error: String,
    pub error_time: Option<u64>,
    pub error_host: String,
    pub error_port: Option<u16>,
    pub error_lapsed_secs: Option<u64>,
    pub live: Live,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum ComponentId {
    Spout { spout_id: String, encoded_spout_id: String },
    Bolt { bolt_id: String, encoded_bolt_id: String },
}

impl ComponentRow {
    pub fn name(&self) -> &str {
        let (ComponentId::Spout { spout_id: name, .. } | ComponentId::Bolt { bolt_id: name, .. }) =
            &self.id;
        name
    }
}

/// A component's counts since each worker's start, which are there even while a supervisor is not.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ComponentSummary {
    pub id: String,
    pub component_type: String,
    pub tasks: usize,
    pub emitted: u64,
    pub executed: u64,
    pub acked: u64,
    pub failed: u64,
    pub pending: u64,
    pub lag: u64,
    /// That of its slowest task.
    pub p99_us: u64,
}

impl ComponentSummary {
    pub(crate) fn new(name: &str, is_spout: bool, tasks: usize) -> Self {
        let component_type = if is_spout { "spout" } else { "bolt" }.into();
        Self { id: name.into(), component_type, tasks, ..Self::default() }
    }

    pub(crate) fn is_spout(&self) -> bool {
        self.component_type == "spout"
    }

    pub(crate) fn add(&mut self, task: &crate::nodes::TaskStats) {
        self.emitted += task.emitted;
        self.executed += task.executed;
        self.acked += task.acked;
        self.failed += task.failed;
        self.pending += task.pending;
        self.lag += task.lag;
        self.p99_us = self.p99_us.max(task.p99_us);
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkerSummary {
    pub index: usize,
    pub topology_id: String,
    pub topology_name: String,
    pub supervisor_id: String,
    pub host: String,
    pub port: u16,
    pub tasks_total: usize,
    pub executors_total: usize,
    pub component_num_tasks: BTreeMap<String, usize>,
    pub incarnation: u64,
    pub pid: Option<u32>,
    pub ready: bool,
    pub uptime: String,
    pub uptime_seconds: Option<u64>,
    /// Empty if it shares cores, and absent while its supervisor is.
    pub cores: Option<Vec<usize>>,
    pub deaths: usize,
    pub trouble: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Edge {
    pub from: String,
    pub to: String,
    pub stream: String,
    pub grouping: String,
    pub tuple: String,
    pub rate: f64,
    pub transferred: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Checkpoints {
    pub rollbacks: u64,
    pub last: Option<LastCheckpoint>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LastCheckpoint {
    pub id: u64,
    pub bytes: u64,
    pub took_ms: f64,
    pub age_seconds: f64,
}

/// `GET /topology/{id}/component/{name}`
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ComponentPage {
    pub id: String,
    pub encoded_id: String,
    pub name: String,
    pub topology_id: String,
    pub topology_status: String,
    pub component_type: String,
    pub executors: usize,
    pub tasks: usize,
    pub window: String,
    pub window_hint: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spout_summary: Vec<WindowStats>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bolt_stats: Vec<WindowStats>,
    pub input_stats: Vec<InputStats>,
    pub output_stats: Vec<OutputStats>,
    pub executor_stats: Vec<ExecutorStats>,
    pub component_errors: Vec<ComponentError>,
    pub live: Live,
    pub failures: Failures,
    pub metrics: Vec<OwnMetric>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InputStats {
    pub component: String,
    pub stream: String,
    pub executed: u64,
    pub acked: u64,
    pub failed: u64,
    pub execute_latency: String,
    pub process_latency: String,
}

#[derive(Serialize, Deserialize)]
pub struct OutputStats {
    pub stream: String,
    #[serde(flatten)]
    pub stats: Stats,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExecutorStats {
    pub id: String,
    pub host: String,
    pub port: u16,
    pub uptime: String,
    pub uptime_seconds: u64,
    pub worker_log_link: String,
    #[serde(flatten)]
    pub stats: Stats,
    pub task: u16,
    pub worker: usize,
    pub core: Option<usize>,
    pub live: Live,
}

#[derive(Serialize, Deserialize)]
pub struct OwnMetric {
    pub name: String,
    pub kind: String,
    pub value: f64,
    pub count: Option<u64>,
    pub p50: Option<f64>,
    pub p99: Option<f64>,
}

/// `GET /topology/{id}/errors`
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Errors {
    pub name: String,
    pub component_errors: BTreeMap<String, Vec<ComponentError>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ComponentError {
    pub error: String,
    pub error_time: u64,
    pub error_host: String,
    pub error_port: u16,
    pub error_lapsed_secs: u64,
}
