//! A job's command line: Squall's run flags, and beside them the job's own arguments.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use serde_json::Value;
use squall_profiler::SvgFile;

use crate::local::WebFlags;
use crate::{Result, Settings, Topology, keys};

// The ids have a prefix because clap wants them unique even where the flags differ.
#[derive(Args)]
#[command(next_help_heading = "Run flags", about = None, long_about = None)]
pub struct RunFlags {
    /// Run as this many processes [default: 1]
    #[arg(id = "squall-workers", long = "workers", value_name = "N")]
    workers: Option<usize>,

    /// Executor threads in each worker [default: its share of the cores]
    #[arg(id = "squall-executors", long = "executors", value_name = "N")]
    executors: Option<usize>,

    /// Drain and stop after this time
    #[arg(id = "squall-for", long = "for", value_name = "SECS", value_parser = seconds)]
    pub time_limit: Option<Duration>,

    /// Override a setting
    #[arg(id = "squall-set", short = 'c', value_name = "KEY=VALUE", value_parser = Settings::parse_pair)]
    settings: Vec<(String, Value)>,

    /// Delete the checkpoints of an interrupted run, and start over
    #[arg(id = "squall-fresh", long = "fresh")]
    fresh: bool,

    /// Resume from the checkpoints there are, and fail if there are none
    #[arg(id = "squall-resume", long = "resume", conflicts_with = "squall-fresh")]
    resume: bool,

    /// Check the topology and print it, without running
    #[arg(id = "squall-dry-run", long = "dry-run")]
    pub dry_run: bool,

    /// Write a flamegraph of where the run's time went
    #[arg(id = "squall-flamegraph", long = "flamegraph", value_name = "FILE.svg")]
    pub flamegraph: Option<SvgFile>,

    #[command(flatten)]
    pub web: WebFlags,

    /// What the command line says about the job itself, as against how it is run.
    #[arg(skip)]
    pub identity: String,
}

impl RunFlags {
    /// Parses a whole command line, from the program's name on.
    pub fn parse_with<A: Args>(
        arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>,
    ) -> Result<(Self, A), clap::Error> {
        let own = A::augment_args(Command::new("job"));
        if let Some(name) = clash(&own) {
            let message =
                format!("the job's argument {name} is one of Squall's run flags; rename it\n");
            return Err(clap::Error::raw(ErrorKind::ArgumentConflict, message));
        }
        let flags = Self::augment_args(Command::new("job"));
        let matches = own.clone().args(flags.get_arguments()).try_get_matches_from(arguments)?;
        let flags = Self::from_arg_matches(&matches)?;
        let settings = flags.settings.iter().filter(|(key, _)| !key.starts_with("topology."));
        let settings = BTreeMap::from_iter(settings.map(|(key, value)| (key, value.to_string())));
        let identity = format!("{} {settings:?}", given(&own, &matches));
        Ok((Self { identity, ..flags }, A::from_arg_matches(&matches)?))
    }

    pub fn apply(&self, topology: &mut Topology) {
        for (key, value) in &self.settings {
            topology.set(key, value.clone());
        }
        for (key, count) in [(keys::WORKERS, self.workers), (keys::EXECUTORS, self.executors)] {
            if let Some(count) = count {
                topology.set(key, count);
            }
        }
        for (is_given, start) in [(self.fresh, "fresh"), (self.resume, "resume")] {
            if is_given {
                topology.set(keys::STATE_START, start);
            }
        }
    }
}

/// The values that were given for a command's arguments, whatever their order and spelling.
fn given(command: &Command, matches: &ArgMatches) -> String {
    let ids = command.get_arguments().map(|argument| argument.get_id().as_str());
    let ids = ids.filter(|id| matches.value_source(id) > Some(ValueSource::DefaultValue));
    let values = ids.map(|id| (id, Vec::from_iter(matches.get_raw(id).into_iter().flatten())));
    let inner = matches
        .subcommand()
        .and_then(|(name, matches)| Some((name, given(command.find_subcommand(name)?, matches))));
    format!("{:?} {inner:?}", BTreeMap::from_iter(values))
}

fn clash(own: &Command) -> Option<String> {
    let flags = RunFlags::augment_args(Command::new("job"));
    let taken: Vec<_> = flags.get_arguments().flat_map(spellings).collect();
    own.get_arguments().flat_map(spellings).find(|name| taken.contains(name))
}

pub fn spellings(flag: &Arg) -> impl Iterator<Item = String> {
    let longs = flag.get_all_aliases().into_iter().flatten().chain(flag.get_long());
    let shorts = flag.get_all_short_aliases().into_iter().flatten().chain(flag.get_short());
    longs.map(|long| format!("--{long}")).chain(shorts.map(|short| format!("-{short}")))
}

pub fn seconds(text: &str) -> Result<Duration> {
    let seconds = Duration::try_from_secs_f64(text.parse()?)?;
    // A century is for ever, and can still be added to a clock.
    Ok(seconds.min(Duration::from_secs(100 * 365 * 24 * 3600)))
}
