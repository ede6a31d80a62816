//! `squall-bench sweep`: raises the rate until a p99 is broken, and names the highest that held.

mod chart;
mod page;

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Parser;
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::IntervalLogWriterBuilder;
use serde::Serialize;
use squall::prelude::*;
use squall::{LoadReport, Timeline};

use crate::trial;

/// A rate whose acks fall short of this share only holds until the backlog has grown.
const KEEPS_UP: f64 = 0.97;
/// The search ends when the rates that held and broke are this close.
const PRECISION: f64 = 1.05;

/// Doubles the rate until the p99 is broken, narrows down the highest rate that holds, and writes
/// a report in HTML and an HdrHistogram log of each rate
#[derive(Parser)]
#[command(name = "squall-bench sweep")]
struct Args {
    /// The workload and its flags, or the arguments of --job
    arguments: Vec<String>,

    /// The latency that 99% of the records must keep, such as 500us or 20ms
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    p99: Duration,

    /// The first rate
    #[arg(long, value_name = "PER_SEC", default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(1..))]
    from: u64,

    /// The highest rate to try
    #[arg(long, value_name = "PER_SEC", default_value_t = 10_000_000_000)]
    to: u64,

    /// The time to measure in each run
    #[arg(long = "for", value_name = "SECS", default_value = "2")]
    time: String,

    /// Judge each rate by the majority of so many runs
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,

    /// A job made with squall::load_test, in place of a workload
    #[arg(long, value_name = "EXECUTABLE")]
    job: Option<PathBuf>,

