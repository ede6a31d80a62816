//! A spout that cannot rewind is not closed by a rollback, which would lose what it has taken in.

use std::any::Any;

use anyhow::Context;

use super::replays::LeftBehind;
use super::runner::guarded;
use crate::emit::Journal;
use crate::worker::Survivor;
use crate::{Result, Spout, Task};

pub(super) struct SurvivingSpout<S: Spout> {
    /// `None` if it has panicked, or was closed after its last tuple.
    pub spout: Option<Box<S>>,
    pub journal: Journal<S::Id>,
    pub left_behind: LeftBehind,
    pub is_active: bool,
    pub has_ended: bool,
}

impl<S: Spout> SurvivingSpout<S> {
    /// What the life before has left.
    pub fn take(task: &Task) -> Option<Self> {
        let survivor: Box<dyn Any> = task.desk().lasting.take()?;
        Some(*survivor.downcast().expect("a task has one type of spout"))
    }
}

impl<S: Spout> Survivor for SurvivingSpout<S> {
    fn close(&mut self) -> Result {
        guarded(|| close(self.spout.take()))
    }
}

pub(super) fn close(spout: Option<Box<impl Spout>>) -> Result {
    spout.map_or(Ok(()), |mut spout| spout.close().context("`close` failed"))
}
