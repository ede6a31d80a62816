//! The REST API, the metrics and the web UI's files, written once for every [`Site`].

mod access;
mod assets;
mod component;
mod discretion;
mod drpc;
mod inquiries;
pub mod local;
mod pages;
mod prometheus;
mod routes;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{MissedTickBehavior, interval, timeout};

pub(crate) use self::access::Tokens;
pub(crate) use self::pages::pretty;
pub(crate) use self::routes::routes;
use crate::api::{
    ComponentSummary, LogPiece, Nimbuses, Rebalance, SupervisorSummary, WorkerSummary,
};
use crate::http::Refusal;
use crate::inquiry::{Inquiry, Tunnel};
use crate::nodes::{ErrorReport, unix_now};
use crate::report::Report;
use crate::watch::Watch;

const ROUND: Duration = Duration::from_secs(1);
/// One worker that has frozen must not hold up the figures of the others.
const REPORT_PATIENCE: Duration = Duration::from_secs(2);

type Outcome<T = ()> = Result<T, Refusal>;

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
    fn errors(&self, id: &str) -> impl Future<Output = Outcome<ErrorReports>> + Send;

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

pub(crate) type ErrorReports = BTreeMap<String, Vec<ErrorReport>>;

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
    pub scheduler_info: Option<String>,
    pub state_location: Option<String>,
    pub rebalance_shortage: Option<String>,
    pub message_timeout_secs: u64,
    pub settings: BTreeMap<String, Value>,
    pub components: Vec<ComponentSummary>,
    pub workers: Vec<WorkerSummary>,
}

/// `wait` is the longest that draining may take, in seconds.
#[cfg_attr(not(feature = "daemons"), expect(dead_code, reason = "a local run has one way to stop"))]
pub(crate) enum Command {
    SetActive(bool),
    Kill { wait: Option<u64> },
    Rebalance { request: Rebalance, wait: Option<u64> },
}

/// One for each topology, by id.
#[derive(Default)]
pub(crate) struct Watches(Mutex<BTreeMap<String, Watch>>);

impl Watches {
    fn all(&self) -> std::sync::MutexGuard<'_, BTreeMap<String, Watch>> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    fn with<T>(&self, id: &str, look: impl FnOnce(&mut Watch) -> T) -> T {
        look(self.all().entry(id.into()).or_default())
    }
}

/// Asks every worker for its report each second, so that pages have a past and cost workers nothing.
pub(crate) async fn observe(site: &impl Site) -> Infallible {
    let (began, mut rounds) = (Instant::now(), interval(ROUND));
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        rounds.tick().await;
        if let Ok(topologies) = site.topologies().await {
            site.watches().all().retain(|id, _| topologies.iter().any(|it| it.id == *id));
            join_all(topologies.iter().map(|topology| poll(site, topology, began))).await;
        }
    }
}

async fn poll(site: &impl Site, Standing { id, workers, .. }: &Standing, began: Instant) {
    let (levels, time) = (site.watches().with(id, |watch| watch.levels.clone()), unix_now());
    let ask = async |worker| {
        let report: Report = site.ask(id, worker, &Inquiry::Report).await?;
        if report.levels.revision < levels.revision {
            // Whoever set them has heard of a refusal already.
            let _: Outcome = site.ask(id, worker, &Inquiry::SetLevels(levels.clone())).await;
        }
        Outcome::Ok(report)
    };
    let answers = join_all((0..workers.len()).map(async |worker| {
        let answer = timeout(REPORT_PATIENCE, ask(worker)).await;
        answer.map_err(|_| "it does not answer".to_owned())?.map_err(|why| why.to_string())
    }));
    let answers = answers.await;
    site.watches().with(id, |watch| watch.record(answers, began.elapsed().as_secs_f64(), time));
}
