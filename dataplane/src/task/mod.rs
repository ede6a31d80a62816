//! A task's duty cycle: read the mail, do a bounded slice of work, send, and say what comes next.
//!
//! The [`Runner`] does what spouts and bolts share: starting, pacing, surviving panics and closing.

mod barriers;
mod blocking;
mod bolt;
mod channels;
mod covering;
mod handler;
mod outlet;
mod partitions;
mod replays;
mod runner;
mod spout;
mod survivor;
mod watermarks;

use std::time::Instant;

pub(crate) use bolt::BoltTask;
pub(crate) use handler::{Handler, handler};
pub(crate) use runner::Runner;
pub(crate) use spout::SpoutTask;
pub(crate) use watermarks::Watermarks;

use crate::Result;
use crate::emit::Outbox;

/// When a task wants to run again, besides when its bell rings.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Step {
    Busy,
    /// A spout has more to emit, which can wait for its turn.
    Eager,
    Idle(Option<Instant>),
}

pub(crate) struct Slice {
    pub began: Instant,
    /// How many tuples it may handle.
    pub quota: usize,
    pub calls: usize,
}

/// The part of a task that knows its spout or bolt. Any error that it returns stops the run.
pub(crate) trait Role: Send {
    fn outbox(&mut self) -> &mut Outbox;

    /// Makes the component, and opens or prepares it.
    fn start(&mut self) -> Result;

    fn work(&mut self, slice: &mut Slice) -> Result<Step>;

    /// Fails what a panic interrupted, and drops the component.
    fn abandon(&mut self, panic: &str) -> Result;

    /// Whether it has sent its last tuple.
    fn is_done(&self) -> bool;

    /// Closes or cleans up the component, if there is one, and drops it.
    fn close(&mut self) -> Result;
}
