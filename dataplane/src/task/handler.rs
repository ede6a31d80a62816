//! The loop over a batch. It is compiled for each bolt method, so a batch costs one dynamic call.

use std::marker::PhantomData;
use std::sync::Arc;

use crate::batch::Batch;
use crate::worker::Desk;
use crate::{Bolt, Input, Output, Result, Tuple};

pub(crate) struct Execution<'a, B: Bolt> {
    pub bolt: &'a mut B,
    pub out: &'a mut Output<B::Out>,
    /// How many of the batch's tuples have been executed.
    pub cursor: &'a mut usize,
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
        let (mut tuple, mut run) = (*cursor, out.outbox.runs.current);
        for (bytes, new_runs) in batch.tuples_from(tuple).take(quota) {
            // Counted first, so that after a panic the next bolt starts with the next tuple.
            (tuple, run) = (tuple + 1, run.plus(new_runs));
            (*cursor, out.outbox.runs.current) = (tuple, run);
            // SAFETY: passed on to the caller.
            if let Err(error) = self.0(bolt, unsafe { Input::new(bytes) }, out) {
                out.outbox.fail_with(error);
            }
            if desk.is_paused() {
                return;
            }
        }
    }
}
