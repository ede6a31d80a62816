//! How a file is known again: by what the file system calls it, and by what it holds.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

const WINDOW: usize = 1024;

/// Stays the same through a rename. The device is left out, because its number differs between
/// boots and between the hosts that share it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub inode: u64,
    /// Inodes are used again at once.
    born: Option<u64>,
}

impl Identity {
    pub fn of(metadata: &Metadata) -> Self {
        Self { inode: metadata.ino(), born: metadata.created().ok().map(nanos) }
    }
}

/// When a file last changed, in nanoseconds since 1970.
pub fn modified(metadata: &Metadata) -> u64 {
    metadata.modified().map_or(0, nanos)
}

fn nanos(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

/// An offset, with checksums of the first and the last bytes before it.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub offset: u64,
    head: u32,
    tail: u32,
}

impl Mark {
    /// `None` if the file is shorter.
    pub fn at(file: &File, offset: u64) -> io::Result<Option<Self>> {
        let (head, tail) = (checksum(file, offset.min(WINDOW as u64))?, checksum(file, offset)?);
        Ok(head.zip(tail).map(|(head, tail)| Self { offset, head, tail }))
    }

    pub fn of_no_file(offset: u64) -> Self {
        Self { offset, ..Self::default() }
    }

    pub fn fits(self, file: &File) -> io::Result<bool> {
        Ok(Self::at(file, self.offset)? == Some(self))
    }

    pub fn starts_like(self, file: &File) -> io::Result<bool> {
        Ok(checksum(file, self.offset.min(WINDOW as u64))? == Some(self.head))
    }
}

fn checksum(file: &File, end: u64) -> io::Result<Option<u32>> {
    let window = &mut [0; WINDOW][..end.min(WINDOW as u64) as usize];
    match file.read_exact_at(window, end - window.len() as u64) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
        read => read.map(|()| Some(if window.is_empty() { 0 } else { xxh3_64(window) as u32 })),
    }
}

/// Reads on from a mark, but only while the file still holds what was read before.
pub struct Tail {
    pub file: Option<File>,
    pub mark: Mark,
    /// Whether the end of the file is the end of the input.
    pub ends: bool,
    /// The file was truncated or written over.
    pub is_amiss: bool,
}

impl Read for Tail {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut read = 0;
        if let Some(file) = &self.file {
            read = file.read_at(buffer, self.mark.offset)?;
            let further = Mark::at(file, self.mark.offset + read as u64)?;
            // Checked last, so that it vouches for both.
            self.is_amiss = further.is_none() || !self.mark.fits(file)?;
            self.mark = further.filter(|_| !self.is_amiss).ok_or(ErrorKind::WouldBlock)?;
        }
        if read == 0 && !self.ends { Err(ErrorKind::WouldBlock.into()) } else { Ok(read) }
    }
}
