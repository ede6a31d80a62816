//! The worker's end of an inquiry.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Answer, Inquiry};
use crate::nodes::{decode, encode};
use crate::os::short_path;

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

pub(super) fn socket(directory: &File) -> PathBuf {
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
            let spawned = listener.accept().and_then(|(stream, _)| attend(stream, answer.clone()));
            // Descriptors or threads have run out.
            if spawned.is_err() {
                thread::sleep(Duration::from_secs(1));
            }
        }
    })?;
    Ok(())
}

/// Answers the one inquiry that comes on `stream`.
pub(super) fn attend(stream: UnixStream, answer: Arc<Answerer>) -> std::io::Result<()> {
    named().spawn(move || converse(&Asker(stream), &*answer)).map(drop)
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
