use std::collections::HashMap;
use std::sync::Mutex;

use anyhow::Context;

use crate::{Result, lock};

/// Where a topology's checkpoints are kept. Its workers all see the same one. Calls may block.
pub trait CheckpointStore: Send + Sync {
    /// Writes an object durably. No name comes twice.
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result;

    /// Reads an object of the latest checkpoint.
    fn get(&self, name: &str) -> Result<Vec<u8>>;

    /// Makes this the latest checkpoint, in one durable step. No object is being written meanwhile,
    /// so it may delete those that the checkpoint does not name.
    fn commit(&self, checkpoint: Checkpoint) -> Result;

    /// The manifest of the latest checkpoint, if there is one.
    fn latest(&self) -> Result<Option<Vec<u8>>>;

    /// The input has ended and all is published, so no later run is to find these checkpoints.
    fn retire(&self) -> Result {
        Ok(())
    }
}

/// A checkpoint whose objects are all written.
pub struct Checkpoint {
    /// Higher than that of the checkpoint before.
    pub id: u64,
    /// The bytes from which all the rest is found.
    pub manifest: Vec<u8>,
    /// The names of its objects, and of those of the one before: a worker that is starting may
    /// still be reading that.
    pub objects: Vec<String>,
    /// False if it counts input that no later run could read again, such as a pipe's.
    pub is_resumable: bool,
}

/// Checkpoints that survive a rollback, but not the process.
#[derive(Default)]
pub struct MemoryStore {
    objects: Mutex<HashMap<String, Vec<u8>>>,
    latest: Mutex<Option<Vec<u8>>>,
}

impl CheckpointStore for MemoryStore {
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result {
        lock(&self.objects).insert(name.into(), bytes);
        Ok(())
    }

    fn get(&self, name: &str) -> Result<Vec<u8>> {
        lock(&self.objects).get(name).cloned().context("there is no such object")
    }

    fn commit(&self, checkpoint: Checkpoint) -> Result {
        *lock(&self.latest) = Some(checkpoint.manifest);
        lock(&self.objects).retain(|name, _| checkpoint.objects.contains(name));
        Ok(())
    }

    fn latest(&self) -> Result<Option<Vec<u8>>> {
        Ok(lock(&self.latest).clone())
    }
}
