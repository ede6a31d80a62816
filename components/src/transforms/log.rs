use std::fmt::{Arguments, Write};
use std::marker::PhantomData;

use squall_dataplane::{Bolt, Input, Output, Result, Tuple};

use crate::{Added, Setup, Values};

/// Writes each tuple to the log, at the level INFO, and then acks it. The log is not synced.
pub struct LogSink<T>(PhantomData<fn(T)>);

impl<T> Default for LogSink<T> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<T: Tuple> Bolt for LogSink<T> {
    type In = T;
    type Out = ();

    fn execute(&mut self, tuple: Input<T>, out: &mut Output<()>) -> Result {
        log(format_args!(" {tuple:?}"), out)
    }
}

fn log(tuple: Arguments, out: &Output<()>) -> Result {
    tracing::info!("{}:{tuple}", out.task().component());
    Ok(())
}

/// In YAML the values have names to show.
pub(super) fn add((): (), setup: Setup) -> Result<Added> {
    let fields: Vec<_> = setup.inputs().iter().map(|input| input.fields.clone()).collect();
    Ok(setup.bolt_on(LogSink::<Values>::default, move |_, input, tuple, out| {
        let mut line = String::new();
        for (name, value) in fields[input].iter().zip(tuple.iter()) {
            write!(line, " {name}={value:?}")?;
        }
        log(format_args!("{line}"), out)
    }))
}
