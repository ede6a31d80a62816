//! Writes the snapshots of one worker's tasks, on a thread that is no executor.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::Context;
use xxhash_rust::xxh3::xxh3_64;

use super::coordinator::Coordinator;
use super::{Blob, Cause, Checkpoints, Mail, Part, Section};
use crate::post::Kind;
use crate::worker::Shared;
use crate::{Result, TaskId, tuple};

/// Up to this size a section travels in the manifest, which saves a request to the store.
const INLINE_BYTES: usize = 4 << 10;

/// A [`Section`] as its task leaves it.
pub(crate) struct Draft {
    pub name: String,
    pub key_type: Option<String>,
    pub value_type: String,
    pub contents: Contents,
}

pub(crate) struct Contents {
    /// Whether it is known to be what the task's last snapshot had.
    pub is_unchanged: bool,
    /// Makes the entries. An error is a mistake in the component.
    pub encode: Box<dyn FnOnce() -> Result<Vec<u8>> + Send>,
}

pub(crate) struct Scribe<'a> {
    shared: &'a Shared,
    checkpoints: &'a Checkpoints,
    coordinator: Option<Coordinator<'a>>,
    /// By task and section, what the last checkpoint had.
    written: HashMap<(TaskId, String), Blob>,
    /// Keeps this life's objects apart from those of any other.
    life: u64,
    objects: u64,
}

impl<'a> Scribe<'a> {
    pub fn new(shared: &'a Shared, checkpoints: &'a Checkpoints) -> Self {
        let is_first = shared.is_local(shared.plan.first_spout());
        Self {
            shared,
            checkpoints,
            coordinator: is_first.then(|| Coordinator::new(shared, checkpoints)),
            written: HashMap::new(),
            life: fastrand::u64(..),
            objects: 0,
        }
    }

    /// Works until the worker has to roll back, or is closed.
    pub fn run(mut self, mail: &Receiver<Mail>) -> Option<Cause> {
        loop {
            let patience = self.coordinator.as_mut().and_then(Coordinator::begin_if_due);
            let done = match mail.recv_timeout(patience.unwrap_or(Duration::MAX)) {
                Ok(Mail::RollBack(cause)) => return Some(cause),
                Ok(Mail::Close) | Err(RecvTimeoutError::Disconnected) => return None,
                Ok(Mail::Snapshot(task, part, drafts)) => self.write(task, part, drafts),
                Ok(Mail::Saved(task, part)) => {
                    self.coordinator.as_mut().map_or(Ok(()), |it| it.note_saved(task, part))
                }
                Ok(Mail::Resting(spout)) => {
                    self.coordinator.iter_mut().for_each(|it| it.note_resting(spout));
                    Ok(())
                }
                Ok(Mail::Hurry(id)) => {
                    self.coordinator.iter_mut().for_each(|it| it.hurry(id));
                    Ok(())
                }
                Err(RecvTimeoutError::Timeout) => Ok(()),
            };
            if let Err(error) = done {
                let error = format!("{error:#}");
                self.shared
                    .local_tasks()
                    .take(1)
                    .for_each(|it| self.shared.roll_back_for(it, &error));
            }
        }
    }

    fn write(&mut self, task: TaskId, mut part: Part, drafts: Vec<Draft>) -> Result {
        for Draft { name, key_type, value_type, contents } in drafts {
            let blob = match self.written.remove(&(task, name.clone())) {
                Some(last) if contents.is_unchanged => last,
                last => match (contents.encode)() {
                    Ok(bytes) => self.store(bytes, last).context("cannot write a checkpoint")?,
                    Err(mistake) => {
                        self.shared.abort(task, mistake.context(format!("the state `{name}`")));
                        return Ok(());
                    }
                },
            };
            self.written.insert((task, name.clone()), blob.clone());
            part.sections.push(Section { name, key_type, value_type, blob });
        }
        let coordinator = self.shared.plan.first_spout();
        self.shared.post.notify(Kind::Saved, task, coordinator, &tuple::encode(part));
        Ok(())
    }

    fn store(&mut self, bytes: Vec<u8>, last: Option<Blob>) -> Result<Blob> {
        let (length, checksum) = (bytes.len() as u64, xxh3_64(&bytes));
        if bytes.len() <= INLINE_BYTES {
            return Ok(Blob { length, checksum, object: None, inline: bytes });
        }
        if let Some(same) = last.filter(|it| (it.length, it.checksum) == (length, checksum)) {
            return Ok(same);
        }
        self.objects += 1;
        let name = format!("{:016x}-{}", self.life, self.objects);
        self.checkpoints.store.put(&name, bytes)?;
        Ok(Blob { length, checksum, object: Some(name), inline: Vec::new() })
    }
}
