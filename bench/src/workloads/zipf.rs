//! Counts by a key that is far from evenly spread.

use squall::Replay;
use squall::prelude::*;

use super::{Bench, KeyCounts, SINK};

const DRAWS: usize = 1 << 20;

pub fn count(bench: &mut Bench) -> Result {
    let (keys, skew) = (bench.args.keys.unwrap_or(100_000), bench.args.skew.unwrap_or(1.0));
    let tasks = bench.tasks_or(2);
    ensure!((0.0..=10.0).contains(&skew), "--skew is 0 to 10, not {skew}");
    let keys = Replay::new(draws(keys, skew).take(DRAWS))?;
    let keys = bench.source("keys", keys.with_digest(|&key| KeyCounts::weight(key))).tasks(tasks);
    bench.sink::<KeyCounts>(SINK).tasks(tasks).fields(&keys, |number, key| key.of(number));
    Ok(())
}

/// Keys from 0, of which the nth has a frequency in proportion to n to the power of `-skew`.
fn draws(keys: u32, skew: f64) -> impl Iterator<Item = u64> {
    let mut total = 0.0;
    let add = |rank| {
        total += f64::from(rank).powf(-skew);
        total
    };
    let (ends, mut rng) = ((1..=keys).map(add).collect::<Vec<_>>(), fastrand::Rng::with_seed(1));
    std::iter::repeat_with(move || {
        let point = rng.f64() * total;
        ends.partition_point(|&end| end < point) as u64
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn frequencies_fall_with_the_rank() {
        let mut counts = [0.0_f64; 3];
        super::draws(3, 1.0).take(110_000).for_each(|key| counts[key as usize] += 1.0);
        for (count, expected) in counts.into_iter().zip([60_000.0, 30_000.0, 20_000.0]) {
            assert!((count - expected).abs() < 1000.0, "{counts:?}");
        }
    }
}
