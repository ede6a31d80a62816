//! A child's standard input and output, with their buffers. Neither ever waits.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::process::{ChildStdin, ChildStdout};

use squall_dataplane::Result;

use crate::multilang::Serializer;
use crate::multilang::wire::Scan;

pub const READ_BYTES: usize = 64 << 10;

pub struct ToChild {
    pipe: Option<ChildStdin>,
    /// Messages are added here.
    pub queue: Vec<u8>,
    /// How much of `queue` has gone since it was last compacted.
    sent: usize,
    is_full: bool,
}

impl ToChild {
    pub fn new(pipe: ChildStdin) -> Self {
        Self { pipe: Some(pipe), queue: Vec::new(), sent: 0, is_full: false }
    }

    pub fn unsent_bytes(&self) -> usize {
        self.queue.len() - self.sent
    }

    /// Writes as much as the pipe takes. Returns whether the child has made room in a full one.
    pub fn flush(&mut self) -> bool {
        let Some(pipe) = self.pipe.as_mut().filter(|_| self.sent < self.queue.len()) else {
            return false;
        };
        let written = pipe.write(&self.queue[self.sent..]);
        let has_made_room = self.is_full && written.is_ok();
        match written {
            Ok(bytes) => self.sent += bytes,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // It has closed its input. Its output, or its silence, will tell why.
            Err(_) => self.sent = self.queue.len(),
        }
        self.is_full = self.sent < self.queue.len();
        if 2 * self.sent >= self.queue.len() {
            self.queue.drain(..self.sent);
            self.sent = 0;
        }
        has_made_room
    }

    pub fn full_pipe(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().filter(|_| self.is_full).map(AsFd::as_fd)
    }

    pub fn close(&mut self) {
        self.flush();
        self.pipe = None;
    }
}

pub struct FromChild {
    pub pipe: ChildStdout,
    /// Filled up to `end`: the last message starts at `last`, and the next at `next`.
    buffer: Vec<u8>,
    last: usize,
    next: usize,
    end: usize,
    scan: Scan,
    wants_more: bool,
}

impl FromChild {
    pub fn new(pipe: ChildStdout) -> Self {
        let (buffer, scan) = Default::default();
        Self { pipe, buffer, last: 0, next: 0, end: 0, scan, wants_more: true }
    }

    /// Whether no whole message is left. Only then is more read, so that the pipe holds it back.
    pub fn wants_more(&self) -> bool {
        self.wants_more
    }

    /// Whether the last read came nowhere near emptying a full pipe.
    pub fn is_slack(&self) -> bool {
        self.wants_more && self.end < READ_BYTES / 2
    }

    pub fn read(&mut self) -> io::Result<usize> {
        if self.next > 0 {
            self.buffer.copy_within(self.next..self.end, 0);
            (self.last, self.next, self.end) = (0, 0, self.end - self.next);
        }
        self.buffer.resize(self.buffer.len().max(self.end + READ_BYTES), 0);
        let bytes = self.pipe.read(&mut self.buffer[self.end..])?;
        (self.end, self.wants_more) = (self.end + bytes, bytes == 0);
        Ok(bytes)
    }

    pub fn take_message(&mut self, serializer: Serializer) -> Result<Option<&[u8]>> {
        self.last = self.next;
        let found = serializer.frame(&self.buffer[self.next..self.end], &mut self.scan)?;
        self.wants_more = found.is_none();
        if let Some((_, length)) = found {
            (self.next, self.scan) = (self.next + length, Scan::default());
        }
        Ok(found.map(|(message, _)| message))
    }

    pub fn take_line(&mut self) -> Option<&[u8]> {
        let (start, length) = (self.next, memchr::memchr(b'\n', self.unread()));
        self.wants_more |= length.is_none();
        self.next += length? + 1;
        Some(&self.buffer[start..self.next - 1])
    }

    pub fn put_back_message(&mut self) {
        self.next = self.last;
    }

    pub fn discard(&mut self) {
        (self.next, self.wants_more) = (self.end, true);
    }

    pub fn last_message(&self) -> &[u8] {
        &self.buffer[self.last..self.next]
    }

    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.next..self.end]
    }
}
