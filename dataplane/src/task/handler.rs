//! The loop over a batch. It is compiled for each bolt method, so a batch costs one dynamic call.

use std::marker::PhantomData;
use std::sync::Arc;

use crate::batch::Batch;
use crate::emit::Outbox;
use crate::worker::Desk;
use crate::{Bolt, Input, Output, Result, Tuple};

/// How far a batch has been executed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cursor {
    pub tuple: usize,
    next_anchor: usize,
    run_end: usize,
}

impl Cursor {
    #[inline]
    fn begin_run(&mut self, batch: &Batch, outbox: &mut Outbox) {
        outbox.begin(batch.anchor(self.next_anchor));
        loop {
            self.next_anchor += 1;
            self.run_end = batch.first_tuple(self.next_anchor);
            if self.run_end != self.tuple {
                return;
            }
            outbox.lineage.more.push(batch.anchor(self.next_anchor));
        }
    }
}

pub(crate) struct Execution<'a, B: Bolt> {
    pub bolt: &'a mut B,
    pub out: &'a mut Output<B::Out>,
    pub cursor: &'a mut Cursor,
    pub desk: &'a Desk,
    pub quota: usize,
}

pub(crate) trait Handler<B: Bolt>: Send + Sync {
    /// Executes tuples until the batch or the quota ends, or the task is told to pause.
    ///
    /// # Safety
    /// The batch holds valid tuples of the handler's input type.
    unsafe fn execute(&self, batch: Batch, execution: Execution<B>);
}

pub(crate) fn handler<B: Bolt, T: Tuple>(
    method: impl Fn(&mut B, Input<T>, &mut Output<B::Out>) -> Result + Send + Sync + 'static,
) -> Arc<dyn Handler<B>> {
    Arc::new(Method(method, PhantomData))
}

struct Method<F, T>(F, PhantomData<fn(T)>);

impl<B: Bolt, T: Tuple, F> Handler<B> for Method<F, T>
where
    F: Fn(&mut B, Input<T>, &mut Output<B::Out>) -> Result + Send + Sync,
{
    unsafe fn execute(&self, batch: Batch, execution: Execution<B>) {
        let Execution { bolt, out, cursor, desk, quota } = execution;
        for bytes in batch.tuples_from(cursor.tuple).take(quota) {
            if cursor.tuple == cursor.run_end {
                cursor.begin_run(&batch, &mut out.outbox);
            }
            // Counted first, so that after a panic the next bolt starts with the next tuple.
            cursor.tuple += 1;
            // SAFETY: passed on to the caller.
            if let Err(error) = self.0(bolt, unsafe { Input::new(bytes) }, out) {
                out.outbox.fail(&format!("{error:#}"));
            }
            if cursor.tuple == cursor.run_end {
                out.outbox.settle();
            }
            if desk.is_paused() {
                return;
            }
        }
    }
}
