//! Workers' logs: `<topology-id>-<port>.log`, and the same with `.1` for the part before.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::api::LogPiece;
use crate::disk;
use crate::nodes::WorkerId;
use crate::store::escape;

/// Opens each life of a worker in its log.
const BEGINNING: &str = "--- worker starts ---\n";
const PIECE_BYTES: u64 = 256 << 10;
const LAST_WORDS_BYTES: u64 = 2000;
/// Log files that are kept of workers that are gone.
const OLD_FILES_KEPT: usize = 16;

#[derive(Clone)]
pub struct Logs {
    directory: PathBuf,
    /// The size of each of a worker's two files.
    file_limit: u64,
}

impl Logs {
    pub fn open(directory: PathBuf, limit: u64) -> Result<Self> {
        disk::private_directory(&directory)?;
        Ok(Self { directory, file_limit: limit / 2 })
    }

    fn path(&self, topology: &str, port: u16) -> PathBuf {
        self.directory.join(format!("{}-{port}.log", escape(topology)))
    }

    /// The file for a worker that is about to start.
    pub fn begin(&self, id: &WorkerId) -> Result<File> {
        let path = self.path(&id.topology, id.port);
        let mut file = File::options()
            .create(true)
            .append(true)
            .open(&path)
            .with_context(|| format!("cannot open {}", path.display()))?;
        let _ = file.write_all(BEGINNING.as_bytes());
        Ok(file)
    }

    /// The last lines that a worker wrote in its last life.
    pub fn last_words(&self, id: &WorkerId) -> String {
        let text = piece(&self.path(&id.topology, id.port), None, LAST_WORDS_BYTES)
            .map(|piece| piece.text)
            .unwrap_or_default();
        text.rsplit(BEGINNING).next().unwrap_or_default().trim().into()
    }

    pub fn read(&self, topology: &str, port: u16, offset: Option<u64>) -> Result<LogPiece> {
        match piece(&self.path(topology, port), offset, PIECE_BYTES) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Ok(LogPiece { text: String::new(), offset: 0 })
            }
            piece => Ok(piece?),
        }
    }

    /// Rotates the logs of `workers`, and removes all but the newest of the others.
    pub fn trim<'a>(&self, workers: impl Iterator<Item = &'a WorkerId>) {
        let current: BTreeSet<_> = workers.map(|id| self.path(&id.topology, id.port)).collect();
        for path in current
            .iter()
            .filter(|path| path.metadata().is_ok_and(|file| file.len() >= self.file_limit))
        {
            if let Err(error) = self.rotate(path) {
                tracing::warn!("cannot rotate {}: {error}", path.display());
            }
        }
        let is_old =
            |path: &PathBuf| !current.contains(path) && !current.contains(&path.with_extension(""));
        let mut old: Vec<_> =
            disk::entries(&self.directory).map(|(_, path)| path).filter(is_old).collect();
        if old.len() > OLD_FILES_KEPT {
            old.sort_by_cached_key(|path| {
                std::cmp::Reverse(fs::metadata(path).and_then(|file| file.modified()).ok())
            });
            old[OLD_FILES_KEPT..].iter().for_each(|path| disk::discard(path));
        }
    }

    /// Copies and truncates, because the worker and its children keep the file open. On a full disk
    /// the copy fails and the truncation still frees space.
    fn rotate(&self, path: &Path) -> io::Result<()> {
        let mut log = File::options().read(true).write(true).open(path)?;
        log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(self.file_limit)))?;
        let copied = File::create(path.with_extension("log.1"))
            .and_then(|mut older| io::copy(&mut (&log).take(self.file_limit), &mut older));
        log.set_len(0)?;
        copied.map(drop)
    }
}

/// Up to `limit` bytes of whole lines from `offset`, or from the end of the file without one.
fn piece(path: &Path, offset: Option<u64>, limit: u64) -> io::Result<LogPiece> {
    let mut file = File::open(path)?;
    let length = file.metadata()?.len();
    let start = match offset {
        // The log has been rotated since.
        Some(offset) if offset > length => 0,
        Some(offset) => offset,
        None => length.saturating_sub(limit),
    };
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes)?;
    let is_newline = |&byte: &u8| byte == b'\n';
    let end = bytes.iter().rposition(is_newline).map_or(bytes.len(), |last| last + 1);
    let torn = bytes
        .iter()
        .position(is_newline)
        .filter(|first| offset.is_none() && start > 0 && first + 1 < end);
    let text = String::from_utf8_lossy(&bytes[torn.map_or(0, |first| first + 1)..end]).into_owned();
    Ok(LogPiece { text, offset: start + end as u64 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logs_stay_under_their_limit_and_can_be_followed() {
        let directory = tempfile::tempdir().unwrap();
        let logs = Logs::open(directory.path().into(), 2000).unwrap();
        let id = WorkerId { topology: "../t".into(), port: 1, incarnation: 1 };
        writeln!(logs.begin(&id).unwrap(), "an earlier life").unwrap();
        let mut log = logs.begin(&id).unwrap();
        write!(log, "one\ntw").unwrap();
        let first = logs.read("../t", 1, None).unwrap();
        writeln!(log, "o").unwrap();
        assert_eq!(logs.read("../t", 1, Some(first.offset)).unwrap().text, "two\n");
        assert_eq!(logs.last_words(&id), "one\ntwo");

        writeln!(log, "{}", "x".repeat(5000)).unwrap();
        logs.trim([&id].into_iter());
        writeln!(log, "after").unwrap();
        assert_eq!(logs.read("../t", 1, Some(first.offset)).unwrap().text, "after\n");
        assert_eq!(
            disk::entries(directory.path())
                .map(|(_, path)| path.metadata().unwrap().len())
                .sum::<u64>(),
            1006
        );
    }
}
