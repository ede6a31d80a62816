//! The engine through its public API, inside this process.

#[path = "../common/mod.rs"]
mod common;
mod kit;

mod bolts;
mod checkpoints;
mod combining;
mod endings;
mod flow;
mod groupings;
mod handles;
mod links;
mod mistakes;
mod replay;
mod spouts;
mod tuples;
