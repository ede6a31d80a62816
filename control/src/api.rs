//! The bodies of the HTTP API. Routes and field names are Storm's where Storm has them.
#![allow(missing_docs, reason = "docs/cluster-interfaces.md describes the fields")]

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::nodes::{Job, Shape};

/// `POST /topology`
#[derive(Serialize, Deserialize)]
pub struct Submission {
    /// The [`FORMAT`](crate::nodes::FORMAT) that the job speaks.
    pub version: u32,
    pub name: String,
    #[serde(flatten)]
    pub shape: Shape,
    pub job: Job,
    #[serde(default)]
    pub replace: bool,
}

/// `POST /topology/{id}/rebalance`
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rebalance {
    pub workers: Option<usize>,
    pub tasks: BTreeMap<String, usize>,
    pub cores: Option<usize>,
    pub settings: BTreeMap<String, serde_json::Value>,
}

/// The reply to a command.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Accepted {
    pub topology_operation: String,
    pub topology_id: String,
    pub status: String,
}

/// `GET /topology/summary`
#[derive(Serialize, Deserialize)]
pub struct Topologies {
    pub topologies: Vec<TopologySummary>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TopologySummary {
    pub id: String,
    pub name: String,
    pub status: String,
    pub uptime_seconds: u64,
    pub tasks_total: usize,
    pub workers_total: usize,
    /// What it is waiting for, or why it failed.
    pub scheduler_info: Option<String>,
}

/// `GET /topology/{id}`
#[derive(Serialize, Deserialize)]
pub struct TopologyPage {
    #[serde(flatten)]
    pub summary: TopologySummary,
    pub components: Vec<ComponentSummary>,
    pub workers: Vec<WorkerSummary>,
    /// What the last rebalance lacked, if it changed nothing for that reason.
    #[serde(rename = "rebalanceShortage")]
    pub rebalance_shortage: Option<String>,
}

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

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkerSummary {
    pub supervisor_id: String,
    pub host: String,
    pub port: u16,
    pub tasks_total: usize,
    pub incarnation: u64,
    pub pid: Option<u32>,
    pub ready: bool,
    pub uptime_seconds: Option<u64>,
    /// Empty if it shares cores, and absent while its supervisor is.
    pub cores: Option<Vec<usize>>,
    pub deaths: usize,
    pub trouble: Option<String>,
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
}

/// The query of `GET /topology/{id}/logs/{worker}`.
#[derive(Deserialize)]
pub struct LogQuery {
    /// Where the last piece ended. Without it, the reply is the end of the log.
    pub offset: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct LogPiece {
    pub text: String,
    pub offset: u64,
}

/// The query of `GET /topology/{id}/flamegraph`.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FlamegraphQuery {
    pub seconds: f64,
    pub worker: Option<usize>,
}

impl Default for FlamegraphQuery {
    fn default() -> Self {
        Self { seconds: 10.0, worker: None }
    }
}

impl FlamegraphQuery {
    pub fn duration(&self) -> anyhow::Result<Duration> {
        let is_sensible = (0.1..=600.0).contains(&self.seconds);
        anyhow::ensure!(is_sensible, "a profile takes from 0.1 to 600 seconds");
        Ok(Duration::from_secs_f64(self.seconds))
    }
}

/// `GET /supervisor/summary`
#[derive(Serialize, Deserialize)]
pub struct Supervisors {
    pub supervisors: Vec<SupervisorSummary>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SupervisorSummary {
    pub id: String,
    pub host: String,
    pub uptime_seconds: u64,
    pub slots_total: usize,
    pub slots_used: usize,
    pub cores_total: usize,
    pub cores_used: usize,
    pub version: String,
}

/// `GET /nimbus/summary`
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Nimbuses {
    pub nimbuses: Vec<NimbusSummary>,
    pub upload_limit: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NimbusSummary {
    pub host: String,
    pub port: u16,
    pub status: String,
    pub version: String,
    pub nimbus_up_time_seconds: u64,
}
