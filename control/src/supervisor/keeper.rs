//! Drives the reconciler: fetches what workers need, and starts and stops them. It works from the
//! last orders it has, whether or not ZooKeeper is there.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tracing::{info, warn};

use super::reconcile::{Action, Reconciler, Wanted};
use super::warden::OWN_EXECUTABLE;
use super::workers::Workers;
use super::{Host, Orders};
use crate::http::Peer;
use crate::launch::{Handover, Launch};
use crate::nodes::{Job, Supervised, WorkerId};
use crate::stopwatch::Stopwatch;
use crate::{disk, resources};

const FETCH_RETRY: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Preparation {
    done: bool,
    under_way: bool,
    error: Option<String>,
}

pub struct Keeper {
    host: Arc<Host>,
    reconciler: Reconciler,
    stopwatch: Stopwatch,
    workers: Workers,
    /// Absent until ZooKeeper has been heard, if the stored ones are lost.
    orders: Option<Orders>,
    heard_zookeeper: bool,
    /// By topology id.
    preparations: BTreeMap<String, Preparation>,
    fetches: FuturesUnordered<LocalBoxFuture<'static, (String, Result<()>)>>,
    last_deaths: BTreeMap<WorkerId, String>,
    /// Workers that the orders still name, but that know better.
    dismissed: BTreeSet<WorkerId>,
}

impl Keeper {
    pub fn new(host: Arc<Host>) -> Self {
        let mut workers = Workers::adopt(&host.directory);
        for (id, _) in workers.observe().iter().filter(|(_, worker)| worker.alive) {
            info!("adopted the {id}");
        }
        let first_start = !workers.home("").exists();
        let orders = Orders::read(&host.directory).inspect_err(|error| {
            if !first_start {
                warn!("{error:#}; running workers are left alone until ZooKeeper answers");
            }
        });
        Self {
            reconciler: Reconciler::new(host.settings.patience, host.cores.clone()),
            stopwatch: Stopwatch::start(),
            orders: orders.ok(),
            heard_zookeeper: false,
            preparations: BTreeMap::new(),
            fetches: FuturesUnordered::new(),
            last_deaths: BTreeMap::new(),
            dismissed: BTreeSet::new(),
            workers,
            host,
        }
    }

    pub async fn run(
        mut self,
        mut orders: watch::Receiver<Option<Orders>>,
        account: watch::Sender<Vec<Supervised>>,
    ) -> Result<Infallible> {
        let mut child_exits = signal(SignalKind::child())?;
        loop {
            // A burial frees a slot, so look again at once.
            while self.step(&account) {
                tokio::task::yield_now().await;
            }
            tokio::select! {
                Ok(()) = orders.changed() => self.accept(orders.borrow_and_update().clone()),
                Some((topology, outcome)) = self.fetches.next() => self.note_fetch(topology, outcome),
                _ = child_exits.recv() => {}
                () = tokio::time::sleep(Stopwatch::TICK) => {}
            }
        }
    }

    fn accept(&mut self, orders: Option<Orders>) {
        let Some(mut orders) = orders else { return };
        for (id, duty) in self.orders.take().map(|earlier| earlier.duties).unwrap_or_default() {
            if orders.obscure.contains(&id) {
                orders.duties.insert(id, duty);
            }
        }
        if let Err(error) = orders.write(&self.host.directory) {
            warn!("{error:#}");
        }
        (self.orders, self.heard_zookeeper) = (Some(orders), true);
    }

    fn note_fetch(&mut self, topology: String, outcome: Result<()>) {
        let Some(preparation) = self.preparations.get_mut(&topology) else { return };
        let error = outcome.err().map(|error| format!("{error:#}"));
        if let Some(error) = error.as_ref().filter(|_| error != preparation.error) {
            warn!("{topology}: {error}");
        }
        *preparation = Preparation { done: error.is_none(), under_way: false, error };
    }

    /// Returns whether it buried a worker.
    fn step(&mut self, account: &watch::Sender<Vec<Supervised>>) -> bool {
        let now = self.stopwatch.look();
        self.prepare();
        let mut wanted = self.wanted(now);
        let seen = self.workers.observe();
        self.dismissed.extend(self.workers.dismissed().cloned());
        self.dismissed.retain(|id| wanted.remove(id).is_some());
        let orders = self.orders.as_ref();
        let unknown =
            |topology: &str| orders.is_none_or(|orders| orders.obscure.contains(topology));
        let actions = self.reconciler.step(&wanted, unknown, &seen, now);

        self.workers
            .prune(|topology| unknown(topology) || self.preparations.contains_key(topology));
        self.host.logs.prune(seen.keys().chain(wanted.keys()));
        if let Some(orders) = orders.filter(|orders| orders.obscure.is_empty()) {
            let in_use = orders.duties.values().flat_map(|duty| duty.topology.job.artifacts());
            self.host.artifacts.prune(&in_use.collect(), Duration::ZERO);
        }
        let buried = actions.iter().any(|(_, action)| matches!(action, Action::Bury { .. }));
        for (id, action) in actions {
            self.carry_out(&id, action);
        }

        self.last_deaths.retain(|id, _| self.reconciler.deaths(id) > 0);
        let supervised = |id: &WorkerId| Supervised {
            id: id.clone(),
            cores: self.workers.cores(id),
            deaths: self.reconciler.deaths(id),
            starting: self.reconciler.is_starting(id),
            trouble: self.preparations[&id.topology]
                .error
                .as_ref()
                .or(self.last_deaths.get(id))
                .cloned(),
        };
        super::publish(account, wanted.keys().map(supervised).collect());
        buried
    }

