//! Squall is a stream processor with Apache Storm's model: spouts emit tuples, bolts transform
//! them, and every tuple is tracked until all that came of it is processed, or else replayed.
//!
//! ```
//! use squall::prelude::*;
//!
//! fn main() -> ExitCode {
//!     squall::main(|()| {
//!         let mut topology = Topology::new("squares");
//!         topology
//!             .spout("numbers", || IterSpout::new(1..=10_u64))
//!             .map("square", |n| n * n)
//!             .sink("print", |square| Ok(println!("{square}")));
//!         Ok(topology)
//!     })
//! }
//! ```
//!
//! Streams are typed, so wiring a bolt to the wrong one does not compile:
//!
//! ```compile_fail,E0308
//! # use squall::prelude::*;
//! let mut topology = Topology::new("mismatch");
//! let numbers = topology.spout("numbers", || IterSpout::new(1..=10_u64));
//! let words = || bolt_fn(|_: Input<String>, _: &mut Output<()>| Ok(()));
//! topology.bolt("words", words).shuffle(&numbers);
//! ```
//!
//! Start with [`Spout`], [`Bolt`] and [`Topology`]. [`main`] makes an executable of a topology,
//! [`Topology::start`] embeds it in another program, and [`testing`] runs it in a test.

mod answers;
mod cluster;
mod flags;
mod job;
mod load;
mod local;
#[cfg(feature = "yaml")]
mod yaml;

pub use clap;
pub use squall_components::*;
pub use squall_dataplane::*;
pub use squall_store::{DurableStore, Location};

pub use job::{drive, main, subcommand};
pub use load::{LoadReport, LoadTest, Machine, Percentiles, load_test};
pub use local::{Outcome, Run};
#[cfg(feature = "yaml")]
pub use yaml::{Properties, YamlArgs};

/// What nearly every job needs.
pub mod prelude {
    pub use std::process::ExitCode;

    pub use crate::{
        Bolt, Context, Failure, FileSpout, Finish, Held, Input, IterSpout, KeyedState, Next,
        Output, Result, Retry, Side, Spout, SpoutOutput, State, Task, Timers, Topology, Tuple,
        Window, Windowed, anyhow, bail, bolt_fn, clap, ensure,
    };
}
