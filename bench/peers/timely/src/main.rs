//! The workloads of `squall-bench` on timely dataflow, which tracks no record.

mod cluster;
mod column;
mod driver;
mod null;
mod wordcount;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use squall_bench_text::Text;

use crate::cluster::Layout;
use crate::column::Column;
use crate::driver::{Tally, run};
use crate::null::Null;
use crate::wordcount::WordCount;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs a workload on timely dataflow and prints its rates as JSON.
#[derive(Parser)]
struct Args {
    workload: WorkloadName,
    /// 1: one process of two threads. 2: two processes of one thread, over loopback TCP
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=2))]
    workers: u8,
    /// How long to measure, after a second of warm-up
    #[arg(long = "for", value_name = "SECS", default_value = "3", value_parser = seconds)]
    duration: Duration,
    /// The text to count, instead of a generated one
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    #[arg(long = cluster::CHILD_FLAG, hide = true)]
    child: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum WorkloadName {
    /// 100-byte payloads that all cross to the other thread
    Null,
    /// A word count with a `String` for each word
    WordcountString,
    /// A word count with the words of a batch in one buffer
    WordcountColumnar,
}

fn seconds(text: &str) -> Result<Duration> {
    let duration = Duration::try_from_secs_f64(text.parse()?)?;
    ensure!(!duration.is_zero(), "must be more than zero");
    Ok(duration)
}

fn main() -> Result<()> {
    let Args { workload, workers, duration, input, child } = Args::parse();
    let layout = match (workers, child) {
        (1, _) => Layout::Threads,
        (_, false) => Layout::Parent,
        (_, true) => Layout::Child,
    };
    let text: &'static Text = Box::leak(Box::new(Text::load(input.as_deref())?));

    // Found by sweeping the size: smaller epochs are slower, and larger ones no faster.
    let items_per_epoch = match (workload, layout) {
        (WorkloadName::Null, Layout::Threads) => 16_384,
        _ => 4096,
    };

    let tallies = layout.execute(move |worker| match workload {
        WorkloadName::Null => run(worker, Null::new(worker.index()), items_per_epoch, duration),
        WorkloadName::WordcountString => {
            run(worker, WordCount::<Vec<String>>::new(text), items_per_epoch, duration)
        }
        WorkloadName::WordcountColumnar => {
            run(worker, WordCount::<Column>::new(text), items_per_epoch, duration)
        }
    })?;
    if child { Ok(()) } else { report(&tallies.concat()) }
}

fn report(tallies: &[Tally]) -> Result<()> {
    let digest = |of: fn(&Tally) -> u64| tallies.iter().map(of).fold(0, u64::wrapping_add);
    ensure!(
        digest(|tally| tally.emitted_digest) == digest(|tally| tally.received_digest),
        "the records received are not the records emitted"
    );
    let spout: f64 = tallies.iter().map(|tally| tally.spout_per_sec).sum();
    let sink: f64 = tallies.iter().map(|tally| tally.sink_per_sec).sum();
    println!(r#"{{"spout_per_sec":{spout:.0},"sink_per_sec":{sink:.0},"verified":true}}"#);
    Ok(())
}
