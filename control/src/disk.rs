//! The daemons' habits with files.

use std::fs::{self, File};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Makes a directory that only this user can enter.
pub fn private_directory(path: &Path) -> Result<()> {
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .and_then(|()| fs::set_permissions(path, fs::Permissions::from_mode(0o700)))
        .with_context(|| format!("cannot create {}", path.display()))
}

/// Makes `path` this daemon's own directory, for as long as the returned file is open.
pub fn occupy(path: &Path) -> Result<File> {
    private_directory(path)?;
    let lock = File::open(path)?;
    match lock.try_lock() {
        Err(fs::TryLockError::WouldBlock) => {
            anyhow::bail!("a running daemon has {} under its storm.local.dir", path.display())
        }
        locked => Ok(locked.map(|()| lock)?),
    }
}

/// The names and paths in a directory; none if it cannot be read.
pub fn entries(directory: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())))
}

/// Removes a file or a tree. A failure is only logged: cleaning up must not stop a daemon.
pub fn discard(path: &Path) {
    let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    if let Err(error) = removed
        && error.kind() != std::io::ErrorKind::NotFound
    {
        tracing::warn!("cannot remove {}: {error}", path.display());
    }
}
