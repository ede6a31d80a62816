//! Tuples that fail and belong to no record, such as the results of windows, timers and ticks.
//!
//! No spout can answer for one. So the bolt in which it fails writes the dead letter itself, if the
//! plan has given it a way to a spout's dead letters. Otherwise rollbacks get a limited chance.

use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;

use super::{Cause, Checkpoints};
use crate::post::Blame;
use crate::worker::Phase;
use crate::{DeadLetter, Task, TaskId, anyhow, counted, lock};

/// A copy of a bolt's input.
pub(crate) struct Specimen {
    /// As [`Output::source`](crate::Output::source) has it.
    pub source: (TaskId, u16),
    pub bytes: Vec<u8>,
}

pub(crate) struct Orphan {
    pub error: String,
    /// `None` if it is the input being executed, or a tuple that could not be made.
    pub tuple: Option<Specimen>,
}

/// Those that are to become one task's dead letters. Handles fail on any thread.
pub(crate) struct Orphans(Mutex<Option<Vec<Orphan>>>);

impl Orphans {
    pub fn new(has_outlet: bool) -> Self {
        Self(has_outlet.then(Vec::new).into())
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.0).as_ref().is_none_or(Vec::is_empty)
    }

    /// After the last call no more are taken in.
    pub fn take(&self, is_last: bool) -> Vec<Orphan> {
        let mut waiting = lock(&self.0);
        let taken = waiting.as_mut().map(std::mem::take);
        waiting.take_if(|_| is_last);
        taken.unwrap_or_default()
    }
}

impl Orphan {
    /// Returns false if it cannot become a dead letter.
    pub fn bury(self, task: &Task, checkpoints: &Checkpoints, blame: Blame) -> bool {
        let (desk, suspects) = (task.desk(), &checkpoints.suspects);
        let mut open = lock(&desk.orphans.0);
        let Some(waiting) = open.as_mut() else { return false };
        let (Blame::Panic, Some(tuple)) = (blame, &self.tuple) else {
            waiting.push(self);
            desk.pause();
            task.shared().post.bell(task.id()).ring();
            return true;
        };
        // The task has lost its memory, so the tuple has to be known again after the rollback.
        match suspects.strike(task, &tuple.bytes) {
            tries if tries >= task.tuning().max_tries => {
                suspects.condemn(task, self.into_letter(task, tries));
                suspects.forgive(task.id());
            }
            // Its bytes may never come again.
            1 => roll_back_for_orphan(task, checkpoints, &self.error),
            _ => {}
        }
        true
    }

    pub fn into_letter(self, task: &Task, tries: u32) -> DeadLetter {
        let error = format!("{}: {}", task.component(), self.error);
        let Some(Specimen { source: (sender, input), bytes }) = self.tuple else {
            return DeadLetter::new(task.component().into(), "", Vec::new(), error, tries);
        };
        let grouping = &task.planned().component.inputs[usize::from(input)].grouping;
        let origin = task.shared().plan.component_of(sender).component.name.clone();
        DeadLetter::new(origin, &grouping.debug(&bytes).unwrap_or_default(), bytes, error, tries)
    }
}

/// Fails the run if the task has got nowhere for too long. An endless one sits out a short outage.
pub(crate) fn roll_back_for_orphan(task: &Task, checkpoints: &Checkpoints, error: &str) {
    let (tries, since) = checkpoints.suspects.set_back(task.id());
    let is_overdue =
        checkpoints.will_end.load(SeqCst) || since.elapsed() >= task.tuning().message_timeout;
    if tries >= task.tuning().max_tries && is_overdue && task.shared().phase() < Phase::Closing {
        let (name, tries) = (task.component(), counted(tries.into(), "time"));
        task.shared().fate.fail(anyhow!("`{name}`: {error} (tried {tries})"));
    }
    task.shared().roll_back(Cause::Tuple);
}
