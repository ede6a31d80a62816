use std::fmt::{self, Debug, Display};
use std::ops::Deref;

use rkyv::ser::allocator::Arena;

use crate::checkpoint::Specimen;
use crate::{Emit, Held, Output, Result, State, Task, Tuple};

/// A step of a topology. Each task has a bolt of its own, which is called by one thread at a time.
///
/// `emit` never blocks. Instead, a task whose output is full is not called until there is room.
/// After a panic the tuple fails, the bolt is dropped, and its factory makes a new one.
#[allow(unused_variables)]
pub trait Bolt: Send + 'static {
    /// What `execute` takes. Inputs of other types go to other methods: see [`crate::BoltNode::on`].
    type In: Tuple;
    /// What the main stream carries; `()` for none.
    type Out: Tuple;

    /// See [`Spout::STAYS_ON_HOST`](crate::Spout::STAYS_ON_HOST).
    const STAYS_ON_HOST: bool = false;

    /// Whether it keeps [`state`](Self::state), which has its topology take checkpoints.
    const STATEFUL: bool = false;

    /// Called first. An error stops the run. Threads started here are free to run on any core.
    fn prepare(&mut self, task: &Task) -> Result {
        Ok(())
    }

    /// Shows what checkpoints are to keep. Called after `prepare` to restore it, and at each
    /// checkpoint to save it, once no input is [`Held`].
    fn state(&mut self, state: &mut State) -> Result {
        Ok(())
    }

    /// What `state` saved last is durable, and no rollback will go behind it.
    fn committed(&mut self) -> Result {
        Ok(())
    }

    /// Handles one tuple. Emits are anchored to it. `Ok` acks it and an error fails it.
    fn execute(&mut self, input: Input<Self::In>, out: &mut Output<Self::Out>) -> Result;

    /// Called at the interval set by `tick_every`, ahead of waiting tuples. Missed ticks are skipped.
    fn tick(&mut self, out: &mut Output<Self::Out>) -> Result {
        Ok(())
    }

    /// Called after [`Task::waker`] was woken, a watched descriptor became ready, or the time given
    /// to [`Output::wake_at`], to [`Output::wake_at_watermark`] or to [`Timers`](crate::Timers) has come.
    fn wake(&mut self, out: &mut Output<Self::Out>) -> Result {
        Ok(())
    }

    /// No more input is coming for now: ack what is [`Held`], or the run cannot end.
    ///
    /// This follows the last record, each later replay and a deactivation, and precedes a checkpoint.
    fn drain(&mut self, out: &mut Output<Self::Out>) -> Result {
        Ok(())
    }

    /// Input has ended and every tuple is acked. What is emitted here cannot be replayed, so an
    /// error, here or downstream, fails the run. With checkpoints, dead letters take the latter.
    fn finish(&mut self, out: &mut Output<Self::Out>) -> Result<Finish> {
        Ok(Finish::Done)
    }

    /// Called last, also when the run fails. An error fails the run.
    fn cleanup(&mut self) -> Result {
        Ok(())
    }
}

/// Whether [`Bolt::finish`] is through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    /// Everything is emitted.
    Done,
    /// Call again when the output has room; see [`Output::has_room`].
    Again,
    /// It waits for something: go on calling `wake` and `tick`, and call again after each.
    Later,
}

/// A tuple, read in place. It dereferences to the tuple's view, and emitting it copies its bytes.
pub struct Input<'a, T: Tuple> {
    view: T::Ref<'a>,
    bytes: &'a [u8],
}

impl<'a, T: Tuple> Input<'a, T> {
    /// # Safety
    /// As for [`Tuple::read`].
    #[inline]
    pub(crate) unsafe fn new(bytes: &'a [u8]) -> Self {
        // SAFETY: passed on to the caller.
        Self { view: unsafe { T::read(bytes) }, bytes }
    }

    /// A copy that outlives the call.
    pub fn owned(&self) -> T {
        T::owned(self.view)
    }

    /// Keeps the tuple pending after the call returns, until the handle is acked, failed or dropped.
    pub fn hold<U: Tuple>(&self, out: &mut Output<U>) -> Held {
        out.outbox.hold(|| Specimen { source: out.source, bytes: self.bytes.into() })
    }
}

impl<'a, T: Tuple> Deref for Input<'a, T> {
    type Target = T::Ref<'a>;

    fn deref(&self) -> &T::Ref<'a> {
        &self.view
    }
}

impl<T: Tuple> Emit<T> for Input<'_, T> {
    #[inline]
    fn as_view(&self) -> T::Ref<'_> {
        self.view.as_view()
    }

    #[inline]
    fn write_to(&self, bytes: &mut Vec<u8>, _: &mut Arena) {
        bytes.extend_from_slice(self.bytes);
    }
}

impl<T: Tuple> Copy for Input<'_, T> {}

impl<T: Tuple> Clone for Input<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Tuple> Debug for Input<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Debug::fmt(&self.view, f)
    }
}

impl<'a, T: Tuple<Ref<'a>: Display>> Display for Input<'a, T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Display::fmt(&self.view, f)
    }
}
