//! Catches a running thread: a signal has it copy its registers and its stack into a free slot.
//!
//! The handler may interrupt anything, `malloc` included. So it allocates nothing, waits for no
//! lock, and follows no pointer: the kernel copies the stack, and stops where memory ends.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::libc::{self, REG_RBP, REG_RIP, REG_RSP, siginfo_t, ucontext_t};
use nix::sys::signal::{SaFlags, SigAction, SigEvent, SigHandler, SigSet, SigevNotify};
use nix::sys::signal::{Signal::SIGPROF, sigaction};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;
use squall_dataplane::{TaskId, activity};

use super::code::Registers;
use super::procfs::{self, Id};

/// Of a thread's CPU time. The kernel rounds it up to its tick, which is 1 to 10 ms.
const INTERVAL: Duration = Duration::from_millis(3);
/// Only the pages that stacks reach take memory.
const STACK_BYTES: usize = 256 << 10;
/// A core fills five between two looks at most. The rest is for a sampler that is late.
const SLOTS_PER_CORE: usize = 32;
/// A function may keep data this far below the stack pointer.
const RED_ZONE: u64 = 128;

static SLOTS: [Mutex<Option<Slot>>; 2048] = [const { Mutex::new(None) }; 2048];
static IS_SET: AtomicBool = AtomicBool::new(false);

struct Slot {
    memory: Arc<File>,
    buffer: Vec<u8>,
    /// With the length of its stack in the buffer.
    sample: Option<(Sample, usize)>,
}

#[derive(Clone, Copy)]
pub struct Sample {
    pub thread: Id,
    pub task: Option<TaskId>,
    /// The thread's CPU clock.
    pub cpu: Duration,
    pub registers: Registers,
}

/// The slots, while a profile is taken.
pub struct Trap {
    memory: Arc<File>,
    slots: &'static [Mutex<Option<Slot>>],
}

impl Trap {
    pub fn set() -> Result<Self> {
        static HAS_SIGNAL: LazyLock<bool> = LazyLock::new(install_handler);
        ensure!(*HAS_SIGNAL, "the job has a handler of its own for SIGPROF");
        let memory = Arc::new(File::open("/proc/self/mem").context("cannot open /proc/self/mem")?);
        let wanted = SLOTS_PER_CORE * std::thread::available_parallelism()?.get();
        ensure!(!IS_SET.swap(true, SeqCst), "it is being profiled already");
        let slots = &SLOTS[..wanted.min(SLOTS.len())];
        for slot in slots {
            let buffer = vec![0; STACK_BYTES];
            *lock(slot) = Some(Slot { memory: memory.clone(), buffer, sample: None });
        }
        Ok(Self { memory, slots })
    }

    /// This process's, where a bad address is only an error.
    pub fn memory(&self) -> &File {
        &self.memory
    }

    /// Empties the slots. `take` is given each sample, and its stack with the address of that.
    pub fn empty(&self, mut take: impl FnMut(Sample, u64, &[u8])) {
        for mut slot in self.slots.iter().filter_map(|slot| slot.try_lock().ok()) {
            if let Some(Slot { buffer, sample, .. }) = &mut *slot
                && let Some((sample, length)) = sample.take()
            {
                take(sample, sample.registers.sp.wrapping_sub(RED_ZONE), &buffer[..length]);
            }
        }
    }
}

impl Drop for Trap {
    fn drop(&mut self) {
        self.slots.iter().for_each(|slot| *lock(slot) = None);
        IS_SET.store(false, SeqCst);
    }
}

fn lock(slot: &Mutex<Option<Slot>>) -> MutexGuard<'_, Option<Slot>> {
    slot.clear_poison();
    slot.lock().expect("only the sampler can panic with a slot")
}

/// Has a thread sampled until it is dropped. The kernel fires such a timer as the thread returns
/// to its own code, and never while it sleeps.
pub fn timer(thread: Id) -> Option<Timer> {
    let notify =
        SigevNotify::SigevThreadId { signal: SIGPROF, thread_id: thread as i32, si_value: 0 };
    let mut timer = Timer::new(procfs::thread_clock(thread), SigEvent::new(notify)).ok()?;
    timer.set(Expiration::Interval(INTERVAL.into()), TimerSetTimeFlags::empty()).ok()?;
    Some(timer)
}

/// The handler stays for good: a signal can outlive its timer, and unhandled it ends the process.
fn install_handler() -> bool {
    let ours = SigAction::new(SigHandler::SigAction(on_signal), SaFlags::SA_RESTART, SigSet::all());
    // SAFETY: the handler is async-signal-safe, and another is put back as the kernel gave it.
    unsafe {
        let before = sigaction(SIGPROF, &ours).expect("SIGPROF can be handled");
        matches!(before.handler(), SigHandler::SigDfl | SigHandler::SigIgn)
            || sigaction(SIGPROF, &before).is_err()
    }
}

extern "C" fn on_signal(_: c_int, _: *mut siginfo_t, context: *mut c_void) {
    let is_free =
        |slot: &MutexGuard<Option<Slot>>| matches!(**slot, Some(Slot { sample: None, .. }));
    let mut free = SLOTS.iter().filter_map(|slot| slot.try_lock().ok()).find(is_free);
    let Some(Some(slot)) = free.as_deref_mut() else { return };
    let errno = Errno::last_raw();

    // SAFETY: the kernel passes the interrupted context to a handler with `SA_SIGINFO`.
    let saved = unsafe { &(*context.cast::<ucontext_t>()).uc_mcontext.gregs };
    let [pc, sp, bp] = [REG_RIP, REG_RSP, REG_RBP].map(|index| saved[index as usize] as u64);
    let start = sp.wrapping_sub(RED_ZONE);
    // A spawned thread's own record lies at the end of its stack, so the copy can stop there.
    // SAFETY: the call has no conditions.
    let end = unsafe { libc::pthread_self() } as u64;
    let wanted = STACK_BYTES.min(end.wrapping_sub(start) as usize);
    let length = slot.memory.read_at(&mut slot.buffer[..wanted], start).unwrap_or(0);

    let sample = Sample {
        thread: nix::unistd::gettid().as_raw() as Id,
        task: activity::current_task(),
        cpu: ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from),
        registers: Registers { pc, sp, bp },
    };
    slot.sample = Some((sample, length));
    drop(free);
    Errno::set_raw(errno);
}
