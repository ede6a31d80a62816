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
//! its links, which has every other worker do the same. Only a spout that cannot rewind lives on.

mod coordinator;
mod manifest;
mod orphans;
mod participant;
mod scribe;
mod store;
mod suspects;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, Sender, channel};

use anyhow::Context;

pub(crate) use manifest::{Blob, Manifest, Part, SavedComponent, Section, Standing};
pub(crate) use orphans::{Orphan, Orphans, Specimen, roll_back_for_orphan};
pub(crate) use participant::Participant;
pub(crate) use scribe::{Contents, Draft, Scribe};
pub use store::{Checkpoint, CheckpointStore, MemoryStore};
pub(crate) use suspects::{Screen, Suspects};

use crate::{Plan, Result, Start, TaskId};

/// What one life of a worker knows of checkpoints.
pub(crate) struct Checkpoints {
    pub store: Arc<dyn CheckpointStore>,
    /// The one that it started from.
    pub restored: Option<Manifest>,
    pub suspects: Arc<Suspects>,
    /// Whether the store goes with the run.
    pub are_temporary: bool,
    /// Whether a spout here has an input whose end somebody waits for.
    pub will_end: AtomicBool,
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
    /// For the coordinator: a spout cannot wait for the next checkpoint, unless this one has begun.
    Hurry(u64),
    RollBack(Cause),
    Close,
}

/// Why a worker rolls back.
pub(crate) enum Cause {
    /// A link broke, or a peer is at a later checkpoint.
    Peer,
    /// A tuple failed, and the suspects keep count.
    Tuple,
    /// An error that no tuple can be blamed for.
    Error(String),
}

impl Checkpoints {
    /// For a worker's first life. Without a store they stay in memory.
    pub fn first(
        plan: &Plan,
        store: Option<Arc<dyn CheckpointStore>>,
    ) -> Result<(Self, Receiver<Mail>)> {
        let are_temporary = store.is_none() || plan.tuning.start == Start::Scratch;
        let store = store.unwrap_or_else(|| Arc::new(MemoryStore::default()));
        Self::restore(plan, store, Arc::default(), are_temporary)
    }

    /// For the life after this one.
    pub fn next(&self, plan: &Plan) -> Result<(Self, Receiver<Mail>)> {
        Self::restore(plan, self.store.clone(), self.suspects.clone(), self.are_temporary)
    }

    /// Reads the last checkpoint's manifest. Each task reads its own state, when it starts.
    fn restore(
        plan: &Plan,
        store: Arc<dyn CheckpointStore>,
        suspects: Arc<Suspects>,
        are_temporary: bool,
    ) -> Result<(Self, Receiver<Mail>)> {
        let read = || {
            let latest = store.latest()?.as_deref().map(Manifest::parse).transpose()?;
            latest.iter().try_for_each(|manifest| manifest.check_against(plan)).map(|()| latest)
        };
        let restored = read().context("cannot restore the last checkpoint")?;
        let (will_end, is_doomed, (scribe, mail)) = (false.into(), false.into(), channel());
        Ok((Self { store, restored, suspects, are_temporary, will_end, is_doomed, scribe }, mail))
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
