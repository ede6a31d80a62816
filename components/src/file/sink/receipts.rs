//! `.NAME.published`, which says how much of each committing writer's output a file has had.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use crate::sink::Receipt;

/// A restore asks only for the writers of the last checkpoint, which are among the latest.
const MOST_WRITERS: usize = 4096;

/// It is read and written under the file's lock.
pub struct Receipts(pub PathBuf);

impl Receipts {
    pub fn records_of(&self, writer: u64) -> io::Result<u64> {
        Ok(self.read()?.iter().find(|it| it.writer == writer).map_or(0, |it| it.records))
    }

    /// It lasts once the folder is synced.
    pub fn add(&self, receipt: Receipt) -> io::Result<()> {
        let mut receipts = self.read()?;
        receipts.retain(|it| it.writer != receipt.writer);
        receipts.insert(0, receipt);
        receipts.truncate(MOST_WRITERS);
        let draft = self.0.with_extension("publishing");
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(&receipts)?)?;
        file.sync_data().and_then(|()| fs::rename(draft, &self.0))
    }

    fn read(&self) -> io::Result<Vec<Receipt>> {
        match fs::read(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            bytes => serde_json::from_slice(&bytes?).map_err(|error| {
                let error = format!("{} is damaged: {error}", self.0.display());
                io::Error::new(ErrorKind::InvalidData, error)
            }),
        }
    }
}
