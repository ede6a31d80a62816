//! Appends to a file all or nothing, in turn with other writers.
//!
//! While an append goes on, `.NAME.writing` says where it starts and ends. Whoever finds that note
//! and a file that ends in between knows of a crash, and cuts off the part. If the file has all
//! of it, they file the note's receipt, so that records and receipt come to be in one step.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::receipts::Receipts;
use crate::sink::Receipt;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Note {
    version: u32,
    inode: u64,
    start: u64,
    end: u64,
    receipt: Option<Receipt>,
}

/// The file that a path names, locked until this is dropped.
pub struct Locked {
    pub file: File,
    pub metadata: Metadata,
    pub receipts: Receipts,
    folder: PathBuf,
    note: PathBuf,
}

impl Locked {
    pub fn open(path: &Path) -> io::Result<Self> {
        let (file, metadata) = loop {
            let file = File::options().read(true).append(true).create(true).open(path)?;
            file.lock()?;
            // Whoever had the lock may have rolled it.
            let metadata = file.metadata()?;
            if path.metadata().is_ok_and(|named| named.ino() == metadata.ino()) {
                break (file, metadata);
            }
        };
        let name = path.file_name().unwrap_or_default().display();
        let note = path.with_file_name(format!(".{name}.writing"));
        let receipts = Receipts(path.with_file_name(format!(".{name}.published")));
        let mut this = Self { file, metadata, receipts, folder: path.with_file_name(""), note };
        this.settle_last_append()?;
        Ok(this)
    }

    fn settle_last_append(&mut self) -> io::Result<()> {
        let note = match fs::read(&self.note) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            note => serde_json::from_slice(&note?),
        };
        if let Ok(Note { version: VERSION, inode, start, end, receipt }) = note
            && inode == self.metadata.ino()
        {
            if (start..end).contains(&self.metadata.len()) {
                self.file.set_len(start)?;
                self.metadata = self.file.metadata()?;
            } else if let Some(receipt) = receipt.filter(|_| self.metadata.len() >= end) {
                self.file.sync_data()?;
                self.file_receipt(receipt)?;
            }
        }
        fs::remove_file(&self.note)
    }

    fn file_receipt(&self, receipt: Receipt) -> io::Result<()> {
        self.receipts.add(receipt).and_then(|()| self.sync_folder())
    }

    pub fn starts_with(&self, bytes: &[u8]) -> io::Result<bool> {
        self.has_at(0, bytes)
    }

    fn has_at(&self, offset: u64, bytes: &[u8]) -> io::Result<bool> {
        let mut found = vec![0; bytes.len()];
        match self.file.read_exact_at(&mut found, offset) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(false),
            read => read.map(|()| found == bytes),
        }
    }

    /// Returns once the parts are on disk, starting on a line of their own.
    pub fn append(&mut self, parts: [&[u8]; 2], receipt: Option<Receipt>) -> io::Result<()> {
        let start = self.metadata.len();
        let line_end: &[u8] =
            if start == 0 || self.has_at(start - 1, b"\n")? { b"" } else { b"\n" };
        let parts = [line_end, parts[0], parts[1]];
        let end = start + parts.iter().map(|part| part.len() as u64).sum::<u64>();
        let note = Note { version: VERSION, inode: self.metadata.ino(), start, end, receipt };
        fs::write(&self.note, serde_json::to_vec(&note)?)?;
        if receipt.is_some() {
            // Or a power cut could leave the records, and no word of them.
            File::open(&self.note)?.sync_all().and_then(|()| self.sync_folder())?;
        }
        let written = (parts.iter().try_for_each(|part| self.file.write_all(part)))
            .and_then(|()| self.file.sync_data())
            .and_then(|()| if start == 0 { self.sync_folder() } else { Ok(()) });
        if written.is_err() {
            self.file.set_len(start)?;
        } else if let Some(receipt) = receipt {
            self.file_receipt(receipt)?;
        }
        fs::remove_file(&self.note)?;
        written
    }

    /// Makes the names in the file's folder last.
    pub fn sync_folder(&self) -> io::Result<()> {
        File::open(&self.folder)?.sync_all()
    }
}
