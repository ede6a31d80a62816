//! One topology's objects, behind blocking calls.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::sync::{Arc, LazyLock, Once};
use std::thread;

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use tokio::runtime::{Builder, Handle};

use crate::Location;

/// Objects that are written once, durably, and never changed.
pub struct Bucket {
    location: Location,
    client: Arc<dyn ObjectStore>,
    prefix: Path,
    folder_is_synced: Once,
}

impl Bucket {
    /// Makes a folder that is missing, for this user alone.
    pub fn open(location: Location) -> Result<Self> {
        let connect = || {
            if let Location::Folder(folder) = &location {
                DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            }
            location.client()
        };
        let (client, prefix) =
            connect().with_context(|| format!("cannot keep checkpoints in {location}"))?;
        Ok(Self { location, client, prefix, folder_is_synced: Once::new() })
    }

    /// Where it is.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Fails if the name is taken.
    pub fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let (client, path) = (self.client.clone(), self.path(name));
        self.wait(
            async move { client.put_opts(&path, bytes.into(), PutMode::Create.into()).await },
        )?;
        if let Location::Folder(folder) = &self.location {
            // The client syncs the folder, but not the entry by which it is found.
            let sync = || drop(File::open(folder.join("..")).and_then(|it| it.sync_all()));
            self.folder_is_synced.call_once(sync);
        }
        Ok(())
    }

    /// An object's bytes.
    pub fn get(&self, name: &str) -> Result<Vec<u8>> {
        let (client, path) = (self.client.clone(), self.path(name));
        Ok(self.wait(async move { client.get(&path).await?.bytes().await })?.into())
    }

    /// The names of all objects.
    pub fn list(&self) -> Result<Vec<String>> {
        let (client, prefix) = (self.client.clone(), self.prefix.clone());
        let listed = self.wait(async move { client.list_with_delimiter(Some(&prefix)).await })?;
        Ok(listed.objects.iter().filter_map(|it| it.location.filename().map(Into::into)).collect())
    }

    /// The objects whose names are picked, and what a crash left half-written of such.
    pub fn pick(&self, is_picked: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let mut names = match &self.location {
            // The client hides its drafts, which are named `NAME#1`.
            Location::Folder(folder) => fs::read_dir(folder)
                .and_then(|all| {
                    all.map(|it| Ok(it?.file_name().to_string_lossy().into())).collect()
                })
                .with_context(|| format!("cannot list {}", self.location))?,
            Location::S3 { .. } => self.list()?,
        };
        names.retain(|name| name.split('#').next().is_some_and(&is_picked));
        Ok(names)
    }

    /// Deletes what was picked.
    pub fn remove(&self, names: Vec<String>) -> Result<()> {
        if let Location::Folder(folder) = &self.location {
            return Ok(names.iter().try_for_each(|name| fs::remove_file(folder.join(name)))?);
        }
        let paths = stream::iter(Vec::from_iter(names.iter().map(|name| Ok(self.path(name)))));
        self.wait(self.client.delete_stream(paths.boxed()).try_for_each(async |_| Ok(())))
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

    fn path(&self, name: &str) -> Path {
        self.prefix.clone().join(name)
    }

    /// Requests run on a thread of their own, so that callers may be inside a runtime themselves.
    fn wait<T: Send + 'static>(
        &self,
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> Result<T> {
        static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
            let runtime = Builder::new_current_thread().enable_all().thread_name("store").build();
            let runtime = runtime.expect("there are file descriptors left");
            let handle = runtime.handle().clone();
            thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
            handle
        });
        // The client's errors repeat their sources.
        let answer = futures_executor::block_on(RUNTIME.spawn(request))?;
        answer.map_err(|error| anyhow::anyhow!("{}: {error}", self.location))
    }
}
