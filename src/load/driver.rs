//! Follows a local load test from outside, and stops it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant, SystemTime};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::de::DeserializeOwned;

use super::gather::{FIRST_ACK, REPORT, SINKS};
use super::machine::{cpu_time, peak_memory_mb};
use super::{GATHER, LoadFlags, LoadReport, Percentiles, floor};
use crate::{Context, Metrics, Result, Run, ensure};

const DEFAULT_TIME: Duration = Duration::from_secs(5);
const LONGEST_FLOOR: Duration = Duration::from_secs(10);
const KILL_INTERVAL: Duration = Duration::from_secs(1);

struct Sample {
    metrics: Metrics,
    time: Instant,
    /// By process.
    cpu: BTreeMap<u32, Duration>,
}

impl Sample {
    fn take(run: &Run) -> Self {
        let (metrics, time) = (run.metrics(), Instant::now());
        Self { metrics, time, cpu: cpu_times(run).collect() }
    }
}

fn cpu_times(run: &Run) -> impl Iterator<Item = (u32, Duration)> {
    run.processes().into_iter().filter_map(|process| Some((process, cpu_time(process)?)))
}

pub fn measure(mut run: Run, flags: &LoadFlags, launched: SystemTime) -> Result<LoadReport> {
    let time = run.time_limit.take().or(flags.measure).unwrap_or(DEFAULT_TIME);
    let is_alone = run.processes() == [std::process::id()];
    ensure!(!flags.kill || !is_alone, "--kill needs --workers 2 or more");
    let is_warm = run.follow(flags.warm_up);

    let first = Sample::take(&run);
    let left = || time.saturating_sub(first.time.elapsed());
    let mut cpu = first.cpu.clone();
    while flags.kill && left() > KILL_INTERVAL && run.follow(KILL_INTERVAL) {
        cpu.extend(cpu_times(&run));
        let last = run.processes().pop().map(|last| Pid::from_raw(last as i32));
        last.map(|last| kill(last, Signal::SIGKILL)).transpose()?;
    }
    run.follow(left());
    let last = Sample::take(&run);
    let rss_mb = run.processes().into_iter().filter_map(peak_memory_mb).reduce(|a, b| a + b);

    run.time_limit = Some(Duration::ZERO);
    let outcome = run.wait()?;
    ensure!(is_warm, "stopped during the warm-up");
    let mut report: LoadReport = gathered(&outcome.metrics, REPORT)?;
    let sinks: Vec<String> = gathered(&outcome.metrics, SINKS)?;
    let first_ack: Option<SystemTime> = gathered(&outcome.metrics, FIRST_ACK)?;
    let start_up = first_ack.and_then(|time| time.duration_since(launched).ok());
    report.first_ack_ms = start_up.map(|time| time.as_micros() as f64 / 1e3);

    // A killed worker takes its own counts with it, but not its peers'.
    report.failed = report.failed.max(outcome.metrics.total().failed);
    match outcome.doubt {
        Some(_) => report.verified = report.verified.and(Some(false)),
        None => ensure!(report.verified != Some(false), "the sinks did not get what was sent"),
    }
    let seconds = (last.time - first.time).as_secs_f64();
    let executed = |it: &Sample| sinks.iter().map(|sink| it.metrics.of(sink).executed).sum::<u64>();
    report.sink_per_sec = Some(executed(&last).saturating_sub(executed(&first)) as f64 / seconds);
    cpu.extend(last.cpu);
    let used = cpu.iter().map(|(id, time)| *time - first.cpu.get(id).copied().unwrap_or_default());
    report.cpu_cores = used.reduce(|a, b| a + b).map(|cpu| cpu.as_secs_f64() / seconds);
    report.rss_mb = rss_mb;

    let has_latency = flags.rate.is_some() && report.latency.p50_us.is_some();
    // A shorter time than the run's would miss the rare stalls that make a tail.
    let floor_time =
        flags.floor.or(has_latency.then_some(time.min(LONGEST_FLOOR))).filter(|it| !it.is_zero());
    let cores: BTreeSet<_> = last.metrics.tasks.iter().filter_map(|task| task.core).collect();
    report.floor = floor_time.map(|time| Percentiles::of(&floor::measure(cores, time)));
    Ok(report)
}

fn gathered<T: DeserializeOwned>(metrics: &Metrics, name: &str) -> Result<T> {
    let task = metrics.tasks.iter().find(|task| task.component == GATHER);
    Ok(T::deserialize(task.and_then(|it| it.custom.get(name)).context("no report was gathered")?)?)
}
