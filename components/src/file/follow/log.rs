//! One file that is followed, under whatever name it has now.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use squall_dataplane::{Context, Result, Spout, SpoutOutput};

use super::mark::{Identity, Mark, Tail, modified};
use crate::AckedPrefix;
use crate::file::RecordId;
use crate::format::{Decode, Place, Progress, Records};

/// How far a file is done with, and how to find it again.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// The name by which the pattern matched it, or the file that it was rotated from.
    pub name: PathBuf,
    /// What that name led to, if it is a link.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<PathBuf>,
    #[serde(flatten)]
    pub identity: Identity,
    /// Its last change that was seen while it had that name.
    pub modified: u64,
    #[serde(flatten)]
    pub mark: Mark,
    pub lines: u64,
}

impl Position {
    pub fn start_of(name: PathBuf, target: Option<PathBuf>, metadata: &Metadata) -> Self {
        let (identity, modified) = (Identity::of(metadata), modified(metadata));
        Self { name, target, identity, modified, mark: Mark::default(), lines: 0 }
    }

    /// Where the file was before any rotation.
    pub fn home(&self) -> &PathBuf {
        self.target.as_ref().unwrap_or(&self.name)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    /// The pattern matches it.
    Live,
    /// It has another name. Its writer may not know yet.
    Rotated,
    /// It has no name that can be found, or what it held is gone.
    Gone,
}

pub struct Log<F> {
    pub number: usize,
    /// As of the last save.
    pub position: Position,
    pub path: PathBuf,
    pub state: State,
    /// Its length and time of change when it was last looked at, and since when it is like that.
    pub seen: Option<(u64, u64)>,
    pub quiet_since: Instant,
    pub is_ready: bool,
    pub keeps_open: bool,
    pub prefix: AckedPrefix<Place>,
    records: Records<Tail, F>,
    label: String,
    has_started: bool,
}

impl<F: Decode> Log<F> {
    pub fn new(number: usize, position: Position, format: F, longest: usize, now: Instant) -> Self {
        let tail = Tail { file: None, mark: position.mark, ends: false, is_amiss: false };
        Self {
            number,
            path: position.home().clone(),
            state: State::Live,
            seen: None,
            quiet_since: now,
            is_ready: false,
            keeps_open: false,
            prefix: AckedPrefix::new(Place { offset: position.mark.offset, lines: position.lines }),
            records: Records::new(tail, format, longest),
            label: position.home().display().to_string(),
            has_started: false,
            position,
        }
    }

    pub fn tail(&mut self) -> &mut Tail {
        &mut self.records.lines.input
    }

    pub fn move_to(&mut self, path: PathBuf) {
        (self.label, self.path) = (path.display().to_string(), path);
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    /// Its file, unless that is closed and no longer where it was.
    pub fn file(&mut self) -> Result<Option<&File>> {
        let tail = &mut self.records.lines.input;
        if tail.file.is_none() && self.state != State::Gone {
            let open = || {
                let file = File::open(&self.path)?;
                let is_it = Identity::of(&file.metadata()?) == self.position.identity;
                io::Result::Ok(is_it.then_some(file))
            };
            tail.file = match open() {
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                file => file.with_context(|| format!("cannot read {}", self.label))?,
            };
        }
        Ok(tail.file.as_ref())
    }

    /// Lets go of the file and the buffer, unless it is among those that keep them.
    pub fn release(&mut self) {
        if !self.keeps_open && self.state != State::Gone && self.tail().file.take().is_some() {
            self.records.lines.shrink();
        }
    }

    /// Whether the file still holds what was read of it. If it cannot be had, nothing says otherwise.
    pub fn is_intact(&mut self) -> Result<bool> {
        let mark = self.tail().mark;
        let fits = self.file()?.map(|file| mark.fits(file)).transpose()?;
        Ok(fits != Some(false))
    }

    /// Prepares for calls of `next`. Returns false if the file has to be found first.
    pub fn begin_turn(&mut self) -> Result<bool> {
        if self.file()?.is_none() {
            return Ok(self.state == State::Gone);
        }
        if !self.has_started {
            let Position { mark, lines, .. } = self.position;
            if !self.is_intact()? {
                return Ok(false);
            }
            let mut last = [0];
            if let (Some(file), 1..) = (&self.tail().file, mark.offset) {
                file.read_exact_at(&mut last, mark.offset - 1)?;
                let ends = std::mem::replace(&mut self.tail().ends, true);
                self.tail().mark = Mark::default();
                self.records.reread_header(mark.offset).context(self.label.clone())?;
                (self.tail().mark, self.tail().ends) = (mark, ends);
            }
            self.records.lines.jump(Place { offset: mark.offset, lines }, last == *b"\r");
            self.has_started = true;
        }
        Ok(true)
    }

    /// Returns false if there is nothing to read now.
    #[inline]
    pub fn next<S>(&mut self, out: &mut SpoutOutput<S>) -> Result<bool>
    where
        S: Spout<Out = F::Out, Id = RecordId>,
    {
        let id = |start| RecordId { source: self.number, start };
        let progress = self.records.next_before(u64::MAX, &self.label, out, id)?;
        if let Progress::Record(start) = progress {
            self.prefix.emitted(start, start);
        }
        self.records.lines.place().into_iter().for_each(|place| self.prefix.skip_to(place));
        Ok(matches!(progress, Progress::Record(_) | Progress::Skipped))
    }

    /// Moves the position up to the records that are not acked. Returns whether it got there.
    pub fn advance_position(&mut self) -> Result<bool> {
        let Place { offset, lines } = self.prefix.position();
        if offset != self.position.mark.offset {
            let mark = self.file()?.map(|file| Mark::at(file, offset)).transpose()?.flatten();
            // Or the mark could be of what has been written over it.
            if let (Some(mark), true) = (mark, self.is_intact()?) {
                (self.position.mark, self.position.lines) = (mark, lines);
            }
            self.release();
        }
        Ok(offset == self.position.mark.offset)
    }

    /// For a log that is gone: a position that no file fits, so that a restore reports the loss.
    pub fn lost_position(&self) -> Position {
        let Place { offset, lines } = self.prefix.position();
        let (identity, mark) = (Identity::default(), Mark::of_no_file(offset));
        Position { identity, mark, lines, ..self.position.clone() }
    }
}
