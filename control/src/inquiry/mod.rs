//! Asking a live worker for something, and getting its answer.
//!
//! Nimbus puts an [`Inquiry`] to each worker's supervisor, which passes it on unread to a socket in
//! the worker's private directory: one line of JSON goes in, and one answer comes out. Answers may
//! be large and are of no use later, so ZooKeeper has no part in it. Whoever hangs up along the way
//! cancels the inquiry.

mod answering;
#[cfg(feature = "web")]
mod contact;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::answering::{Answerer, Asker, serve};
#[cfg(feature = "web")]
pub use self::contact::Contact;
#[cfg(feature = "web")]
pub(crate) use self::contact::Tunnel;
use crate::logging::Levels;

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
pub(crate) struct Answer<T> {
    /// What was asked for, or why it cannot be had.
    pub outcome: Result<T, String>,
}
