//! What the API needs of the place where topologies run.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Outcome, Watches};
use crate::api::{
    ComponentSummary, LogPiece, Nimbuses, Rebalance, SupervisorSummary, WorkerSummary,
};
use crate::confidential::Confidential;
use crate::http::Refusal;
use crate::inquiry::{Inquiry, Tunnel};
use crate::nodes::{Address, ErrorReport};

/// Where topologies run: a cluster, as its nimbus sees it, or a local run.
pub(crate) trait Site: Send + Sync + 'static {
    /// `cluster` or `local`.
    const MODE: &str;

    fn watches(&self) -> &Watches;

    /// Why it is unwell, if it is.
    fn trouble(&self) -> impl Future<Output = Option<String>> + Send;

    fn daemons(&self) -> impl Future<Output = Outcome<Daemons>> + Send;

    fn topologies(&self) -> impl Future<Output = Outcome<Vec<Standing>>> + Send;

    /// By its id or its name.
    fn topology(&self, wanted: &str) -> impl Future<Output = Outcome<Standing>> + Send;

    /// By component, and newest first.
    fn errors(&self, id: &str) -> impl Future<Output = Outcome<RecordedErrors>> + Send;

    fn log(
        &self,
        id: &str,
        worker: usize,
        offset: Option<u64>,
    ) -> impl Future<Output = Outcome<LogPiece>> + Send;

    fn ask<T: DeserializeOwned>(
        &self,
        id: &str,
        worker: usize,
        inquiry: &Inquiry,
    ) -> impl Future<Output = Outcome<T>> + Send;

    fn tunnel(&self, id: &str, worker: usize) -> impl Future<Output = Outcome<Tunnel>> + Send;

    /// Returns the id of the topology, once the change has begun.
    fn command(
        &self,
        wanted: &str,
        command: Command,
    ) -> impl Future<Output = Outcome<String>> + Send;
}

pub(crate) type RecordedErrors = BTreeMap<String, Vec<RecordedError>>;

pub(crate) struct RecordedError {
    pub text: Confidential,
    pub at: u64,
    pub worker: Address,
}

impl From<ErrorReport> for RecordedError {
    fn from(ErrorReport { error, at, worker }: ErrorReport) -> Self {
        Self { text: Confidential::error(error), at, worker }
    }
}

pub(crate) struct Daemons {
    pub nimbuses: Nimbuses,
    pub supervisors: Vec<SupervisorSummary>,
    pub configuration: Value,
}

/// What a site knows of a topology without asking its workers.
pub(crate) struct Standing {
    pub id: String,
    pub name: String,
    pub status: &'static str,
    pub launched_at: u64,
    pub workers_wanted: usize,
    pub copies: usize,
    pub scheduler_info: Option<Confidential>,
    pub state_location: Option<String>,
    pub rebalance_shortage: Option<String>,
    pub message_timeout_secs: u64,
    pub settings: BTreeMap<String, Value>,
    pub components: Vec<ComponentSummary>,
    /// Their `trouble` is left to the pages.
    pub workers: Vec<WorkerSummary>,
    /// Why a worker last died or cannot start, by its index.
    pub troubles: BTreeMap<usize, Confidential>,
}

impl Standing {
    pub(super) fn component(&self, name: &str) -> Outcome<&ComponentSummary> {
        let found = self.components.iter().find(|it| it.id == name);
        found.ok_or_else(|| Refusal::not_found(format!("{} has no component {name:?}", self.id)))
    }

    pub(super) fn worker(&self, index: usize) -> Outcome<&WorkerSummary> {
        let found = self.workers.get(index);
        found.ok_or_else(|| Refusal::not_found(format!("{} has no worker {index}", self.id)))
    }
}

/// `wait` is the longest that draining may take, in seconds.
#[cfg_attr(not(feature = "daemons"), expect(dead_code, reason = "a local run has one way to stop"))]
pub(crate) enum Command {
    SetActive(bool),
    Kill { wait: Option<u64> },
    Rebalance { request: Rebalance, wait: Option<u64> },
}
