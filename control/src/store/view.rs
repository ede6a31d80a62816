//! A copy in memory of parts of the tree, kept current by watches.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use futures_util::FutureExt;
use futures_util::future::try_join_all;
use futures_util::stream::{self, BoxStream, SelectAll, StreamExt};
use serde::de::DeserializeOwned;
use tokio::task::coop::unconstrained;
use tracing::warn;
use zookeeper_client::{AddWatchMode, EventType, WatchedEvent};

use super::{ASSIGNMENTS, BEATS, CREDENTIALS, NIMBUSES, STORMS, SUPERVISORS, Store};
use crate::nodes::{
    Assignment, Beat, Nimbus, Placement, Supervised, Supervisor, Topology, WorkerCredentials,
    decode,
};

/// The watched nodes, each under the last segment of its path.
#[derive(Clone, Default)]
pub struct View {
    /// By topology id.
    pub topologies: BTreeMap<String, Topology>,
    /// By topology id.
    pub assignments: BTreeMap<String, Assignment>,
    /// By topology id.
    pub credentials: BTreeMap<String, WorkerCredentials>,
    /// By supervisor id.
    pub supervisors: BTreeMap<String, Supervisor>,
    /// In order of precedence.
    pub nimbuses: BTreeMap<String, Nimbus>,
    /// By `<topology-id>/<node>-<port>`.
    pub beats: BTreeMap<String, Beat>,
    /// Paths of nodes that exist but make no sense to this build. They are not absent.
    pub unreadable: BTreeSet<String>,
}

impl View {
    /// Whether something about a topology is unknown, so that it had best be left as it is.
    pub fn is_obscure(&self, topology: &str) -> bool {
        !self.unreadable.is_empty()
            && [STORMS, ASSIGNMENTS, CREDENTIALS]
                .iter()
                .any(|dir| self.unreadable.contains(&format!("{dir}/{topology}")))
    }

    /// The last beat of the worker that is placed so, as opposed to an earlier one in its slot.
    pub fn beat(&self, topology: &str, placement: &Placement) -> Option<&Beat> {
        let beat = self.beats.get(&format!("{topology}/{}", placement.slot()))?;
        (beat.incarnation == placement.incarnation).then_some(beat)
    }

    /// The beats of a topology's workers, as far as they have any.
    pub fn beats_of<'a>(&'a self, topology: &'a str) -> impl Iterator<Item = &'a Beat> {
        let workers = self.assignments.get(topology).into_iter().flat_map(|it| &it.workers);
        workers.filter_map(move |worker| self.beat(topology, worker))
    }

    /// The last checkpoint whose commit every running worker of a topology has acted on.
    pub fn checkpoint(&self, topology: &str) -> u64 {
        self.beats_of(topology).filter(|it| it.ready).map(|it| it.checkpoint).min().unwrap_or(0)
    }

    /// What its supervisor says of a worker.
    pub fn supervised(&self, topology: &str, placement: &Placement) -> Option<&Supervised> {
        let id = placement.id(topology);
        self.supervisors.get(&placement.node)?.workers.iter().find(|worker| worker.id == id)
    }

    /// Reads `paths` again.
    pub async fn refresh(
        &mut self,
        store: &Store,
        paths: impl IntoIterator<Item = String>,
    ) -> Result<()> {
        let reads =
            paths.into_iter().map(async |path| store.read(&path).await.map(|bytes| (path, bytes)));
        for (path, bytes) in try_join_all(reads).await? {
            match self.update(&path, bytes.as_deref()) {
                Ok(()) => drop(self.unreadable.remove(&path)),
                Err(error) if self.unreadable.insert(path.clone()) => {
                    warn!("cannot read {path}: {error:#}")
                }
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn update(&mut self, path: &str, bytes: Option<&[u8]>) -> Result<()> {
        fn set<T: DeserializeOwned>(
            table: &mut BTreeMap<String, T>,
            key: &str,
            bytes: Option<&[u8]>,
        ) -> Result<()> {
            table.remove(key);
            if let Some(bytes) = bytes {
                table.insert(key.into(), decode(bytes)?);
            }
            Ok(())
        }
        match split(path) {
            Some((STORMS, key)) => set(&mut self.topologies, key, bytes),
            Some((ASSIGNMENTS, key)) => set(&mut self.assignments, key, bytes),
            Some((CREDENTIALS, key)) => set(&mut self.credentials, key, bytes),
            Some((SUPERVISORS, key)) => set(&mut self.supervisors, key, bytes),
            Some((NIMBUSES, key)) => set(&mut self.nimbuses, key, bytes),
            Some((BEATS, key)) => set(&mut self.beats, key, bytes),
            _ => Ok(()),
        }
    }
}

/// A document's directory and key; nothing for the path of a directory.
fn split(path: &str) -> Option<(&str, &str)> {
    let slash = path[1..].find('/')? + 1;
    let (directory, key) = (&path[..slash], &path[slash + 1..]);
    (directory != BEATS || key.contains('/')).then_some((directory, key))
}

/// Tells which nodes have changed.
pub struct Subscription(SelectAll<BoxStream<'static, WatchedEvent>>);

impl Subscription {
    /// Watches `roots` and all below them, and reads what is there now.
    pub async fn open(store: &Store, roots: &[&str]) -> Result<(Self, View)> {
        let mut events = SelectAll::new();
        for root in roots {
            let watcher = store.client.watch(root, AddWatchMode::PersistentRecursive).await?;
            events.push(
                stream::unfold(watcher, async |mut watcher| {
                    Some((watcher.changed().await, watcher))
                })
                .boxed(),
            );
        }
        let mut documents = BTreeSet::new();
        let mut unvisited: Vec<String> = roots.iter().map(|&root| root.into()).collect();
        while let Some(path) = unvisited.pop() {
            if split(&path).is_some() {
                documents.insert(path);
            } else {
                unvisited.extend(
                    store.children(&path).await?.iter().map(|name| format!("{path}/{name}")),
                );
            }
        }
        let (mut subscription, mut view) = (Self(events), View::default());
        subscription.catch_up(store, &mut view, documents).await?;
        Ok((subscription, view))
    }

    /// Waits for a change, and returns the paths of all changes so far. It loses none if cancelled.
    pub async fn changes(&mut self) -> Result<BTreeSet<String>> {
        let first = self.0.next().await;
        self.paths_from(first)
    }

    /// Reads `paths` again, and whatever changes meanwhile, so that the view never shows half of a
    /// transaction: a worker that saw its topology resume, but not its own replacement, would emit.
    pub async fn catch_up(
        &mut self,
        store: &Store,
        view: &mut View,
        mut paths: BTreeSet<String>,
    ) -> Result<()> {
        loop {
            // Beats are in no transaction, and never rest.
            let is_last = paths.iter().all(|path| path.starts_with(BEATS));
            view.refresh(store, paths).await?;
            if is_last {
                return Ok(());
            }
            // ZooKeeper tells of a change before it answers any read that shows it.
            let first = self.arrived();
            paths = self.paths_from(first)?;
        }
    }

    fn paths_from(&mut self, mut next: Option<WatchedEvent>) -> Result<BTreeSet<String>> {
        let mut paths = BTreeSet::new();
        while let Some(event) = next {
            if event.event_type == EventType::Session {
                bail!("lost the connection to ZooKeeper");
            }
            if split(&event.path).is_some() {
                paths.insert(event.path);
            }
            next = self.arrived();
        }
        Ok(paths)
    }

    fn arrived(&mut self) -> Option<WatchedEvent> {
        unconstrained(self.0.next()).now_or_never().flatten()
    }
}
