//! A cluster's store of checkpoints. Their objects are in a bucket, and ZooKeeper says which counts.
//!
//! The commit is one transaction with a check that the assignment is still the one that has this
//! worker in it. While ZooKeeper is away, calls wait.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use squall_dataplane::{Checkpoint, CheckpointStore};
use squall_store::{Bucket, Location};
use tokio::sync::{mpsc, oneshot};
use tracing::warn;

use crate::launch::Launch;
use crate::nodes::{Assignment, Commit, Commits, Status, Topology, decode, encode};
use crate::store::{ASSIGNMENTS, CHECKPOINTS, STORMS, Store};

/// So many of a name's histories are kept: the running one, and those of topologies before it.
const HISTORIES: usize = 3;
const TURN_PAUSE: Duration = Duration::from_millis(20);
const ERROR_PAUSE: Duration = Duration::from_secs(1);

/// Reads the node, or commits to it. The answer is what it held before.
pub struct Request {
    commit: Option<Commit>,
    answer: oneshot::Sender<Result<Commits>>,
}

pub struct ClusterStore {
    launch: Arc<Launch>,
    location: String,
    bucket: Bucket,
    requests: mpsc::UnboundedSender<Request>,
}

impl ClusterStore {
    pub fn open(
        launch: Arc<Launch>,
        location: &str,
        requests: mpsc::UnboundedSender<Request>,
    ) -> Result<Self> {
        let parsed = location.parse()?;
        if let Location::Folder(folder) = &parsed {
            // Making it would hide a mount that is missing.
            let shared = folder.parent().unwrap_or(folder);
            ensure!(
                shared.is_dir(),
                "this host has no folder {} for checkpoints",
                shared.display()
            );
        }
        Ok(Self { launch, location: location.into(), bucket: Bucket::open(parsed)?, requests })
    }

    fn ask(&self, commit: Option<Commit>) -> Result<Commits> {
        let (answer, answered) = oneshot::channel();
        // If the agent is gone, so is `answer`.
        let _ = self.requests.send(Request { commit, answer });
        answered.blocking_recv().map_err(|_| anyhow!("this worker is leaving"))?
    }

    /// Deletes what was there before a commit and is needed no more. A successor starts only after
    /// that commit, so this reaches nothing of it, however late it comes.
    fn prune(&self, mut old: Vec<String>, before: Commits) -> Result<()> {
        old.retain(|name| before.at(&self.location).is_none_or(|last| last.manifest != *name));
        self.bucket.remove(old)?;
        let others = before.commits.iter().rev().filter(|it| it.location != self.location);
        for forgotten in others.skip(HISTORIES - 1) {
            let bucket = Bucket::open(forgotten.location.parse()?)?;
            bucket.delete(|_| true)?;
            bucket.close();
        }
        Ok(())
    }
}

impl CheckpointStore for ClusterStore {
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.bucket.put(name, bytes)
    }

    fn get(&self, name: &str) -> Result<Vec<u8>> {
        self.bucket.get(name)
    }

    fn commit(&self, checkpoint: Checkpoint) -> Result<()> {
        let Checkpoint { id, manifest: bytes, objects, is_resumable } = checkpoint;
        let (mut old, location) =
            (HashSet::<_>::from_iter(self.bucket.pick(|_| true)?), &self.location);
        for name in HashSet::<_>::from_iter(objects) {
            ensure!(old.remove(&name), "{location} lacks {name} here; do all hosts share it?");
        }
        let epoch = self.launch.placement().incarnation;
        let manifest = format!("{id}-e{epoch}-{:016x}.checkpoint", fastrand::u64(..));
        self.bucket.put(&manifest, bytes)?;
        let (location, topology) = (location.clone(), self.launch.id.clone());
        let before = self.ask(Some(Commit { location, topology, id, manifest, is_resumable }))?;
        if let Err(error) = self.prune(Vec::from_iter(old), before) {
            warn!("cannot delete old checkpoints: {error:#}");
        }
        Ok(())
    }

    fn latest(&self) -> Result<Option<Vec<u8>>> {
        self.ask(None)?.at(&self.location).map(|last| self.bucket.get(&last.manifest)).transpose()
    }
}

/// The agent's end. A request outlives the connection on which it was begun.
pub struct Registrar {
    requests: mpsc::UnboundedReceiver<Request>,
    current: Option<Request>,
}

impl Registrar {
    pub fn new(requests: mpsc::UnboundedReceiver<Request>) -> Self {
        Self { requests, current: None }
    }

    pub async fn serve(&mut self, store: &Store, launch: &Launch) -> Infallible {
        loop {
            if self.current.is_none() {
                self.current = self.requests.recv().await;
            }
            let Some(request) = &self.current else { return std::future::pending().await };
            match attempt(store, launch, request.commit.as_ref()).await {
                Ok(Some(verdict)) => drop(self.current.take().map(|it| it.answer.send(verdict))),
                Ok(None) => tokio::time::sleep(TURN_PAUSE).await,
                Err(error) => {
                    warn!("checkpoints wait for ZooKeeper: {error:#}");
                    tokio::time::sleep(ERROR_PAUSE).await;
                }
            }
        }
    }
}

/// The outer error is a failure to find out, and `None` says that it is not this topology's turn.
async fn attempt(
    store: &Store,
    launch: &Launch,
    commit: Option<&Commit>,
) -> Result<Option<Result<Commits>>> {
    let (client, id) = (&store.client, &launch.id);
    let path = format!("{CHECKPOINTS}/{}", launch.duty.topology.name);
    // A member that lags behind would name a checkpoint whose successor is published already.
    client.sync(&path).await?;
    let (bytes, node) = client.get_data(&path).await.with_context(|| format!("reading {path}"))?;
    let (before, commit) = match (Commits::of(&bytes).context(path.clone()), commit) {
        (Ok(before), Some(commit)) => (before, commit),
        (read, _) => return Ok(Some(read)),
    };
    match before.at(&commit.location) {
        // Only the answer was lost.
        Some(last) if last == commit => return Ok(Some(Ok(before))),
        Some(last) if last.id >= commit.id => {
            return Ok(Some(Err(anyhow!("{} has committed {} meanwhile", last.topology, last.id))));
        }
        _ => {}
    }

    let fences = [ASSIGNMENTS, STORMS].map(|directory| format!("{directory}/{id}"));
    let (assignment, topology) =
        tokio::try_join!(client.get_data(&fences[0]), client.get_data(&fences[1]))?;
    if !launch.is_in(&decode::<Assignment>(&assignment.0)?) {
        return Ok(Some(Err(anyhow!("this worker has been replaced"))));
    }
    let Topology { status, is_standing_by, .. } = decode(&topology.0)?;
    if is_standing_by || matches!(status, Status::Starting { .. }) {
        return Ok(None);
    }

    let others = before.commits.iter().filter(|other| other.location != commit.location);
    let mut commits = Vec::from_iter(others.chain([commit]).cloned());
    commits.drain(..commits.len().saturating_sub(HISTORIES));
    let mut transaction = client.new_multi_writer();
    transaction.add_check_version(&fences[0], assignment.1.version)?;
    transaction.add_check_version(&fences[1], topology.1.version)?;
    transaction.add_set_data(&path, &encode(&Commits { commits }), Some(node.version))?;
    match transaction.commit().await {
        Ok(_) => Ok(Some(Ok(before))),
        Err(zookeeper_client::MultiWriteError::OperationFailed {
            source: zookeeper_client::Error::BadVersion,
            ..
        }) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
