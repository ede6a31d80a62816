//! Messages as bytes. In either format a message is read into, and written from, a [`Value`].

mod json;
mod msgpack;

use serde::Deserialize;
use squall_dataplane::{Error, Result};

use crate::{Value, Values};

/// The format of the messages between a worker and a script.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Serializer {
    /// JSON, with a line `end` after each message.
    Json,
    /// MessagePack values back to back. It can hold bytes, and keys that are not text.
    Msgpack,
}

/// How far the search for a message's end has got, so that a long one is gone through just once.
#[derive(Default)]
pub(super) struct Scan {
    position: usize,
    /// In MessagePack, how many values are still to come after the one at `position`.
    further: usize,
}

impl Serializer {
    /// Appends a message, or else nothing.
    pub(super) fn write(self, message: Value, bytes: &mut Vec<u8>) -> Result {
        let before = bytes.len();
        let written = match self {
            Self::Json => json::write(message, bytes),
            Self::Msgpack => msgpack::write(message, bytes),
        };
        written.inspect_err(|_| bytes.truncate(before))
    }

    /// Refuses what is only in our dialect of the format.
    pub(super) fn check_standard(self, value: Value) -> Result {
        match self {
            Self::Json => value.check_standard_json(),
            Self::Msgpack => Ok(()),
        }
    }

    /// The first message and the bytes that it takes up, once it is whole. Its start is checked at
    /// once: after stray output, the end may never come.
    pub(super) fn frame<'a>(
        self,
        bytes: &'a [u8],
        scan: &mut Scan,
    ) -> Result<Option<(&'a [u8], usize)>> {
        match self {
            Self::Json => json::frame(bytes, scan),
            Self::Msgpack => msgpack::frame(bytes, scan),
        }
    }

    /// Reads a message as a map. If a part cannot be read, such as a string with half a character,
    /// that part becomes text for people, and the reason is returned.
    pub(super) fn read(self, frame: &[u8], message: &mut Values) -> Result<Option<Error>> {
        message.clear();
        let Err(flaw) = self.push(frame, message) else { return Ok(None) };
        let entries = match self {
            Self::Json => json::entries(frame),
            Self::Msgpack => msgpack::entries(frame),
        };
        let Some(entries) = entries else { return Err(flaw) };
        message.clear();
        message.push_map(|map| {
            for (key, part) in entries {
                map.push(key);
                let mut value = Values::new();
                match self.push(part, &mut value) {
                    Ok(()) => map.extend(value.view().iter()),
                    Err(_) => map.push(&*String::from_utf8_lossy(part)),
                }
            }
        });
        Ok(Some(flaw))
    }

    fn push(self, bytes: &[u8], values: &mut Values) -> Result {
        match self {
            Self::Json => values.push_json(bytes),
            Self::Msgpack => msgpack::push(bytes, values),
        }
    }
}

#[cfg(test)]
mod tests;
