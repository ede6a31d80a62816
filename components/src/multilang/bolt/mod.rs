//! The bolt hands the engine's calls to its `session` with one child, which `backlog` paces.

mod backlog;
mod session;

use std::marker::PhantomData;

use squall_dataplane::{Bolt, Context, Finish, Input, Output, Result, State, Task, ensure, keys};

use self::session::Session;
use super::{FromRow, Script, ToRow};
use crate::Values;

const NOT_RUNNING: &str = "the script is not running";

/// A bolt that hands each tuple to a [`Script`], of which each task runs one.
///
/// An input is acked when the script acks it. If the script exits, hangs or breaks the protocol,
/// the inputs that it has fail at once and it is started anew.
pub struct ShellBolt<In = Values, Out = Values> {
    script: Script,
    session: Option<Session>,
    may_have_forgotten: bool,
    row: Values,
    types: PhantomData<fn(In) -> Out>,
}

impl<In, Out> ShellBolt<In, Out> {
    /// A bolt that will run the script.
    pub fn new(script: &Script) -> Self {
        Self {
            script: script.clone(),
            session: None,
            may_have_forgotten: false,
            row: Values::new(),
            types: PhantomData,
        }
    }
}

impl<In: ToRow, Out: FromRow> Bolt for ShellBolt<In, Out> {
    type In = In;
    type Out = Out;

    fn prepare(&mut self, task: &Task) -> Result {
        self.session = Some(Session::start(&self.script, task)?);
        Ok(())
    }

    fn state(&mut self, state: &mut State) -> Result {
        let (session, task) = (self.session.as_mut().context(NOT_RUNNING)?, state.task());
        let is_stateless = task.settings().get(keys::STATEFUL)? == Some(false);
        if !session.can_save() {
            // Nothing shows whether a script keeps anything in memory.
            self.may_have_forgotten |=
                state.is_restoring() && state.checkpoint() > 0 && !is_stateless;
            return Ok(());
        }
        ensure!(
            task.is_checkpointed() || is_stateless,
            "the script has `save`, so it needs `stateful: true` (in Rust, the setting {})",
            keys::STATEFUL
        );
        session.keep(state)
    }

    fn committed(&mut self) -> Result {
        self.session.as_mut().map_or(Ok(()), |session| session.call("committed"))
    }

    fn execute(&mut self, input: Input<In>, out: &mut Output<Out>) -> Result {
        let session = self.session.as_mut().context(NOT_RUNNING)?;
        let row = In::to_row(*input, &self.script.reads, &mut self.row);
        let hash = row.and_then(|row| session.send_tuple(row, out.source()));
        let hash = hash.context("cannot send the tuple to the script")?;
        session.await_ack(input.hold(out), hash, self.script.suspects.take(hash))?;
        if session.is_behind() {
            out.pause_input();
        }
        Ok(())
    }

    fn tick(&mut self, out: &mut Output<Out>) -> Result {
        self.session.as_mut().map_or(Ok(()), |session| session.tick(out.task()))
    }

    fn wake(&mut self, out: &mut Output<Out>) -> Result {
        if self.may_have_forgotten {
            out.report_forgotten();
        }
        // Later on `finish` listens, so that the engine knows its emits for final.
        if let Some(session) = self.session.as_mut().filter(|it| it.is_executing())
            && let Err(error) = session.converse(&self.script, out)
        {
            let reason = format!("{error:#}");
            session.fail_all(&reason, &self.script, out);
            self.session = None;
            out.restart(reason);
        }
        Ok(())
    }

    fn drain(&mut self, _: &mut Output<Out>) -> Result {
        self.session.as_mut().map_or(Ok(()), |session| session.call("drain"))
    }

    fn finish(&mut self, out: &mut Output<Out>) -> Result<Finish> {
        self.session.as_mut().context(NOT_RUNNING)?.finish(&self.script, out)
    }

    fn cleanup(&mut self) -> Result {
        self.session.take().into_iter().for_each(Session::dismiss);
        Ok(())
    }
}
