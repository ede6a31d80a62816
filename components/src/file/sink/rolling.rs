//! A file that is renamed when it is full or old. A renamed one is complete and never changes.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::journal::Locked;
use crate::sink::{Batch, Receipt};

pub struct Rolling {
    pub path: PathBuf,
    pub bytes: Option<u64>,
    pub period: Option<Duration>,
}

impl Rolling {
    pub fn write(&self, batch: &Batch) -> io::Result<()> {
        let header = batch.header.as_ref().map_or(Vec::new(), |it| [it, &b"\n"[..]].concat());
        let mut done = 0;
        while done < batch.ends.len() {
            let (mut locked, now) = (Locked::open(&self.path)?, SystemTime::now());
            if let Some(Receipt { writer, records }) = batch.follows {
                done =
                    done.max(locked.receipts.records_of(writer)?.saturating_sub(records) as usize);
            }
            let Some(ends @ [_, ..]) = batch.ends.get(done..) else { break };
            let start = done.checked_sub(1).map_or(0, |last| batch.ends[last]);
            let length = locked.metadata.len();
            let header = if length == 0 { &header[..] } else { check_header(&locked, &header)? };
            let room = self.bytes.unwrap_or(u64::MAX).saturating_sub(length + header.len() as u64);
            let fitting = ends.partition_point(|end| (end - start) as u64 <= room);
            if length > 0 && (fitting == 0 || self.is_old(&locked, now)?) {
                self.roll(&locked)?;
                continue;
            }
            // A record that is larger than a file may be gets one to itself.
            let end = ends[fitting.max(1) - 1];
            done += fitting.max(1);
            let receipt =
                batch.follows.map(|it| Receipt { records: it.records + done as u64, ..it });
            locked.append([header, &batch.bytes[start..end]], receipt)?;
            if self.period.is_some() {
                // The file system's own clock lags, and could put it into the period before.
                locked.file.set_modified(now)?;
            }
        }
        Ok(())
    }

    fn is_old(&self, locked: &Locked, now: SystemTime) -> io::Result<bool> {
        let Some(period) = self.period else { return Ok(false) };
        let number = |time| nanos(time) / period.as_nanos();
        Ok(number(locked.metadata.modified()?) < number(now))
    }

    /// Says how long the present period lasts.
    pub fn roll_if_due(&self) -> io::Result<Option<Duration>> {
        let Some(period) = self.period else { return Ok(None) };
        let now = SystemTime::now();
        if self.path.exists() {
            let locked = Locked::open(&self.path)?;
            if locked.metadata.len() > 0 && self.is_old(&locked, now)? {
                self.roll(&locked)?;
            }
        }
        Ok(Some(period - Duration::from_nanos((nanos(now) % period.as_nanos()) as u64)))
    }

    /// Rolls what there is, so that the rolled files are the whole output.
    pub fn finish(&self) -> io::Result<()> {
        if self.bytes.is_none() && self.period.is_none() {
            return Ok(());
        }
        let locked = Locked::open(&self.path)?;
        if locked.metadata.len() > 0 { self.roll(&locked) } else { fs::remove_file(&self.path) }
    }

    /// `out.csv` becomes `out-20270103T041500.123456Z.csv`.
    fn roll(&self, locked: &Locked) -> io::Result<()> {
        let stem = self.path.file_stem().unwrap_or_default().display();
        let extension = self.path.extension().map(|it| format!(".{}", it.display()));
        let extension = extension.unwrap_or_default();
        loop {
            let time = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
            let time = time.replace(['-', ':'], "");
            let rolled = self.path.with_file_name(format!("{stem}-{time}{extension}"));
            if !rolled.exists() {
                return fs::rename(&self.path, rolled).and_then(|()| locked.sync_folder());
            }
        }
    }
}

/// Returns what a file that has its header needs of it: nothing.
fn check_header(locked: &Locked, header: &[u8]) -> io::Result<&'static [u8]> {
    if locked.starts_with(header)? {
        return Ok(b"");
    }
    let header = String::from_utf8_lossy(header.trim_ascii_end());
    let error = format!("it exists, and its header is not {header}; move it away");
    Err(io::Error::new(ErrorKind::InvalidData, error))
}

fn nanos(time: SystemTime) -> u128 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos()
}
