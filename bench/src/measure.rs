use std::fmt::{self, Display};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use serde::Serialize;
use squall::prelude::*;
use squall::{Counters, Run};

use crate::Args;
use crate::tally::Tallies;
use crate::workloads::SINK;

pub const WARM_UP: Duration = Duration::from_secs(1);
const DEFAULT_TIME: Duration = Duration::from_secs(5);
const KILL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Serialize)]
pub struct Report {
    acking: bool,
    offered_per_sec: Option<u64>,
    /// Trees completed, or tuples emitted without acking.
    spout_per_sec: f64,
    /// Tuples into the last bolt.
    sink_per_sec: f64,
    failed: u64,
    /// From when a record was due to its ack.
    p50_us: Option<f64>,
    p99_us: Option<f64>,
    p999_us: Option<f64>,
    longest_pause_ms: f64,
    cpu_cores: f64,
    /// The sum of the workers' peaks.
    rss_mb: f64,
    /// False if tuples were replayed, so that totals could not be compared.
    verified: bool,
}

struct Sample {
    time: Instant,
    spouts: u64,
    sinks: u64,
    cpu: Duration,
}

impl Sample {
    fn take(run: &Run) -> Self {
        let (metrics, time) = (run.metrics(), Instant::now());
        let sinks = metrics.tasks.iter().filter(|task| task.component.starts_with(SINK));
        let cpu = |process| clock_getcpuclockid(pid(process)).and_then(|clock| clock.now()).ok();
        Self {
            time,
            spouts: metrics.total().acked,
            sinks: sinks.map(|task| task.counters.executed).sum(),
            cpu: run.processes().into_iter().filter_map(cpu).map(Duration::from).sum(),
        }
    }
}

pub fn measure(mut run: Run, args: &Args, tallies: &Tallies) -> Result<Report> {
    let time = run.time_limit.take().unwrap_or(DEFAULT_TIME);
    ensure!(
        !args.kill || run.processes() != [std::process::id()],
        "--kill needs --workers 2 or more"
    );
    let is_warm = run.follow(WARM_UP);

    let first = Sample::take(&run);
    let left = || time.saturating_sub(first.time.elapsed());
    while args.kill && left() > KILL_INTERVAL && run.follow(KILL_INTERVAL) {
        run.processes().last().map(|&last| kill(pid(last), Signal::SIGKILL)).transpose()?;
    }
    run.follow(left());
    let last = Sample::take(&run);
    let rss_kb: f64 = run.processes().into_iter().filter_map(peak_memory_kb).sum();

    run.time_limit = Some(Duration::ZERO);
    let outcome = run.wait()?;
    ensure!(is_warm, "stopped during the warm-up");
    let (tally, verified) = (tallies.sum()?, outcome.doubt.is_none());
    ensure!(!verified || tally.sent == tally.received, "the sinks did not get what was sent");

    let seconds = (last.time - first.time).as_secs_f64();
    let has_latency = !args.no_ack && !tally.latency.histogram().is_empty();
    let latency_us =
        |share| has_latency.then(|| tally.latency.quantile(share).as_nanos() as f64 / 1e3);
    let Counters { failed, .. } = outcome.metrics.total();
    Ok(Report {
        acking: !args.no_ack,
        offered_per_sec: args.rate,
        spout_per_sec: last.spouts.saturating_sub(first.spouts) as f64 / seconds,
        sink_per_sec: last.sinks.saturating_sub(first.sinks) as f64 / seconds,
        failed,
        p50_us: latency_us(0.5),
        p99_us: latency_us(0.99),
        p999_us: latency_us(0.999),
        longest_pause_ms: tally.longest_pause.as_micros() as f64 / 1e3,
        cpu_cores: last.cpu.saturating_sub(first.cpu).as_secs_f64() / seconds,
        rss_mb: rss_kb / 1024.0,
        verified,
    })
}

fn pid(process: u32) -> Pid {
    Pid::from_raw(process as i32)
}

fn peak_memory_kb(process: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    line.split_whitespace().next()?.parse().ok()
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { spout_per_sec, sink_per_sec, failed, cpu_cores, rss_mb, .. } = self;
        let tracking = if self.acking { "acked" } else { "untracked" };
        writeln!(f, "spouts   {spout_per_sec:.0}/s {tracking}, {failed} failed")?;
        let totals = if self.verified { "verified" } else { "not verified" };
        writeln!(f, "sinks    {sink_per_sec:.0}/s, totals {totals}")?;
        if let (Some(p50), Some(p99), Some(p999)) = (self.p50_us, self.p99_us, self.p999_us) {
            write!(f, "latency  p50 {p50:.1} us, p99 {p99:.1} us, p99.9 {p999:.1} us")?;
            writeln!(f, ", longest pause {:.1} ms", self.longest_pause_ms)?;
        }
        writeln!(f, "cost     {cpu_cores:.3} cores, {rss_mb:.0} MB")
    }
}
