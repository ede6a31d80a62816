//! What a local run and its worker processes say to each other: JSON, a value a line. Both ends
//! are the same executable, so it needs no version.

use std::io::{self, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use squall_profiler::Profile;

use crate::{Metrics, Settings};

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// The first order. The parent's settings count, should `build` give others each time.
    Start {
        settings: Settings,
        /// Where the checkpoints are.
        store: Option<String>,
    },
    Report,
    EndInput,
    /// Stop sampling, and report the profile.
    Profile,
    Close,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    /// The first report.
    Hello {
        process: u32,
    },
    Metrics(Metrics),
    Profile(Profile),
    Finished,
    /// It has not finished after all.
    RollingBack,
    Failed(String),
    /// The worker got a signal, which is meant for the whole run.
    Stop,
}

pub fn control_socket(directory: &Path) -> PathBuf {
    directory.join("control")
}

/// An error means that the other end is gone, which its reader will notice.
pub fn send(mut stream: &UnixStream, message: &impl Serialize) {
    let line = serde_json::to_string(message).expect("messages are plain data") + "\n";
    let _: io::Result<()> = stream.write_all(line.as_bytes());
}

/// Ends when the other end is gone.
pub fn receive<T: DeserializeOwned>(stream: &UnixStream) -> impl Iterator<Item = T> {
    serde_json::Deserializer::from_reader(BufReader::new(stream)).into_iter().map_while(Result::ok)
}
