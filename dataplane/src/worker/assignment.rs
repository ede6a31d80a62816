use std::path::PathBuf;
use std::sync::Arc;
use std::thread::available_parallelism;

use serde::{Deserialize, Serialize};

use crate::{CheckpointStore, Network, Peer, Plan, PositionStore, os};

/// A worker's part in a topology.
#[derive(Clone)]
pub struct Assignment {
    /// This worker's index.
    pub worker: usize,
    /// The worker of each task, in the order of their ids.
    pub placement: Vec<usize>,
    /// Its executors.
    pub cores: Cores,
    /// Whether spouts start at once, or wait for [`Worker::activate`](crate::Worker::activate).
    pub active: bool,
    /// The way to the other workers, if there are any.
    pub network: Option<Network>,
    /// Where sources save their positions, in a cluster.
    pub positions: Option<Arc<dyn PositionStore>>,
    /// Where checkpoints are kept, if the topology takes any. A lone worker can do with its memory.
    pub checkpoints: Option<Arc<dyn CheckpointStore>>,
}

impl Assignment {
    /// One of a plan's workers on this machine. Several need a private `directory` to meet in.
    ///
    /// Tasks are dealt out in turn, so that like-numbered tasks of even components meet.
    pub fn local(plan: &Plan, worker: usize, directory: Option<PathBuf>) -> Self {
        let workers = plan.workers();
        let peers = vec![Peer::default(); workers];
        Self {
            worker,
            placement: (0..workers).cycle().take(plan.tasks().len()).collect(),
            cores: Cores::share(worker, workers, plan.tuning.executors),
            active: true,
            network: directory.map(|directory| Network { directory, peers, gate: None }),
            positions: None,
            checkpoints: None,
        }
    }
}

/// A worker's executors. It starts no more of them than it has tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cores {
    /// One on each of these cores, which are the worker's own. They spin briefly before they sleep.
    Pinned(Vec<usize>),
    /// So many, which neither pin nor spin.
    Shared(usize),
}

impl Cores {
    /// The cores that this process may use, as far as its cpuset and its CPU quota go.
    pub fn available() -> Self {
        let cores = core_affinity::get_core_ids().unwrap_or_default();
        // This count heeds a container's quota, which spinning would only use up.
        match available_parallelism().map_or(1, usize::from) {
            count if os::CAN_PIN && count == cores.len() => {
                Self::Pinned(cores.iter().map(|core| core.id).collect())
            }
            count => Self::Shared(count),
        }
    }

    /// How many executors that makes.
    pub fn count(&self) -> usize {
        match self {
            Self::Pinned(cores) => cores.len(),
            Self::Shared(count) => *count,
        }
    }

    fn share(worker: usize, workers: usize, executors: Option<usize>) -> Self {
        let available = Self::available();
        let each = executors.unwrap_or(available.count() / workers).max(1);
        match available {
            Self::Pinned(cores) if each * workers <= cores.len() => {
                Self::Pinned(cores[worker * each..][..each].to_vec())
            }
            _ => Self::Shared(each),
        }
    }
}
