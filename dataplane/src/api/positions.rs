use std::task::{Poll, Waker};

use serde_json::Value;

use crate::Result;

/// Where a cluster keeps how far each source has come. It belongs to the topology's name, and so
/// outlives workers and builds.
pub trait PositionStore: Send + Sync {
    /// What was saved last under `key`. It is pending until the topology has been activated and
    /// the store has answered, and then `waker` is woken.
    fn load(&self, key: &str, waker: &Waker) -> Poll<Result<Option<Value>>>;

    /// Returns at once. Only the last value is written, at intervals and when the topology drains.
    fn save(&self, key: &str, position: Value);
}
