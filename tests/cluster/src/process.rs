//! A process that may end at any moment.

use std::fs;
use std::os::fd::OwnedFd;

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use squall_control::launch::WORKER_FLAG;

pub struct Process {
    pub pid: u32,
    /// So that a signal never reaches another that has got the same pid.
    handle: OwnedFd,
    arguments: Vec<String>,
}

impl Process {
    pub fn open(pid: u32) -> Option<Self> {
        let handle = pidfd_open(Pid::from_raw(pid as i32)?, PidfdFlags::empty()).ok()?;
        let command_line = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        let arguments = Vec::from_iter(command_line.split_terminator('\0').map(String::from));
        (!arguments.is_empty()).then_some(Self { pid, handle, arguments })
    }

    pub fn signal(&self, signal: Signal) {
        let _ = pidfd_send_signal(&self.handle, signal);
    }

    /// `nimbus`, `supervisor` or `warden`; a worker's topology; or else its program.
    pub fn role(&self) -> &str {
        match &self.arguments[..] {
            [program, subcommand, ..] if program.ends_with("squall") => subcommand,
            all => &all[0],
        }
    }

    pub fn is_worker(&self) -> bool {
        self.arguments.get(1).is_some_and(|flag| flag == WORKER_FLAG)
    }

    /// In clock ticks since the machine started.
    pub fn started(&self) -> Option<u64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid)).ok()?;
        stat.rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()
    }

    /// A number from its `/proc/PID/status`.
    pub fn status(&self, field: &str) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid)).ok()?;
        let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
        line.split_whitespace().next()?.parse().ok()
    }

    pub fn descriptors(&self) -> Option<u64> {
        Some(fs::read_dir(format!("/proc/{}/fd", self.pid)).ok()?.count() as u64)
    }
}
