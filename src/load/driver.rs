//! Follows a local load test from outside, and stops it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::gather::{REPORT, SINKS};
use super::machine::{cpu_time, peak_memory_mb};
use super::{GATHER, LoadFlags, LoadReport, Percentiles, floor};
use crate::{Context, Metrics, Result, Run, ensure};

const DEFAULT_TIME: Duration = Duration::from_secs(5);
const FLOOR_TIME: Duration = Duration::from_secs(1);
const KILL_INTERVAL: Duration = Duration::from_secs(1);

struct Sample {
    metrics: Metrics,
    time: Instant,
    cpu: Option<Duration>,
}

impl Sample {
    fn take(run: &Run) -> Self {
        let (metrics, time) = (run.metrics(), Instant::now());
        let cpu = run.processes().into_iter().filter_map(cpu_time).reduce(|a, b| a + b);
        Self { metrics, time, cpu }
    }
}

pub fn measure(mut run: Run, flags: &LoadFlags) -> Result<LoadReport> {
    let time = run.time_limit.take().or(flags.measure).unwrap_or(DEFAULT_TIME);
    let is_alone = run.processes() == [std::process::id()];
    ensure!(!flags.kill || !is_alone, "--kill needs --workers 2 or more");
    let is_warm = run.follow(flags.warm_up);

    let first = Sample::take(&run);
    let left = || time.saturating_sub(first.time.elapsed());
    while flags.kill && left() > KILL_INTERVAL && run.follow(KILL_INTERVAL) {
        let last = run.processes().pop().map(|last| Pid::from_raw(last as i32));
        last.map(|last| kill(last, Signal::SIGKILL)).transpose()?;
    }
    // A signal has ended the input, and waiting on would count the drain as idle time.
    while !left().is_zero() && run.follow(left().min(Duration::from_millis(250))) {}
    let last = Sample::take(&run);
    let rss_mb = run.processes().into_iter().filter_map(peak_memory_mb).reduce(|a, b| a + b);

    run.time_limit = Some(Duration::ZERO);
    let outcome = run.wait()?;
    ensure!(is_warm, "stopped during the warm-up");
    let gathered = outcome.metrics.tasks.iter().find(|task| task.component == GATHER);
    let figure = |name| gathered.and_then(|task| task.custom.get(name).cloned());
    let (report, sinks) = figure(REPORT).zip(figure(SINKS)).context("no report was gathered")?;
    let (mut report, sinks): (LoadReport, Vec<String>) =
        (serde_json::from_value(report)?, serde_json::from_value(sinks)?);

    // A killed worker takes its own counts with it, but not its peers'.
    report.failed = report.failed.max(outcome.metrics.total().failed);
    match outcome.doubt {
        Some(_) => report.verified = report.verified.and(Some(false)),
        None => ensure!(report.verified != Some(false), "the sinks did not get what was sent"),
    }
    let seconds = (last.time - first.time).as_secs_f64();
    let executed = |it: &Sample| sinks.iter().map(|sink| it.metrics.of(sink).executed).sum::<u64>();
    report.sink_per_sec = Some(executed(&last).saturating_sub(executed(&first)) as f64 / seconds);
    let cpu = last.cpu.zip(first.cpu).map(|(last, first)| last.saturating_sub(first));
    (report.cpu_cores, report.rss_mb) = (cpu.map(|cpu| cpu.as_secs_f64() / seconds), rss_mb);

    let has_latency = flags.rate.is_some() && report.latency.p50_us.is_some();
    let floor_time = flags.floor.or(has_latency.then_some(FLOOR_TIME)).filter(|it| !it.is_zero());
    let cores: BTreeSet<_> = last.metrics.tasks.iter().filter_map(|task| task.core).collect();
    report.floor = floor_time.map(|time| Percentiles::of(&floor::measure(cores, time)));
    Ok(report)
}
