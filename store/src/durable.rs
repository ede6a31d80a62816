//! The store of a run on one machine. A checkpoint counts once its manifest is there.
//!
//! ```text
//! 7.checkpoint                the manifest of checkpoint 7; `7.one-off` if no later run can resume it
//! 5c1e09a2b4d7f310-3.state    one task's state
//! 9d0c41e7a35b2f68.job        an empty mark that says whose they are
//! ```

use std::collections::HashSet;
use std::fs::File;

use anyhow::Result;
use squall_dataplane::{Checkpoint, CheckpointStore};

use crate::{Bucket, Location, lock};

const RESUMABLE: &str = "checkpoint";
const ONE_OFF: &str = "one-off";
const STATE: &str = "state";
const JOB: &str = "job";

/// Checkpoints that survive the process, in a folder or in S3.
pub struct DurableStore {
    bucket: Bucket,
    _lock: File,
}

impl DurableStore {
    /// Takes a location for one run, which resumes what an interrupted run left there.
    pub fn open(location: Location) -> Result<Self> {
        let (bucket, _lock) = lock::occupy(&location)?;
        let store = Self { bucket, _lock };
        if !store.is_resumable()? {
            store.clear()?;
        }
        Ok(store)
    }

    /// The same store, in another process of the run that opened it.
    pub fn join(location: Location) -> Result<Self> {
        let (bucket, _lock) = (Bucket::open(location.clone())?, lock::share(&location)?);
        Ok(Self { bucket, _lock })
    }

    /// Where it is.
    pub fn location(&self) -> &Location {
        self.bucket.location()
    }

    /// Whether it has a checkpoint that a later run can start from.
    pub fn is_resumable(&self) -> Result<bool> {
        Ok(self.manifests()?.pop().is_some_and(|(_, name)| kind(&name) == RESUMABLE))
    }

    /// The job that the checkpoints are marked with.
    pub fn owner(&self) -> Result<Option<String>> {
        let mut marks = self.bucket.list()?.into_iter();
        Ok(marks.find_map(|name| Some(name.strip_suffix(JOB)?.strip_suffix('.')?.into())))
    }

    /// Marks the checkpoints, and those to come, as this job's.
    pub fn set_owner(&self, job: &str) -> Result<()> {
        if self.owner()?.is_none_or(|owner| owner != job) {
            self.bucket.delete(|name| kind(name) == JOB)?;
            self.bucket.put(&format!("{job}.{JOB}"), Vec::new())?;
        }
        Ok(())
    }

    /// Deletes every checkpoint.
    pub fn clear(&self) -> Result<()> {
        // In this order a crash leaves the latest checkpoint whole, or none.
        for (_, manifest) in self.manifests()? {
            self.bucket.delete(|name| name == manifest)?;
        }
        self.bucket
            .delete(|name| is_ours(name) && matches!(kind(name), RESUMABLE | ONE_OFF | STATE | JOB))
    }

    /// Their ids and names, the oldest first.
    fn manifests(&self) -> Result<Vec<(u64, String)>> {
        let names = self.bucket.list()?.into_iter();
        let mut manifests = Vec::from_iter(names.filter_map(|name| Some((id(&name)?, name))));
        manifests.sort();
        Ok(manifests)
    }

    fn prune(&self, objects: Vec<String>) -> Result<()> {
        // A worker that is starting may just have chosen the one before.
        let oldest = self.manifests()?.iter().nth_back(1).map_or(0, |(id, _)| *id);
        let kept: HashSet<_> = objects.iter().map(|name| object(name)).collect();
        self.bucket.delete(|name| match id(name) {
            Some(id) => id < oldest,
            None => is_ours(name) && kind(name) == STATE && !kept.contains(name),
        })
    }
}

impl CheckpointStore for DurableStore {
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.bucket.put(&object(name), bytes)
    }

    fn get(&self, name: &str) -> Result<Vec<u8>> {
        self.bucket.get(&object(name))
    }

    fn commit(&self, checkpoint: Checkpoint) -> Result<()> {
        let kind = if checkpoint.is_resumable { RESUMABLE } else { ONE_OFF };
        self.bucket.put(&format!("{}.{kind}", checkpoint.id), checkpoint.manifest)?;
        if let Err(error) = self.prune(checkpoint.objects) {
            tracing::warn!("cannot delete old checkpoints: {error:#}");
        }
        Ok(())
    }

    fn latest(&self) -> Result<Option<Vec<u8>>> {
        self.manifests()?.pop().map(|(_, name)| self.bucket.get(&name)).transpose()
    }

    fn retire(&self) -> Result<()> {
        self.clear()?;
        self.bucket.close();
        Ok(())
    }
}

fn object(name: &str) -> String {
    format!("{name}.{STATE}")
}

fn kind(name: &str) -> &str {
    name.split_once('.').map_or("", |(_, kind)| kind)
}

/// A folder may have its user's files too.
fn is_ours(name: &str) -> bool {
    name.chars().take_while(|&it| it != '.').all(|it| it.is_ascii_hexdigit() || it == '-')
}

/// Of the checkpoint whose manifest has this name.
fn id(name: &str) -> Option<u64> {
    name.split_once('.').filter(|(_, kind)| matches!(*kind, RESUMABLE | ONE_OFF))?.0.parse().ok()
}
