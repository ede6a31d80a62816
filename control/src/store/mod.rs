//! The cluster's tree in ZooKeeper.
//!
//! A [`Store`] lives for one connection. When that breaks, its user drops it with all it has read,
//! and starts again with a new one. So nobody acts on a view with a gap in it, and nobody depends
//! on watches surviving a reconnection, which the client library's do not.

#[cfg(feature = "daemons")]
pub(crate) mod acl;
mod relay;
mod view;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::future::{select_all, try_join_all};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use tracing::warn;
use zookeeper_client::{Acl, Acls, AuthId, Client, CreateMode, Error, Permission};

pub use self::view::Subscription;
#[cfg(feature = "daemons")]
pub use self::view::View;
use crate::nodes::{Address, Ensemble, ErrorReport, Login, decode, encode};
use crate::text::escape;

/// The directory of [`Topology`](crate::nodes::Topology) nodes.
pub const STORMS: &str = "/storms";
/// The directory of [`Assignment`](crate::nodes::Assignment) nodes.
pub const ASSIGNMENTS: &str = "/assignments";
/// The directory of [`Supervisor`](crate::nodes::Supervisor) nodes.
pub const SUPERVISORS: &str = "/supervisors";
/// The directory of each topology's [`Beat`](crate::nodes::Beat) nodes.
pub const BEATS: &str = "/workerbeats";
/// The directory of each topology's [`ErrorReport`] nodes.
pub const ERRORS: &str = "/errors";
/// The directory of each topology name's saved positions.
pub const POSITIONS: &str = "/positions";
/// The directory of each topology name's [`Commits`](crate::nodes::Commits).
pub const CHECKPOINTS: &str = "/checkpoints";
/// The directory of [`Nimbus`](crate::nodes::Nimbus) nodes.
pub const NIMBUSES: &str = "/nimbuses";
/// The directory of [`WorkerCredentials`](crate::nodes::WorkerCredentials) nodes.
pub const CREDENTIALS: &str = "/credentials";

const ERRORS_KEPT: usize = 10;
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

/// One connection to ZooKeeper, with paths relative to the cluster's root.
pub struct Store {
    pub(crate) client: Client,
    /// For the nodes this user makes: its own, and nimbus's.
    own_acl: [Acl; 2],
    _relay: Option<relay::Relay>,
}

impl Store {
    /// Connects, giving up after a session's length.
    pub async fn connect(ensemble: &Ensemble, login: &Login) -> Result<Self> {
        let relay = match &ensemble.authority {
            Some(authority) => Some(relay::Relay::open(&ensemble.servers, authority).await?),
            None => None,
        };
        let servers = relay.as_ref().map_or(&ensemble.servers, |relay| &relay.entrances);
        // Servers are tried side by side, because one on a dead host takes seconds to fail.
        let first = std::process::id() as usize % servers.len();
        let in_turn = servers[first..].iter().chain(&servers[..first]).zip(0..);
        let attempts = in_turn.map(|(server, turn)| {
            Box::pin(async move {
                tokio::time::sleep(turn * RECONNECT_PAUSE).await;
                loop {
                    match Self::log_in(server, ensemble, login).await {
                        Ok(client) => return client,
                        Err(_) => tokio::time::sleep(RECONNECT_PAUSE).await,
                    }
                }
            })
        });
        let connected = tokio::time::timeout(ensemble.session_timeout, select_all(attempts)).await;
        let client = connected.map(|(client, ..)| client).map_err(|_| {
            let listed: Vec<_> = ensemble.servers.iter().map(ToString::to_string).collect();
            let how = if relay.is_some() { "over TLS" } else { "without TLS" };
            anyhow!(
                "cannot reach ZooKeeper at {} {how}; check that most of its servers run, \
                 storm.zookeeper.port and storm.zookeeper.ssl.enable",
                listed.join(",")
            )
        })?;
        let own_acl = [AuthId::authed(), AuthId::new("digest", &login.owner)];
        Ok(Self { client, own_acl: own_acl.map(|id| Acl::new(Permission::ALL, id)), _relay: relay })
    }

    async fn log_in(server: &Address, ensemble: &Ensemble, login: &Login) -> Result<Client, Error> {
        let client = Client::connector()
            .with_session_timeout(ensemble.session_timeout)
            .with_auth("digest", format!("{}:{}", login.user, login.password).as_bytes())
            .with_fail_eagerly()
            .connect(&format!("{server}{}", ensemble.root))
            .await?;
        // A member that lags behind would make recent nodes look deleted.
        client.sync("/").await?;
        Ok(client)
    }

