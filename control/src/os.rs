//! The calls that only Linux has, and that both jobs and commands need.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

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
            let signal = Some(rustix::process::Signal::KILL);
            Ok(rustix::process::set_parent_process_death_signal(signal)?)
        });
    }
}
