//! What of a task outlasts rollbacks.

use std::any::Any;
use std::sync::{Arc, Mutex, Weak};

use super::Shared;
use crate::api::Instruments;
use crate::{Result, TaskId, lock};

#[derive(Default)]
pub(crate) struct Lasting {
    pub instruments: Mutex<Instruments>,
    spout: Mutex<Custody>,
    present: Mutex<Weak<Shared>>,
}

/// A spout that cannot rewind, on its way from one life to the next.
pub(crate) trait Survivor: Any + Send {
    fn close(&mut self) -> Result;
}

#[derive(Default)]
enum Custody {
    /// Each life makes its own component.
    #[default]
    None,
    InUse,
    Left(Box<dyn Survivor>),
}

impl Lasting {
    pub(super) fn follow(&self, life: &Arc<Shared>) {
        *lock(&self.present) = Arc::downgrade(life);
    }

    /// Promises to leave the spout to the next life. False if that may have made its own already.
    pub fn claim(&self, life: &Shared) -> bool {
        let (mut custody, is_in_time) = (lock(&self.spout), !life.is_doomed());
        if is_in_time {
            *custody = Custody::InUse;
        }
        is_in_time
    }

    pub fn is_claimed(&self) -> bool {
        !matches!(*lock(&self.spout), Custody::None)
    }

    pub fn is_in_use(&self) -> bool {
        matches!(*lock(&self.spout), Custody::InUse)
    }

    /// The life to which a surviving spout's old handles lead.
    pub fn heir(&self) -> Option<Arc<Shared>> {
        lock(&self.present).upgrade().filter(|_| self.is_claimed())
    }

    pub fn leave(&self, task: TaskId, survivor: impl Survivor) {
        *lock(&self.spout) = Custody::Left(Box::new(survivor));
        self.heir().inspect(|life| life.post.bell(task).ring());
    }

    pub fn take(&self) -> Option<Box<dyn Survivor>> {
        let mut custody = lock(&self.spout);
        match std::mem::replace(&mut *custody, Custody::InUse) {
            Custody::Left(survivor) => return Some(survivor),
            other => *custody = other,
        }
        None
    }
}
