//! A script's part in checkpoints.

use squall_dataplane::{Context, Result, State, ensure};

use super::child::Child;
use super::message::{Emitted, Message};
use crate::{Value, Values};

/// Saves or restores a script that has `save`.
///
/// It may have emitted tuples which the task has yet to send. They follow the barrier, although its
/// state counts them as sent, so they are saved too.
pub(super) fn keep(child: &mut Child, state: &mut State) -> Result {
    let (index, tasks) = (state.task().index(), state.task().peers().len());
    let mut own = (String::new(), Vec::new());
    if !state.is_restoring() {
        child.send([("command", "save".into())])?;
        own.0 = child.await_state(false)?;
        for message in &child.set_aside {
            if let Message::Emit(emitted) = Message::of(message, None)? {
                own.1.extend(emitted.on_its_own());
            }
        }
    }
    state.spread("script", &mut own, |saved| {
        ensure!(
            saved.len() == tasks || child.handles("divide"),
            "it was saved by {} tasks, and now there are {tasks}; give the script a method `divide`",
            saved.len()
        );
        let states = Vec::from_iter(saved.iter().map(|it| Value::Text(&it.0)));
        let states = ("states", Value::List(states[..].into()));
        child.send([("command", "restore".into()), states, ("index", index.into()), ("tasks", tasks.into())])?;
        child.await_state(true).context("the script cannot restore it")?;
        child.set_aside.extend(saved.into_iter().skip(index).step_by(tasks).flat_map(|it| it.1));
        Ok(Default::default())
    })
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
