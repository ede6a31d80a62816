//! `squall-bench compare`: runs two builds in turn, and tells a regression from noise.

use std::path::{Path, PathBuf};

use clap::{Parser, ValueEnum};
use serde::Serialize;
use squall::prelude::*;
use squall::{LoadReport, Machine};

use crate::trial;

/// Runs two builds of a load test in turn, and says how much worse or better the new one is
#[derive(Parser)]
#[command(name = "squall-bench compare", after_help = EXIT_CODES)]
struct Args {
    /// A squall-bench, or a job made with squall::load_test
    old: PathBuf,
    /// Another build of it
    new: PathBuf,
    /// The workload and its flags, for both
    arguments: Vec<String>,

    /// Fail if the new build is worse by more than this
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    max_regression: Option<f64>,

    /// What to compare [default: spout_per_sec, or p50_us with --rate]
    #[arg(long)]
    metric: Option<Metric>,

    /// How often to run each
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u16).range(3..))]
    rounds: u16,

    /// The time to measure in each run
    #[arg(long = "for", value_name = "SECS", default_value = "2")]
    time: String,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

const EXIT_CODES: &str = "\
Exit codes: 0 within --max-regression, 1 a regression, 3 too noisy to tell, 2 no comparison was made";

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
enum Metric {
    SpoutPerSec,
    SinkPerSec,
    P50Us,
    P99Us,
    P999Us,
    CpuCores,
    RssMb,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Pass = 0,
    Regression = 1,
    Noisy = 3,
}

#[derive(Serialize)]
struct Comparison {
    metric: Metric,
    machine: Machine,
    old: Build,
    new: Build,
    regression_percent: Estimate,
    verdict: Option<Verdict>,
}

#[derive(Serialize)]
struct Build {
    commit: Option<String>,
    /// One for each round.
    values: Vec<f64>,
}

/// A value with its 95% confidence interval.
#[derive(Serialize)]
struct Estimate {
    low: f64,
    mean: f64,
    high: f64,
}

