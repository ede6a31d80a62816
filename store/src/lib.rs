//! Where checkpoints live.
//!
//! A [`Bucket`] holds one topology's objects at a [`Location`]. What makes a checkpoint count is
//! the business of a store on top of it: [`DurableStore`] on one machine, and in a cluster one that
//! writes to ZooKeeper.

mod bucket;
mod durable;
mod location;
mod lock;

pub use bucket::Bucket;
pub use durable::DurableStore;
pub use location::Location;
