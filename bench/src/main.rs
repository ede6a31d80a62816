//! Runs a workload on Squall, verifies its results, and reports rates, latency, CPU and memory.

mod compare;
mod own;
mod recovery;
mod sweep;
mod trial;
mod workloads;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::ValueEnum;
use clap::builder::{PossibleValue, TypedValueParser};
use squall::prelude::*;

use workloads::Workload;

const COMMANDS: &str = "\
Commands, each with a --help of its own:
  squall-bench sweep     Find the highest rate at which a p99 holds, and write a report
  squall-bench compare   Run two builds in turn, and fail on a regression
  squall-bench recovery  Measure how long a cluster takes to get over faults";

/// Puts a workload or your own topology under load, and reports rates, latency, CPU and memory
#[derive(clap::Args)]
#[command(after_help = COMMANDS)]
struct Args {
    /// One of these, or a topology in YAML
    #[arg(value_name = "WORKLOAD", value_parser = SubjectParser)]
    subject: Subject,

    /// The records to replay, or the text for wordcount [default: a generated one]
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,

    /// The spout of a topology in YAML whose place the load takes
    #[arg(long, value_name = "NAME", requires = "input")]
    spout: Option<String>,

    #[command(flatten)]
    properties: squall::Properties,

    /// Tasks for each component [default: 2]; for fanout, sinks [8]; for tasks, all together [500]
    #[arg(long, value_name = "N")]
    tasks: Option<NonZeroUsize>,

    /// The size of payload's tuples, from 16 to 1M; K is 1,024
    #[arg(long, value_name = "SIZE", default_value = "1K", value_parser = workloads::size)]
    bytes: usize,

    /// The pass-through bolts in a row of deep
    #[arg(long, value_name = "N", default_value_t = 16)]
    depth: u8,

    /// The distinct keys of zipf
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    keys: u32,

    /// Zipf's exponent; 0 makes all keys equally frequent
    #[arg(long, value_name = "S", default_value_t = 1.0)]
    skew: f64,

    /// Group the tuples of tasks by a key, in place of shuffling them
    #[arg(long)]
    keyed: bool,
}

#[derive(Clone)]
enum Subject {
    Stock(Workload),
    Own(PathBuf),
}

/// Takes what has an extension for a file, and lists the workloads in the help.
#[derive(Clone)]
struct SubjectParser;

impl TypedValueParser for SubjectParser {
    type Value = Subject;

    fn parse_ref(
        &self,
        command: &clap::Command,
        argument: Option<&clap::Arg>,
        value: &std::ffi::OsStr,
    ) -> Result<Subject, clap::Error> {
        match std::path::Path::new(value).extension() {
            Some(_) => Ok(Subject::Own(value.into())),
            None => clap::value_parser!(Workload)
                .map(Subject::Stock)
                .parse_ref(command, argument, value),
        }
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(Workload::value_variants().iter().filter_map(Workload::to_possible_value)))
    }
}

fn main() -> ExitCode {
    match std::env::args_os().nth(1).unwrap_or_default().to_str() {
        Some("sweep") => sweep::main(),
        Some("compare") => compare::main(),
        Some("recovery") => recovery::main(),
        _ => squall::load_test(|args: Args, load| {
            option_env!("SQUALL_COMMIT").into_iter().for_each(|commit| load.commit(commit));
            match &args.subject {
                Subject::Stock(workload) => workloads::build(*workload, &args, load),
                Subject::Own(file) => own::build(file, &args, load),
            }
        }),
    }
}
