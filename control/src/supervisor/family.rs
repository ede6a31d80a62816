//! Finds and ends the processes that a worker has started, by way of Linux's `/proc`.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, wait};

/// Holds a worker's directory, in its environment and so in that of all it starts.
pub const FAMILY_VARIABLE: &str = "SQUALL_WORKER_DIR";

/// Fields of `/proc/PID/stat`, counted from the one after the name.
const PARENT: usize = 1;
const GROUP: usize = 2;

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
