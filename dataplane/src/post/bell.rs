//! Telling a task that it has work, whichever thread runs it.
//!
//! All orderings are sequentially consistent: a sleeper announces itself and then looks for work,
//! a ringer adds work and then looks for a sleeper, and one of the two must see the other.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};

use crossbeam_utils::CachePadded;
use crossbeam_utils::sync::Unparker;
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token, Waker};

/// An executor's bell: one bit for each of its tasks, and a way out of `mio`.
pub(crate) struct Doorbell {
    ready: Vec<CachePadded<AtomicU64>>,
    asleep: CachePadded<AtomicBool>,
    watching: AtomicBool,
    waker: Waker,
    registry: Registry,
}

impl Doorbell {
    /// The token of events that concern no task.
    pub const OWN: Token = Token(usize::MAX);

    pub fn new(registry: &Registry, slots: usize) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            ready: (0..slots.div_ceil(64)).map(|_| CachePadded::default()).collect(),
            asleep: CachePadded::default(),
            watching: AtomicBool::new(false),
            waker: Waker::new(registry, Self::OWN)?,
            registry: registry.try_clone()?,
        }))
    }

    pub fn ring(&self, slot: usize) {
        self.ready[slot / 64].fetch_or(1 << (slot % 64), SeqCst);
        if self.asleep.load(SeqCst) && self.asleep.swap(false, SeqCst) {
            self.interrupt();
        }
    }

    /// Ends the executor's current sleep, or else its next.
    pub fn interrupt(&self) {
        self.waker.wake().expect("an executor's waker is open");
    }

    /// Clears and returns the bits of 64 slots.
    pub fn take(&self, word: usize) -> u64 {
        let bits = &self.ready[word];
        if bits.load(Relaxed) == 0 { 0 } else { bits.swap(0, SeqCst) }
    }

    /// Calls `sleep` unless something has rung. A later ring wakes the poll.
    pub fn sleep_unless_rung(&self, sleep: impl FnOnce()) {
        self.asleep.store(true, SeqCst);
        if self.ready.iter().all(|bits| bits.load(SeqCst) == 0) {
            sleep();
        }
        self.asleep.store(false, SeqCst);
    }

    /// Whether any task watches a descriptor.
    pub fn is_watching(&self) -> bool {
        self.watching.load(Relaxed)
    }
}

const HOME: u8 = 0;
const RUNNING_AT_HOME: u8 = 1;
const AWAY: u8 = 2;

/// A task's bell. The task is at home on its executor, or away on a thread of its own.
pub(crate) struct Bell {
    whereabouts: AtomicU8,
    woken: AtomicBool,
    home: Arc<Doorbell>,
    slot: usize,
    away: Unparker,
}

impl Bell {
    pub fn new(home: &Arc<Doorbell>, slot: usize, away: Unparker) -> Self {
        Self { whereabouts: HOME.into(), woken: false.into(), home: home.clone(), slot, away }
    }

    /// Has the task run soon.
    pub fn ring(&self) {
        match self.whereabouts.load(SeqCst) {
            AWAY => self.away.unpark(),
            _ => self.home.ring(self.slot),
        }
    }

    /// Has the task run soon, and call its spout or bolt.
    pub fn wake(&self) {
        self.woken.store(true, SeqCst);
        self.ring();
    }

    pub fn take_woken(&self) -> bool {
        self.woken.load(SeqCst) && self.woken.swap(false, SeqCst)
    }

    pub fn watch(&self, source: BorrowedFd, interest: Interest) -> io::Result<()> {
        self.home.watching.store(true, Relaxed);
        let source = &mut SourceFd(&source.as_raw_fd());
        match self.home.registry.register(source, Token(self.slot), interest) {
            // The descriptor has outlived a component that watched it.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                self.home.registry.reregister(source, Token(self.slot), interest)
            }
            registered => registered,
        }
    }

    pub fn unwatch(&self, source: BorrowedFd) -> io::Result<()> {
        self.home.registry.deregister(&mut SourceFd(&source.as_raw_fd()))
    }

    /// Starts a slice on the executor. False if the task is away.
    pub fn enter(&self) -> bool {
        self.change(HOME, RUNNING_AT_HOME)
    }

    /// Ends a slice on the executor. False if the task was sent away meanwhile.
    pub fn leave(&self) -> bool {
        self.change(RUNNING_AT_HOME, HOME)
    }

    /// Sends the task away in the middle of a slice. False if that slice is over.
    pub fn send_away(&self) -> bool {
        self.change(RUNNING_AT_HOME, AWAY)
    }

    pub fn come_home(&self) {
        self.whereabouts.store(HOME, SeqCst);
        self.ring();
    }

    fn change(&self, from: u8, to: u8) -> bool {
        self.whereabouts.compare_exchange(from, to, SeqCst, SeqCst).is_ok()
    }
}
