//! Squall's engine. It is handed a topology and an assignment, and hands back metrics and errors.
//!
//! ```
//! use squall_dataplane::testing::{Simulation, collect, feed};
//! use squall_dataplane::{Result, Topology};
//!
//! let mut topology = Topology::new("lengths");
//! let (input, words) = feed::<String>(&mut topology, "words");
//! let lengths = collect(&words.map("length", |word| word.len()), "lengths");
//!
//! input.send("squall");
//! input.end();
//! Simulation::new(topology)?.run()?;
//! assert_eq!(lengths.take(), [6]);
//! # Ok::<(), squall_dataplane::Error>(())
//! ```
//!
//! A tuple's path through the modules: `api` (what users implement), `emit` (routed and written
//! into a `batch`), `post` (handed to a task, or to a `link`), `executor` (which runs that task),
//! `task` (executed and acked). `topology` describes the graph, and `worker` starts all of it.
//! What components keep as `state` is saved by `checkpoint`.

// Derived code names the library that users depend on.
extern crate self as squall;

pub mod activity;
mod api;
mod batch;
#[doc(hidden)]
pub mod call;
mod checkpoint;
mod distribution;
mod emit;
mod executor;
#[cfg(test)]
#[path = "../../tests/common/fuzz.rs"]
mod fuzz;
mod link;
mod metrics;
#[doc(hidden)]
pub mod os;
mod post;
mod settings;
mod state;
mod task;
pub mod testing;
mod topology;
mod tuple;
mod worker;

pub use anyhow::{Context, Error, anyhow, bail, ensure};
pub use squall_macros::Tuple;

pub use api::*;
pub use checkpoint::{Checkpoint, CheckpointStore, MemoryStore};
pub use distribution::Distribution;
pub use emit::{Emission, Held, Output, Partials, SpoutEmission, SpoutOutput, Targets};
pub use metrics::{CheckpointMetrics, Counters, Inexact, Latency, Metrics, TaskMetrics};
pub use settings::{Backoff, Settings, Start, keys};
pub use state::{KeyedState, State, Timers};
pub use topology::{
    BoltNode, ComponentDescription, Description, Grouping, InputDescription, Node, Plan, Side,
    SpoutNode, Stream, Topology, bolt_fn,
};
pub use tuple::{Element, Emit, KEY_GROUPS, Key, KeyPart, KeyWriter, List, Map, Tuple};
pub use worker::Worker;

// For Squall's other crates, and for derived code. A job needs none of it.
#[doc(hidden)]
pub use {
    link::{Gate, Guard, Network, Peer, Wire},
    rkyv::ser::allocator::Arena,
    topology::check_name,
    tuple::{chain_list, chain_map},
    worker::{Assignment, Cores, Event, Peek, RecentError, Remote},
};

/// Success, or any error.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Users' panics are caught and survived, so a poisoned lock is no reason to stop.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// "1 tuple", or "2 tuples".
fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
