//! What a user implements, and what the engine hands to it.

mod bolt;
mod failure;
mod instruments;
mod positions;
mod spout;
mod task;

pub use bolt::{Bolt, Finish, Input};
pub use failure::{DeadLetter, DeadLetterRef, Failure};
pub(crate) use instruments::Instruments;
pub use instruments::{Counter, Gauge, Histogram, Readings};
pub use positions::PositionStore;
pub use spout::{Next, Retry, Spout, Supply};
pub use task::{Task, TaskId};
