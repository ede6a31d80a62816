//! What a component keeps in checkpoints.

mod entries;
mod keyed;
mod restoring;
mod shard;
mod timers;

use std::ops::Range;

use anyhow::{Context, ensure};

pub use keyed::KeyedState;
use restoring::{Migration, Restoring};
pub use timers::Timers;

use crate::checkpoint::{Contents, Draft};
use crate::{KEY_GROUPS, KeyWriter, Result, Task, Tuple, tuple};

/// Handed to [`Bolt::state`](crate::Bolt::state), which shows it each thing to keep, under a name.
/// When a task starts these are restored, and at each checkpoint they are saved.
pub struct State<'a> {
    task: &'a Task,
    checkpoint: u64,
    names: Vec<String>,
    mode: Mode<'a>,
}

enum Mode<'a> {
    Saving(Vec<Draft>),
    Restoring(Restoring<'a>),
}

/// What became of a task's start.
pub(crate) struct Restored {
    pub keeps_state: bool,
    /// Whether its component had sent its last tuple by the checkpoint.
    pub was_finished: bool,
}

impl<'a> State<'a> {
    /// Keeps state by key. When the number of tasks changes, each key follows its tuples.
    pub fn keyed<K: Tuple, V: Tuple + Clone + Sync>(
        &mut self,
        name: &str,
        state: &mut KeyedState<K, V>,
    ) -> Result {
        let (index, tasks) = (self.task.index(), self.task.peers().len());
        let types = (Some(K::type_text()), V::type_text());
        let checkpoint = self.checkpoint;
        let freeze = || {
            let before = state.saved_as.replace((name.into(), checkpoint));
            let mut contents = state.freeze(index, tasks);
            contents.is_unchanged &=
                before.is_some_and(|it| it.0 == name && it.1 + 1 == checkpoint);
            contents
        };
        let Some(restoring) = self.visit(name, &types, freeze)? else { return Ok(()) };
        let is_rescaled = restoring.tasks() != tasks;
        for owner in owners(index, tasks, restoring.tasks()) {
            restoring.read(name, owner, &types, |key, value| {
                let key = tuple::decode::<K>(key)?;
                if !is_rescaled || KeyWriter.of(key).task(tasks) == index {
                    state.insert(key, V::owned(tuple::decode::<V>(value)?));
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Keeps a value of this task's own. The number of tasks can then not change: see
    /// [`spread`](Self::spread).
    pub fn value<V: Tuple>(&mut self, name: &str, value: &mut V) -> Result {
        let (index, tasks) = (self.task.index(), self.task.peers().len());
        let (mut saved, before) = self.saved_values(name, value, |_| index..index + 1)?;
        ensure!(
            before == tasks || before == 0,
            "the state `{name}` has a value for each of {before} tasks, and now there are {tasks}; \
             keep it with `State::spread` to say how it is divided"
        );
        saved.pop().into_iter().for_each(|saved| *value = saved);
        Ok(())
    }

    /// Keeps a value that can be divided anew. On a restore, `divide` gets what every task saved,
    /// in their order, and makes this task's value of that.
    pub fn spread<V: Tuple>(
        &mut self,
        name: &str,
        value: &mut V,
        divide: impl FnOnce(Vec<V>) -> Result<V>,
    ) -> Result {
        let (saved, _) = self.saved_values(name, value, |before| 0..before)?;
        if !saved.is_empty() {
            *value = divide(saved).with_context(|| format!("the state `{name}`"))?;
        }
        Ok(())
    }

    /// Converts values that were saved as `Old`. Call it before the state is shown, the oldest
    /// type first if there are several.
    pub fn migrate<Old: Tuple, New: Tuple>(
        &mut self,
        name: &str,
        convert: impl Fn(Old) -> New + 'static,
    ) {
        if let Mode::Restoring(restoring) = &mut self.mode {
            restoring.migrations.push(Migration::new(name, convert));
        }
    }

    /// Does without a state that earlier versions kept. Otherwise its being left over is an error.
    pub fn discard(&mut self, name: &str) {
        if let Mode::Restoring(restoring) = &mut self.mode {
            restoring.discarded.push(name.into());
        }
    }

    /// Whether the task is starting. There may be nothing to restore.
    pub fn is_restoring(&self) -> bool {
        matches!(self.mode, Mode::Restoring(_))
    }

    /// The number of the checkpoint being taken or restored; 0 at a start without one.
    pub fn checkpoint(&self) -> u64 {
        self.checkpoint
    }

    /// The task whose state it is.
    pub fn task(&self) -> &Task {
        self.task
    }

    pub(crate) fn save(
        task: &'a Task,
        checkpoint: u64,
        visit: impl FnOnce(&mut Self) -> Result,
    ) -> Result<Vec<Draft>> {
        let mut state =
            Self { task, checkpoint, names: Vec::new(), mode: Mode::Saving(Vec::new()) };
        visit(&mut state)?;
        Ok(if let Mode::Saving(drafts) = state.mode { drafts } else { Vec::new() })
    }

    pub(crate) fn restore(
        task: &'a Task,
        visit: impl FnOnce(&mut Self) -> Result,
    ) -> Result<Restored> {
        let checkpoint = task.shared().checkpoints.as_ref().map_or(0, |it| it.restored_id());
        let restoring = Restoring::new(task);
        let was_finished = restoring.was_finished();
        let mut state =
            Self { task, checkpoint, names: Vec::new(), mode: Mode::Restoring(restoring) };
        let restored = visit(&mut state).and_then(|()| match &state.mode {
            Mode::Restoring(restoring) => restoring.check_none_is_left(&state.names),
            Mode::Saving(_) => Ok(()),
        });
        match checkpoint {
            0 => restored?,
            _ => restored.with_context(|| format!("cannot restore checkpoint {checkpoint}"))?,
        }
        Ok(Restored { keeps_state: !state.names.is_empty(), was_finished })
    }

    /// Saves a state, or else returns what to restore it from.
    fn visit(
        &mut self,
        name: &str,
        (key_type, value_type): &(Option<String>, String),
        contents: impl FnOnce() -> Contents,
    ) -> Result<Option<&Restoring<'a>>> {
        ensure!(self.names.iter().all(|other| other != name), "two states are named `{name}`");
        self.names.push(name.into());
        match &mut self.mode {
            Mode::Restoring(restoring) => Ok(Some(restoring)),
            Mode::Saving(drafts) => {
                let (key_type, value_type) = (key_type.clone(), value_type.clone());
                drafts.push(Draft {
                    name: name.into(),
                    key_type,
                    value_type,
                    contents: contents(),
                });
                Ok(None)
            }
        }
    }

    /// Saves a value, or else returns those of some `owners` and the number of tasks that had one.
    fn saved_values<V: Tuple>(
        &mut self,
        name: &str,
        value: &V,
        owners: impl FnOnce(usize) -> Range<usize>,
    ) -> Result<(Vec<V>, usize)> {
        let contents = || {
            let mut writer = entries::Writer::default();
            let bytes = writer.add(&[], value).map(|()| writer.bytes);
            Contents { is_unchanged: false, encode: Box::new(|| bytes) }
        };
        let (types, mut values) = ((None, V::type_text()), Vec::new());
        let Some(restoring) = self.visit(name, &types, contents)?.filter(|it| it.has(name)) else {
            return Ok((values, 0));
        };
        for owner in owners(restoring.tasks()) {
            restoring.read(name, owner, &types, |_, value| {
                tuple::decode::<V>(value).map(|value| values.push(V::owned(value)))
            })?;
        }
        Ok((values, restoring.tasks()))
    }
}

/// Those of `before` tasks that had any of the key groups which this one has now.
fn owners(index: usize, tasks: usize, before: usize) -> impl Iterator<Item = usize> {
    let first_group = |index: usize| (index * KEY_GROUPS).div_ceil(tasks);
    let owner = |group: usize| group * before / KEY_GROUPS;
    owner(first_group(index))..=owner(first_group(index + 1) - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_reads_from_just_those_that_had_its_groups() {
        for (tasks, before) in [(1, 1), (3, 3), (5, 2), (3, 5), (7, 4096), (4096, 7)] {
            for index in [0, tasks / 2, tasks - 1] {
                let own = (0..KEY_GROUPS).filter(|group| group * tasks / KEY_GROUPS == index);
                let mut expected = Vec::from_iter(own.map(|group| group * before / KEY_GROUPS));
                expected.dedup();
                assert_eq!(Vec::from_iter(owners(index, tasks, before)), expected);
            }
        }
    }
}
