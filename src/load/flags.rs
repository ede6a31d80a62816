//! A load test's flags, which stand beside the run flags and the job's own arguments.

use std::time::Duration;

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use crate::flags::{seconds, spellings};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Load", about = None, long_about = None)]
pub struct LoadFlags {
    /// Offer this many records a second, on schedule whatever happens [default: all it takes]
    #[arg(long, value_name = "PER_SEC", value_parser = clap::value_parser!(u64).range(..=1 << 40))]
    pub rate: Option<u64>,

    /// Run for this long before measuring, for the time given by --for (5 s)
    #[arg(long, value_name = "SECS", default_value = "1", value_parser = seconds)]
    pub warm_up: Duration,

    /// On a cluster, in place of --for: measure for this long, then log the report
    #[arg(long, value_name = "SECS", value_parser = seconds)]
    pub measure: Option<Duration>,

    /// Measure the machine's own latency afterwards, for this long [default: with --rate, as --for up to 10]
    #[arg(long, value_name = "SECS", value_parser = seconds)]
    pub floor: Option<Duration>,

    /// Kill the last worker once a second, to see how long the flow pauses
    #[arg(long)]
    pub kill: bool,

    /// Track nothing
    #[arg(long)]
    pub no_ack: bool,

    /// Print one JSON object
    #[arg(long)]
    pub json: bool,

    /// Add acks and latency histograms over time to the JSON
    #[arg(long)]
    pub timeline: bool,
}

/// Flattening would let these flags' heading and description take the place of the job's.
pub struct WithLoad<A>(pub A, pub LoadFlags);

impl<A: Args> WithLoad<A> {
    /// The first of the job's arguments that has the name of a flag here.
    pub fn clash() -> Option<String> {
        let names =
            |it: &Arg| spellings(it).chain([format!("`{}`", it.get_id())]).collect::<Vec<_>>();
        let taken: Vec<_> = flags().get_arguments().flat_map(names).collect();
        let own = A::augment_args(Command::new("job"));
        own.get_arguments().flat_map(names).find(|name| taken.contains(name))
    }
}

fn flags() -> Command {
    LoadFlags::augment_args(Command::new("job"))
}

impl<A: Args> Args for WithLoad<A> {
    fn augment_args(command: Command) -> Command {
        A::augment_args(command).args(flags().get_arguments())
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<A: Args> FromArgMatches for WithLoad<A> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(A::from_arg_matches(matches)?, LoadFlags::from_arg_matches(matches)?))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}
