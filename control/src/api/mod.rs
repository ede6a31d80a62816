//! The bodies of the HTTP API. Routes and field names are Storm's where Storm has them.
#![allow(missing_docs, reason = "docs/rest.md describes the fields")]

mod figures;
mod pages;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::figures::*;
pub use self::pages::*;
pub use crate::logging::LogPiece;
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
    #[serde(default)]
    pub state: Lineage,
}

/// Which state a submitted topology starts from.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Lineage {
    pub is_checkpointed: bool,
    /// Not from that of the topology which it replaces.
    pub fresh: bool,
    /// From that of the killed topology with this id; if it is empty, of the last with its name.
    pub resume: Option<String>,
}

/// `POST /topology/{id}/rebalance`
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rebalance {
    #[serde(alias = "numWorkers")]
    pub workers: Option<usize>,
    #[serde(alias = "executors")]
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

impl Accepted {
    pub(crate) fn new(operation: &str, topology_id: String) -> Self {
        Self { topology_operation: operation.into(), topology_id, status: "success".into() }
    }
}

/// Storm counts a hundred to a core.
pub(crate) fn cpu_points(cores: usize) -> f64 {
    cores as f64 * 100.0
}

/// The query of `GET /topology/{id}/logs/{worker}`.
#[derive(Deserialize)]
pub(crate) struct LogQuery {
    /// Where the last piece ended. Without it, the reply is the end of the log.
    pub offset: Option<u64>,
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
    pub uptime: String,
    pub uptime_seconds: u64,
    pub slots_total: usize,
    pub slots_used: usize,
    pub slots_free: usize,
    pub total_cpu: f64,
    pub used_cpu: f64,
    pub total_mem: f64,
    pub used_mem: f64,
    pub blacklisted: bool,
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
    pub nimbus_up_time: String,
    pub nimbus_up_time_seconds: u64,
}
