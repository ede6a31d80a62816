//! Runs a workload on Squall, verifies its results, and reports rates, latency, CPU and memory.

mod measure;
mod recovery;
mod source;
mod tally;
mod workloads;

use std::cell::OnceCell;
use std::path::PathBuf;

use squall::prelude::*;

use tally::Tallies;
use workloads::Workload;

/// Runs a workload, and measures it for the time given by --for (5 s) after a second's warm-up
#[derive(Clone, clap::Args)]
#[command(
    after_help = "`squall-bench recovery` measures how long a cluster takes to get over faults."
)]
struct Args {
    workload: Workload,

    /// The text for wordcount [default: a generated one]
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,

    /// Offer this many records a second, on schedule whatever happens [default: all it takes]
    #[arg(long, value_name = "PER_SEC")]
    rate: Option<u64>,

    /// Tasks for each component of wordcount, and for the bolt of sleep
    #[arg(long, value_name = "N", default_value_t = 2)]
    tasks: usize,

    /// Kill the last worker once a second, to see how long the flow pauses
    #[arg(long)]
    kill: bool,

    /// Track nothing
    #[arg(long)]
    no_ack: bool,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|first| first == "recovery") {
        return recovery::main();
    }
    let setup = OnceCell::new();
    let build = |args: Args| {
        let mut topology = workloads::build(&args)?;
        let tallies = Tallies::new(&mut topology)?;
        setup.get_or_init(|| (args, tallies));
        Ok(topology)
    };
    squall::drive(build, |run| {
        let (args, tallies) = setup.get().context("the topology is built before it runs")?;
        let report = measure::measure(run, args, tallies)?;
        match args.json {
            true => println!("{}", serde_json::to_string(&report)?),
            false => print!("{report}"),
        }
        Ok(ExitCode::SUCCESS)
    })
}
