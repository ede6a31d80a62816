//! Splits bytes into lines.

use std::io::{self, ErrorKind, Read};

use memchr::memchr2;
use serde::{Deserialize, Serialize};

const READ_BYTES: usize = 64 << 10;
const BOM: &[u8] = b"\xef\xbb\xbf";

/// A point between two lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    /// The bytes before it.
    pub offset: u64,
    /// The lines before it.
    pub lines: u64,
}

pub struct Line<'a> {
    pub start: Place,
    pub bytes: &'a [u8],
    pub flaw: Option<Flaw>,
}

pub enum Flaw {
    /// These are only its first bytes.
    TooLong,
    /// The input ended where the line had to go on.
    Unfinished,
}

/// The lines of an input, without its byte order mark. After an error such as `WouldBlock` it goes
/// on where it was.
pub struct Lines<R> {
    pub input: R,
    longest: usize,
    buffer: Vec<u8>,
    /// `buffer[start..end]` is unread.
    start: usize,
    end: usize,
    /// Where `start` is in the input.
    place: Place,
    search: Search,
    follows_cr: bool,
    is_skipping: bool,
}

/// How far the end of the first unread line has been looked for.
#[derive(Default)]
struct Search {
    searched: usize,
    /// The line ends that it has gone past, and where the last of them ended.
    breaks: u64,
    piece: usize,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R, longest: usize) -> Self {
        Self {
            input,
            longest,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            place: Place::default(),
            search: Search::default(),
            follows_cr: false,
            is_skipping: false,
        }
    }

    /// Forgets what is buffered, because the input now goes on from `place`.
    pub fn jump(&mut self, place: Place, follows_cr: bool) {
        (self.start, self.end, self.search) = (0, 0, Search::default());
        (self.place, self.follows_cr, self.is_skipping) = (place, follows_cr, false);
    }

    /// Passes over all up to the next line end, which is not counted.
    pub fn skip_rest_of_line(&mut self) {
        self.is_skipping = true;
    }

    /// Where the next line starts, unless the last one has yet to end.
    #[inline]
    pub fn place(&self) -> Option<Place> {
        (!self.is_skipping).then_some(self.place)
    }

    /// No line that is still to come starts before this offset.
    pub fn offset(&self) -> u64 {
        self.place.offset
    }

    /// Gives back the memory that holds nothing.
    pub fn shrink(&mut self) {
        self.buffer = self.buffer[self.start..self.end].to_vec();
        (self.start, self.end) = (0, self.buffer.len());
    }

    /// The next line, if it starts before the offset `limit`.
    ///
    /// `goes_on` is given each piece between line ends, with whether it continues another, and
    /// says whether the end after it is a part of the line.
    #[inline]
    pub fn next_before(
        &mut self,
        limit: u64,
        goes_on: impl Fn(&[u8], bool) -> bool,
    ) -> io::Result<Option<Line<'_>>> {
        let mut has_ended = false;
        loop {
            if self.start == self.end && !self.fill()? {
                return Ok(None);
            }
            if std::mem::take(&mut self.follows_cr) && self.buffer[self.start] == b'\n' {
                self.consume(1);
                continue;
            }
            if self.place.offset >= limit {
                return Ok(None);
            }

            let (first, unread) = (self.start, &self.buffer[self.start..self.end]);
            let Search { searched, breaks, piece } = self.search;
            let found = memchr2(b'\n', b'\r', &unread[searched..]).map(|it| it + searched);
            let length = found.unwrap_or(unread.len());
            let is_first = self.place.offset == 0;
            let mark = if is_first && unread.starts_with(BOM) { BOM.len() } else { 0 };
            let is_whole = length - mark <= self.longest;
            let may_grow = is_whole && !self.is_skipping;
            if may_grow && found.is_none() && !has_ended {
                self.search.searched = length;
                has_ended = !self.fill()?;
                continue;
            }
            let is_open = may_grow && goes_on(&unread[piece.max(mark)..length], piece > 0);
            if is_open && found.is_some() {
                let breaks = breaks + u64::from(!unread[..=length].ends_with(b"\r\n"));
                self.search = Search { searched: length + 1, breaks, piece: length + 1 };
                continue;
            }

            let start = self.place;
            self.follows_cr = unread.get(length) == Some(&b'\r');
            self.consume(length + usize::from(found.is_some()));
            let was_skipping =
                std::mem::replace(&mut self.is_skipping, found.is_none() && !has_ended);
            if !was_skipping && (found.is_some() || length > mark) {
                self.place.lines += breaks + 1;
                let bytes = &self.buffer[first + mark..][..self.longest.min(length - mark)];
                let flaw = if is_whole {
                    is_open.then_some(Flaw::Unfinished)
                } else {
                    Some(Flaw::TooLong)
                };
                return Ok(Some(Line { start, bytes, flaw }));
            }
        }
    }

    #[inline]
    fn consume(&mut self, bytes: usize) {
        self.start += bytes;
        self.place.offset += bytes as u64;
        self.search = Search::default();
    }

    /// Returns false at the end of the input.
    fn fill(&mut self) -> io::Result<bool> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        self.buffer.resize(self.buffer.len().max(self.end + READ_BYTES), 0);
        loop {
            match self.input.read(&mut self.buffer[self.end..][..READ_BYTES]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                read => return read.inspect(|read| self.end += read).map(|read| read > 0),
            }
        }
    }
}
