//! The latency of an engine that costs nothing, on the cores that a run has just used.
//!
//! Two pinned threads spin and hand a number back and forth. Records are due at an even pace, and
//! each is done when the first round that began after it has ended. What remains is the way between
//! two cores, and every moment in which the kernel or a hypervisor takes one of them away.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crate::Latency;

const RECORD_EVERY: Duration = Duration::from_micros(2);
const OVER: u64 = u64::MAX;

/// With fewer than two `cores`, one thread spins alone.
pub fn measure(cores: impl IntoIterator<Item = usize>, time: Duration) -> Latency {
    let mut cores = cores.into_iter();
    let (near, far) = (cores.next(), cores.next());
    // Odd on the way out, and even on the way back.
    let ball = &AtomicU64::new(0);
    let pin = |core: Option<usize>| {
        core.map(|id| core_affinity::set_for_current(core_affinity::CoreId { id }))
    };
    let round = || {
        let out = ball.fetch_add(1, Relaxed) + 1;
        while far.is_some() && ball.load(Relaxed) == out {}
    };
    thread::scope(|scope| {
        if far.is_some() {
            scope.spawn(|| {
                pin(far);
                let seen = || Some(ball.load(Relaxed)).filter(|&seen| seen != OVER);
                for out in std::iter::from_fn(seen).filter(|seen| seen % 2 == 1) {
                    ball.store(out + 1, Relaxed);
                }
            });
        }
        let timer = scope.spawn(|| {
            pin(near);
            round();
            let latency = time_rounds(round, time);
            ball.store(OVER, Relaxed);
            latency
        });
        timer.join().expect("it only counts")
    })
}

fn time_rounds(round: impl Fn(), time: Duration) -> Latency {
    let (started, mut due, mut latency) = (Instant::now(), Duration::ZERO, Latency::default());
    while due < time {
        let began = started.elapsed();
        if began >= due {
            round();
            let ended = started.elapsed();
            while due <= began {
                latency.record(ended - due, 1);
                due += RECORD_EVERY;
            }
        }
    }
    latency
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_counts_against_every_record_that_was_due_in_it() {
        let stall = Duration::from_millis(20);
        let latency = time_rounds(|| thread::sleep(stall), stall);
        assert!(latency.histogram().len() >= 10_000 && latency.quantile(0.0) >= stall * 99 / 100);
    }
}
