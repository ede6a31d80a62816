//! Files and the standard streams, in and out.

mod follow;
mod once;
mod parts;
mod pattern;
mod pipe;
mod sink;
mod spout;
mod yaml;

pub use sink::FileSink;
pub use spout::FileSpout;
pub(crate) use yaml::register;

use std::path::{Path, PathBuf};

use squall_dataplane::{Result, Task, ensure};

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

/// The absolute path of a file that has to outlast the run. A cluster's worker runs in a copy of
/// what was submitted, which goes when the topology does.
fn lasting(path: &Path, task: &Task) -> Result<PathBuf> {
    let (absolute, is_in_cluster) = (std::path::absolute(path)?, task.position_store().is_some());
    ensure!(
        !is_in_cluster || !absolute.starts_with(std::env::current_dir()?),
        "{} would be deleted with the topology's folder; give it an absolute path",
        path.display()
    );
    Ok(absolute)
}
