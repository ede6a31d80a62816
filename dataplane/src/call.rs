//! What passes between a server of calls and the spout task that takes them.
//!
//! The two share a byte stream. The server sends each call as a [`Frame`] with a number of its
//! choice, and gets exactly one frame with that number back, in any order.

use std::time::Duration;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use crate::{Result, Settings};

/// The topology's setting `drpc.function.SPOUT` names the function whose calls that spout takes.
pub const FUNCTION_PREFIX: &str = "drpc.function.";
/// How long a call may take.
pub const TIMEOUT: &str = "drpc.request.timeout.secs";
/// How many calls one task may have open.
pub const QUEUE_SIZE: &str = "drpc.queue.size";

/// The most that [`TIMEOUT`] can be.
pub const LONGEST_TIMEOUT: Duration = Duration::from_secs(2_000_000);

/// The body's length, the number and the status.
const HEADER_BYTES: usize = 4 + 8 + 1;

/// What a spout task promises and asks of its server.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Terms {
    /// Every call is answered within this time.
    pub timeout: Duration,
    /// No more calls than this may be open.
    pub queue_size: usize,
}

impl Terms {
    /// Reads a spout's settings.
    pub fn read(settings: &Settings) -> Result<Self> {
        let tuning = crate::settings::Tuning::read(settings)?;
        let seconds = settings.get(TIMEOUT)?.unwrap_or(tuning.message_timeout.as_secs_f64());
        let fits = (0.001..=LONGEST_TIMEOUT.as_secs_f64()).contains(&seconds);
        ensure!(fits, "the setting {TIMEOUT} is 0.001 to 2000000 seconds, not {seconds}");
        let queue_size = settings.get(QUEUE_SIZE)?.unwrap_or(1024);
        let fits = (1..=65536).contains(&queue_size);
        ensure!(fits, "the setting {QUEUE_SIZE} is 1 to 65536, not {queue_size}");
        Ok(Self { timeout: Duration::from_secs_f64(seconds), queue_size })
    }
}

/// What a frame's body is. With any but `Ok`, it says what went wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    /// A call's arguments, or its result.
    Ok,
    /// The arguments do not fit, or a bolt failed.
    Failed,
    /// No result came in time.
    TimedOut,
    /// It is not the call's fault, and may be tried again.
    Unavailable,
}

/// A call, or its answer.
#[allow(missing_docs)]
pub struct Frame<'a> {
    pub number: u64,
    pub status: Status,
    pub body: &'a [u8],
}

impl Frame<'_> {
    /// Appends it to a stream's bytes.
    pub fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend((self.body.len() as u32).to_le_bytes());
        bytes.extend(self.number.to_le_bytes());
        bytes.push(self.status as u8);
        bytes.extend(self.body);
    }

    /// Takes every whole frame off the front of a stream's bytes.
    pub fn drain(bytes: &mut Vec<u8>, mut each: impl FnMut(Frame)) -> Result {
        let mut rest = &bytes[..];
        while let Some((header, after)) = rest.split_first_chunk::<HEADER_BYTES>()
            && let [a, b, c, d, number @ .., status] = *header
            && let Some((body, after)) =
                after.split_at_checked(u32::from_le_bytes([a, b, c, d]) as _)
        {
            let all = [Status::Ok, Status::Failed, Status::TimedOut, Status::Unavailable];
            let status = *all.get(usize::from(status)).context("a call has an unknown status")?;
            each(Frame { number: u64::from_le_bytes(number), status, body });
            rest = after;
        }
        bytes.drain(..bytes.len() - rest.len());
        Ok(())
    }
}
