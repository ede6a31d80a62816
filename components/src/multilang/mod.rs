//! Spouts and bolts in any language, as child processes that speak Storm's multilang protocol.
//!
//! A [`Script`] says what to run. Each task starts a `child` of it, and exchanges `message`s with
//! that in `wire` format. What is said is up to `spout` and `bolt`, and at a checkpoint to `keeping`.
//! `scripts/` holds the client modules that every child finds on its path.

mod bolt;
mod child;
mod keeping;
mod message;
mod row;
mod script;
mod spout;
pub mod streamparse;
mod suspects;
mod wire;
mod yaml;

pub use bolt::ShellBolt;
pub use row::{FromRow, ToRow};
pub use script::Script;
pub use spout::ShellSpout;
pub use wire::Serializer;
pub(crate) use yaml::register;
