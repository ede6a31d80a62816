use std::fmt::{self, Display};

use crate::{Result, Tuple, counted, tuple};

/// Why a tuple failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Failure {
    /// A component returned an error, panicked, or failed or dropped a handle.
    Error {
        /// The component's name.
        component: String,
        /// What went wrong.
        error: String,
    },
    /// The tree was not complete within the message timeout.
    Timeout,
    /// A worker or a link went away. This does not count against the record's tries.
    WorkerLost,
    /// An endless spout [rejected](crate::SpoutOutput::reject) it, and no dead letters are wired.
    Unreadable,
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Error { component, error } => write!(f, "{component}: {error}"),
            Self::Timeout => f.write_str("it timed out"),
            Self::WorkerLost => f.write_str("a worker was lost"),
            Self::Unreadable => f.write_str("it cannot be read"),
        }
    }
}

/// A record that failed every try, or that its spout could not read.
#[derive(Clone, Debug, PartialEq, Eq, Tuple, serde::Serialize)]
pub struct DeadLetter {
    /// Where it came from: what [`crate::Spout::origin`] says, or else the name of the component
    /// that emitted it.
    pub origin: String,
    /// The record for people to read, cut at 1,000 characters.
    pub text: String,
    /// The whole record. For a string, or input that could not be read, these are its own bytes.
    pub bytes: Vec<u8>,
    /// Why the last try failed.
    pub error: String,
    /// How often it was tried; 0 if it could not be read.
    pub tries: u32,
}

impl DeadLetter {
    pub(crate) const TEXT_CHARS: usize = 1000;

    pub(crate) fn new(
        origin: String,
        text: &str,
        bytes: Vec<u8>,
        error: String,
        tries: u32,
    ) -> Self {
        Self { origin, text: text.chars().take(Self::TEXT_CHARS).collect(), bytes, error, tries }
    }
}

impl<'a> DeadLetterRef<'a> {
    /// The record as the tuple that it was emitted as.
    pub fn record<T: Tuple>(self) -> Result<T::Ref<'a>> {
        tuple::decode::<T>(self.bytes)
    }
}

impl Display for DeadLetter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { origin, text, error, tries, .. } = self;
        match tries {
            0 => write!(f, "{origin}: {error}: {text}"),
            _ => {
                let tries = counted((*tries).into(), "time");
                write!(f, "{origin}: the record {text} failed {tries}: {error}")
            }
        }
    }
}
