//! Windows, joins, watermarks and timers, on the real engine.

mod models;
mod partitions;
mod recovery;
mod time;
#[cfg(feature = "yaml")]
mod yaml;

use std::time::Duration;

/// A key, a time and a number that tells it from the others.
type Event = (u32, i64, i64);

fn ms(millis: i64) -> Duration {
    Duration::from_millis(millis as u64)
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}
