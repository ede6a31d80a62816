//! Everything that only Linux has, and the form that other systems get instead.

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(not(target_os = "linux"))]
pub use portable::*;

use std::time::Duration;

/// What a thread has used since it started.
#[derive(Clone, Copy)]
pub(crate) struct ThreadUsage {
    pub cpu: Duration,
    /// How often it has gone to sleep.
    pub sleeps: i64,
}

impl ThreadUsage {
    pub fn now() -> Self {
        let cpu = nix::time::ClockId::CLOCK_THREAD_CPUTIME_ID.now();
        Self { cpu: cpu.map_or(Duration::ZERO, Duration::from), sleeps: sleeps() }
    }

    pub fn since(self) -> Self {
        let now = Self::now();
        Self { cpu: now.cpu.saturating_sub(self.cpu), sleeps: now.sleeps - self.sleeps }
    }
}

/// Makes a call on the given cores, and then returns to the thread's own.
pub(crate) fn with_affinity<T>(cores: &Affinity, call: impl FnOnce() -> T) -> T {
    let own = affinity();
    set_affinity(cores);
    let result = call();
    set_affinity(&own);
    result
}

/// Returns freed memory to the system. glibc would keep it for the threads that freed it.
pub(crate) fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and touches only memory that is free.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::io;
    use std::os::fd::{AsFd, AsRawFd};
    use std::time::{Duration, Instant};

    use mio::{Interest, Registry, Token, unix::SourceFd};
    use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
    use nix::sys::resource::{UsageWho, getrusage};
    use nix::sys::signal::Signal;
    use nix::sys::socket::{setsockopt, sockopt};
    use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
    use nix::unistd::Pid;

    pub(crate) const CAN_PIN: bool = true;
    const THIS_THREAD: Pid = Pid::from_raw(0);

    /// The cores that a thread may run on.
    pub(crate) type Affinity = Option<CpuSet>;

    pub(crate) fn affinity() -> Affinity {
        sched_getaffinity(THIS_THREAD).ok()
    }

    pub(crate) fn set_affinity(cores: &Affinity) {
        // It fails only if the cpuset has changed, and then the kernel has moved the thread.
        let _ = cores.map(|cores| sched_setaffinity(THIS_THREAD, &cores));
    }

    pub(crate) fn thread_id() -> u32 {
        nix::unistd::gettid().as_raw() as u32
    }

    pub(super) fn sleeps() -> i64 {
        getrusage(UsageWho::RUSAGE_THREAD).map_or(0, |usage| usage.voluntary_context_switches())
    }

    /// Has this process continued when its parent dies, so that even a stopped one notices.
    pub fn continue_when_orphaned() -> io::Result<()> {
        Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGCONT)?)
    }

    /// Has the kernel probe a quiet connection, and break one that gets no answer for this long.
    pub(crate) fn break_when_silent(stream: &impl AsFd, time: Duration) -> io::Result<()> {
        setsockopt(stream, sockopt::KeepAlive, &true)?;
        setsockopt(stream, sockopt::TcpKeepIdle, &1)?;
        setsockopt(stream, sockopt::TcpKeepInterval, &1)?;
        Ok(setsockopt(stream, sockopt::TcpUserTimeout, &(time.as_millis() as u32))?)
    }

    /// Ends a poll on time. Its own timeout would be rounded up to a millisecond.
    pub(crate) struct Alarm {
        timer: TimerFd,
        set_for: Option<Instant>,
    }

    impl Alarm {
        pub fn new(registry: &Registry, token: Token) -> io::Result<Self> {
            let flags = TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC;
            let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, flags)?;
            registry.register(
                &mut SourceFd(&timer.as_fd().as_raw_fd()),
                token,
                Interest::READABLE,
            )?;
            Ok(Self { timer, set_for: None })
        }

        /// Returns the timeout that the poll still needs.
        pub fn set(&mut self, time: Option<Instant>) -> Option<Duration> {
            let left = time?.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Some(left);
            }
            if self.set_for != time {
                self.set_for = time;
                let once = Expiration::OneShot(left.into());
                self.timer.set(once, TimerSetTimeFlags::empty()).expect("the timer is open");
            }
            None
        }
    }
}

// Compiled in tests everywhere, so that it does not rot.
#[cfg(any(test, not(target_os = "linux")))]
#[cfg_attr(target_os = "linux", allow(dead_code))]
mod portable {
    use std::io;
    use std::sync::atomic::{AtomicI64, Ordering};
    use std::time::{Duration, Instant};

    use mio::{Registry, Token};

    pub(crate) const CAN_PIN: bool = false;

    pub(crate) struct Affinity;

    pub(crate) fn affinity() -> Affinity {
        Affinity
    }

    pub(crate) fn set_affinity(_: &Affinity) {}

    /// Only the profiler asks, and that needs Linux.
    pub(crate) fn thread_id() -> u32 {
        0
    }

    /// Sleeps are not counted by thread here, so any time off the CPU passes for one.
    pub(super) fn sleeps() -> i64 {
        static READINGS: AtomicI64 = AtomicI64::new(0);
        READINGS.fetch_add(1, Ordering::Relaxed)
    }

    /// Does nothing: only a running process notices that its parent has died.
    pub fn continue_when_orphaned() -> io::Result<()> {
        Ok(())
    }

    pub(crate) fn break_when_silent<T>(_: &T, _: Duration) -> io::Result<()> {
        Ok(())
    }

    pub(crate) struct Alarm;

    impl Alarm {
        pub fn new(_: &Registry, _: Token) -> io::Result<Self> {
            Ok(Self)
        }

        pub fn set(&mut self, time: Option<Instant>) -> Option<Duration> {
            time.map(|time| time.saturating_duration_since(Instant::now()))
        }
    }
}
