//! Which checkpoints count.

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// `checkpoints/<topology-name>`. It outlives the topologies, and is empty until one has committed.
#[derive(Default, Serialize, Deserialize)]
pub struct Commits {
    /// The last in each location, the newest last.
    pub commits: Vec<Commit>,
}

/// A checkpoint that counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    /// See [`Topology::checkpoints`](super::Topology::checkpoints).
    pub location: String,
    /// The id of the topology that took it.
    pub topology: String,
    /// Its number.
    pub id: u64,
    /// The object from which all the rest is found.
    pub manifest: String,
    /// False if it counts input that no other topology could read again.
    pub is_resumable: bool,
}

impl Commits {
    /// Reads the node.
    pub fn of(bytes: &[u8]) -> Result<Self> {
        if bytes.is_empty() { Ok(Self::default()) } else { super::decode(bytes) }
    }

    /// The last one in a location.
    pub fn at(&self, location: &str) -> Option<&Commit> {
        self.commits.iter().find(|commit| commit.location == location)
    }
}
