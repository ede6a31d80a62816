use std::time::Instant;

use crate::{Failure, Result, SpoutOutput, State, Task, Tuple};

/// A source of tuples. Each task has a spout of its own, which is called by one thread at a time
/// and never from inside its own `emit`.
///
/// The engine keeps each tracked tuple until it is acked, and replays it if it fails. After a panic
/// the factory makes a new spout, which does not hear of the old one's tuples.
#[allow(unused_variables)]
pub trait Spout: Sized + Send + 'static {
    /// What the main stream carries.
    type Out: Tuple;
    /// How the spout knows a record again in `ack` and `fail`; `()` if it need not.
    type Id: Send + 'static;

    /// Whether it uses something of its host's, such as a file or a port. In a cluster its tasks
    /// then share one host and never leave it, unless it is declared [`shared`](crate::Node::shared).
    const STAYS_ON_HOST: bool = false;

    /// Whether its records are questions, whose askers are waiting. Checkpoints then leave its trees
    /// out: they wait for none, `ack` and `fail` come at once, and no failure of one rolls back.
    const EPHEMERAL: bool = false;

    /// Called first. An error stops the run. Threads started here are free to run on any core.
    fn open(&mut self, task: &Task) -> Result {
        Ok(())
    }

    /// In a topology that takes checkpoints, shows the position to go back to. Called after `open`
    /// to restore it, and at each checkpoint to save it, when all that was emitted is acked.
    ///
    /// A spout that shows nothing cannot rewind. It gets each `ack` only once a checkpoint covers it.
    /// It stays open through a rollback, after which the engine emits the uncovered records again.
    fn state(&mut self, state: &mut State) -> Result {
        Ok(())
    }

    /// What `state` saved last is durable, and no rollback will go behind it.
    fn committed(&mut self) -> Result {
        Ok(())
    }

    /// Emits what is at hand, usually one record, and says when to call again. An error stops the
    /// run.
    ///
    /// Tuples leave after a number of calls, so a spout that waits in here must be declared
    /// [`blocking`](crate::Node::blocking).
    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next>;

    /// For a spout that converses with something else, and has to listen while `next` is not called.
    ///
    /// Called each time the task runs, after all other calls, also when the spout is deactivated,
    /// has ended or has no [room](SpoutOutput::has_room). It may emit. While it answers with a time,
    /// it is called again by then, and the run does not end. An error stops the run.
    fn attend(&mut self, out: &mut SpoutOutput<Self>) -> Result<Option<Instant>> {
        Ok(None)
    }

    /// The record and all that came of it are processed, or it is safely among the dead letters.
    fn ack(&mut self, id: Self::Id) {}

    /// A task has sent this by [`Task::reply`].
    fn hear(&mut self, reply: &[u8]) {}

    /// One try of the record failed. With checkpoints, only [`Failure::Unreadable`] is told, unless
    /// the spout is ephemeral.
    fn fail(&mut self, id: &Self::Id, why: &Failure) -> Retry {
        Retry::Yes
    }

    /// Called before the first `next`, and after each pause.
    fn activate(&mut self) {}

    /// `next` will not be called for now. Acks, fails and replays go on.
    fn deactivate(&mut self) {}

    /// Called last, also when the run fails. An error fails the run.
    fn close(&mut self) -> Result {
        Ok(())
    }

    /// Where a record came from, such as a file and a line, for errors and dead letters.
    fn origin(&self, id: &Self::Id) -> Option<String> {
        None
    }

    /// Whether the input is known to end. If so, a run that stops earlier says that it is partial,
    /// and one that can make no more progress fails where an endless one would keep trying.
    fn is_finite(&self) -> bool {
        false
    }

    /// Whether a later run has an input of its own, as from a pipe, and so must not resume this one.
    fn is_one_off(&self) -> bool {
        false
    }
}

/// When to call [`Spout::next`] again. A waiting spout costs no CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// As soon as there is room.
    More,
    /// At this time, or when woken before it.
    At(Instant),
    /// When woken, by [`Task::waker`] or [`Task::watch`], or after an `ack` or a `fail`.
    Idle,
    /// Never: the input has ended.
    End,
}

/// Whether the engine replays a failed record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// Replay it with back-off, and at last send it to the dead letters.
    Yes,
    /// Forget it. The spout emits it again itself, or can do without.
    No,
}

/// What is left to read of a [partition](SpoutOutput::report_partition).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Tuple)]
pub enum Supply {
    /// Nothing, and no more will come.
    Ended,
    /// Nothing for now. It is waited for until it has been silent for the idle timeout.
    CaughtUp,
    /// Records may be waiting, so it is waited for however long that takes.
    Behind,
}
