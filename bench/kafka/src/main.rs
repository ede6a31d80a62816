//! Squall's Kafka spout and sink beside hand-written `rdkafka` loops, which get the same settings.
//! It starts a broker of its own, runs the contenders in turn, and prints medians over the rounds.

mod latency;
mod reading;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use clap::{Parser, Subcommand};
use rdkafka::ClientConfig;
use squall::Result;
use squall_broker::Broker;

#[derive(Parser)]
struct Args {
    #[command(subcommand)]
    benchmark: Benchmark,
    /// How often each contender runs, after one round that warms the broker
    #[arg(long, global = true, default_value_t = 5)]
    rounds: usize,
    /// Squall's executors [default: one for each core]
    #[arg(long, global = true)]
    executors: Option<usize>,
}

#[derive(Subcommand)]
enum Benchmark {
    /// Records a second out of a full topic
    Read(reading::Args),
    /// The time from one topic to another, through a bolt
    Latency(latency::Args),
}

#[derive(Clone, Copy, Debug)]
enum Contender {
    Loop,
    Rust,
    Yaml,
}

const PARTITIONS: i32 = 4;
/// Java's optimizing compiler would take a core from the contenders for minutes.
const JAVA: &[&str] = &["-Xms512m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"];

fn main() -> Result {
    let Args { benchmark, rounds, executors } = Args::parse();
    let bench = Bench { broker: Broker::start(JAVA), rounds, executors };
    match benchmark {
        Benchmark::Read(args) => reading::run(&bench, &args),
        Benchmark::Latency(args) => latency::run(&bench, &args),
    }
}

struct Bench {
    broker: Broker,
    rounds: usize,
    executors: Option<usize>,
}

impl Bench {
    /// Prints each contender's figures, and their ratios to the loop's of the same round.
    fn compare<const N: usize>(
        &self,
        units: [&str; N],
        mut measure: impl FnMut(Contender) -> Result<[f64; N]>,
    ) -> Result {
        let contenders = [Contender::Loop, Contender::Rust, Contender::Yaml];
        let round = |_| contenders.iter().map(|it| measure(*it)).collect::<Result<Vec<_>>>();
        let rounds = (0..=self.rounds).map(round).collect::<Result<Vec<_>>>()?.split_off(1);
        for (row, contender) in contenders.iter().enumerate() {
            print!("{contender:?}");
            for (column, unit) in units.iter().enumerate() {
                let figures = sorted(rounds.iter().map(|it| it[row][column]));
                let ratios = sorted(rounds.iter().map(|it| it[row][column] / it[0][column]));
                let (middle, last) = (rounds.len() / 2, rounds.len() - 1);
                print!("  {:>9.0} {unit}  {:.2}x", figures[middle], ratios[middle]);
                print!(" ({:.2}-{:.2})", ratios[0], ratios[last]);
            }
            println!();
        }
        Ok(())
    }

    /// The spout's defaults that bear on speed, in a group that has read nothing.
    fn consumer(&self) -> ClientConfig {
        let mut config = self.broker.client();
        config.set("group.id", new_name()).set("auto.offset.reset", "earliest");
        config.set("fetch.queue.backoff.ms", "5").set("fetch.wait.max.ms", "100");
        config
    }

    /// The sink's defaults that bear on speed.
    fn producer(&self) -> ClientConfig {
        self.broker.client().set("enable.idempotence", "true").set("linger.ms", "0").clone()
    }

    fn start(&self, mut topology: squall::Topology) -> Result<squall::Worker> {
        topology.set(squall::keys::EXECUTORS, self.executors);
        topology.start()
    }
}

fn new_name() -> String {
    static NAMES: AtomicUsize = AtomicUsize::new(0);
    format!("bench-{}", NAMES.fetch_add(1, Relaxed))
}

fn sorted(figures: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut figures = Vec::from_iter(figures);
    figures.sort_by(f64::total_cmp);
    figures
}
