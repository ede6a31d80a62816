//! Files kept under their SHA-256, and passed from daemon to daemon.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use axum::body::Body;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use ring::digest;
use tokio::io::AsyncWriteExt;
use tracing::{info, warn};

use crate::disk;
use crate::http::{Client, Peer, Refusal, SILENCE_LIMIT};
use crate::nodes::Digest;
use crate::text::hex;

fn finish(hasher: digest::Context) -> Digest {
    hex(hasher.finish().as_ref()).try_into().expect("a SHA-256 has 32 bytes")
}

/// The SHA-256 of a file.
pub(crate) fn digest_of(path: &Path) -> Result<Digest> {
    let mut file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut hasher = digest::Context::new(&digest::SHA256);
    let mut buffer = vec![0; 1 << 18];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(finish(hasher)),
            read => hasher.update(&buffer[..read]),
        }
    }
}

/// An artifact's path in the API.
pub(crate) fn route(digest: &Digest) -> String {
    format!("/artifacts/{digest}")
}

/// A file as the body of a request or a reply.
pub(crate) fn stream(file: File) -> tokio_util::io::ReaderStream<tokio::fs::File> {
    tokio_util::io::ReaderStream::with_capacity(file.into(), 1 << 18)
}

/// A daemon's directory of artifacts.
pub(crate) struct Artifacts {
    directory: PathBuf,
    /// Those that this process has hashed. What it found on the disk may have met a power cut.
    verified: Mutex<BTreeSet<Digest>>,
}

impl Artifacts {
    pub fn open(directory: PathBuf) -> Result<Self> {
        disk::private_directory(&directory)?;
        for (_, unfinished) in disk::entries(&directory).filter(|(name, _)| name.starts_with('.')) {
            disk::discard(&unfinished);
        }
        Ok(Self { directory, verified: Mutex::default() })
    }

    pub fn path(&self, digest: &Digest) -> PathBuf {
        self.directory.join(digest.to_string())
    }

    fn verified(&self) -> std::sync::MutexGuard<'_, BTreeSet<Digest>> {
        self.verified.lock().expect("nothing panics under this lock")
    }

    /// Whether a sound copy is here. A damaged one is removed.
    pub async fn has(&self, digest: &Digest) -> bool {
        let path = self.path(digest);
        if !path.exists() || self.verified().contains(digest) {
            return path.exists();
        }
        let hashed = path.clone();
        if matches!(tokio::task::spawn_blocking(move || digest_of(&hashed)).await, Ok(Ok(found)) if found == *digest)
        {
            self.verified().insert(digest.clone());
            return true;
        }
        warn!("{} is damaged, and will be fetched again", path.display());
        disk::discard(&path);
        false
    }

    /// Stores `body`, if it is what `digest` says and no longer than `limit`.
    pub async fn receive(&self, digest: &Digest, body: Body, limit: u64) -> Result<()> {
        let (file, draft) = tempfile::NamedTempFile::new_in(&self.directory)?.into_parts();
        let mut file = tokio::fs::File::from(file);
        let mut hasher = digest::Context::new(&digest::SHA256);
        let mut size = 0;
        let mut chunks = body.into_data_stream();
        while let Some(chunk) = tokio::time::timeout(SILENCE_LIMIT, chunks.next())
            .await
            .context("the transfer stalled")?
        {
            let chunk = chunk?;
            size += chunk.len() as u64;
            check_size(size, limit)?;
            hasher.update(&chunk);
            file.write_all(&chunk).await?;
        }
        let found = finish(hasher);
        if found != *digest {
            bail!(Refusal::invalid(format!("the content has SHA-256 {found}, not {digest}")));
        }
        file.flush().await?;
        // Closed before it gets its name: a file that is open for writing cannot be executed.
        drop(file.into_std().await);
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o500))?;
        draft.persist(self.path(digest))?;
        self.verified().insert(digest.clone());
        Ok(())
    }

    /// Answers a request for an artifact, which also counts as using it.
    pub async fn serve(&self, digest: &Digest) -> Result<Response, Refusal> {
        if !self.has(digest).await {
            return Err(Refusal::not_found(format!("no artifact {digest} here")));
        }
        let open = || -> Result<_> {
            let file = File::open(self.path(digest))?;
            file.set_modified(SystemTime::now())?;
            Ok((
                [(header::CONTENT_LENGTH, file.metadata()?.len())],
                Body::from_stream(stream(file)),
            ))
        };
        Ok(open()?.into_response())
    }

    /// Makes sure of a copy, from the first of `holders` that has one.
    pub async fn ensure(&self, digest: &Digest, client: &Client, holders: &[Peer]) -> Result<()> {
        if self.has(digest).await {
            return Ok(());
        }
        let mut failures = Vec::new();
        for holder in holders {
            let fetch = async {
                let reply = client.send(holder, Method::GET, &route(digest), None).await?;
                self.receive(digest, reply, u64::MAX).await
            };
            match fetch.await {
                Ok(()) => {
                    info!("fetched artifact {digest} from {}", holder.address);
                    return Ok(());
                }
                Err(error) => failures.push(format!("{}: {error:#}", holder.address)),
            }
        }
        bail!("cannot fetch artifact {digest} from any daemon ({})", failures.join("; "))
    }

    /// Removes the artifacts that are not `wanted` and have not been used for `grace`.
    pub fn prune(&self, wanted: &BTreeSet<&Digest>, grace: Duration) {
        for (name, path) in disk::entries(&self.directory) {
            let idle = || fs::metadata(&path).ok()?.modified().ok()?.elapsed().ok();
            if let Ok(digest) = Digest::try_from(name)
                && !wanted.contains(&digest)
                && idle().unwrap_or_default() >= grace
            {
                self.verified().remove(&digest);
                disk::discard(&path);
            }
        }
    }
}

pub(crate) fn check_size(size: u64, limit: u64) -> Result<(), Refusal> {
    if size > limit {
        let message = format!(
            "the upload is larger than the limit of {} MiB (nimbus.upload.limit.mb)",
            limit >> 20
        );
        return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    Ok(())
}