    fn wanted(&self, now: Duration) -> BTreeMap<WorkerId, Wanted> {
        // Stored orders may be long out of date, so ZooKeeper gets a chance to speak first.
        let may_start = self.heard_zookeeper || now >= self.host.ensemble.session_timeout;
        let mut wanted = BTreeMap::new();
        for (topology, duty) in self.orders.iter().flat_map(|orders| &orders.duties) {
            let prepared = may_start && self.preparations[topology].done;
            for worker in
                duty.assignment.workers.iter().filter(|worker| worker.node == self.host.id)
            {
                let replaces = duty.topology.replaces().map(Into::into);
                wanted.insert(
                    worker.id(topology),
                    Wanted { cores: worker.cores, prepared, replaces },
                );
            }
        }
        wanted
    }

    /// Starts fetching for each topology whose files are not all here.
    fn prepare(&mut self) {
        let Some(orders) = &self.orders else { return };
        self.preparations.retain(|topology, preparation| {
            preparation.under_way || orders.duties.contains_key(topology)
        });
        for (topology, duty) in &orders.duties {
            let (job, files) = (&duty.topology.job, self.workers.home(topology).join("files"));
            let preparation = self.preparations.entry(topology.clone()).or_default();
            preparation.done &= files.exists()
                && job.artifacts().all(|digest| self.host.artifacts.path(digest).exists());
            if !preparation.done && !std::mem::replace(&mut preparation.under_way, true) {
                let pause = if preparation.error.is_some() { FETCH_RETRY } else { Duration::ZERO };
                let holders = orders.nimbuses.iter().map(Peer::nimbus).collect();
                let fetch = fetch(self.host.clone(), job.clone(), holders, files);
                let topology = topology.clone();
                self.fetches.push(Box::pin(async move {
                    tokio::time::sleep(pause).await;
                    (topology, fetch.await)
                }));
            }
        }
    }

    fn carry_out(&mut self, id: &WorkerId, action: Action) {
        match action {
            Action::Start { cores } => self.start(id, cores),
            Action::Terminate => {
                info!("stopping the {id}");
                self.workers.signal(id, Signal::TERM, None);
            }
            Action::Kill(reason) => self.workers.signal(id, Signal::KILL, Some(&reason)),
            Action::Bury { died: false } => {
                let fate = self.workers.bury(id);
                info!("the {id} is gone: {fate}");
            }
            Action::Bury { died: true } => {
                let fate = self.workers.bury(id);
                warn!("the {id} died: {fate}");
                let last_words = self.host.logs.of(&id.topology, id.port).last_words();
                let trouble = format!("{fate}\n{}", last_words);
                self.last_deaths.insert(id.clone(), trouble.trim_end().into());
            }
        }
    }

    fn start(&mut self, id: &WorkerId, cores: Vec<usize>) {
        let duty =
            &self.orders.as_ref().expect("only orders make a worker wanted").duties[&id.topology];
        let is_it = |worker: &crate::nodes::Placement| {
            worker.node == self.host.id && worker.id(&id.topology) == *id
        };
        if cores.is_empty() {
            warn!(
                "too few of this supervisor's {} cores are free: the {id} shares cores, and is not pinned",
                self.host.cores.len()
            );
        }
        let launch = Launch {
            id: id.topology.clone(),
            index: duty
                .assignment
                .workers
                .iter()
                .position(is_it)
                .expect("it came from this assignment"),
            duty: duty.clone(),
            cores,
            sockets: self.workers.home(&id.topology).join("sockets"),
            ensemble: self.host.ensemble.clone(),
            beat_interval: self.host.settings.patience.beat_interval,
            launch_timeout: self.host.settings.patience.launch_timeout,
        };
        let executable = match &duty.topology.job.artifact {
            Some(digest) => self.host.artifacts.path(digest),
            None => OWN_EXECUTABLE.into(),
        };
        self.workers.start(id, &executable, &launch, &self.host.logs);
    }
}

async fn fetch(host: Arc<Host>, job: Job, holders: Vec<Peer>, files: PathBuf) -> Result<()> {
    for digest in job.artifacts() {
        host.artifacts.ensure(digest, &host.client, &holders).await?;
    }
    let archive = job.resources.map(|digest| host.artifacts.path(&digest));
    tokio::task::spawn_blocking(move || lay_out(archive.as_deref(), &files)).await?
}

/// Makes the workers' current directory, whole or not at all.
fn lay_out(archive: Option<&Path>, files: &Path) -> Result<()> {
    if !files.exists() {
        let draft = files.with_extension("draft");
        disk::discard(&draft);
        disk::private_directory(&draft)?;
        archive.map(|archive| resources::unpack(archive, &draft)).transpose()?;
        std::fs::rename(draft, files)?;
    }
    Ok(())
}
