//! Accounts for the CPU time of every thread, and for the waiting of those that run tasks.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use nix::sys::timer::Timer;
use squall_dataplane::TaskId;
use squall_dataplane::activity::Badge;

use super::capture::{self, Trap};
use super::code::{Code, word_in};
use super::ledger::{Account, Ledger, Owner, WAITING};
use super::procfs::{self, Id, Sleep};

/// The part of a sleeper's stack that is copied at once, since it changes first on waking.
const INNER_STACK_BYTES: usize = 16 << 10;

/// The readings from which each thread is accounted for. A thread that starts later has zeros.
pub struct Threads {
    origins: HashMap<Id, Readings>,
    watched: HashMap<Id, Thread>,
}

// SAFETY: only the timers are not `Send`, and their handles are the kernel's numbers for them,
// which any thread may use.
unsafe impl Send for Threads {}

#[derive(Clone, Copy, Default)]
struct Readings {
    cpu: Duration,
    queued: Duration,
}

struct Thread {
    id: Id,
    name: String,
    runs_tasks: bool,
    /// The CPU clock at the last look.
    cpu: Duration,
    credited: Readings,
    /// Where it has been asleep since it last ran, and for how long.
    nap: Option<(Account, Duration)>,
    _timer: Option<Timer>,
}

impl Threads {
    pub fn present() -> Self {
        let readings = |id| {
            let queued = procfs::time_queued(id).unwrap_or_default();
            Some((id, Readings { cpu: procfs::thread_cpu(id)?, queued }))
        };
        let origins = procfs::threads(std::process::id()).filter_map(readings).collect();
        Self { origins, watched: HashMap::new() }
    }

    /// Each sample stands for the CPU time that its thread has used since the one before.
    pub fn credit_samples(&mut self, trap: &Trap, code: &mut Code, ledger: &mut Ledger) {
        let mut samples = Vec::new();
        trap.empty(|sample, start, copy| {
            let (stack, _) = code.unwind(sample.registers, &|at| word_in(copy, start, at));
            samples.push((sample, stack));
        });
        samples.sort_by_key(|(sample, _)| sample.cpu);
        for (sample, stack) in samples {
            if let Some(thread) = self.watched.get_mut(&sample.thread) {
                let time = sample.cpu.saturating_sub(thread.credited.cpu);
                thread.credited.cpu += time;
                ledger.credit(Account { stack, ..thread.owner(sample.task).with(&[]) }, time);
            }
        }
    }

    pub fn look(
        &mut self,
        elapsed: Duration,
        badges: &HashMap<Id, Badge>,
        memory: &File,
        code: &mut Code,
        ledger: &mut Ledger,
    ) {
        let sampler = nix::unistd::gettid().as_raw() as Id;
        for id in procfs::threads(std::process::id()).filter(|id| *id != sampler) {
            let origin = || Thread::new(id, self.origins.remove(&id).unwrap_or_default());
            self.watched.entry(id).or_insert_with(origin);
        }
        self.watched.retain(|id, thread| {
            let Some(cpu) = procfs::thread_cpu(*id) else {
                thread.settle(ledger);
                return false;
            };
            let has_run = std::mem::replace(&mut thread.cpu, cpu) != cpu;
            if let Some(badge) = badges.get(id) {
                thread.runs_tasks = true;
                if has_run || thread.nap.is_none() {
                    thread.credit_waits(ledger);
                    thread.nap =
                        thread.find_nap(badge, memory, code).map(|it| (it, Duration::ZERO));
                }
                thread.nap.iter_mut().for_each(|(_, time)| *time += elapsed);
            }
            true
        });
    }

    /// Stops the timers, and credits what is left.
    pub fn settle(self, ledger: &mut Ledger) {
        self.watched.into_values().for_each(|mut thread| thread.settle(ledger));
    }
}

impl Thread {
    fn new(id: Id, credited: Readings) -> Self {
        let (name, _timer) = (procfs::name(id).unwrap_or_default(), capture::timer(id));
        Self { id, name, runs_tasks: false, cpu: credited.cpu, credited, nap: None, _timer }
    }

    fn owner(&self, task: Option<TaskId>) -> Owner {
        match task {
            Some(task) => Owner::Task(task),
            None if self.runs_tasks => Owner::Other("[executor]"),
            None => Owner::Thread(self.name.clone()),
        }
    }

    fn find_nap(&self, badge: &Badge, memory: &File, code: &mut Code) -> Option<Account> {
        let Sleep { sp, pc, .. } = procfs::sleep(self.id)?;
        let Some(task) = badge.task() else { return Some(Owner::Other("[idle]").with(&[])) };
        let mut inner = vec![0; INNER_STACK_BYTES];
        let length = memory.read_at(&mut inner, sp).unwrap_or(0);
        let word_at = |at| {
            let mut word = [0; 8];
            word_in(&inner[..length], sp, at).or_else(|| {
                memory.read_exact_at(&mut word, at).ok().map(|()| u64::from_ne_bytes(word))
            })
        };
        // If it has moved on meanwhile, the wait is certain but the copy is not.
        let is_still = procfs::sleep(self.id).is_some_and(|now| (now.sp, now.pc) == (sp, pc));
        let stack = if is_still { code.unwind_sleeper(pc, sp, &word_at) } else { Vec::new() };
        Some(Account { stack, ..Owner::Task(task).with(&[WAITING]) })
    }

    fn credit_waits(&mut self, ledger: &mut Ledger) {
        if let Some((account, time)) = self.nap.take() {
            ledger.credit(account, time);
        }
        if let Some(queued) = procfs::time_queued(self.id).filter(|_| self.runs_tasks) {
            let time = queued.saturating_sub(std::mem::replace(&mut self.credited.queued, queued));
            ledger.credit(Owner::Other("[waiting for a core]").with(&[]), time);
        }
    }

    /// What is left is little, unless the thread blocks signals, as librdkafka's do.
    fn settle(&mut self, ledger: &mut Ledger) {
        self.credit_waits(ledger);
        let left = self.cpu.saturating_sub(self.credited.cpu);
        ledger.credit(self.owner(None).with(&["[not sampled]"]), left);
    }
}
