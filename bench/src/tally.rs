//! What tasks know at their end, gathered through files since they may run in other processes.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use squall::prelude::*;
use tempfile::TempDir;

const FOLDER: &str = "bench.tallies";

#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    /// Digests of what sources sent and sinks received. Their sums must be equal.
    pub sent: u64,
    pub received: u64,
    pub latency: squall::Latency,
    /// The longest time in which a source heard no ack.
    pub longest_pause: Duration,
}

impl Tally {
    pub fn hand_in(&self, task: &Task) -> Result {
        let folder: PathBuf = task.settings().get(FOLDER)?.context("no folder for tallies")?;
        Ok(fs::write(folder.join(task.id().to_string()), serde_json::to_vec(self)?)?)
    }
}

pub struct Tallies(TempDir);

impl Tallies {
    pub fn new(topology: &mut Topology) -> Result<Self> {
        let folder = TempDir::new()?;
        topology.set(FOLDER, serde_json::to_value(folder.path())?);
        Ok(Self(folder))
    }

    pub fn sum(&self) -> Result<Tally> {
        let mut sum = Tally::default();
        for file in fs::read_dir(&self.0)? {
            let tally: Tally = serde_json::from_slice(&fs::read(file?.path())?)?;
            sum.sent = sum.sent.wrapping_add(tally.sent);
            sum.received = sum.received.wrapping_add(tally.received);
            sum.latency.add(&tally.latency);
            sum.longest_pause = sum.longest_pause.max(tally.longest_pause);
        }
        Ok(sum)
    }
}
