//! Finds a component's states in a checkpoint, and checks that they are what it takes them for.

use anyhow::{Context, bail, ensure};

use super::entries;
use crate::checkpoint::{Part, Section, Standing};
use crate::{Result, Task, Tuple, tuple};

pub(super) struct Restoring<'a> {
    task: &'a Task,
    /// By the index of the task that saved them. None for a new component.
    parts: &'a [Part],
    pub migrations: Vec<Migration>,
    pub discarded: Vec<String>,
}

type Convert = Box<dyn Fn(&[u8]) -> Result<Vec<u8>>>;

pub(super) struct Migration {
    state: String,
    from: String,
    to: String,
    /// From entries to entries.
    convert: Convert,
}

impl Migration {
    pub fn new<Old: Tuple, New: Tuple>(
        state: &str,
        convert: impl Fn(Old) -> New + 'static,
    ) -> Self {
        let convert = Box::new(move |bytes: &[u8]| {
            let mut writer = entries::Writer::default();
            entries::read(bytes, |key, value| {
                writer.add(key, &convert(Old::owned(tuple::decode::<Old>(value)?)))
            })?;
            Ok(writer.bytes)
        });
        Self { state: state.into(), from: Old::type_text(), to: New::type_text(), convert }
    }
}

impl<'a> Restoring<'a> {
    pub fn new(task: &'a Task) -> Self {
        Self { task, parts: task.restored_parts(), migrations: Vec::new(), discarded: Vec::new() }
    }

    /// How many tasks the component had.
    pub fn tasks(&self) -> usize {
        self.parts.len()
    }

    pub fn has(&self, name: &str) -> bool {
        self.sections().any(|section| section.name == name)
    }

    pub fn was_finished(&self) -> bool {
        let is_finished = |part: &Part| part.standing == Standing::Finished;
        match self.tasks() == self.task.peers().len() {
            true => is_finished(&self.parts[self.task.index()]),
            false => !self.parts.is_empty() && self.parts.iter().all(is_finished),
        }
    }

    /// Calls `take` with each key and value that one task saved under this name.
    pub fn read(
        &self,
        name: &str,
        owner: usize,
        types: &(Option<String>, String),
        take: impl FnMut(&[u8], &[u8]) -> Result,
    ) -> Result {
        let sections = self.parts.get(owner).into_iter().flat_map(|part| &part.sections);
        let Some(section) = sections.into_iter().find(|it| it.name == name) else { return Ok(()) };
        let bytes = self.load(section, types).and_then(|bytes| entries::read(&bytes, take));
        bytes.with_context(|| format!("the state `{name}`"))
    }

    fn load(
        &self,
        section: &Section,
        (key_type, wanted): &(Option<String>, String),
    ) -> Result<Vec<u8>> {
        let keys = |keys: &Option<String>| match keys {
            Some(keys) => format!("keys of {keys}"),
            None => "no keys".into(),
        };
        let (had, has) = (keys(&section.key_type), keys(key_type));
        ensure!(had == has, "it was saved with {had}, and now has {has}");

        let checkpoints = self.task.shared().checkpoints.as_ref().context("there is no store")?;
        let (mut bytes, mut found) = (section.blob.read(&*checkpoints.store)?, &section.value_type);
        for migration in self.migrations.iter().filter(|it| it.state == section.name) {
            if migration.from == *found && found != wanted {
                (bytes, found) = ((migration.convert)(&bytes)?, &migration.to);
            }
        }
        ensure!(
            found == wanted,
            "it was saved as {found}, and is now {wanted}; `State::migrate` converts it"
        );
        Ok(bytes)
    }

    pub fn check_none_is_left(&self, kept: &[String]) -> Result {
        let is_left =
            |it: &&Section| !kept.contains(&it.name) && !self.discarded.contains(&it.name);
        match self.sections().find(is_left) {
            Some(Section { name, .. }) => {
                bail!(
                    "the state `{name}` is no longer kept; to do without it, call `State::discard`"
                )
            }
            None => Ok(()),
        }
    }

    fn sections(&self) -> impl Iterator<Item = &Section> {
        self.parts.iter().flat_map(|part| &part.sections)
    }
}
