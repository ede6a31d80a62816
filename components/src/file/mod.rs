//! Files and the standard streams, in and out.

mod follow;
mod once;
mod pattern;
mod pipe;
mod sink;
mod spout;
mod yaml;

pub use sink::FileSink;
pub use spout::FileSpout;
pub(crate) use yaml::register;

use crate::format::Place;

/// The path that stands for standard input or output.
const STANDARD_STREAM: &str = "-";

/// How a [`FileSpout`] knows a record again.
#[derive(Clone, Copy)]
pub struct RecordId {
    /// The file, or the part of one, by the reader's own numbers.
    source: usize,
    start: Place,
}
