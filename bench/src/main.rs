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

    /// The size of payload's tuples, from 16 to 1M; K is 1,024 [default: 1K]
    #[arg(long, value_name = "SIZE", value_parser = workloads::size)]
    bytes: Option<usize>,

    /// The pass-through bolts in a row of deep [default: 16]
    #[arg(long, value_name = "N")]
    depth: Option<u8>,

    /// The distinct keys of zipf [default: 100000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    keys: Option<u32>,

    /// Zipf's exponent; 0 makes all keys equally frequent [default: 1]
    #[arg(long, value_name = "S")]
    skew: Option<f64>,

    /// Group the tuples of tasks by a key, in place of shuffling them
    #[arg(long)]
    keyed: bool,
}

impl Args {
    /// A flag that changed nothing would leave its user with the figures of another test.
    fn refuse_idle_flags(&self) -> Result {
        use Workload::*;
        let is = |workloads: &[Workload]| match &self.subject {
            Subject::Stock(workload) => workloads.contains(workload),
            Subject::Own(_) => false,
        };
        let (is_own, reads_text) = (
            matches!(self.subject, Subject::Own(_)),
            is(&[Wordcount, WordcountCombined, WordcountState]),
        );
        let has_tasks = reads_text || is(&[Fanout, Tasks, Sleep, Zipf, Yahoo]);
        let with_tasks = "fanout, tasks, sleep, wordcount, zipf or yahoo";
        for (flag, is_given, is_read, home) in [
            ("--input", self.input.is_some(), is_own || reads_text, "wordcount or a YAML file"),
            ("--spout", self.spout.is_some(), is_own, "a YAML file"),
            ("-D or --filter", !self.properties.is_empty(), is_own, "a YAML file"),
            ("--tasks", self.tasks.is_some(), has_tasks, with_tasks),
            ("--bytes", self.bytes.is_some(), is(&[Payload]), "payload"),
            ("--depth", self.depth.is_some(), is(&[Deep]), "deep"),
            ("--keys", self.keys.is_some(), is(&[Zipf]), "zipf"),
            ("--skew", self.skew.is_some(), is(&[Zipf]), "zipf"),
            ("--keyed", self.keyed, is(&[Tasks]), "tasks"),
        ] {
            ensure!(!is_given || is_read, "{flag} goes with {home}");
        }
        Ok(())
    }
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
            args.refuse_idle_flags()?;
            match &args.subject {
                Subject::Stock(workload) => workloads::build(*workload, &args, load),
                Subject::Own(file) => own::build(file, &args, load),
            }
        }),
    }
}
