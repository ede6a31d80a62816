use std::io::{self, ErrorKind, Read};

use memchr::memchr2;

const READ_BYTES: usize = 64 << 10;
const BOM: &[u8] = b"\xef\xbb\xbf";

pub struct Line<'a> {
    pub bytes: &'a [u8],
    /// False if these are only the first bytes of a line that is too long.
    pub is_whole: bool,
}

/// Splits input into lines, without its byte order mark. After an error such as `WouldBlock` it
/// goes on where it was.
pub struct Lines<R> {
    input: R,
    longest: usize,
    buffer: Vec<u8>,
    /// `buffer[start..end]` is unread, and its first `searched` bytes hold no line end.
    start: usize,
    end: usize,
    searched: usize,
    /// Where `start` is in the input.
    position: u64,
    follows_cr: bool,
    is_skipping: bool,
    has_ended: bool,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R, position: u64, longest: usize) -> Self {
        Self {
            input,
            longest,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            searched: 0,
            position,
            follows_cr: false,
            is_skipping: false,
            has_ended: false,
        }
    }

    pub fn skip_rest_of_line(&mut self) {
        self.is_skipping = true;
    }

    /// The next line, if it starts before `position`.
    pub fn next_before(&mut self, position: u64) -> io::Result<Option<Line<'_>>> {
        loop {
            if self.start == self.end && !self.fill()? {
                return Ok(None);
            }
            if std::mem::take(&mut self.follows_cr) && self.buffer[self.start] == b'\n' {
                self.consume(1);
                continue;
            }
            if self.position >= position {
                return Ok(None);
            }

            let (start, unread) = (self.start, &self.buffer[self.start..self.end]);
            let found =
                memchr2(b'\n', b'\r', &unread[self.searched..]).map(|it| it + self.searched);
            let length = found.unwrap_or(unread.len());
            let mark = if self.position == 0 && unread.starts_with(BOM) { BOM.len() } else { 0 };
            let is_whole = length - mark <= self.longest;
            if found.is_none() && !self.is_skipping && is_whole && !self.has_ended {
                self.searched = length;
                self.fill()?;
                continue;
            }
            self.follows_cr = unread.get(length) == Some(&b'\r');
            self.consume(length + usize::from(found.is_some()));
            let is_line = found.is_some() || length > mark;
            if !std::mem::replace(&mut self.is_skipping, found.is_none()) && is_line {
                let bytes = &self.buffer[start + mark..][..self.longest.min(length - mark)];
                return Ok(Some(Line { bytes, is_whole }));
            }
        }
    }

    fn consume(&mut self, bytes: usize) {
        self.start += bytes;
        self.position += bytes as u64;
        self.searched = 0;
    }

    /// Returns false at the end of the input.
    fn fill(&mut self) -> io::Result<bool> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        self.buffer.resize(self.buffer.len().max(self.end + READ_BYTES), 0);
        while !self.has_ended {
            match self.input.read(&mut self.buffer[self.end..]) {
                Ok(0) => self.has_ended = true,
                Ok(read) => {
                    self.end += read;
                    break;
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(!self.has_ended)
    }
}
