//! Objects in S3.

use std::sync::LazyLock;
use std::thread;

use anyhow::{Result, anyhow};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use tokio::runtime::{Builder, Handle};

use crate::bucket::Objects;

pub struct S3 {
    client: AmazonS3,
    prefix: Path,
}

impl S3 {
    pub fn open(bucket: &str, prefix: &str) -> Result<Self> {
        // Whichever the program has installed will do.
        #[expect(deprecated, reason = "the alternative slows every job's first build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = AmazonS3Builder::from_env().with_bucket_name(bucket).build()?;
        Ok(Self { client, prefix: Path::parse(prefix)? })
    }

    fn path(&self, name: &str) -> Path {
        self.prefix.clone().join(name)
    }
}

impl Objects for S3 {
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let (client, path) = (self.client.clone(), self.path(name));
        wait(async move { client.put_opts(&path, bytes.into(), PutMode::Create.into()).await })?;
        Ok(())
    }

    fn get(&self, name: &str) -> Result<Vec<u8>> {
        let (client, path) = (self.client.clone(), self.path(name));
        Ok(wait(async move { client.get(&path).await?.bytes().await })?.into())
    }

    fn list(&self) -> Result<Vec<String>> {
        let (client, prefix) = (self.client.clone(), self.prefix.clone());
        let listed = wait(async move { client.list_with_delimiter(Some(&prefix)).await })?;
        Ok(listed.objects.iter().filter_map(|it| it.location.filename().map(Into::into)).collect())
    }

    fn remove(&self, names: Vec<String>) -> Result<()> {
        let paths = stream::iter(Vec::from_iter(names.iter().map(|name| Ok(self.path(name)))));
        wait(self.client.delete_stream(paths.boxed()).try_for_each(async |_| Ok(())))
    }
}

/// Requests run on a thread of their own, so that callers may be inside a runtime themselves.
fn wait<T: Send + 'static>(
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
    futures_executor::block_on(RUNTIME.spawn(request))?.map_err(|error| anyhow!("{error}"))
}
