//! Nimbus: takes submissions, assigns workers to supervisors, and moves those that fail.
//!
//! Any number may run. The first in ZooKeeper's election leads, and all keep copies of the
//! artifacts.

pub(crate) mod commands;
mod homes;
mod inheritance;
mod leader;
pub(crate) mod reconcile;
mod replication;
mod routes;
mod scheduler;
mod site;
mod submission;
mod summaries;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};
use tracing::info;
use zookeeper_client::{Acls, CreateMode};

use self::leader::Session;
use self::reconcile::Reconciler;
use crate::artifacts::Artifacts;
use crate::credentials::{NIMBUS_NAME, NimbusCredentials};
use crate::http::{Client, Refusal, Server};
use crate::nodes::{self, Address, encode, unix_now};
use crate::settings::Settings;
use crate::stopwatch::Stopwatch;
use crate::store::{
    ASSIGNMENTS, BEATS, CREDENTIALS, NIMBUSES, STORMS, SUPERVISORS, Store, Subscription, acl,
};
use crate::web::{self, Watches};
use crate::{RELEASE, disk};

struct Nimbus {
    settings: Settings,
    address: Address,
    started_at: u64,
    credentials: NimbusCredentials,
    artifacts: Artifacts,
    /// For asking other daemons.
    client: Client,
    /// Commands and the reconciler take turns on this.
    session: Mutex<Option<Session>>,
    watches: Watches,
}

/// Runs nimbus until it meets something that only an operator can mend.
pub async fn run(settings: Settings) -> Result<Infallible> {
    let credentials = NimbusCredentials::load(&settings.credentials_dir)?;
    let ensemble = settings.ensemble(credentials.authority())?;
    let directory = settings.local_dir.join("nimbus");
    let _lock = disk::occupy(&directory)?;
    // Each open call holds a connection, and the usual soft limit is about a thousand.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let address = settings.here(settings.nimbus_port);
    // The host's name is for tools such as curl.
    let server =
        Server::bind(&address, &credentials.issue(vec![NIMBUS_NAME.into(), address.host.clone()])?)
            .await?;
    info!("nimbus {RELEASE} listens on {address}");
    let nimbus = Arc::new(Nimbus {
        artifacts: Artifacts::open(directory.join("artifacts"))?,
        client: Client::new(credentials.authority(), &credentials.supervisor.login.password)?,
        session: Mutex::default(),
        watches: Watches::default(),
        started_at: unix_now(),
        settings,
        address,
        credentials,
    });
    let NimbusCredentials { login, supervisor, .. } = &nimbus.credentials;
    let session = async |store| nimbus.stand(store).await;
    tokio::select! {
        refusal = acl::serve_tree(&ensemble, login, &supervisor.login, session) => Err(refusal),
        never = server.serve(routes::all(&nimbus)) => Ok(never),
        never = web::observe(&*nimbus) => Ok(never),
    }
}

impl Nimbus {
    /// Stands for election on one connection, and leads when it is first.
    async fn stand(&self, store: Arc<Store>) -> Result<Infallible> {
        let roots = [STORMS, ASSIGNMENTS, CREDENTIALS, SUPERVISORS, NIMBUSES, BEATS];
        let (mut subscription, mut view) = Subscription::open(&store, &roots).await?;
        // This process has the port, so a candidate with its address is an earlier life of it.
        let mut changed = Vec::new();
        for (name, _) in view.nimbuses.iter().filter(|(_, other)| other.address == self.address) {
            changed.push(format!("{NIMBUSES}/{name}"));
            store.delete(&format!("{NIMBUSES}/{name}")).await?;
        }
        let candidate = nodes::Nimbus {
            address: self.address.clone(),
            release: RELEASE.into(),
            started_at: self.started_at,
        };
        let supervisor = self.credentials.supervisor.login.clone();
        let acl = acl::of(NIMBUSES, &supervisor, None);
        let options = CreateMode::EphemeralSequential.with_acls(Acls::new(&acl));
        let (_, sequence) =
            store.client.create(&format!("{NIMBUSES}/n"), &encode(&candidate), &options).await?;
        let candidacy = format!("{NIMBUSES}/n{sequence}");
        // Listed afresh, so that no candidate who joined just ahead of this one is overlooked.
        changed.extend(
            store.children(NIMBUSES).await?.iter().map(|name| format!("{NIMBUSES}/{name}")),
        );
        view.refresh(&store, changed).await?;
        *self.session.lock().await = Some(Session {
            store: Arc::downgrade(&store),
            view,
            candidacy,
            supervisor,
            reconciler: Reconciler::new(self.settings.patience),
            stopwatch: Stopwatch::start(),
            leads: false,
            untidy: true,
        });

        let work = async {
            let mut changes = BTreeSet::new();
            loop {
                if let Some(session) = self.session.lock().await.as_mut() {
                    subscription.catch_up(&store, &mut session.view, changes).await?;
                    session.lead().await?;
                }
                changes = tokio::time::timeout(Stopwatch::TICK, subscription.changes())
                    .await
                    .unwrap_or(Ok(BTreeSet::new()))?;
            }
        };
        tokio::select! {
            outcome = work => outcome,
            never = self.replicate() => Ok(never),
        }
    }

    /// The session, if this nimbus leads in it.
    async fn leading(&self) -> Result<MappedMutexGuard<'_, Session>, Refusal> {
        let connected = MutexGuard::try_map(self.session.lock().await, |session| {
            session.as_mut().filter(|session| session.store().is_ok())
        });
        let session = connected.map_err(|_| Refusal::not_leading(None))?;
        match session.leads {
            true => Ok(session),
            false => Err(Refusal::not_leading(
                session.view.nimbuses.values().next().map(|first| first.address.clone()),
            )),
        }
    }
}
