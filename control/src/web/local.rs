//! A local run as a site: a cluster of one topology, without daemons.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use axum::Router;
use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use squall_dataplane::{Assignment, Plan, RecentError};

use super::observer::{REPORT_PATIENCE, ROUND};
use super::{
    Command, Daemons, Outcome, RecordedErrors, Site, Standing, Watches, inquiries, observe, routes,
};
use crate::api::{ComponentSummary, LogPiece, Nimbuses, WorkerSummary};
use crate::http::{Access, Refusal, Tokens, secret, serve_plainly};
use crate::inquiry::{Contact, Inquiry, Tunnel};
use crate::nodes::{Address, ErrorReport, TaskStats, unix_now};
use crate::text::storm_duration;
use crate::watch::Watch;

const HOST: &str = "localhost";

/// The addresses of a local run. They are bound before it starts, so that one in use stops it early.
pub struct Listeners {
    ui: Option<(TcpListener, String)>,
    metrics: Option<TcpListener>,
}

impl Listeners {
    /// `ui` serves everything, behind a new token. `metrics` serves metrics and health to anyone.
    pub fn bind(ui: Option<SocketAddr>, metrics: Option<SocketAddr>) -> Result<Self> {
        let bind = |address: SocketAddr| {
            let listener = TcpListener::bind(address)
                .with_context(|| format!("cannot listen on {address}"))?;
            listener.set_nonblocking(true)?;
            anyhow::Ok(listener)
        };
        let (ui, metrics) = (ui.map(bind).transpose()?, metrics.map(bind).transpose()?);
        Ok(Self { ui: ui.zip(Some(secret()?)), metrics })
    }

