//! Workers' logs: `<topology-id>-<port>.log`, and the same with `.1` for the part before.
//!
//! An offset counts all bytes that a log has ever taken, so that a reader can follow it through a
//! rotation. Each file but the first begins with a line that gives its own offset.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::api::LogPiece;
use crate::disk;
use crate::nodes::WorkerId;
use crate::text::escape;

/// Opens each life of a worker in its log.
const BEGINNING: &str = "--- worker starts ---\n";
const CONTINUATION: &str = "--- continued from byte ";
const PIECE_BYTES: u64 = 256 << 10;
const LAST_WORDS_BYTES: u64 = 2000;
/// Log files that are kept of workers that are gone.
const OLD_FILES_KEPT: usize = 16;

/// All logs of one host.
pub struct Logs {
    directory: PathBuf,
    limit: u64,
}

impl Logs {
    pub fn open(directory: PathBuf, limit: u64) -> Result<Self> {
        disk::private_directory(&directory)?;
        Ok(Self { directory, limit })
    }

    pub fn of(&self, topology: &str, port: u16) -> Log {
        let path = self.directory.join(format!("{}-{port}.log", escape(topology)));
        Log { path, file_limit: self.limit / 2 }
    }

    /// Removes all but the newest of the logs that do not belong to `workers`.
    pub fn prune<'a>(&self, workers: impl Iterator<Item = &'a WorkerId>) {
        let current: BTreeSet<_> =
            workers.flat_map(|id| self.of(&id.topology, id.port).paths()).collect();
        let all = disk::entries(&self.directory).map(|(_, path)| path);
        let mut old: Vec<_> = all.filter(|path| !current.contains(path)).collect();
        if old.len() > OLD_FILES_KEPT {
            old.sort_by_cached_key(|path| {
                std::cmp::Reverse(fs::metadata(path).and_then(|file| file.modified()).ok())
            });
            old[OLD_FILES_KEPT..].iter().for_each(|path| disk::discard(path));
        }
    }
}

/// The log of one worker.
#[derive(Serialize, Deserialize)]
pub struct Log {
    path: PathBuf,
    /// The size of each of its two files.
    file_limit: u64,
}

impl Log {
    /// The older file, and the current one.
    fn paths(&self) -> [PathBuf; 2] {
        [self.path.with_extension("log.1"), self.path.clone()]
    }

    /// Writes down one life of a worker. What a full disk refuses is dropped, so that the worker
    /// never waits for it.
    pub fn record(&self, output: impl Read) -> io::Result<()> {
        let mut output = BufReader::with_capacity(1 << 16, BEGINNING.as_bytes().chain(output));
        loop {
            let bytes = output.fill_buf()?;
            if bytes.is_empty() {
                return Ok(());
            }
            let taken = self.append(bytes).unwrap_or(bytes.len());
            output.consume(taken);
        }
    }

    /// Takes all of `bytes`, or else the whole lines that fit and rotates. Returns how many it took.
    fn append(&self, bytes: &[u8]) -> io::Result<usize> {
        // Opened anew each time, in case an operator has removed it.
        let mut file = File::options().create(true).append(true).open(&self.path)?;
        let room = self.file_limit.saturating_sub(file.metadata()?.len()) as usize;
        if bytes.len() <= room {
            return file.write_all(bytes).map(|()| bytes.len());
        }
        let fitting = whole_lines(&bytes[..room]);
        file.write_all(fitting)?;
        let end = Part::open(&self.path)?.end;
        fs::rename(&self.path, &self.paths()[0])?;
        fs::write(&self.path, format!("{CONTINUATION}{end}\n"))?;
        Ok(fitting.len())
    }

    /// The last lines that the worker wrote in its last life.
    pub fn last_words(&self) -> String {
        let text = self.piece(None, LAST_WORDS_BYTES).map(|piece| piece.text).unwrap_or_default();
        text.rsplit(BEGINNING).next().unwrap_or_default().trim().into()
    }

