//! Reads files from start to end, shared among the tasks.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use squall_dataplane::{Context, Next, Result, Spout, SpoutOutput, Task};
use xxhash_rust::xxh3::xxh3_64;

use super::pattern::Pattern;
use super::pipe::Pipe;
use super::{RecordId, STANDARD_STREAM};
use crate::format::{Decode, Lines, Place, Progress, Records};

/// Tasks take a file's blocks in turn. Their size is fixed, so that tasks agree on them even if
/// the file grows.
const BLOCK_BYTES: u64 = 1_000_000;

/// The lines of a file that start in a range of bytes.
struct Part {
    file: usize,
    start: u64,
    end: u64,
}

pub struct Once<F> {
    /// Each with its name in messages.
    files: Vec<(PathBuf, String)>,
    parts: Vec<Part>,
    current: usize,
    records: Records<Box<dyn Read + Send>, F>,
    format: F,
    /// By file and offset. They are counted only if a line has to be named.
    lines_before: RefCell<BTreeMap<(usize, u64), u64>>,
}

impl<F: Decode> Once<F> {
    pub fn of_files(pattern: &Pattern, format: F, task: &Task) -> Result<Self> {
        let mut this = Self::new(Box::new(io::empty()), format, task);
        let (index, tasks) = (task.index() as u64, task.peers().len() as u64);
        for (file, path) in pattern.some_files()?.into_iter().enumerate() {
            let name = path.display().to_string();
            let length = path.metadata().with_context(|| format!("cannot read {name}"))?.len();
            // By its name and not its number, in case the tasks have found different files.
            let own_name = path.strip_prefix(&pattern.base).unwrap_or(&path).as_os_str();
            let first_task =
                if own_name.is_empty() { 0 } else { xxh3_64(own_name.as_encoded_bytes()) % tasks };
            let is_split = tasks > 1 && this.format.is_line_by_line();
            let block = if is_split { BLOCK_BYTES } else { u64::MAX };
            let blocks = (0..=length / block).filter(|it| (first_task + it) % tasks == index);
            this.parts.extend(blocks.map(|it| Part {
                file,
                start: it * block,
                end: (it + 1) * block,
            }));
            this.files.push((path, name));
        }
        this.open_part()?;
        Ok(this)
    }

    /// Standard input, or a named pipe. The first task reads it alone.
    pub fn of_pipe(path: &Path, format: F, task: &Task) -> Result<Self> {
        if task.index() > 0 {
            return Ok(Self::new(Box::new(io::empty()), format, task));
        }
        let (input, name) = if path == Path::new(STANDARD_STREAM) {
            (Pipe::spawn(|| Ok(io::stdin()), task.waker())?, "standard input".into())
        } else {
            // Opening a named pipe waits for its writer, so that too is left to the thread.
            let pipe = path.to_owned();
            (Pipe::spawn(|| File::open(pipe), task.waker())?, path.display().to_string())
        };
        let parts = vec![Part { file: 0, start: 0, end: u64::MAX }];
        Ok(Self { files: vec![(path.into(), name)], parts, ..Self::new(input, format, task) })
    }

    fn new(input: Box<dyn Read + Send>, format: F, task: &Task) -> Self {
        Self {
            files: Vec::new(),
            parts: Vec::new(),
            current: 0,
            records: Records::new(input, format.clone(), task.max_tuple_bytes()),
            format,
            lines_before: RefCell::default(),
        }
    }

    fn open_part(&mut self) -> Result {
        let Some(part) = self.parts.get(self.current) else { return Ok(()) };
        let (path, name) = &self.files[part.file];
        self.records.format = self.format.clone();
        seek(&mut self.records.lines, path, part.start)
            .with_context(|| format!("cannot read {name}"))
    }

    #[inline]
    pub fn next<S>(&mut self, out: &mut SpoutOutput<S>) -> Result<Next>
    where
        S: Spout<Out = F::Out, Id = RecordId>,
    {
        let Some(part) = self.parts.get(self.current) else { return Ok(Next::End) };
        let id = |start| RecordId { source: self.current, start };
        match self.records.next_before(part.end, &self.files[part.file].1, out, id)? {
            Progress::Record(_) | Progress::Skipped => {}
            Progress::Waiting => return Ok(Next::Idle),
            Progress::Ended => {
                self.current += 1;
                self.open_part()?;
            }
        }
        Ok(Next::More)
    }

    pub fn origin(&self, id: &RecordId) -> Option<String> {
        let part = &self.parts[id.source];
        let line = self.count_lines_before(part).ok()? + id.start.lines + 1;
        Some(format!("{}:{line}", self.files[part.file].1))
    }

    /// Goes on from the nearest count that it has, so that many bad lines take one pass.
    fn count_lines_before(&self, &Part { file, start, .. }: &Part) -> io::Result<u64> {
        let mut known = self.lines_before.borrow_mut();
        let nearest = known.range((file, 0)..=(file, start)).next_back();
        let (from, mut count) = nearest.map_or((0, 0), |(&(_, from), &count)| (from, count));
        if from < start {
            let mut lines = Lines::new(Box::new(io::empty()) as _, 0);
            seek(&mut lines, &self.files[file].0, from)?;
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
