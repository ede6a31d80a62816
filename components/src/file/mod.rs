mod lines;
mod pipe;

use std::cell::OnceCell;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use squall_dataplane::{Context, Next, Result, Spout, SpoutOutput, Task, bail};

use lines::{Line, Lines};
use pipe::Pipe;

const STANDARD_INPUT: &str = "-";

/// Emits each line of a UTF-8 file, tracked and replayed until it is acked.
///
/// A line ends with LF, CRLF, CR or the file, and a byte order mark is left out. Tasks share a
/// regular file by byte ranges, while a pipe or standard input is read by the first alone. A line
/// that is not UTF-8, or is over the size limit, goes to the dead letters or else stops the run.
pub struct FileSpout {
    path: PathBuf,
    lines: Lines<Box<dyn Read + Send>>,
    is_regular: bool,
    /// This task has the lines that start in this range of bytes.
    start: u64,
    end: u64,
    lines_read: u64,
    /// Counted only if a line has to be named.
    lines_before: OnceCell<u64>,
}

impl FileSpout {
    /// Reads this file, or standard input for `-`.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self {
            path: path.as_ref().into(),
            lines: Lines::new(Box::new(io::empty()), 0, 0),
            is_regular: false,
            start: 0,
            end: u64::MAX,
            lines_read: 0,
            lines_before: OnceCell::new(),
        }
    }

    fn open_share(&mut self, task: &Task) -> io::Result<()> {
        let (index, tasks) = (task.index() as u64, task.peers().len() as u64);
        let (path, limit) = (self.path.clone(), task.max_tuple_bytes());
        let metadata = (path != Path::new(STANDARD_INPUT)).then(|| path.metadata()).transpose()?;
        match metadata {
            Some(metadata) if metadata.is_file() => {
                let boundary = |index: u64| metadata.len() / tasks * index;
                (self.is_regular, self.start) = (true, boundary(index));
                if index + 1 < tasks {
                    self.end = boundary(index + 1);
                }
                let mut file = File::open(path)?;
                let position = file.seek(SeekFrom::Start(self.start.saturating_sub(1)))?;
                self.lines = Lines::new(Box::new(file), position, limit);
                if self.start > 0 {
                    self.lines.skip_rest_of_line();
                }
            }
            _ if index > 0 => {}
            // Opening a named pipe waits for its writer, so that too is left to the thread.
            Some(_) => {
                self.lines = Lines::new(Pipe::spawn(|| File::open(path), task.waker())?, 0, limit)
            }
            None => {
                self.lines = Lines::new(Pipe::spawn(|| Ok(io::stdin()), task.waker())?, 0, limit)
            }
        }
        Ok(())
    }

    fn count_lines_before(&self) -> io::Result<u64> {
        let mut count = 0;
        if self.start > 0 {
            let mut lines = Lines::new(File::open(&self.path)?, 0, 0);
            while lines.next_before(self.start)?.is_some() {
                count += 1;
            }
        }
        Ok(count)
    }
}

impl Spout for FileSpout {
    type Out = String;
    /// The line's number among this task's, from 1.
    type Id = u64;

    fn open(&mut self, task: &Task) -> Result {
        self.open_share(task).with_context(|| format!("cannot read {}", name(&self.path)))
    }

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let Line { bytes, is_whole } = match self.lines.next_before(self.end) {
            Ok(Some(line)) => line,
            Ok(None) => return Ok(Next::End),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Next::Idle),
            Err(error) => bail!("cannot read {}: {error}", name(&self.path)),
        };
        self.lines_read += 1;
        // Its other lines could pass for UTF-8, with a NUL after each letter.
        if let (0, 1, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) = (self.start, self.lines_read, bytes) {
            bail!("{}:1: the file is UTF-16; save it as UTF-8", name(&self.path));
        }
        match str::from_utf8(bytes) {
            _ if !is_whole => {
                let (limit, key) =
                    (out.task().max_tuple_bytes(), squall_dataplane::keys::MAX_TUPLE_BYTES);
                let error = format!("the line is over the limit of {limit} bytes ({key})");
                out.reject(self.lines_read, bytes, error);
            }
            Ok(line) => out.emit(self.lines_read, line),
            Err(error) => {
                let error = format!("the line is not UTF-8 at byte {}", error.valid_up_to() + 1);
                out.reject(self.lines_read, bytes, error);
            }
        }
        Ok(Next::More)
    }

    fn origin(&self, line: &u64) -> Option<String> {
        if self.lines_before.get().is_none() {
            self.lines_before.set(self.count_lines_before().ok()?).ok()?;
        }
        Some(format!("{}:{}", name(&self.path), self.lines_before.get()? + line))
    }

    fn is_finite(&self) -> bool {
        self.is_regular
    }
}

fn name(path: &Path) -> String {
    if path == Path::new(STANDARD_INPUT) {
        "standard input".into()
    } else {
        path.display().to_string()
    }
}
