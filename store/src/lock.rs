//! Keeps a second run on this machine away from a location.

use std::fs::{self, File, TryLockError};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::{Bucket, Location};

/// The workers of a run that was killed are gone well within this.
const PATIENCE: Duration = Duration::from_secs(2);

/// Waits to be alone at the location, and then lets in its own workers.
pub fn occupy(location: &Location) -> Result<(Bucket, File)> {
    let started = Instant::now();
    loop {
        let bucket = Bucket::open(location.clone())?;
        let (path, lock) = open(location)?;
        match lock.try_lock() {
            // The run before may have removed the folder as it left.
            Ok(()) if path.metadata().ok().map(|it| it.ino()) == Some(lock.metadata()?.ino()) => {
                lock.lock_shared()?;
                return Ok((bucket, lock));
            }
            Ok(()) | Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
        ensure!(started.elapsed() < PATIENCE, "another run is using the checkpoints in {location}");
        thread::sleep(Duration::from_millis(5));
    }
}

pub fn share(location: &Location) -> Result<File> {
    let (_, lock) = open(location)?;
    lock.lock_shared()?;
    Ok(lock)
}

fn open(location: &Location) -> Result<(PathBuf, File)> {
    let path = match location {
        Location::Folder(folder) => folder.clone(),
        Location::S3 { .. } => {
            let mut hasher = DefaultHasher::new();
            location.to_string().hash(&mut hasher);
            let path = std::env::temp_dir().join(format!("squall-{:016x}.lock", hasher.finish()));
            fs::create_dir_all(&path)?;
            path
        }
    };
    Ok((path.clone(), File::open(path)?))
}
