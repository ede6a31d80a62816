//! What the kernel says of threads and processes. Any of them may end meanwhile, and yields nothing.

use std::fs;
use std::time::Duration;

use nix::libc::c_long;
use nix::time::ClockId;

/// A thread's or a process's. `/proc/ID` works for both.
pub type Id = u32;

/// A thread that sleeps in the kernel.
pub struct Sleep {
    /// The system call, or -1 in a page fault.
    pub call: c_long,
    pub first_argument: u64,
    pub sp: u64,
    pub pc: u64,
}

fn about(id: Id, file: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/{id}/task/{id}/{file}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}

pub fn threads(process: Id) -> impl Iterator<Item = Id> {
    let entries = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn children(process: Id) -> Vec<Id> {
    let lists: String = threads(process).filter_map(|thread| about(thread, "children")).collect();
    lists.split_whitespace().filter_map(|id| id.parse().ok()).collect()
}

pub fn name(id: Id) -> Option<String> {
    Some(about(id, "comm")?.trim_end().into())
}

pub fn sleep(id: Id) -> Option<Sleep> {
    let line = about(id, "syscall")?;
    let (call, registers) = line.split_once(' ')?;
    let number = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
    let registers: Vec<_> = registers.split_whitespace().filter_map(number).collect();
    let &[sp, pc] = registers.last_chunk()?;
    Some(Sleep { call: call.parse().ok()?, first_argument: registers[0], sp, pc })
}

/// For how long a thread has been ready to run while others had the cores.
pub fn time_queued(thread: Id) -> Option<Duration> {
    Some(Duration::from_nanos(about(thread, "schedstat")?.split(' ').nth(1)?.parse().ok()?))
}

pub fn is_pipe(process: Id, descriptor: u64) -> bool {
    let target = fs::read_link(format!("/proc/{process}/fd/{descriptor}"));
    target.is_ok_and(|target| target.to_string_lossy().starts_with("pipe:"))
}

/// The kernel's encoding, as `pthread_getcpuclockid` has it. That needs a handle, and we have an id.
pub fn thread_clock(thread: Id) -> ClockId {
    ClockId::from_raw((!(thread as i32) << 3) | 6)
}

pub fn thread_cpu(thread: Id) -> Option<Duration> {
    Some(thread_clock(thread).now().ok()?.into())
}

pub fn process_cpu(process: Id) -> Option<Duration> {
    let clock = ClockId::pid_cpu_clock_id(nix::unistd::Pid::from_raw(process as i32));
    Some(clock.and_then(ClockId::now).ok()?.into())
}
