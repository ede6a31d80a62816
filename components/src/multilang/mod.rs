//! Spouts and bolts in any language, as child processes that speak Storm's multilang protocol.
//!
//! A [`Script`] says what to run. Each task starts a `process` of it, and converses with that
//! `child` in `wire` format, beginning with a `handshake`. What is said is up to `spout` and `bolt`.
//! `scripts/` holds the client modules that every child finds on its path.

mod backlog;
mod bolt;
mod child;
mod handshake;
mod keeping;
mod message;
mod process;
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
