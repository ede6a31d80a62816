//! Reads files from start to end, shared among the tasks.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::mem;
use std::path::{Path, PathBuf};

use squall_dataplane::{Context, Next, Result, Spout, SpoutOutput, State, Supply, Task};

use super::parts::{Dealer, Input, Part, Parts};
use super::pattern::Pattern;
use super::pipe::Pipe;
use super::{RecordId, STANDARD_STREAM};
use crate::format::{Decode, Lines, Place, Progress, Records};

pub struct Once<F> {
    /// Where the files' names start.
    base: PathBuf,
    parts: Parts,
    current: usize,
    /// Whether the engine knows of the current part's file.
    is_reported: bool,
    /// The current part's file, in messages.
    name: String,
    records: Records<Box<dyn Read + Send>, F>,
    format: F,
    /// By file and offset. They are counted only if a line has to be named.
    lines_before: RefCell<BTreeMap<(usize, u64), u64>>,
}

impl<F: Decode> Once<F> {
    pub fn of_files(pattern: Pattern, format: F, task: &Task) -> Result<Self> {
        let dealer = Dealer::new(task, format.is_line_by_line());
        let parts = dealer.find(&pattern, task.is_checkpointed())?;
        let mut this =
            Self { base: pattern.base, parts, ..Self::new(Box::new(io::empty()), format, task) };
        this.open_part()?;
        Ok(this)
    }

    /// Standard input, or a named pipe. The first task reads it alone.
    pub fn of_pipe(path: &Path, format: F, task: &Task) -> Result<Self> {
        if task.index() > 0 {
            return Ok(Self::new(Box::new(io::empty()), format, task));
        }
        let (input, name): (_, String) = if path == Path::new(STANDARD_STREAM) {
            (Pipe::spawn(|| Ok(io::stdin()), task.waker())?, "standard input".into())
        } else {
            // Opening a named pipe waits for its writer, so that too is left to the thread.
            let pipe = path.to_owned();
            (Pipe::spawn(|| File::open(pipe), task.waker())?, path.display().to_string())
        };
        let list = vec![Part { file: 0, start: 0, end: u64::MAX }];
        let parts = Parts { files: vec![Input::default()], list };
        Ok(Self { base: PathBuf::from(&name), parts, name, ..Self::new(input, format, task) })
    }

    fn new(input: Box<dyn Read + Send>, format: F, task: &Task) -> Self {
        Self {
            base: PathBuf::new(),
            parts: Parts::default(),
            current: 0,
            is_reported: false,
            name: String::new(),
            records: Records::new(input, format.clone(), task.max_tuple_bytes()),
            format,
            lines_before: RefCell::default(),
        }
    }

    fn path(&self, file: usize) -> PathBuf {
        self.parts.files[file].path(&self.base)
    }

    fn open_part(&mut self) -> Result {
        let Some(&Part { file, start, .. }) = self.parts.list.get(self.current) else {
            return Ok(());
        };
        let path = self.path(file);
        (self.name, self.records.format) = (path.display().to_string(), self.format.clone());
        let mut open = || {
            if start > 0 && self.format.awaits_header() {
                seek(&mut self.records.lines, &path, 0)?;
                self.records.reread_header(start)?;
            }
            Result::<_>::Ok(seek(&mut self.records.lines, &path, start)?)
        };
        open().with_context(|| format!("cannot read {}", path.display()))
    }

    /// The parts are kept apart from the progress, so that they are written only once.
    pub fn state(&mut self, state: &mut State) -> Result {
        let (mut own, mut all) = ((self.current, self.records.lines.offset()), Vec::new());
        state.spread("progress", &mut own, |saved| {
            all = saved;
            Ok((0, 0))
        })?;
        let dealer = Dealer::new(state.task(), self.format.is_line_by_line());
        state.spread("parts", &mut self.parts, |mut left| {
            for (parts, &(current, offset)) in left.iter_mut().zip(&all) {
                parts.list.drain(..current);
                parts.list.iter_mut().take(1).for_each(|it| it.start = it.start.max(offset));
            }
            let is_rescaled = left.len() as u64 != dealer.tasks;
            Ok(if is_rescaled {
                dealer.deal_again(left)
            } else {
                left.swap_remove(dealer.index as usize)
            })
        })?;
        if all.is_empty() {
            return Ok(());
        }
        self.parts.files.iter().try_for_each(|input| input.check_is_unchanged(&self.base))?;
        self.open_part()
    }

    #[inline]
    pub fn next<S>(&mut self, out: &mut SpoutOutput<S>) -> Result<Next>
    where
        S: Spout<Out = F::Out, Id = RecordId>,
    {
        let Some(&part) = self.parts.list.get(self.current) else { return Ok(Next::End) };
        if !mem::replace(&mut self.is_reported, true) {
            self.report(part.file, out);
        }
        out.read_from(part.file as u32);
        let id = |start| RecordId { source: self.current, start };
        match self.records.next_before(part.end, &self.name, out, id)? {
            Progress::Record(_) | Progress::Skipped => {}
            Progress::Waiting => return Ok(Next::Idle),
            Progress::Ended => {
                self.current += 1;
                if let Some(next) =
                    self.parts.list.get(self.current).filter(|it| it.file != part.file)
                {
                    self.report(next.file, out);
                    out.report_partition(part.file as u32, Supply::Ended);
                }
                self.open_part()?;
            }
        }
        Ok(Next::More)
    }

    /// The last file holds time back for all that are unread, any of which may begin earlier.
    fn report<S: Spout>(&self, file: usize, out: &mut SpoutOutput<S>) {
        for file in self.parts.list.last().map(|last| last.file).into_iter().chain([file]) {
            out.report_partition(file as u32, Supply::Behind);
        }
    }

    pub fn origin(&self, id: &RecordId) -> Option<String> {
        let part = &self.parts.list[id.source];
        let line = self.count_lines_before(part).ok()? + id.start.lines + 1;
        Some(format!("{}:{line}", self.path(part.file).display()))
    }

    /// Goes on from the nearest count that it has, so that many bad lines take one pass.
    fn count_lines_before(&self, &Part { file, start, .. }: &Part) -> io::Result<u64> {
        let mut known = self.lines_before.borrow_mut();
        let nearest = known.range((file, 0)..=(file, start)).next_back();
        let (from, mut count) = nearest.map_or((0, 0), |(&(_, from), &count)| (from, count));
        if from < start {
            let mut lines = Lines::new(Box::new(io::empty()) as _, 0);
            seek(&mut lines, &self.path(file), from)?;
            while lines.next_before(start, |_, _| false)?.is_some() {
                count += 1;
            }
            known.insert((file, start), count);
        }
        Ok(count)
    }
}

/// Goes to the first line that starts at `start` or later, and counts lines from there.
fn seek(lines: &mut Lines<Box<dyn Read + Send>>, path: &Path, start: u64) -> io::Result<()> {
    let mut file = File::open(path)?;
    let offset = file.seek(SeekFrom::Start(start.saturating_sub(1)))?;
    lines.input = Box::new(file);
    lines.jump(Place { offset, lines: 0 }, false);
    if start > 0 {
        lines.skip_rest_of_line();
    }
    Ok(())
}
