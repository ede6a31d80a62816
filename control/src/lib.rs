//! Squall's control plane.
//!
//! ZooKeeper holds the cluster's truth as the JSON documents of [`nodes`], reached through
//! `store`. Three kinds of process act on it:
//!
//! - **nimbus** takes submissions and decides which worker runs where;
//! - a **supervisor** keeps the workers assigned to its host running;
//! - a worker's [`agent`] follows its assignment and reports how it is doing.
//!
//! Nimbus and the supervisor are each a pure function from what is wanted, what is seen and the
//! time to a list of actions (their `reconcile` modules), with a thin driver around it. They need
//! the feature `daemons`; a job compiles only the agent.
//!
//! Workers also [`report`] to whoever asks by an [`inquiry`]. With the feature `web`, `watch` makes
//! figures of that, and `web` serves them: for nimbus and for a local run alike.

pub mod agent;
mod checkpoints;
pub mod heartbeat;
pub mod inquiry;
pub mod launch;
pub mod logging;
pub mod nodes;
pub mod os;
mod positions;
pub mod report;
#[cfg_attr(not(feature = "daemons"), allow(dead_code, reason = "a worker needs only a part"))]
mod store;
pub mod text;
pub mod tls;

#[cfg(feature = "web")]
pub mod api;
#[cfg(feature = "web")]
mod confidential;
#[cfg(feature = "web")]
pub mod http;
#[cfg(feature = "web")]
mod watch;
#[cfg(feature = "web")]
pub mod web;

#[cfg(feature = "daemons")]
mod artifacts;
#[cfg(feature = "daemons")]
pub mod credentials;
#[cfg(feature = "daemons")]
pub mod dev;
#[cfg(feature = "daemons")]
mod disk;
#[cfg(feature = "daemons")]
pub mod nimbus;
#[cfg(feature = "daemons")]
pub mod resources;
#[cfg(feature = "daemons")]
pub mod settings;
#[cfg(feature = "daemons")]
mod stopwatch;
#[cfg(feature = "daemons")]
pub mod supervisor;

#[cfg(all(test, feature = "daemons"))]
mod simulation;

/// The release of this build, for people to read. Compatibility is decided by [`nodes::FORMAT`].
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");