pub fn main() -> ExitCode {
    match compare(&trial::parse()) {
        Ok(verdict) => ExitCode::from(verdict.unwrap_or(Verdict::Pass) as u8),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn compare(args: &Args) -> Result<Option<Verdict>> {
    let is_paced = args.arguments.iter().any(|it| it.split('=').next() == Some("--rate"));
    let metric = args.metric.unwrap_or(if is_paced { Metric::P50Us } else { Metric::SpoutPerSec });
    let mut builds = [(); 2].map(|()| Build { commit: None, values: Vec::new() });
    let mut machine = Machine::default();
    for round in 1..=args.rounds {
        // Changing the order keeps a drifting machine from favouring one side.
        for side in if round % 2 == 1 { [0, 1] } else { [1, 0] } {
            let program = [&args.old, &args.new][side];
            let report = trial::run(program, &args.arguments, &["--for", &args.time])?;
            let value = metric.of(&report, program)?;
            eprintln!("{round}/{} {}: {value:.2}", args.rounds, ["old", "new"][side]);
            builds[side].values.push(value);
            (builds[side].commit, machine) = (report.commit, report.machine);
        }
    }
    let [old, new] = builds;
    let regression_percent = Estimate::of_regression(metric, &old.values, &new.values);
    let verdict = args.max_regression.map(|most| regression_percent.against(most));
    let comparison = Comparison { metric, machine, old, new, regression_percent, verdict };
    match args.json {
        true => println!("{}", serde_json::to_string(&comparison)?),
        false => comparison.print(),
    }
    Ok(verdict)
}

impl Metric {
    fn name(self) -> String {
        self.to_possible_value().expect("no metric is hidden").get_name().into()
    }

    fn of(self, report: &LoadReport, program: &Path) -> Result<f64> {
        let value = serde_json::to_value(report)?[self.name()].as_f64().filter(|it| *it > 0.0);
        value.with_context(|| format!("{} measured no {}", program.display(), self.name()))
    }
}

impl Estimate {
    /// By Student's t on the logarithms of each round's ratio, so that what slows a whole round
    /// cancels. It is the rate that was lost, or the cost that was added.
    fn of_regression(metric: Metric, old: &[f64], new: &[f64]) -> Self {
        const T: [f64; 9] = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26];
        let logs: Vec<_> = old.iter().zip(new).map(|(old, new)| (new / old).ln()).collect();
        let (count, freedom) = (logs.len() as f64, logs.len() as f64 - 1.0);
        let mean = logs.iter().sum::<f64>() / count;
        let variance = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / freedom;
        let t = T.get(logs.len() - 2).copied().unwrap_or(1.96 + 2.7 / freedom);
        let margin = t * (variance / count).sqrt();
        let [low, mean, high] = [mean - margin, mean, mean + margin].map(|it| it.exp_m1() * 100.0);
        match metric {
            Metric::SpoutPerSec | Metric::SinkPerSec => {
                Self { low: -high, mean: -mean, high: -low }
            }
            _ => Self { low, mean, high },
        }
    }

    fn against(&self, most: f64) -> Verdict {
        match (self.low > most, self.high > most) {
            (true, _) => Verdict::Regression,
            (false, true) => Verdict::Noisy,
            (false, false) => Verdict::Pass,
        }
    }
}

impl Comparison {
    fn print(&self) {
        for (name, Build { commit, values }) in [("old", &self.old), ("new", &self.new)] {
            let [least, median, most] = spread(values);
            let commit = commit.as_ref().map(|it| format!(", commit {it}")).unwrap_or_default();
            let metric = self.metric.name();
            println!("{name}      {metric} {median:.2} ({least:.2} to {most:.2}){commit}");
        }
        let Estimate { low, mean, high } = self.regression_percent;
        let (word, low, high) =
            if mean > 0.0 { ("worse", low, high) } else { ("better", -high, -low) };
        println!("change   {:.1}% {word} ({low:.1}% to {high:.1}%, at 95% confidence)", mean.abs());
        println!("machine  {}", self.machine);
        match self.verdict {
            Some(Verdict::Pass) => println!("verdict  pass"),
            Some(Verdict::Regression) => println!("verdict  regression"),
            Some(Verdict::Noisy) => println!("verdict  too noisy to tell; raise --rounds or --for"),
            None => {}
        }
    }
}

/// The least, the median and the most.
fn spread(values: &[f64]) -> [f64; 3] {
    let (mut values, last) = (values.to_vec(), values.len() - 1);
    values.sort_by(f64::total_cmp);
    [values[0], values[last / 2].midpoint(values[last.div_ceil(2)]), values[last]]
}

fn percent(text: &str) -> Result<f64> {
    let percent: f64 = text.trim_end_matches('%').parse()?;
    ensure!(percent >= 0.0, "expected a percentage of 0 or more");
    Ok(percent)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_students_on_the_ratios() {
        // The logarithms are 0, 0.1 and 0.2: a mean of 0.1, give or take 4.30 * 0.1 / sqrt(3).
        let new = [1.0, 2.0 * 0.1_f64.exp(), 4.0 * 0.2_f64.exp()];
        let Estimate { low, mean, high } =
            Estimate::of_regression(Metric::P99Us, &[1.0, 2.0, 4.0], &new);
        assert_eq!([low, mean, high].map(|it| (it * 10.0).round()), [-138.0, 105.0, 417.0]);
    }

    #[test]
    fn the_median_of_an_even_number_lies_between_the_middle_two() {
        assert_eq!(spread(&[9.0, 1.0, 4.0, 2.0]), [1.0, 3.0, 9.0]);
        assert_eq!(spread(&[9.0, 1.0, 4.0]), [1.0, 4.0, 9.0]);
    }

    #[test]
    fn more_is_worse_for_a_cost_and_better_for_a_rate() {
        let verdict = |metric| Estimate::of_regression(metric, &[1.0; 3], &[2.0; 3]).against(5.0);
        assert_eq!(verdict(Metric::RssMb), Verdict::Regression);
        assert_eq!(verdict(Metric::SinkPerSec), Verdict::Pass);
    }
}
