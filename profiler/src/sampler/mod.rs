//! The thread that samples the process, for as long as a profile is taken.
//!
//! A thread that runs is caught by a timer on its own CPU clock (`capture`), and one that sleeps is
//! looked at from outside (`threads`). So no signal ever interrupts a system call. Stacks are only
//! copied on the spot: this thread unwinds them (`code`), and names them later (`ledger`, `names`).

mod capture;
mod children;
mod code;
mod ledger;
mod names;
mod procfs;
mod threads;

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use squall_dataplane::Plan;
use squall_dataplane::activity::Badge;

use self::capture::Trap;
use self::children::Children;
use self::code::Code;
use self::ledger::Ledger;
use self::threads::Threads;
use crate::Profile;

/// The time between two looks varies, so that it cannot fall in step with a task's rhythm.
const PAUSE_MICROS: std::ops::Range<u64> = 5_000..15_000;
/// Searching for new children and libraries costs more, so only one look in this many does.
const SEARCH_EVERY: u64 = 10;

/// Samples this process until it is finished or dropped. There can be one at a time.
pub struct Profiler {
    stop: Sender<()>,
    thread: JoinHandle<Profile>,
}

impl Profiler {
    /// Starts sampling. The plan names the tasks' components.
    pub fn start(plan: &Plan) -> Result<Self> {
        let (trap, code) = (Trap::set()?, Code::of_this_process());
        let sampler = Sampler {
            threads: Threads::present(),
            children: Children::present(),
            ledger: Ledger::new(plan),
            began: Instant::now(),
            trap,
            code,
        };
        let (stop, stopped) = channel();
        let thread = thread::Builder::new().name("profiler".into());
        Ok(Self { stop, thread: thread.spawn(move || sampler.run(&stopped))? })
    }

    /// Stops sampling, and names the frames.
    pub fn finish(self) -> Result<Profile> {
        drop(self.stop);
        self.thread.join().map_err(|_| anyhow!("the profiler has panicked"))
    }
}

struct Sampler {
    threads: Threads,
    children: Children,
    trap: Trap,
    code: Code,
    ledger: Ledger,
    began: Instant,
}

impl Sampler {
    fn run(mut self, stopped: &Receiver<()>) -> Profile {
        let mut last_look = self.began;
        for looks in 0.. {
            let pause =
                Duration::from_micros(if looks > 0 { fastrand::u64(PAUSE_MICROS) } else { 0 });
            let is_last = stopped.recv_timeout(pause) != Err(RecvTimeoutError::Timeout);
            let now = Instant::now();
            self.look(now - last_look, is_last || looks % SEARCH_EVERY == 0);
            last_look = now;
            if is_last {
                break;
            }
            self.ledger.name_if_large(&self.code);
        }
        self.threads.settle(&mut self.ledger);
        drop(self.trap);
        self.ledger.into_profile(&self.code, last_look - self.began)
    }

    fn look(&mut self, elapsed: Duration, searches: bool) {
        let Self { threads, children, trap, code, ledger, .. } = self;
        let badges = Badge::all();
        if searches {
            code.add_new_libraries();
            children.search(&badges);
        }
        threads.credit_samples(trap, code, ledger);
        threads.look(elapsed, &badges, trap.memory(), code, ledger);
        children.look(elapsed, ledger);
    }
}
