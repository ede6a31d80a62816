//! A script's part in checkpoints.

use std::mem;
use std::time::Instant;

use squall_dataplane::{Context, KeyWriter, Result, State, bail, ensure};

use super::child::Child;
use super::message::{Emitted, Message};
use crate::{Value, Values, ValuesRef};

/// Saves or restores a script that has `save`.
///
/// It may have emitted tuples which the task has yet to send. They follow the barrier, although its
/// state counts them as sent, so they are saved too.
pub(super) fn keep(child: &mut Child, state: &mut State) -> Result {
    let (index, tasks) = (state.task().index(), state.task().peers().len());
    let mut own = (String::new(), Vec::new());
    if !state.is_restoring() {
        child.send([("command", "save".into())])?;
        own.0 = await_state(child, Some(Instant::now()))?;
        for message in &child.set_aside {
            if let Message::Emit(emitted) = Message::of(message, None)? {
                own.1.extend(emitted.on_its_own());
            }
        }
    }
    state.spread("script", &mut own, |saved| {
        ensure!(
            saved.len() == tasks || child.handles("divide"),
            "it was saved by {} tasks, and now there are {tasks}; give the script a method \
             `divide`, which for state by key returns `storm.ownKeys(states)`",
            saved.len()
        );
        let states = Vec::from_iter(saved.iter().map(|it| Value::Text(&it.0)));
        let states = ("states", Value::List(states[..].into()));
        child.send([
            ("command", "restore".into()),
            states,
            ("index", index.into()),
            ("tasks", tasks.into()),
        ])?;
        await_state(child, None).context("the script cannot restore it")?;
        child.set_aside.extend(saved.into_iter().skip(index).step_by(tasks).flat_map(|it| it.1));
        Ok(Default::default())
    })
}

/// Waits for the answer to `save` or `restore`, and sets aside what comes before it.
fn await_state(child: &mut Child, asked: Option<Instant>) -> Result<String> {
    let (mut buffer, mut earlier) = (Values::new(), mem::take(&mut child.set_aside));
    loop {
        match child.receive(&mut buffer)? {
            None => child.await_more(asked)?,
            Some(Message::State(state)) => {
                child.set_aside = earlier;
                return Ok(state.into());
            }
            Some(Message::Owners { keys, tasks }) => name_owners(child, keys, tasks)?,
            Some(Message::Log { .. } | Message::Error { .. } | Message::Metric { .. }) => {}
            Some(Message::Emit(Emitted { tuple: Err(flaw), .. })) => {
                bail!("cannot emit the script's tuple: {flaw}")
            }
            Some(_) => earlier.push_back(buffer.clone()),
        }
    }
}

/// Each key is a list of the values of a fields grouping.
fn name_owners(child: &mut Child, keys: ValuesRef, tasks: usize) -> Result {
    let owner = |key| match key {
        Value::List(fields) => Ok(KeyWriter.of(fields).task(tasks).into()),
        _ => bail!("the key {key:.80} is not a list"),
    };
    let owners: Vec<Value> = keys.iter().map(owner).collect::<Result<_>>()?;
    child.send([("command", "owners".into()), ("owners", Value::List(owners[..].into()))])
}

impl Emitted<'_> {
    /// The same message, for a process that has not sent it: without anchors, and needing no answer.
    fn on_its_own(&self) -> Option<Values> {
        let entries: [(_, Value); 6] = [
            ("command", "emit".into()),
            ("tuple", Value::List(self.tuple.clone().ok()?)),
            ("stream", self.stream.into()),
            ("task", self.task.into()),
            ("id", self.id),
            ("need_task_ids", false.into()),
        ];
        let mut message = Values::new();
        message.push_map(|map| {
            map.extend(entries.into_iter().flat_map(|(key, value)| [key.into(), value]))
        });
        Some(message)
    }
}
