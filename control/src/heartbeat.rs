//! How a worker is known on its host.
//!
//! A worker locks the file `heartbeat` in its directory, and touches it while all is well. The lock
//! says that it lives and which pid it has, even to a supervisor that did not start it, and it
//! cannot outlast the process as a written pid can. Touching needs no space, so a full disk stops
//! nothing.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Flock, FlockType, Pid, fcntl_getlk};

const HEARTBEAT: &str = "heartbeat";
const DISMISSED: &str = "dismissed";

/// A worker's end of the heartbeat file.
pub struct Heartbeat(File);

impl Heartbeat {
    /// Becomes the one worker of `directory`.
    pub fn claim(directory: &Path) -> Result<Self> {
        let path = directory.join(HEARTBEAT);
        let file = File::options().create(true).append(true).open(&path);
        let file = file.with_context(|| format!("cannot open {}", path.display()))?;
        fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive)
            .with_context(|| format!("another worker holds {}", path.display()))?;
        file.set_modified(SystemTime::UNIX_EPOCH)?;
        Ok(Self(file))
    }

    /// Shows the supervisor that the worker is well.
    pub fn pulse(&self) -> Result<()> {
        ensure!(
            self.0.metadata()?.nlink() > 0,
            "the heartbeat file was deleted, so no supervisor knows this worker"
        );
        Ok(self.0.set_modified(SystemTime::now())?)
    }
}

/// Tells the supervisor not to start the worker of `directory` again. A supervisor that is cut off
/// from ZooKeeper has no other way to learn that.
pub fn mark_dismissed(directory: &Path) {
    let _ = File::create(directory.join(DISMISSED));
}

/// Whether the worker of `directory` has left for good.
pub fn is_dismissed(directory: &Path) -> bool {
    directory.join(DISMISSED).exists()
}

/// What a supervisor sees of a heartbeat file.
pub struct Vitals {
    /// The process that holds it.
    pub pid: Pid,
    /// When it was last touched; never, while the worker starts.
    pub pulse: Option<SystemTime>,
}

/// Looks at the worker of `directory`, if one lives.
pub fn vitals(directory: &Path) -> Option<Vitals> {
    let file = File::open(directory.join(HEARTBEAT)).ok()?;
    let lock = fcntl_getlk(&file, &Flock::from(FlockType::WriteLock)).ok()??;
    let touched = file.metadata().ok()?.modified().ok()?;
    Some(Vitals { pid: lock.pid?, pulse: (touched != SystemTime::UNIX_EPOCH).then_some(touched) })
}
