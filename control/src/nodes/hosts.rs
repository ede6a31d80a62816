//! The daemons, and what is assigned to their hosts.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Address, Component};

/// `assignments/<topology-id>`: which tasks run where.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    /// Rises with every change.
    pub epoch: u64,
    /// The task counts that the ids below refer to.
    pub parallelism: Vec<Component>,
    /// The workers, by index.
    pub workers: Vec<Placement>,
}

/// One worker's place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    /// The supervisor that runs it.
    pub node: String,
    /// Where its peers reach it.
    #[serde(flatten)]
    pub address: Address,
    /// How many cores it should have.
    pub cores: usize,
    /// The epoch that put it here. A restart in place keeps it; a process with a lower one was
    /// replaced.
    pub incarnation: u64,
    /// When it was put here.
    pub since: u64,
    /// How often it was moved for failing.
    pub moves: u32,
    /// Its tasks' ids.
    pub tasks: Vec<u32>,
}

impl Placement {
    /// The name of its node under `workerbeats/<topology-id>`.
    pub fn slot(&self) -> String {
        format!("{}-{}", self.node, self.address.port)
    }

    /// The name by which its supervisor knows it.
    pub fn id(&self, topology: &str) -> WorkerId {
        WorkerId {
            topology: topology.into(),
            port: self.address.port,
            incarnation: self.incarnation,
        }
    }
}

/// Names a worker on its host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WorkerId {
    /// Its topology's id.
    pub topology: String,
    /// Its slot.
    pub port: u16,
    /// See [`Placement::incarnation`].
    pub incarnation: u64,
}

impl fmt::Display for WorkerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "worker of {} on port {}", self.topology, self.port)
    }
}

/// `supervisors/<supervisor-id>`, ephemeral: a host that takes workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Supervisor {
    /// Where it serves logs and artifacts.
    #[serde(flatten)]
    pub address: Address,
    /// Its slots.
    pub ports: Vec<u16>,
    /// The slots that have a worker.
    pub used_ports: Vec<u16>,
    /// How many cores it hands out.
    pub cores: usize,
    /// See [`platform`](super::platform).
    pub platform: String,
    /// Its release of Squall.
    pub release: String,
    /// When it started, from which its uptime follows.
    pub started_at: u64,
    /// How its workers fare.
    pub workers: Vec<Supervised>,
}

/// A supervisor's account of one worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Supervised {
    /// Which worker.
    #[serde(flatten)]
    pub id: WorkerId,
    /// The cores that are its own; none if it has to share.
    pub cores: Vec<usize>,
    /// How often it has died lately.
    pub deaths: usize,
    /// Whether it is being started, so that no beats can be expected.
    pub starting: bool,
    /// Why it last died, or cannot be started.
    pub trouble: Option<String>,
}

/// `nimbuses/n<sequence>`, ephemeral: a candidate. The lowest leads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Nimbus {
    /// Where it serves the API.
    #[serde(flatten)]
    pub address: Address,
    /// Its release of Squall.
    pub release: String,
    /// When it started.
    pub started_at: u64,
}
