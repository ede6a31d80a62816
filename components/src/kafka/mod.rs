//! Kafka in and out, through librdkafka.
//!
//! A `spout` takes records from a `queue` and notes them in its `claims`, while a thread of its
//! own, the `member`, answers the consumer group and commits. A `sink` needs no such thread.
//!
//! With checkpoints, `partitions` takes the group's place, and a sink writes through `transactions`.

mod claims;
mod config;
mod member;
mod partitions;
mod queue;
mod reporter;
mod sink;
mod spout;
mod stock;
mod transactions;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use claims::KafkaId;
pub use config::Kafka;
pub use sink::{KafkaSink, Outgoing};
pub use spout::{Decoded, KafkaRecord, KafkaRecordRef, KafkaSpout};
pub(crate) use stock::register;

/// After a panic in a user's decoder, what was acked before is still to be committed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
