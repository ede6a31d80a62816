use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use squall::{Checkpoint, CheckpointStore, MemoryStore, Result, ensure};

/// Every third commit takes effect and then seems to fail, as when a worker dies right after it.
#[derive(Default)]
pub struct Unsteady(MemoryStore, AtomicUsize);

impl CheckpointStore for Unsteady {
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result {
        self.0.put(name, bytes)
    }

    fn get(&self, name: &str) -> Result<Vec<u8>> {
        self.0.get(name)
    }

    fn commit(&self, checkpoint: Checkpoint) -> Result {
        self.0.commit(checkpoint)?;
        ensure!(self.1.fetch_add(1, SeqCst) % 3 != 1, "on purpose");
        Ok(())
    }

    fn latest(&self) -> Result<Option<Vec<u8>>> {
        self.0.latest()
    }
}
