//! One topology's objects, behind blocking calls.

use std::fs;

use anyhow::{Context, Result};

use crate::Location;

/// What a folder and S3 have in common.
pub(crate) trait Objects: Send + Sync {
    /// Durable once it returns. Fails if the name is taken.
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()>;
    fn get(&self, name: &str) -> Result<Vec<u8>>;
    /// With what is half-written, which is named `NAME#...`.
    fn list(&self) -> Result<Vec<String>>;
    fn remove(&self, names: Vec<String>) -> Result<()>;
}

/// Objects that are written once, durably, and never changed.
pub struct Bucket {
    location: Location,
    objects: Box<dyn Objects>,
}

impl Bucket {
    /// Makes a folder that is missing, for this user alone.
    pub fn open(location: Location) -> Result<Self> {
        let objects =
            location.open().with_context(|| format!("cannot keep checkpoints in {location}"))?;
        Ok(Self { location, objects })
    }

    /// Where it is.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Fails if the name is taken.
    pub fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let written = self.objects.put(name, bytes);
        written.with_context(|| format!("cannot write {name} in {}", self.location))
    }

    /// An object's bytes.
    pub fn get(&self, name: &str) -> Result<Vec<u8>> {
        self.objects.get(name).with_context(|| format!("cannot read {name} in {}", self.location))
    }

    /// The names of all objects.
    pub fn list(&self) -> Result<Vec<String>> {
        Ok(self.pick(|_| true)?.into_iter().filter(|name| !name.contains('#')).collect())
    }

    /// The objects whose names are picked, and what a crash left half-written of such.
    pub fn pick(&self, is_picked: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let mut names =
            self.objects.list().with_context(|| format!("cannot list {}", self.location))?;
        names.retain(|name| name.split('#').next().is_some_and(&is_picked));
        Ok(names)
    }

    /// Deletes what was picked.
    pub fn remove(&self, names: Vec<String>) -> Result<()> {
        self.objects.remove(names).with_context(|| format!("cannot delete in {}", self.location))
    }

    /// Picks and removes.
    pub fn delete(&self, is_picked: impl Fn(&str) -> bool) -> Result<()> {
        self.remove(self.pick(is_picked)?)
    }

    /// Removes a folder in which nothing is left.
    pub fn close(&self) {
        if let Location::Folder(folder) = &self.location {
            let _ = fs::remove_dir(folder);
        }
    }
}
