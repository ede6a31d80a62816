//! What a user implements, and what the engine hands to it.

mod bolt;
mod failure;
mod positions;
mod spout;
mod task;

pub use bolt::{Bolt, Finish, Input};
pub use failure::{DeadLetter, DeadLetterRef, Failure};
pub use positions::PositionStore;
pub use spout::{Next, Retry, Spout};
pub use task::{Task, TaskId};