    /// Serves the run on a thread of its own from now on, and returns lines that say where.
    pub fn serve(
        self,
        plan: Arc<Plan>,
        workers: Vec<Contact>,
        stop: impl Fn() + Send + Sync + 'static,
    ) -> Result<String> {
        let run = Arc::new(Run {
            plan,
            workers,
            stop: Box::new(stop),
            launched_at: unix_now(),
            is_active: true.into(),
            is_killed: false.into(),
            watches: Watches::default(),
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (mut lines, entered) = (String::new(), runtime.enter());
        if let Some((listener, full)) = self.ui {
            lines += &format!("web UI: http://{}/#token={full}\n", listener.local_addr()?);
            let routes = routes(&run, &Tokens::new([(Access::Full, full)]), Router::new());
            tokio::spawn(serve_plainly(listener.try_into()?, routes));
        }
        if let Some(listener) = self.metrics {
            lines += &format!("metrics: http://{}/metrics\n", listener.local_addr()?);
            let routes = routes::metrics(&run).merge(routes::health(&run));
            tokio::spawn(serve_plainly(listener.try_into()?, routes));
        }
        drop(entered);
        let watch =
            move || runtime.block_on(async { tokio::join!(observe(&*run), run.keep_paused()) });
        std::thread::Builder::new().name("web".into()).spawn(watch)?;
        Ok(lines)
    }
}

struct Run {
    plan: Arc<Plan>,
    workers: Vec<Contact>,
    stop: Box<dyn Fn() + Send + Sync>,
    launched_at: u64,
    is_active: AtomicBool,
    is_killed: AtomicBool,
    watches: Watches,
}

impl Run {
    /// A worker that is restarted comes back active.
    async fn keep_paused(&self) {
        loop {
            tokio::time::sleep(ROUND).await;
            if !self.is_active.load(SeqCst) {
                self.ask_briefly::<()>(&Inquiry::SetActive { active: false }).await;
            }
        }
    }

    /// The answers of those workers that give one soon.
    async fn ask_briefly<T: DeserializeOwned>(&self, inquiry: &Inquiry) -> Vec<T> {
        let answers =
            self.workers.iter().map(|it| tokio::time::timeout(REPORT_PATIENCE, it.ask(inquiry)));
        let answers = join_all(answers.collect::<Vec<_>>()).await;
        answers.into_iter().filter_map(|answer| answer.ok()?.ok()?.outcome.ok()).collect()
    }

    fn standing(&self, watch: &Watch) -> Standing {
        let description = self.plan.description();
        let name = description.name;
        let components = description.components.iter().map(|component| {
            let mut summary =
                ComponentSummary::new(&component.name, component.is_spout, component.tasks);
            for task in watch.tasks_of(&component.name) {
                let (last, quantile) = (&task.last, |share| task.last.latency.quantile(share));
                let quantile = |share| Duration::from_secs_f64(quantile(share).unwrap_or(0.0));
                summary.add(&TaskStats::new(last.id, task.is_spout, &last.counters, quantile));
            }
            summary
        });
        let owners = description.components.iter().flat_map(|it| vec![&it.name; it.tasks]);
        let mut tasks = vec![BTreeMap::new(); self.workers.len()];
        for (component, worker) in owners.zip(Assignment::local(&self.plan, 0, None).placement) {
            *tasks[worker].entry(component.clone()).or_default() += 1;
        }
        let workers = tasks.into_iter().enumerate().map(|(index, component_num_tasks)| {
            let (seen, tasks_total) =
                (watch.workers.get(index), component_num_tasks.values().sum());
            let cores = watch.tasks().filter(|it| it.worker == index).filter_map(|it| it.last.core);
            let uptime_seconds = seen.map(|it| it.uptime);
            WorkerSummary {
                index,
                topology_id: name.clone(),
                topology_name: name.clone(),
                host: HOST.into(),
                tasks_total,
                executors_total: tasks_total,
                component_num_tasks,
                pid: seen.and_then(|it| it.pid),
                ready: seen.is_some_and(|it| it.is_ready && it.silence.is_none()),
                uptime: storm_duration(uptime_seconds.unwrap_or(0)),
                uptime_seconds,
                cores: Some(cores.collect::<BTreeSet<_>>().into_iter().collect()),
                ..WorkerSummary::default()
            }
        });
        Standing {
            workers: workers.collect(),
            troubles: BTreeMap::new(),
            id: name.clone(),
            name,
            status: match () {
                () if self.is_killed.load(SeqCst) => "KILLED",
                () if !self.is_active.load(SeqCst) => "INACTIVE",
                () if self.has_started(watch) => "ACTIVE",
                () => "STARTING",
            },
            launched_at: self.launched_at,
            workers_wanted: self.workers.len(),
            copies: 1,
            scheduler_info: None,
            state_location: None,
            rebalance_shortage: None,
            message_timeout_secs: self.plan.message_timeout().unwrap_or_default().as_secs(),
            settings: description
                .settings
                .iter()
                .map(|(key, it)| (key.into(), it.clone()))
                .collect(),
            components: components.collect(),
        }
    }

    fn has_started(&self, watch: &Watch) -> bool {
        watch.workers.iter().filter(|it| it.is_ready).count() == self.workers.len()
    }
}

impl Site for Run {
    const MODE: &str = "local";

    fn watches(&self) -> &Watches {
        &self.watches
    }

    async fn trouble(&self) -> Option<String> {
        let limit = self.plan.message_timeout().map_or(f64::INFINITY, |it| it.as_secs_f64());
        self.watches.with(self.plan.name(), |watch| match self.has_started(watch) {
            true => watch.unreachable().or_else(|| watch.stuck(limit)).map(|it| it.sentence),
            false => Some("Its tasks are starting.".into()),
        })
    }

    async fn daemons(&self) -> Outcome<Daemons> {
        let nimbuses = Nimbuses { nimbuses: Vec::new(), upload_limit: 0 };
        Ok(Daemons { nimbuses, supervisors: Vec::new(), configuration: serde_json::json!({}) })
    }

    async fn topologies(&self) -> Outcome<Vec<Standing>> {
        Ok(vec![self.topology(self.plan.name()).await?])
    }

    async fn topology(&self, wanted: &str) -> Outcome<Standing> {
        match wanted == self.plan.name() {
            true => Ok(self.watches.with(wanted, |watch| self.standing(watch))),
            false => Err(Refusal::not_found(format!("no topology is called {wanted:?}"))),
        }
    }

    async fn errors(&self, _: &str) -> Outcome<RecordedErrors> {
        let mut errors = self.ask_briefly::<Vec<RecentError>>(&Inquiry::Errors).await.concat();
        errors.sort_by_key(|it| std::cmp::Reverse(it.at));
        let mut reports = RecordedErrors::new();
        for RecentError { component, error, at } in errors {
            let at = at.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
            let worker = Address { host: HOST.into(), port: 0 };
            reports.entry(component).or_default().push(ErrorReport { error, at, worker }.into());
        }
        Ok(reports)
    }

    async fn log(&self, id: &str, worker: usize, offset: Option<u64>) -> Outcome<LogPiece> {
        self.ask(id, worker, &Inquiry::Log { offset }).await
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        _: &str,
        worker: usize,
        inquiry: &Inquiry,
    ) -> Outcome<T> {
        let answer = tokio::time::timeout(inquiry.patience(), self.workers[worker].ask(inquiry));
        match answer.await.context("it does not answer").flatten() {
            Ok(answer) => answer.outcome.map_err(Refusal::conflict),
            Err(error) => Err(Refusal::bad_gateway(error.to_string())),
        }
    }

    async fn tunnel(&self, _: &str, worker: usize) -> Outcome<Tunnel> {
        Ok(self.workers[worker].tunnel().await?)
    }

    async fn command(&self, wanted: &str, command: Command) -> Outcome<String> {
        let topology = self.topology(wanted).await?;
        match command {
            Command::Kill { .. } => {
                self.is_killed.store(true, SeqCst);
                (self.stop)();
            }
            Command::SetActive(active) => {
                self.is_active.store(active, SeqCst);
                inquiries::ask::<()>(self, &topology, |_| true, &Inquiry::SetActive { active })
                    .await?;
            }
            Command::Rebalance { .. } => {
                let message = "a local run keeps its shape; start it again with other numbers";
                return Err(Refusal::conflict(message));
            }
        }
        Ok(topology.id)
    }
}
