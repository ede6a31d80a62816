//! The bolt that makes one report of what all sources and sinks saw.

use std::collections::BTreeMap;

use super::meter::Usage;
use super::{GATHER, LoadFlags, LoadReport, Machine, Percentiles};
use crate::{Bolt, Description, Finish, Input, Output, Result, Settings, Tally, TaskId, keys};

/// The figures of its own that it leaves for a local run's driver.
pub const REPORT: &str = "report";
pub const SINKS: &str = "sinks";
pub const FIRST_ACK: &str = "first_ack";

#[derive(Clone)]
pub struct Gather {
    flags: LoadFlags,
    commit: Option<String>,
    sink_prefix: Option<String>,
    /// By task. One that was paused and went on sends another, which includes its first.
    tallies: BTreeMap<TaskId, Tally>,
    /// The sum of the sinks' digests, if they have any.
    received: Option<u64>,
    /// Cores and memory, by process.
    usage: BTreeMap<u64, (f64, f64)>,
}

impl Gather {
    pub fn new(
        flags: LoadFlags,
        commit: Option<String>,
        sink_prefix: Option<String>,
        received: Option<u64>,
    ) -> Self {
        Self {
            flags,
            commit,
            sink_prefix,
            tallies: BTreeMap::new(),
            received,
            usage: BTreeMap::new(),
        }
    }

    pub fn digest(&mut self, digest: Input<u64>, _: &mut Output<()>) -> Result {
        self.received = self.received.map(|sum| sum.wrapping_add(*digest));
        Ok(())
    }

    pub fn usage(&mut self, usage: Input<Usage>, _: &mut Output<()>) -> Result {
        let (process, cores, memory) = *usage;
        self.usage.insert(process, (cores, memory));
        Ok(())
    }

    fn report(&mut self, sum: Tally, settings: &Settings) -> Result<LoadReport> {
        let acking = settings.get(keys::ACKERS)? != Some(0);
        let is_metered = self.usage.len() == settings.get(keys::WORKERS)?.unwrap_or(1);
        let (total, seconds) = (sum.timeline.total(), sum.measured.as_secs_f64());
        let spout_per_sec = if seconds > 0.0 { total.acked as f64 / seconds } else { 0.0 };
        Ok(LoadReport {
            commit: self.commit.take(),
            machine: Machine::this(),
            acking,
            offered_per_sec: self.flags.rate,
            seconds,
            spout_per_sec,
            bytes_per_sec: sum.record_bytes.map(|bytes| bytes as f64 * spout_per_sec),
            failed: sum.failed,
            unsent: sum.unsent,
            latency: if acking { Percentiles::of(&total.latency) } else { Percentiles::default() },
            longest_pause_ms: sum.longest_pause.as_micros() as f64 / 1e3,
            verified: self.received.map(|received| received == sum.digest),
            timeline: self.flags.timeline.then_some(sum.timeline),
            cpu_cores: is_metered.then(|| self.usage.values().map(|usage| usage.0).sum()),
            rss_mb: is_metered.then(|| self.usage.values().map(|usage| usage.1).sum()),
            ..LoadReport::default()
        })
    }

    fn sinks<'a>(&self, topology: &'a Description) -> Vec<&'a str> {
        let bolts = || topology.components.iter().filter(|it| !it.is_spout && it.name != GATHER);
        let is_last = |name: &&str| match &self.sink_prefix {
            Some(prefix) => name.starts_with(prefix),
            None => bolts().flat_map(|bolt| &bolt.inputs).all(|input| input.source != *name),
        };
        bolts().map(|bolt| bolt.name.as_str()).filter(is_last).collect()
    }
}

impl Bolt for Gather {
    type In = String;
    type Out = ();

    fn execute(&mut self, tally: Input<String>, _: &mut Output<()>) -> Result {
        let tally: Tally = serde_json::from_str(&tally)?;
        self.tallies.insert(tally.task, tally);
        Ok(())
    }

    fn finish(&mut self, out: &mut Output<()>) -> Result<Finish> {
        let (task, mut sum) = (out.task(), Tally::default());
        std::mem::take(&mut self.tallies).into_values().for_each(|tally| sum.add(tally));
        task.report_metric(FIRST_ACK, serde_json::to_value(sum.first_ack)?);
        let report = self.report(sum, task.settings())?;
        let json = serde_json::to_value(&report)?;
        match self.flags.measure {
            Some(_) if self.flags.json => tracing::info!("the load test's report: {json}"),
            Some(_) => tracing::info!("the load test's report:\n{report}"),
            None => {}
        }
        task.report_metric(REPORT, json);
        task.report_metric(SINKS, self.sinks(&task.description()));
        Ok(Finish::Done)
    }
}
