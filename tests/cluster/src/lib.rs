//! Real clusters to break.
//!
//! A [`Rig`] runs ZooKeeper and the `squall` daemons as processes, and on them the job `numbers`,
//! whose sink writes down every number it gets. The [`drills`] each cause one fault, check that
//! every number still arrives, and return a time. The tests run them for the checks, and
//! `squall-bench recovery` for the times. The [`soak`] causes many at random. Everything panics when
//! something is wrong, and the rig then prints the logs.

mod arrivals;
mod disk;
pub mod drills;
mod ensemble;
mod network;
mod process;
mod rig;
pub mod soak;
pub mod tally;

use std::time::{Duration, Instant};

pub use rustix::process::Signal;

pub use crate::arrivals::Arrivals;
pub use crate::rig::{Daemon, Rig, binary};

/// Waits for `check` to give something. The limit is for a busy machine, and says nothing about
/// speed.
#[track_caller]
pub fn eventually<T>(what: &str, check: impl FnMut() -> Option<T>) -> T {
    within(Duration::from_secs(45), Duration::from_millis(10), what, check)
}

#[track_caller]
fn within<T>(
    limit: Duration,
    pause: Duration,
    what: &str,
    mut check: impl FnMut() -> Option<T>,
) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(began.elapsed() < limit, "gave up waiting until {what}");
        std::thread::sleep(pause);
    }
}

/// Waits for `check` to hold.
#[track_caller]
pub fn until(what: &str, mut check: impl FnMut() -> bool) {
    eventually(what, || check().then_some(()));
}

/// Signals a process of the rig's.
pub fn signal(pid: u32, signal: Signal) {
    let pid = rustix::process::Pid::from_raw(pid as i32).expect("a pid is not 0");
    rustix::process::kill_process(pid, signal).expect("the process exists");
}

/// Whether a process exists and is more than a zombie.
pub fn is_alive(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// A process's parent, if it exists.
pub fn parent_of(pid: u32) -> Option<u32> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("PPid:\t")?.parse().ok())
}
