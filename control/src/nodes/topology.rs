//! What was submitted.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Digest;

/// `storms/<topology-id>`: what was submitted, and what it should be doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Topology {
    /// The name that commands take.
    pub name: String,
    /// When it was submitted.
    pub launched_at: u64,
    /// Rises with every change of status, so that a beat can say which status it answers.
    pub revision: u64,
    /// Where it is in its life.
    pub status: Status,
    /// What a rebalance lacked, if this revision is what came of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rebalance_shortage: Option<String>,
    /// The folder or URL of its checkpoints, if it takes any. A successor has the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoints: Option<String>,
    /// In a replacement, whether the state is the other topology's: then workers neither restore
    /// nor commit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_standing_by: bool,
    /// How large it is.
    #[serde(flatten)]
    pub shape: Shape,
    /// What its workers run. A rebalance can change only its settings and cores.
    pub job: Job,
}

/// Where a topology is in its life. Spouts run only while it is `Active`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "UPPERCASE")]
pub enum Status {
    /// Waiting for every worker to be ready.
    Starting {
        /// The topology to take over from.
        replaces: Option<String>,
    },
    /// Spouts emit.
    Active,
    /// Spouts are paused.
    Inactive,
    /// Draining, to go on in another shape.
    Rebalancing {
        /// The shape to take.
        to: Shape,
        /// The job with other settings or cores, if those change.
        job: Option<Box<Job>>,
        /// The longest that draining may take.
        wait_secs: u64,
        /// Whether spouts were running before.
        was_active: bool,
    },
    /// Draining, to hand over to a new build.
    Retiring {
        /// Whether spouts were running before.
        was_active: bool,
    },
    /// Draining, to be removed.
    Killed {
        /// The longest that draining may take.
        wait_secs: u64,
    },
    /// It could not start. It stays a short while, without workers, so that its submitter learns
    /// why.
    Failed {
        /// Usually a worker's last words.
        reason: String,
    },
}

impl Status {
    /// The name that commands show.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Starting { .. } => "STARTING",
            Self::Active => "ACTIVE",
            Self::Inactive => "INACTIVE",
            Self::Rebalancing { .. } => "REBALANCING",
            Self::Retiring { .. } => "RETIRING",
            Self::Killed { .. } => "KILLED",
            Self::Failed { .. } => "FAILED",
        }
    }

    /// `Active` or `Inactive`.
    pub fn running(active: bool) -> Self {
        if active { Self::Active } else { Self::Inactive }
    }

    /// Whether spouts run, if the topology is not in the middle of a change.
    pub fn settled(&self) -> Option<bool> {
        matches!(self, Self::Active | Self::Inactive).then(|| *self == Self::Active)
    }
}

impl Topology {
    /// The next revision, with another status.
    pub fn with_status(&self, status: Status) -> Self {
        Self { revision: self.revision + 1, status, rebalance_shortage: None, ..self.clone() }
    }

    /// The topology that this one is about to take over from.
    pub fn replaces(&self) -> Option<&str> {
        match &self.status {
            Status::Starting { replaces } => replaces.as_deref(),
            _ => None,
        }
    }
}

/// The numbers that a rebalance can change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    /// How many worker processes.
    pub workers: usize,
    /// The components in task order: ids start at 1, in one block for each.
    pub parallelism: Vec<Component>,
}

impl Shape {
    /// The number of tasks in all.
    pub fn tasks(&self) -> usize {
        self.parallelism.iter().fold(0, |sum, component| sum.saturating_add(component.tasks))
    }
}

/// A spout or a bolt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Component {
    /// Its name in the topology.
    pub name: String,
    /// False for a bolt.
    pub spout: bool,
    /// How many instances run.
    pub tasks: usize,
    /// The most that its groupings allow, if they set a limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_tasks: Option<usize>,
    /// Whether its tasks share one host and never leave it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stays_on_host: bool,
    /// That host's name or its supervisor's id, if the topology gives one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

/// A program, and all that it needs to build the same graph again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// The executable; without one, each supervisor's own `squall`.
    pub artifact: Option<Digest>,
    /// A tar archive that becomes the workers' current directory.
    pub resources: Option<Digest>,
    /// What the executable runs on, as [`platform`](super::platform) names it.
    pub platform: Option<String>,
    /// The job's own arguments.
    pub args: Vec<String>,
    /// The topology's settings.
    pub settings: BTreeMap<String, serde_json::Value>,
    /// Identifies the graph, task counts aside.
    pub fingerprint: String,
    /// How long a tuple may take, and so how long draining may.
    pub message_timeout_secs: u64,
    /// Cores that each worker must have to itself. Without it, a worker takes its slot's share.
    pub worker_cores: Option<usize>,
}

impl Job {
    /// Every file that a host needs for it.
    pub fn artifacts(&self) -> impl Iterator<Item = &Digest> {
        self.artifact.iter().chain(&self.resources)
    }

    /// Whether a host of this platform can run it.
    pub fn runs_on(&self, platform: &str) -> bool {
        self.platform.as_ref().is_none_or(|own| own == platform)
    }
}
