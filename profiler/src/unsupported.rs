//! What other platforms have in place of the sampler.

use anyhow::{Result, bail};
use squall_dataplane::Plan;

use crate::Profile;

/// Cannot be started on this platform.
pub enum Profiler {}

impl Profiler {
    /// Says what it needs.
    pub fn start(_: &Plan) -> Result<Self> {
        bail!("flamegraphs need Linux on x86-64")
    }

    /// Is never called.
    pub fn finish(self) -> Result<Profile> {
        match self {}
    }
}
