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

/// A tuple that panics for the first time may never come again, or be one of many that do.
const STRANGERS_PER_TRY: u32 = 4;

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
        if blame == Blame::Record {
            waiting.push(self);
            desk.pause();
            task.shared().post.bell(task.id()).ring();
            return true;
        }
        let Some(tuple) = &self.tuple else { return false };
        // The task has lost its memory, so the tuple has to be known again after the rollback.
        let (tries, most) = (suspects.strike(task, &tuple.bytes), task.tuning().max_tries);
        if tries == 1 && most > 1 {
            set_back(task, checkpoints, &self.error, most.saturating_mul(STRANGERS_PER_TRY));
            return true;
        }
        suspects.forgive(task);
        if tries >= most {
            suspects.condemn(task, self.into_letter(task, tries));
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

pub(crate) fn roll_back_for_orphan(task: &Task, checkpoints: &Checkpoints, error: &str) {
    set_back(task, checkpoints, error, task.tuning().max_tries);
}

/// Fails the run if the component has got nowhere for too long. An endless one sits out a short outage.
fn set_back(task: &Task, checkpoints: &Checkpoints, error: &str, most_tries: u32) {
    let (tries, since) = checkpoints.suspects.set_back(task);
    let is_overdue =
        checkpoints.will_end.load(SeqCst) || since.elapsed() >= task.tuning().message_timeout;
    if tries >= most_tries && is_overdue && task.shared().phase() < Phase::Closing {
        let (name, tries) = (task.component(), counted(tries.into(), "time"));
        task.shared().fate.fail(anyhow!("`{name}`: {error} (tried {tries})"));
    }
    task.shared().roll_back(Cause::Tuple);
}
