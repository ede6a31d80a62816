//! Which faults come when: a function of the seed alone.

use std::fmt;
use std::time::Duration;

use super::HOSTS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    KillWorker,
    StopWorker,
    KillSupervisor,
    StopSupervisor,
    KillNimbus,
    StopNimbus,
    KillZooKeeper,
    StopZooKeeper,
    KillAllZooKeepers,
    KillHost,
    StopHost,
    CutOffHost,
    /// Between a host and the next one. Both still reach the third.
    CutLink,
    Rebalance,
    Replace,
    FillHostDisk,
    FillSharedDisk,
}

use Kind::*;

/// If these are short, they leave the daemons and each job's first worker alive.
const GENTLE: [Kind; 6] =
    [KillWorker, KillZooKeeper, CutOffHost, CutLink, FillHostDisk, FillSharedDisk];
const HARSH: [Kind; 11] = [
    StopWorker,
    KillSupervisor,
    StopSupervisor,
    KillNimbus,
    StopNimbus,
    StopZooKeeper,
    KillAllZooKeepers,
    KillHost,
    StopHost,
    Rebalance,
    Replace,
];

#[derive(Clone, Copy, Debug)]
pub enum Job {
    Numbers,
    Tally,
}

impl Job {
    pub const ALL: [Self; 2] = [Self::Numbers, Self::Tally];

    pub fn name(self) -> &'static str {
        match self {
            Self::Numbers => "numbers",
            Self::Tally => "tally",
        }
    }
}

/// Each kind uses the fields that mean something to it.
pub struct Fault {
    pub kind: Kind,
    /// From the fault before.
    pub delay: Duration,
    pub host: usize,
    pub job: Job,
    /// The worker to hit, modulo their number, with the oldest as 0. Or else the youngest.
    pub worker: Option<usize>,
    pub workers: usize,
    pub tasks: usize,
}

impl fmt::Debug for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { kind, host, job, workers, tasks, .. } = self;
        match kind {
            KillAllZooKeepers | FillSharedDisk => write!(out, "{kind:?}"),
            KillWorker | StopWorker | Replace => write!(out, "{kind:?}({job:?})"),
            Rebalance => write!(out, "{kind:?}({job:?}, {workers} workers, {tasks} tasks)"),
            _ => write!(out, "{kind:?}({host})"),
        }
    }
}

pub struct Round {
    pub faults: Vec<Fault>,
    /// From the last fault to the end of all.
    pub length: Duration,
}

pub struct Schedule {
    random: fastrand::Rng,
    /// Kinds are dealt like cards, so that even a short run has them all.
    deck: Vec<Kind>,
}

impl Schedule {
    pub fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), deck: Vec::new() }
    }

    pub fn next(&mut self, is_gentle: bool) -> Round {
        let faults = (0..self.random.usize(1..=4)).map(|_| self.fault(is_gentle)).collect();
        // Within every timeout, around the timeouts, or past them all.
        let lengths = [0..200, 200..2000, 200..2000, 4000..10_000, 10_000..15_000];
        let length = self.random.choice(&lengths[..if is_gentle { 2 } else { 5 }]).unwrap();
        Round { faults, length: Duration::from_millis(self.random.u64(length.clone())) }
    }

    fn fault(&mut self, is_gentle: bool) -> Fault {
        let random = &mut self.random;
        if self.deck.is_empty() {
            self.deck.extend(GENTLE.iter().chain(HARSH.iter().filter(|_| !is_gentle)));
            random.shuffle(&mut self.deck);
        }
        Fault {
            kind: self.deck.pop().unwrap(),
            delay: Duration::from_millis(random.u64(..500)),
            host: random.choice(HOSTS).unwrap(),
            job: random.choice(Job::ALL).unwrap(),
            worker: (!is_gentle).then(|| random.usize(..6)),
            workers: random.usize(2..=3),
            tasks: random.usize(1..=5),
        }
    }
}
