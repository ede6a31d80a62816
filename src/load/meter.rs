//! On a cluster nobody watches the workers from outside, so a spout in each measures its process.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use super::machine::{cpu_time, peak_memory_mb};
use crate::{Next, Result, Spout, SpoutOutput};

/// A job does not know how many workers it will get. Up to this many get a task each.
pub const TASKS: usize = 16;

/// Tells a process from those of other hosts, which its id does not.
static PROCESS: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(()));

/// A process, the cores that it kept busy, and its peak memory in MB.
pub type Usage = (u64, f64, f64);

#[derive(Clone)]
pub struct Meter {
    warm_up: Duration,
    time: Duration,
    started: Option<Instant>,
    /// When the warm-up was over, and the CPU time by then.
    first: Option<(Instant, Duration)>,
}

impl Meter {
    pub fn new(warm_up: Duration, time: Duration) -> Self {
        Self { warm_up, time, started: None, first: None }
    }
}

impl Spout for Meter {
    type Out = Usage;
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let (now, process) = (out.now(), std::process::id());
        let warm = *self.started.get_or_insert(now) + self.warm_up;
        if now < warm {
            return Ok(Next::At(warm));
        }
        let Some(cpu) = cpu_time(process) else { return Ok(Next::End) };
        let (since, before) = *self.first.get_or_insert((now, cpu));
        if now < warm + self.time {
            return Ok(Next::At(warm + self.time));
        }
        if let Some(memory) = peak_memory_mb(process).filter(|_| now > since) {
            out.emit_untracked((*PROCESS, (cpu - before).div_duration_f64(now - since), memory));
        }
        Ok(Next::End)
    }
}
