//! Answering a call.

use std::any::Any;
use std::marker::PhantomData;

use serde::Serialize;
use squall_dataplane::{Bolt, Input, Output, Result, Task, Tuple};

use super::{Call, task_of};

/// The bolt that answers calls: with the text as it is if `R` is `String`, and otherwise with JSON.
/// A call's first result counts.
pub struct Return<R>(Replier, PhantomData<fn(R)>);

impl<R> Default for Return<R> {
    fn default() -> Self {
        Self(Replier::default(), PhantomData)
    }
}

impl<R: Tuple + Serialize> Bolt for Return<R> {
    type In = (Call, R);
    type Out = ();

    fn execute(&mut self, input: Input<(Call, R)>, out: &mut Output<()>) -> Result {
        let (call, result) = input.owned();
        self.0.reply(call, out.task(), |bytes| {
            match (&result as &dyn Any).downcast_ref::<String>() {
                Some(text) => bytes.extend(text.as_bytes()),
                None => serde_json::to_writer(bytes, &result)?,
            }
            Ok(())
        })
    }
}

#[derive(Default)]
pub struct Replier(Vec<u8>);

impl Replier {
    pub fn reply(
        &mut self,
        call: Call,
        task: &Task,
        write: impl FnOnce(&mut Vec<u8>) -> Result,
    ) -> Result {
        self.0.clear();
        self.0.extend(call.to_le_bytes());
        write(&mut self.0)?;
        task.reply(task_of(call), &self.0)
    }
}
