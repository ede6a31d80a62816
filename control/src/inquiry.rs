//! Asking a live worker for something, and getting its answer.
//!
//! Nimbus puts an [`Inquiry`] to each worker's supervisor, which passes it on unread to a socket in
//! the worker's private directory: one line of JSON goes in, and one answer comes out. Answers may
//! be large and are of no use later, so ZooKeeper has no part in it. Whoever hangs up along the way
//! cancels the inquiry.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::logging::Levels;
use crate::nodes::{decode, encode};
use crate::process::short_path;

/// What a worker can be asked. One that was built before a kind was added says so.
#[derive(Serialize, Deserialize)]
#[serde(tag = "inquiry", rename_all = "snake_case")]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum Inquiry {
    /// Answer with a [`Report`](crate::report::Report).
    Report,
    /// Answer with the next `count` tuples of a stream, or with those that come in the `duration`.
    Peek { component: String, stream: String, count: usize, duration: Duration },
    /// Log at these levels.
    SetLevels(Levels),
    /// Run the spouts, or pause them. This and the next two are for a local run, which has neither
    /// ZooKeeper nor a supervisor.
    SetActive { active: bool },
    /// Answer with the recent errors.
    Errors,
    /// Answer with the log from `offset` on.
    Log { offset: Option<u64> },
    /// Hand the connection to the `nth` of this worker's tasks of a spout, and answer with its
    /// [`Terms`](squall_dataplane::call::Terms). Calls follow.
    Calls { spout: String, nth: usize },
    /// Sample the process, and answer with the profile.
    Profile {
        /// For how long.
        duration: Duration,
    },
}

impl Inquiry {
    /// The longest that a worker may take to answer.
    pub fn patience(&self) -> Duration {
        match self {
            // Naming the frames of a large executable takes seconds.
            Self::Profile { duration } => *duration + Duration::from_secs(30),
            Self::Peek { duration, .. } => *duration + Duration::from_secs(5),
            _ => Duration::from_secs(5),
        }
    }
}

/// A worker's reply.
#[derive(Serialize, Deserialize)]
pub struct Answer<T> {
    /// What was asked for, or why it cannot be had.
    pub outcome: Result<T, String>,
}

/// Whoever waits for an answer.
pub struct Asker(UnixStream);

impl Asker {
    /// The connection, for what follows the answer.
    pub fn stream(&self) -> Result<UnixStream> {
        Ok(self.0.try_clone()?)
    }

    /// Lets time pass. It fails as soon as nobody waits for the answer any more.
    pub fn wait(&self, time: Duration) -> Result<()> {
        self.0.set_read_timeout(Some(time))?;
        let heard = (&self.0).read_exact(&mut [0]);
        let has_timed_out = heard.is_err_and(|it| it.kind() == std::io::ErrorKind::WouldBlock);
        ensure!(has_timed_out, "the inquiry was cancelled");
        Ok(())
    }
}

/// A worker's side of every inquiry.
pub type Answerer = dyn Fn(Inquiry, &Asker) -> Result<Value> + Send + Sync;

fn socket(directory: &File) -> PathBuf {
    short_path(directory).join("inquiries")
}

/// Answers the inquiries to the worker of `directory` from now on, each on a thread of its own.
pub fn serve(
    directory: &Path,
    answer: impl Fn(Inquiry, &Asker) -> Result<Value> + Send + Sync + 'static,
) -> Result<()> {
    let directory = File::open(directory)?;
    // An earlier life of this worker may have left one.
    let _ = fs::remove_file(socket(&directory));
    let (listener, answer) = (UnixListener::bind(socket(&directory))?, Arc::new(answer));
    named().spawn(move || {
        loop {
            let answer = answer.clone();
            let spawned = listener
                .accept()
                .and_then(|(stream, _)| named().spawn(move || converse(&Asker(stream), &*answer)));
            // Descriptors or threads have run out.
            if spawned.is_err() {
                thread::sleep(Duration::from_secs(1));
            }
        }
    })?;
    Ok(())
}

fn named() -> thread::Builder {
    thread::Builder::new().name("inquiries".into())
}

fn converse(asker: &Asker, answer: &Answerer) -> Result<()> {
    let mut line = Vec::new();
    BufReader::new(&asker.0).read_until(b'\n', &mut line)?;
    let inquiry = decode(&line).context("the job was built with a Squall that cannot answer this");
    let outcome = inquiry.and_then(|it| answer(it, asker)).map_err(|error| format!("{error:#}"));
    Ok((&asker.0).write_all(&[encode(&Answer { outcome }), b"\n".into()].concat())?)
}

/// A connection to a worker on any host, on which no inquiry has been put yet.
#[cfg(feature = "web")]
pub(crate) type Tunnel = Box<dyn Duplex>;

#[cfg(feature = "web")]
pub(crate) trait Duplex:
    tokio::io::AsyncRead + tokio::io::AsyncWrite + Send + Unpin
{
}

#[cfg(feature = "web")]
impl<T: tokio::io::AsyncRead + tokio::io::AsyncWrite + Send + Unpin> Duplex for T {}

/// The way to a worker on this host.
#[cfg(feature = "web")]
pub enum Contact {
    /// It is in this process.
    Here(Arc<Answerer>),
    /// It [`serve`]s this directory.
    Directory(PathBuf),
}

#[cfg(feature = "web")]
impl Contact {
    pub(crate) async fn ask<T: serde::de::DeserializeOwned>(
        &self,
        inquiry: &Inquiry,
    ) -> Result<Answer<T>> {
        decode(&self.relay(encode(inquiry)).await?)
    }

    /// Passes on an inquiry's line, and returns the answer as it came.
    pub(crate) async fn relay(&self, mut inquiry: Vec<u8>) -> Result<Vec<u8>> {
        use tokio::io::{AsyncReadExt, AsyncWriteExt};

        let mut stream = self.tunnel().await?;
        let mut answer = Vec::new();
        inquiry.push(b'\n');
        stream.write_all(&inquiry).await?;
        let read = stream.take(crate::http::REPLY_BYTES as u64).read_to_end(&mut answer).await;
        ensure!(read.is_ok_and(|bytes| bytes > 0), "it stopped before it had answered");
        Ok(answer)
    }

    pub(crate) async fn tunnel(&self) -> Result<Tunnel> {
        Ok(Box::new(self.connect().await.ok().context("it is not running")?))
    }

    async fn connect(&self) -> std::io::Result<tokio::net::UnixStream> {
        match self {
            Self::Directory(path) => {
                tokio::net::UnixStream::connect(socket(&File::open(path)?)).await
            }
            Self::Here(answer) => {
                let ((near, far), answer) = (UnixStream::pair()?, answer.clone());
                named().spawn(move || converse(&Asker(far), &*answer))?;
                near.set_nonblocking(true)?;
                near.try_into()
            }
        }
    }
}
