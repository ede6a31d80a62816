use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::Machine;
use crate::{Latency, Timeline};

/// The result of a [`load_test`](crate::load_test), as `--json` prints it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LoadReport {
    /// See [`LoadTest::commit`](crate::LoadTest::commit).
    pub commit: Option<String>,
    /// On a cluster, the one that gathered the report.
    pub machine: Machine,
    /// Whether tuples were tracked.
    pub acking: bool,
    /// The value of `--rate`.
    pub offered_per_sec: Option<u64>,
    /// The time measured, without the warm-up.
    pub seconds: f64,
    /// Trees completed, or tuples emitted without acking.
    pub spout_per_sec: f64,
    /// Tuples into the last bolts.
    pub sink_per_sec: Option<f64>,
    /// The bytes in `spout_per_sec`, if records have one size.
    pub bytes_per_sec: Option<f64>,
    /// Tries that failed.
    pub failed: u64,
    /// Records that were due at the end and not yet sent.
    pub unsent: u64,
    /// From when a record was due to its ack.
    #[serde(flatten)]
    pub latency: Percentiles,
    /// The same for an engine that costs nothing.
    pub floor: Option<Percentiles>,
    /// The longest time in which a source's task heard no ack.
    pub longest_pause_ms: f64,
    /// From the start of `main` to the first ack.
    pub first_ack_ms: Option<f64>,
    /// The workers' CPU time a second.
    pub cpu_cores: Option<f64>,
    /// The sum of the workers' peaks.
    pub rss_mb: Option<f64>,
    /// Whether the sinks are known to have got exactly what was sent; `None` if they do not tell.
    pub verified: Option<bool>,
    /// With `--timeline`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeline: Option<Timeline>,
}

/// Latencies in microseconds; `None` if nothing was timed.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Percentiles {
    pub p50_us: Option<f64>,
    pub p90_us: Option<f64>,
    pub p99_us: Option<f64>,
    pub p999_us: Option<f64>,
    pub p9999_us: Option<f64>,
    pub max_us: Option<f64>,
}

impl Percentiles {
    pub(super) fn of(latency: &Latency) -> Self {
        let is_timed = !latency.histogram().is_empty();
        let [p50_us, p90_us, p99_us, p999_us, p9999_us, max_us] =
            [0.5, 0.9, 0.99, 0.999, 0.9999, 1.0]
                .map(|share| is_timed.then(|| latency.quantile(share).as_nanos() as f64 / 1e3));
        Self { p50_us, p90_us, p99_us, p999_us, p9999_us, max_us }
    }

    /// Those that were measured, each after its usual name.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, f64)> + use<> {
        let Self { p50_us, p90_us, p99_us, p999_us, p9999_us, max_us } = *self;
        let values = [p50_us, p90_us, p99_us, p999_us, p9999_us, max_us].into_iter().flatten();
        ["p50", "p90", "p99", "p99.9", "p99.99", "max"].into_iter().zip(values)
    }
}

impl Display for Percentiles {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts: Vec<_> = self.named().map(|(name, us)| format!("{name} {us:.1}")).collect();
        write!(f, "{} us", parts.join(", "))
    }
}

impl Display for LoadReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let tracking = if self.acking { "acked" } else { "untracked" };
        write!(f, "spouts   {:.0}/s {tracking}", self.spout_per_sec)?;
        if let Some(bytes) = self.bytes_per_sec {
            write!(f, ", {:.1} MB/s", bytes / 1e6)?;
        }
        if let Some(offered) = self.offered_per_sec {
            write!(f, ", {offered}/s offered, {} unsent at the end", self.unsent)?;
        }
        writeln!(f, ", {} failed", self.failed)?;

        let rate = self.sink_per_sec.map(|rate| format!("{rate:.0}/s, ")).unwrap_or_default();
        let totals = match self.verified {
            Some(true) => "verified",
            Some(false) => "not verified",
            None => "not checked",
        };
        writeln!(f, "sinks    {rate}totals {totals}")?;
        if self.latency.p50_us.is_some() {
            let pause = self.longest_pause_ms;
            writeln!(f, "latency  {}; longest pause {pause:.1} ms", self.latency)?;
        }
        if let Some(floor) = self.floor {
            writeln!(f, "floor    {floor}")?;
        }
        if let (Some(cores), Some(memory)) = (self.cpu_cores, self.rss_mb) {
            writeln!(f, "cost     {cores:.3} cores, {memory:.0} MB")?;
        }
        let commit = self.commit.as_ref().map(|it| format!("; commit {it}")).unwrap_or_default();
        writeln!(f, "machine  {}{commit}", self.machine)
    }
}
