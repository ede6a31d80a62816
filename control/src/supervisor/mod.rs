//! The supervisor: keeps the workers that are assigned to its host running.
//!
//! One half listens to ZooKeeper and turns what it says into orders. The other, the keeper, acts on
//! the last orders and gives an account, which the first half writes back. Workers outlive both.

mod family;
mod keeper;
mod logs;
mod orders;
pub(crate) mod reconcile;
mod routes;
pub mod warden;
mod workers;

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use tokio::sync::watch;
use tracing::info;
use zookeeper_client::CreateMode;

use self::keeper::Keeper;
use self::logs::Logs;
use self::orders::Orders;
use self::workers::Workers;
use crate::artifacts::Artifacts;
use crate::credentials::SupervisorCredentials;
use crate::http::{Client, Server};
use crate::nodes::{self, Ensemble, Supervised, unix_now};
use crate::settings::Settings;
use crate::stopwatch::Stopwatch;
use crate::store::{
    ASSIGNMENTS, CREDENTIALS, NIMBUSES, STORMS, SUPERVISORS, Store, Subscription, acl,
};
use crate::{RELEASE, disk};

/// What both halves share.
struct Host {
    /// Made of its address, so that no file can lose it.
    id: String,
    settings: Settings,
    directory: PathBuf,
    started_at: u64,
    cores: Vec<usize>,
    ensemble: Ensemble,
    artifacts: Artifacts,
    logs: Logs,
    client: Client,
}

/// Runs a supervisor until it meets something that only an operator can mend.
pub async fn run(settings: Settings) -> Result<Infallible> {
    let SupervisorCredentials { login, identity } =
        SupervisorCredentials::load(&settings.credentials_dir)?;
    let (directory, _lock) = occupy(&settings)?;
    let address = settings.here(settings.supervisor_port);
    let server = Server::bind(&address, &identity).await?;
    let available = available_cores()?;
    let cores = settings.cores.clone().unwrap_or(available.clone());
    ensure!(
        cores.iter().all(|core| available.contains(core)),
        "supervisor.cores is {cores:?}, but only {available:?} are available"
    );
    info!(
        "supervisor {RELEASE} listens on {address}, with ports {:?} and cores {cores:?}",
        settings.slots
    );
    let host = Arc::new(Host {
        id: format!("{}-{}", address.host, address.port),
        started_at: unix_now(),
        ensemble: settings.ensemble(&identity.authority)?,
        artifacts: Artifacts::open(directory.join("artifacts"))?,
        logs: Logs::open(directory.join("logs"), settings.log_limit)?,
        client: Client::new(&identity.authority, &login.password)?,
        settings,
        directory,
        cores,
    });
    let (orders, orders_in) = watch::channel(None);
    let (account, mut account_in) = watch::channel(Vec::new());
    let session = async |store: Arc<Store>| host.converse(&store, &orders, &mut account_in).await;
    tokio::select! {
        refusal = acl::serve_tree(&host.ensemble, &login, &login, session) => Err(refusal),
        stopped = Keeper::new(host.clone()).run(orders_in, account) => stopped,
        never = server.serve(routes::all(host.clone(), &login.password)) => Ok(never),
    }
}

/// Stops every worker that a stopped supervisor has left running, and returns how many there were.
pub fn kill_workers(settings: &Settings) -> Result<usize> {
    let (directory, _lock) = occupy(settings).context("the supervisor has to be stopped first")?;
    let mut workers = Workers::adopt(&directory);
    let seen = workers.observe();
    let living: Vec<_> = seen.iter().filter(|(_, worker)| worker.alive).collect();
    living.iter().for_each(|(id, _)| workers.signal(id, Signal::TERM, None));
    let began = Instant::now();
    while workers.observe().values().any(|worker| worker.alive)
        && began.elapsed() < settings.patience.stop_grace
    {
        std::thread::sleep(Stopwatch::TICK / 10);
    }
    seen.keys().for_each(|id| drop(workers.bury(id)));
    Ok(living.len())
}

/// The cores that this process may run on.
pub fn available_cores() -> Result<Vec<usize>> {
    let cores = core_affinity::get_core_ids()
        .ok_or_else(|| anyhow::anyhow!("cannot list this host's cores"))?;
    // Under a container's CPU quota there are more cores to see than to use, and none is ours
    // alone.
    let has_quota = std::thread::available_parallelism()?.get() < cores.len();
    Ok(cores.iter().filter(|_| !has_quota).map(|core| core.id).collect())
}

fn occupy(settings: &Settings) -> Result<(PathBuf, std::fs::File)> {
    let directory = settings.local_dir.join("supervisor");
    let lock = disk::occupy(&directory)?;
    // Workers are known by this path, however the settings spell it.
    Ok((directory.canonicalize()?, lock))
}

/// Sends `value` unless it is what was sent last.
fn publish<T: PartialEq>(sender: &watch::Sender<T>, value: T) {
    if *sender.borrow() != value {
        sender.send_replace(value);
    }
}

impl Host {
    /// Registers on one connection, and passes orders in and accounts out.
    async fn converse(
        &self,
        store: &Store,
        orders: &watch::Sender<Option<Orders>>,
        account: &mut watch::Receiver<Vec<Supervised>>,
    ) -> Result<Infallible> {
        let (mut subscription, mut view) =
            Subscription::open(store, &[STORMS, ASSIGNMENTS, CREDENTIALS, NIMBUSES]).await?;
        let path = format!("{SUPERVISORS}/{}", self.id);
        // A node of an earlier session would vanish when that expires.
        store.delete(&path).await?;
        account.mark_changed();
        publish(orders, Some(Orders::for_node(&self.id, &view)));
        loop {
            tokio::select! {
                changes = subscription.changes() => {
                    subscription.catch_up(store, &mut view, changes?).await?;
                    publish(orders, Some(Orders::for_node(&self.id, &view)));
                }
                Ok(()) = account.changed() => {
                    let registration = self.registration(account.borrow_and_update().clone());
                    store.put(&path, &registration, CreateMode::Ephemeral).await?;
                }
            }
        }
    }

    fn registration(&self, workers: Vec<Supervised>) -> nodes::Supervisor {
        nodes::Supervisor {
            address: self.settings.here(self.settings.supervisor_port),
            ports: self.settings.slots.clone(),
            used_ports: workers.iter().map(|worker| worker.id.port).collect(),
            cores: self.cores.len(),
            platform: nodes::platform(),
            release: RELEASE.into(),
            started_at: self.started_at,
            workers,
        }
    }
}
