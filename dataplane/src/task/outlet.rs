//! A bolt's way to the dead letters, for the orphans that fail in it.

use std::mem;
use std::sync::Arc;

use super::handler::{Handler, handler};
use crate::batch::{Batch, UNTRACKED};
use crate::checkpoint::Specimen;
use crate::topology::DEAD_LETTERS;
use crate::{Bolt, DeadLetter, Input, Output, Task};

pub(super) struct Outlet<B> {
    /// Passes over a tuple of any type.
    skip: Arc<dyn Handler<B>>,
}

impl<B: Bolt> Outlet<B> {
    pub fn new(task: &Task) -> Option<Self> {
        let skip = |_: &mut B, _: Input<Vec<u8>>, _: &mut Output<B::Out>| Ok(());
        task.desk().has_outlet.then(|| Self { skip: handler(skip) })
    }

    /// Lowers `quota` to end before the next condemned tuple. If that is first, returns the handler
    /// to take it in the bolt's place.
    pub fn screen(
        &self,
        out: &mut Output<B::Out>,
        (batch, cursor): (Batch, usize),
        quota: &mut usize,
    ) -> Option<&dyn Handler<B>> {
        let screen = out.outbox.screen.as_mut()?;
        let mut tuples = batch.tuples_from(cursor).map(|(bytes, _)| bytes).take(*quota).enumerate();
        let (ahead, condemned) = tuples.find(|(_, bytes)| screen.would_catch(bytes))?;
        *quota = ahead.max(1);
        (ahead == 0 && screen.catches(UNTRACKED, condemned)).then_some(&*self.skip)
    }

    /// Sends those that have failed. `executed` makes a copy of the input that was executed just now.
    pub fn send(
        &self,
        out: &mut Output<B::Out>,
        is_last: bool,
        executed: impl Fn() -> Option<Specimen>,
    ) {
        for mut orphan in out.task().desk().orphans.take(is_last) {
            orphan.tuple = orphan.tuple.or_else(&executed);
            Self::emit(orphan.into_letter(out.task(), 1), out);
        }
        while let Some((_, letter)) = out.outbox.screen.as_mut().and_then(|it| it.caught.pop()) {
            Self::emit(letter, out);
        }
    }

    fn emit(letter: DeadLetter, out: &mut Output<B::Out>) {
        // A tuple of any size must fit into its dead letter.
        let limit = mem::replace(&mut out.outbox.max_tuple_bytes, usize::MAX);
        out.side(DEAD_LETTERS).unanchored().emit(letter);
        out.outbox.max_tuple_bytes = limit;
        out.outbox.counters.dead_letters += 1;
    }
}
