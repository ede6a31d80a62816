//! How a worker's processes are known on their host. This is the part of the cluster that needs
//! Linux.
//!
//! A worker locks the file `heartbeat` in its directory, and touches it while all is well. The lock
//! says that it lives and which pid it has, even to a supervisor that did not start it, and it
//! cannot outlast the process as a written pid can. Touching needs no space, so a full disk stops
//! nothing.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{
    Flock, FlockType, Pid, Signal, WaitOptions, fcntl_getlk, getpid, kill_process, wait,
};

/// Holds a worker's directory, in its environment and so in that of all it starts.
pub const FAMILY_VARIABLE: &str = "SQUALL_WORKER_DIR";

const HEARTBEAT: &str = "heartbeat";
const DISMISSED: &str = "dismissed";
/// Fields of `/proc/PID/stat`, counted from the one after the name.
const PARENT: usize = 1;
const GROUP: usize = 2;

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

/// Kills the worker of `directory`, and what it started, for when its warden cannot. A descendant
/// can leave the process `group` or clear its environment, so either mark is enough.
pub fn kill_family(directory: &Path, group: Option<Pid>) {
    let mark = [FAMILY_VARIABLE.as_bytes(), b"=", directory.as_os_str().as_bytes()].concat();
    let is_family = |&pid: &Pid| {
        let in_environment =
            || about(pid, "environ").split(|&byte| byte == 0).any(|entry| entry == mark);
        group.is_some_and(|group| relative(pid, GROUP) == Some(group)) || in_environment()
    };
    // A process may fork between being listed and being killed: look until nobody new turns up.
    let mut killed = Vec::new();
    loop {
        let found: Vec<_> =
            processes().filter(|pid| !killed.contains(pid)).filter(is_family).collect();
        if found.is_empty() {
            return;
        }
        for pid in found {
            let _ = kill_process(pid, Signal::KILL);
            killed.push(pid);
        }
    }
}

/// Makes this process the parent of any descendant that loses its own.
pub fn adopt_orphans() -> Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(getpid()))?;
    Ok(())
}

/// Kills and reaps this process's children, and those that it adopts meanwhile, until none is left
/// or `limit` has passed.
pub fn kill_children(limit: Duration) {
    let began = Instant::now();
    while let Ok(reaped) = wait(WaitOptions::NOHANG) {
        if reaped.is_none() {
            for child in processes().filter(|&pid| relative(pid, PARENT) == Some(getpid())) {
                let _ = kill_process(child, Signal::KILL);
            }
            if began.elapsed() >= limit {
                return;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

fn processes() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

fn about(pid: Pid, file: &str) -> Vec<u8> {
    fs::read(format!("/proc/{}/{file}", pid.as_raw_nonzero())).unwrap_or_default()
}

/// Not `getpgid`: kernel threads have group 0, which rustix takes to be impossible.
fn relative(pid: Pid, field: usize) -> Option<Pid> {
    let stat = about(pid, "stat");
    let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    Pid::from_raw(fields.split_whitespace().nth(field)?.parse::<i32>().ok()?.max(0))
}

/// A short name, in this process, for an open directory. A Unix socket's path holds only 107 bytes.
pub fn short_path(directory: &File) -> PathBuf {
    format!("/proc/self/fd/{}", directory.as_raw_fd()).into()
}

/// Has the process that `command` starts killed when the calling thread ends, however that happens.
pub fn end_with_parent(command: &mut std::process::Command) {
    #[cfg(target_os = "linux")]
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(command, || {
            Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?)
        });
    }
}
