//! Carries frames between a peer and a socket of the `zeromq` crate.

use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;

use squall_dataplane::{Result, Wire, ensure};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::Notify;
use zeromq::Socket;

const READ_BYTES: usize = 64 << 10;
const GREETING_BYTES: u64 = 64;
const MOST_PARTS: usize = 8;

// The flags of a frame.
const MORE: u8 = 1;
const LONG: u8 = 2;
const COMMAND: u8 = 4;

const PONG: &[u8] = b"\x04\x05\x04PONG";

/// The private way to a socket.
pub struct Door(TempDir);

impl Door {
    pub async fn to(socket: &mut impl Socket) -> Result<Self> {
        let private = std::fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("squall-").permissions(private).tempdir()?;
        socket.bind(&format!("ipc://{}", folder.path().join("s").display())).await?;
        Ok(Self(folder))
    }

    pub async fn enter(&self) -> Result<UnixStream> {
        Ok(UnixStream::connect(self.0.path().join("s")).await?)
    }
}

/// Runs until the peer has gone. Its frames are cut to `longest` bytes, and `sent` hears of the
/// messages that were written to it.
pub async fn relay(
    peer: &mut dyn Wire,
    mut socket: UnixStream,
    longest: usize,
    sent: impl Fn(u64),
) -> Result {
    let ((from_peer, to_peer), (from_socket, to_socket)) = (tokio::io::split(peer), socket.split());
    let (pings, none) = (Notify::new(), Notify::new());
    let incoming = carry(from_peer, to_socket, Frames::new(longest as u64), [&pings, &none], drop);
    let outgoing = async {
        // What the peer sent before it went must still be read.
        if carry(from_socket, to_peer, Frames::new(u64::MAX), [&none, &pings], sent).await.is_err()
        {
            std::future::pending::<()>().await;
        }
        squall_dataplane::bail!("the peer is no ZeroMQ socket of the matching kind")
    };
    tokio::select! {
        biased;
        ended = incoming => ended,
        refused = outgoing => refused,
    }
}

/// Tells `heard` of heartbeats, and answers those that `to_answer` is told of.
async fn carry(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut frames: Frames,
    [heard, to_answer]: [&Notify; 2],
    count: impl Fn(u64),
) -> Result {
    let (mut input, mut output) = (vec![0; READ_BYTES], Vec::new());
    loop {
        let read = tokio::select! {
            read = from.read(&mut input) => read,
            () = to_answer.notified(), if frames.is_between_messages() => {
                to.write_all(PONG).await?;
                continue;
            }
        };
        let read = match read {
            Ok(0) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::ConnectionReset => return Ok(()),
            read => read?,
        };
        output.clear();
        let messages = frames.pass(&input[..read], &mut output);
        if std::mem::take(&mut frames.has_heartbeat) {
            heard.notify_one();
        }
        to.write_all(&output).await?;
        count(messages?);
    }
}

/// Follows ZMTP's framing: after the greeting, each frame is flags, a length and a body.
struct Frames {
    longest: u64,
    header: Vec<u8>,
    /// Of the frame at hand: its flags, the bytes left to pass on, and then those to leave out.
    flags: u8,
    to_pass: u64,
    to_drop: u64,
    parts: usize,
    /// The crate knows only the first command, READY. Later ones are heartbeats, and are left out.
    is_ready: bool,
    has_heartbeat: bool,
}

impl Frames {
    fn new(longest: u64) -> Self {
        Self {
            longest,
            header: Vec::new(),
            flags: COMMAND,
            to_pass: GREETING_BYTES,
            to_drop: 0,
            parts: 0,
            is_ready: false,
            has_heartbeat: false,
        }
    }

    fn is_between_messages(&self) -> bool {
        self.is_ready && self.to_pass == 0 && self.parts == 0
    }

    /// Returns the number of messages that end in `input`.
    fn pass(&mut self, mut input: &[u8], output: &mut Vec<u8>) -> Result<u64> {
        let mut messages = 0;
        while let Some(&byte) = input.first() {
            if self.to_pass > 0 {
                let (body, rest) = input.split_at(self.to_pass.min(input.len() as u64) as usize);
                output.extend_from_slice(body);
                (self.to_pass, input) = (self.to_pass - body.len() as u64, rest);
            } else if self.to_drop > 0 {
                let dropped = self.to_drop.min(input.len() as u64);
                (self.to_drop, input) = (self.to_drop - dropped, &input[dropped as usize..]);
                continue;
            } else {
                self.header.push(byte);
                input = &input[1..];
                if self.header.len() < if self.header[0] & LONG == 0 { 2 } else { 9 } {
                    continue;
                }
                self.begin_frame(output)?;
            }
            if self.to_pass == 0 && self.flags & (MORE | COMMAND) == 0 {
                (messages, self.parts) = (messages + 1, 0);
            }
        }
        Ok(messages)
    }

    fn begin_frame(&mut self, output: &mut Vec<u8>) -> Result {
        self.flags = self.header[0];
        self.parts += usize::from(self.flags & COMMAND == 0);
        ensure!(self.parts <= MOST_PARTS, "a message has more than {MOST_PARTS} parts");
        let length = self.header[1..].iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
        if self.flags & COMMAND != 0 && std::mem::replace(&mut self.is_ready, true) {
            (self.to_drop, self.has_heartbeat) = (length, true);
            self.header.clear();
            return Ok(());
        }
        // A short frame is never cut, so the handshake passes whatever the limit is.
        self.to_pass = length.min(self.longest.max(u8::MAX.into()));
        self.to_drop = length - self.to_pass;
        output.push(self.flags);
        output.extend_from_slice(&self.to_pass.to_be_bytes()[9 - self.header.len()..]);
        self.header.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn long(flags: u8, length: usize) -> Vec<u8> {
        [&[flags | LONG][..], &(length as u64).to_be_bytes(), &vec![7; length]].concat()
    }

    #[test]
    fn frames_are_cut_and_counted_however_they_arrive() {
        let stream = |length| {
            let (command, empty, two_parts) = ([COMMAND, 1, 9], [0, 0], [MORE, 1, 1, 0, 1, 2]);
            [&[0xff; 64][..], &command, &empty, &long(0, length), &two_parts].concat()
        };
        for chunk in [1, 2, 7, 64, 5000] {
            let (mut frames, mut output) = (Frames::new(300), Vec::new());
            let counts = stream(1000)
                .chunks(chunk)
                .map(|it| frames.pass(it, &mut output).unwrap())
                .sum::<u64>();
            assert_eq!((counts, output), (3, stream(300)));
        }
    }

    #[test]
    fn endless_parts_are_refused() {
        let stream = [vec![0xff; 64], [MORE, 0].repeat(MOST_PARTS + 1)].concat();
        let error = Frames::new(300).pass(&stream, &mut Vec::new()).unwrap_err();
        assert_eq!(error.to_string(), "a message has more than 8 parts");
    }
}