    /// The lines from `offset` on, or the last ones.
    pub fn read(&self, offset: Option<u64>) -> Result<LogPiece> {
        Ok(self.piece(offset, PIECE_BYTES)?)
    }

    fn piece(&self, offset: Option<u64>, limit: u64) -> io::Result<LogPiece> {
        // The current file first: a rotation in between then gives one file twice, and no gap.
        let [older, current] = self.paths();
        let mut parts: Vec<_> = [current, older].iter().flat_map(|it| Part::open(it)).collect();
        let end = parts.first().map_or(0, |newest| newest.end);
        parts.retain(|part| part.end <= end);
        let oldest = parts.last().map_or(0, |part| part.start);
        let start = match offset {
            // The log was removed, and has begun again.
            Some(offset) if offset > end => oldest,
            _ => offset.unwrap_or(end.saturating_sub(limit)).max(oldest),
        };
        let mut bytes = Vec::new();
        for part in parts.iter_mut().rev() {
            let next = start + bytes.len() as u64;
            if (part.start..part.end).contains(&next) {
                part.file.seek(SeekFrom::Start(part.heading + next - part.start))?;
                (&mut part.file).take(limit - bytes.len() as u64).read_to_end(&mut bytes)?;
            }
        }
        let lines = whole_lines(&bytes);
        let torn = (lines.iter().position(|&byte| byte == b'\n'))
            .filter(|first| offset.is_none() && start > oldest && first + 1 < lines.len());
        let text = String::from_utf8_lossy(&lines[torn.map_or(0, |first| first + 1)..]).into();
        Ok(LogPiece { text, offset: start + lines.len() as u64 })
    }
}

/// One file of a log, which holds the offsets from `start` to `end`.
struct Part {
    file: File,
    /// The length of the line that gives `start`.
    heading: u64,
    start: u64,
    end: u64,
}

impl Part {
    fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let mut line = Vec::new();
        BufReader::new((&file).take(64)).read_until(b'\n', &mut line)?;
        let start = || str::from_utf8(&line).ok()?.strip_prefix(CONTINUATION)?.trim().parse().ok();
        let (heading, start) = start().map_or((0, 0), |start: u64| (line.len() as u64, start));
        let end = start.saturating_add(file.metadata()?.len().saturating_sub(heading));
        Ok(Self { file, heading, start, end })
    }
}

/// Up to the last line's end; everything, if there is none.
fn whole_lines(bytes: &[u8]) -> &[u8] {
    bytes.iter().rposition(|&byte| byte == b'\n').map_or(bytes, |last| &bytes[..=last])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_follower_misses_no_line_and_the_limit_always_holds() {
        let directory = tempfile::tempdir().unwrap();
        let log = Logs::open(directory.path().into(), 2000).unwrap().of("../t", 1);
        let (mut written, mut followed, mut offset) = (String::new(), String::new(), 0);
        for life in 0..100 {
            let lines: String = (0..life % 40).map(|line| format!("{life}: {line}\n")).collect();
            log.record(lines.as_bytes()).unwrap();
            assert_eq!(log.last_words(), lines.trim());
            written += &(BEGINNING.to_owned() + &lines);
            let piece = log.read(Some(offset)).unwrap();
            (followed, offset) = (followed + &piece.text, piece.offset);
        }
        assert_eq!(followed, written);

        log.record(format!("{}\nafter\n", "x".repeat(5000)).as_bytes()).unwrap();
        assert!(log.read(Some(offset)).unwrap().text.ends_with("xxx\nafter\n"));
        let sizes = disk::entries(directory.path()).map(|(_, path)| path.metadata().unwrap().len());
        assert_eq!(sizes.map(|size| size <= 1000).collect::<Vec<_>>(), [true, true]);

        fs::remove_file(&log.path).unwrap();
        log.record(&b"anew\n"[..]).unwrap();
        assert!(log.read(Some(offset)).unwrap().text.ends_with("anew\n"));
    }
}