    /// Runs `session` on one connection after another, until it returns a value. An error, or the
    /// loss of the connection, starts it afresh.
    pub async fn keep_connected<T>(
        ensemble: &Ensemble,
        login: &Login,
        mut session: impl AsyncFnMut(std::sync::Arc<Self>) -> Result<T>,
    ) -> T {
        loop {
            let attempt = async {
                let store = std::sync::Arc::new(Self::connect(ensemble, login).await?);
                tokio::select! {
                    biased;
                    Err(lost) = store.lost() => Err(lost),
                    outcome = session(store.clone()) => outcome,
                }
            };
            match attempt.await {
                Ok(value) => return value,
                Err(error) => warn!("{error:#}; trying again"),
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    /// Whether the connection stands.
    pub fn is_connected(&self) -> bool {
        self.client.state() == zookeeper_client::SessionState::SyncConnected
    }

    async fn lost(&self) -> Result<Infallible> {
        let mut states = self.client.state_watcher();
        if states.state() == zookeeper_client::SessionState::SyncConnected {
            states.changed().await;
        }
        Err(anyhow!("lost the connection to ZooKeeper"))
    }

    /// A node's bytes, if it exists.
    pub async fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let found = optional(self.client.get_data(path).await)
            .with_context(|| format!("reading {path}"))?;
        Ok(found.map(|(bytes, _)| bytes))
    }

    /// A node's children, sorted; none if it does not exist.
    pub async fn children(&self, path: &str) -> Result<Vec<String>> {
        let found = optional(self.client.list_children(path).await);
        let mut names = found.with_context(|| format!("listing {path}"))?.unwrap_or_default();
        names.sort();
        Ok(names)
    }

    /// Makes a node that belongs to this user.
    async fn create(&self, path: &str, bytes: &[u8], mode: CreateMode) -> Result<(), Error> {
        self.client.create(path, bytes, &mode.with_acls(Acls::new(&self.own_acl))).await.map(drop)
    }

    /// Writes a node of this user's, making it if need be.
    pub async fn put(&self, path: &str, document: &impl Serialize, mode: CreateMode) -> Result<()> {
        let bytes = encode(document);
        if optional(self.client.set_data(path, &bytes, None).await)?.is_none() {
            self.create(path, &bytes, mode).await.with_context(|| format!("creating {path}"))?;
        }
        Ok(())
    }

    /// Removes a node without children, if it exists.
    pub async fn delete(&self, path: &str) -> Result<()> {
        optional(self.client.delete(path, None).await)
            .with_context(|| format!("deleting {path}"))?;
        Ok(())
    }

    /// Adds an error to a component's, and drops the oldest beyond ten.
    pub async fn record_error(
        &self,
        topology: &str,
        component: &str,
        report: &ErrorReport,
    ) -> Result<()> {
        let directory = format!("{ERRORS}/{topology}/{}", escape(component));
        match self.create(&directory, &[], CreateMode::Persistent).await {
            Ok(()) | Err(Error::NodeExists) => {}
            Err(error) => return Err(error.into()),
        }
        self.create(&format!("{directory}/e"), &encode(report), CreateMode::PersistentSequential)
            .await?;
        for name in self.children(&directory).await?.iter().rev().skip(ERRORS_KEPT) {
            self.delete(&format!("{directory}/{name}")).await?;
        }
        Ok(())
    }

    /// A topology's errors by component, newest first.
    pub async fn errors(&self, topology: &str) -> Result<BTreeMap<String, Vec<ErrorReport>>> {
        let mut errors = BTreeMap::new();
        for component in self.children(&format!("{ERRORS}/{topology}")).await? {
            let directory = &format!("{ERRORS}/{topology}/{component}");
            let names = self.children(directory).await?;
            let newest = names.iter().rev().take(ERRORS_KEPT);
            let nodes = try_join_all(
                newest.map(async |name| self.read(&format!("{directory}/{name}")).await),
            );
            let reports =
                nodes.await?.iter().flatten().filter_map(|bytes| decode(bytes).ok()).collect();
            errors.insert(percent_decode_str(&component).decode_utf8_lossy().into_owned(), reports);
        }
        Ok(errors)
    }
}

fn optional<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(Error::NoNode) => Ok(None),
        other => other.map(Some),
    }
}
