//! The two ways in which the cluster runs a job's executable.
//!
//! Both pass a private directory, and everything else in files there, because arguments and
//! settings may hold secrets and a command line is public.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::nodes::{Assignment, Ensemble, Placement, Shape, Topology, WorkerCredentials, decode};

/// `JOB --squall-describe DIR` reads a [`Question`] and writes a [`Description`].
pub const DESCRIBE_FLAG: &str = "--squall-describe";
/// `JOB --squall-worker DIR` reads a [`Launch`] and runs as that worker.
pub const WORKER_FLAG: &str = "--squall-worker";

/// A document with a fixed name in such a directory.
pub trait Handover: Serialize + DeserializeOwned {
    /// That name.
    const FILE: &str;

    /// Reads it from `directory`.
    fn read(directory: &Path) -> Result<Self> {
        let path = directory.join(Self::FILE);
        let read = || decode(&std::fs::read(&path)?);
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Writes it to `directory`, whole or not at all.
    fn write(&self, directory: &Path) -> Result<()> {
        let path = directory.join(Self::FILE);
        let draft = path.with_extension("draft");
        std::fs::write(&draft, crate::nodes::encode(self))
            .and_then(|()| std::fs::rename(&draft, &path))
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

/// What `squall submit` asks a job.
#[derive(Serialize, Deserialize)]
pub struct Question {
    /// The job's own arguments.
    pub args: Vec<String>,
    /// Settings that override the job's.
    pub settings: BTreeMap<String, serde_json::Value>,
}

impl Handover for Question {
    const FILE: &str = "question.json";
}

/// A job's answer.
#[derive(Serialize, Deserialize)]
pub struct Description {
    /// The topology's name.
    pub name: String,
    /// Its size.
    pub shape: Shape,
    /// See [`Job`](crate::nodes::Job) for this and the rest.
    pub settings: BTreeMap<String, serde_json::Value>,
    /// Identifies the graph.
    pub fingerprint: String,
    /// How long a tuple may take.
    pub message_timeout_secs: u64,
    /// Whether it takes checkpoints.
    #[serde(default)]
    pub is_checkpointed: bool,
}

impl Handover for Description {
    const FILE: &str = "description.json";
}

/// All that ZooKeeper says about running one topology.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Duty {
    /// What to run.
    pub topology: Topology,
    /// Where.
    pub assignment: Assignment,
    /// As whom.
    pub credentials: WorkerCredentials,
}

/// What a supervisor tells a worker. It is enough to run on while ZooKeeper is away.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    /// The topology's id.
    pub id: String,
    /// The worker's index in the assignment.
    pub index: usize,
    /// The last that the supervisor has heard.
    pub duty: Duty,
    /// The cores to pin to; none if the worker has to share.
    pub cores: Vec<usize>,
    /// Where the topology's workers on this host keep their sockets.
    pub sockets: PathBuf,
    /// How to reach ZooKeeper.
    pub ensemble: Ensemble,
    /// The time between two beats.
    pub beat_interval: Duration,
    /// How long a task may take to open.
    pub launch_timeout: Duration,
}

impl Launch {
    /// The worker's own place.
    pub fn placement(&self) -> &Placement {
        &self.duty.assignment.workers[self.index]
    }

    /// Whether a later assignment still has this worker, and not its replacement.
    pub fn is_in(&self, assignment: &Assignment) -> bool {
        let placed = assignment.workers.get(self.index);
        placed.is_some_and(|it| it.incarnation == self.placement().incarnation)
    }
}

impl Handover for Launch {
    const FILE: &str = "launch.json";
}
