//! Checkpoints, and the return to the last one.
//!
//! 1. The `coordinator`, in the first spout's worker, tells every task that one is due.
//! 2. A spout stops emitting until its trees are complete, saves its state and sends a barrier. So
//!    no checkpoint has a record in flight, and none is replayed across one.
//! 3. A bolt sets aside what follows a barrier until all have come, saves its state and sends its own.
//! 4. Each worker's `scribe` writes those snapshots to the `store`, away from the executors.
//! 5. With every part written, the coordinator commits the `manifest` and tells every task.
//!
//! A rollback ends the worker's life, and the next one starts from the last checkpoint. That breaks
//! its links, which has every other worker do the same.

mod coordinator;
mod manifest;
mod participant;
mod scribe;
mod store;
mod suspects;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::Sender;

pub(crate) use manifest::{Blob, Manifest, Part, SavedComponent, Section, Standing};
pub(crate) use participant::Participant;
pub(crate) use scribe::{Contents, Draft, Scribe};
pub use store::{Checkpoint, CheckpointStore, MemoryStore};
pub(crate) use suspects::{Screen, Suspects};

use crate::TaskId;

/// What one life of a worker knows of checkpoints.
pub(crate) struct Checkpoints {
    pub store: Arc<dyn CheckpointStore>,
    /// The one that it started from.
    pub restored: Option<Manifest>,
    pub suspects: Arc<Suspects>,
    /// Whether the store goes with the run.
    pub are_temporary: bool,
    /// Whether a spout here has an input that is known to end.
    pub is_finite: AtomicBool,
    is_doomed: AtomicBool,
    scribe: Sender<Mail>,
}

/// What a worker's scribe is told.
pub(crate) enum Mail {
    /// A task's part, whose sections are still to be written.
    Snapshot(TaskId, Part, Vec<Draft>),
    /// For the coordinator: a task's part is written.
    Saved(TaskId, Part),
    /// For the coordinator: a spout has nothing more to send, so a checkpoint need not wait.
    Resting(TaskId),
    RollBack(Cause),
    Close,
}

/// Why a worker rolls back.
pub(crate) enum Cause {
    /// A link broke, or a peer is at a later checkpoint.
    Peer,
    /// A record failed, and its spout keeps count.
    Record,
    /// An error that no record can be blamed for.
    Error(String),
}

impl Checkpoints {
    pub fn new(
        store: Arc<dyn CheckpointStore>,
        restored: Option<Manifest>,
        suspects: Arc<Suspects>,
        scribe: Sender<Mail>,
    ) -> Self {
        Self {
            are_temporary: false,
            store,
            restored,
            suspects,
            is_finite: false.into(),
            is_doomed: false.into(),
            scribe,
        }
    }

    /// 0 if there was none.
    pub fn restored_id(&self) -> u64 {
        self.restored.as_ref().map_or(0, |manifest| manifest.id)
    }

    pub fn is_doomed(&self) -> bool {
        self.is_doomed.load(SeqCst)
    }

    /// From here on no task saves, finishes or ends.
    pub fn doom(&self, cause: Cause) {
        self.is_doomed.store(true, SeqCst);
        self.tell(Mail::RollBack(cause));
    }

    pub fn tell(&self, mail: Mail) {
        // Nobody listens once this life is over.
        let _ = self.scribe.send(mail);
    }
}