    /// The folder for report.html and the logs
    #[arg(long, value_name = "DIR", default_value = "sweep")]
    out: PathBuf,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Sweep {
    /// What was run.
    subject: String,
    p99_limit_us: f64,
    highest_per_sec: Option<u64>,
    /// By rate.
    steps: Vec<Step>,
}

#[derive(Serialize)]
struct Step {
    #[serde(skip)]
    rate: u64,
    held: bool,
    /// Whether the acks came as fast as the records were due.
    kept_up: bool,
    #[serde(flatten)]
    report: LoadReport,
    #[serde(skip)]
    timeline: Timeline,
}

pub fn main() -> ExitCode {
    sweep(&trial::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn sweep(args: &Args) -> Result<ExitCode> {
    ensure!(args.from <= args.to, "--from is above --to");
    fs::create_dir_all(&args.out).with_context(|| format!("cannot make {}", args.out.display()))?;
    let job = args.job.iter().map(|job| job.display().to_string());
    let mut sweep = Sweep {
        subject: job.chain(args.arguments.clone()).collect::<Vec<_>>().join(" "),
        p99_limit_us: args.p99.as_secs_f64() * 1e6,
        highest_per_sec: None,
        steps: Vec::new(),
    };
    let (page, mut broken, mut next) = (args.out.join("report.html"), None, Some(args.from));
    while let Some(rate) = next {
        let step = judge(args, rate)?;
        *(if step.held { &mut sweep.highest_per_sec } else { &mut broken }) = Some(rate);
        write_log(&args.out.join(format!("{rate}.hlog")), &step.timeline)?;
        sweep.steps.insert(sweep.steps.partition_point(|it| it.rate < rate), step);
        // After each step, so that a sweep that is cut short leaves what it has found.
        fs::write(&page, page::render(&sweep))?;
        next = next_rate(sweep.highest_per_sec, broken, args.to);
    }
    match args.json {
        true => println!("{}", serde_json::to_string(&sweep)?),
        false => println!("{}. See {}", sweep.finding(), page.display()),
    }
    Ok(if sweep.highest_per_sec.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn next_rate(held: Option<u64>, broken: Option<u64>, most: u64) -> Option<u64> {
    let next = match (held?, broken) {
        (held, None) => held.saturating_mul(2).min(most),
        (held, Some(broken)) if broken as f64 <= held as f64 * PRECISION => held,
        (held, Some(broken)) => held.midpoint(broken),
    };
    Some(next).filter(|&next| Some(next) > held)
}

/// Runs until one side has the majority, and returns that side's last run.
fn judge(args: &Args, rate: u64) -> Result<Step> {
    let program = args.job.clone().map_or_else(std::env::current_exe, Ok)?;
    let flags = ["--timeline", "--for", &args.time, "--rate", &rate.to_string()];
    let mut votes = [0, 0];
    loop {
        let mut report = trial::run(&program, &args.arguments, &flags)?;
        let p99 = report.latency.p99_us.context("no record was timed; a sweep needs acking, and a rate and a --for that let records come due")?;
        let kept_up = report.spout_per_sec + 1.0 / report.seconds >= rate as f64 * KEEPS_UP;
        let held = kept_up && p99 <= args.p99.as_secs_f64() * 1e6;
        let timeline = report.timeline.take().unwrap_or_default();
        let step = Step { rate, held, kept_up, report, timeline };
        let (acked, p99, result) = (step.report.spout_per_sec, page::time(p99), step.result());
        eprintln!("{rate:>11}/s offered, {acked:>11.0}/s acked, p99 {p99:>8}: {result}");
        votes[usize::from(held)] += 1;
        if votes[usize::from(held)] > args.runs / 2 {
            return Ok(step);
        }
    }
}

/// Values are nanoseconds, and the column of maxima is milliseconds, as the format's tools expect.
fn write_log(path: &Path, Timeline { width, intervals, .. }: &Timeline) -> Result {
    let (mut file, mut serializer) =
        (BufWriter::new(File::create(path)?), V2DeflateSerializer::new());
    let mut log = IntervalLogWriterBuilder::new()
        .add_comment("Latency from due time to ack, in nanoseconds")
        .with_max_value_divisor(1e6)
        .begin_log_with(&mut file, &mut serializer)?;
    for (index, interval) in (0..).zip(intervals) {
        log.write_histogram(interval.latency.histogram(), *width * index, *width, None)?;
    }
    Ok(file.flush()?)
}

impl Step {
    fn result(&self) -> &'static str {
        match (self.held, self.kept_up) {
            (true, _) => "held",
            (false, true) => "broken",
            (false, false) => "fell behind",
        }
    }
}

impl Sweep {
    fn best(&self) -> Option<&Step> {
        self.steps.iter().rfind(|step| step.held)
    }

    fn first_broken(&self) -> Option<&Step> {
        self.steps.iter().find(|step| !step.held)
    }

    fn finding(&self) -> String {
        let limit = page::time(self.p99_limit_us);
        let rate = |step: Option<&Step>| step.map(|step| page::grouped(step.rate as f64));
        match (rate(self.best()), rate(self.first_broken())) {
            (Some(best), Some(_)) => {
                format!("A p99 of {limit} holds up to {best} records a second")
            }
            (Some(best), None) => {
                format!("A p99 of {limit} holds at every rate tried, up to {best} a second")
            }
            (None, Some(first)) if !self.steps[0].kept_up => {
                format!("The acks fall behind at the first rate, {first} a second")
            }
            (None, first) => format!(
                "A p99 of {limit} is broken at the first rate, {} a second",
                first.unwrap_or_default()
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(capacity: u64, most: u64) -> Option<u64> {
        let (mut held, mut broken, mut next) = (None, None, Some(10));
        while let Some(rate) = next {
            *(if rate <= capacity { &mut held } else { &mut broken }) = Some(rate);
            next = next_rate(held, broken, most);
        }
        held
    }

    #[test]
    fn the_search_ends_just_below_the_capacity() {
        for capacity in [10, 11, 19, 20, 1234, 77_777_777] {
            let found = search(capacity, u64::MAX).unwrap();
            assert!(found <= capacity && found as f64 * PRECISION >= capacity as f64, "{found}");
        }
        assert_eq!((search(9, 100), search(1000, 100)), (None, Some(100)));
    }
}
