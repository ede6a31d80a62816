//! A job's `main`: the same executable runs its topology, or becomes one of its workers.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use crate::cluster::Request;
use crate::flags::RunFlags;
use crate::local::{self, Launch};
use crate::{Mistakes, Result, Run, Topology};

pub(crate) const WRONG_USAGE: u8 = 2;

/// Parses the run flags and the job's own arguments, builds the topology, and runs it to its end.
///
/// `A` derives `clap::Args`, or is `()`. Every worker process calls `build`, and it must make the
/// same graph in each. The exit code is 0 if the run is done, 1 if it failed, 2 for wrong usage,
/// and 3 if it is done but totals may be inexact.
pub fn main<A: clap::Args>(build: impl FnOnce(A) -> Result<Topology>) -> ExitCode {
    drive(build, wait)
}

/// Like [`main`], but hands the started run to `driver`, which is called in the first process only.
pub fn drive<A: clap::Args>(
    build: impl FnOnce(A) -> Result<Topology>,
    driver: impl FnOnce(Run) -> Result<ExitCode>,
) -> ExitCode {
    start(std::env::args_os().collect(), build, driver)
}

/// Like [`main`], for a program that has other commands beside the job, which is `PROGRAM name ...`.
/// `None` if this process is neither that command nor one of its workers.
pub fn subcommand<A: clap::Args>(
    name: &str,
    build: impl FnOnce(A) -> Result<Topology>,
) -> Option<ExitCode> {
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    if Request::of(&arguments).is_none() {
        let mut own = arguments.clone();
        Launch::take_from(&mut own);
        own.get(1).filter(|command| *command == name)?;
        arguments.remove(arguments.len() - own.len() + 1);
        arguments[0].push(format!(" {name}"));
    }
    Some(start(arguments, build, wait))
}

fn wait(run: Run) -> Result<ExitCode> {
    Ok(run.wait()?.exit_code())
}

fn start<A: clap::Args>(
    mut arguments: Vec<OsString>,
    build: impl FnOnce(A) -> Result<Topology>,
    driver: impl FnOnce(Run) -> Result<ExitCode>,
) -> ExitCode {
    if let Some(request) = Request::of(&arguments) {
        return request
            .serve(build)
            .map_or_else(|error| complain(&error, ExitCode::FAILURE), |()| ExitCode::SUCCESS);
    }
    let launch = Launch::take_from(&mut arguments);
    let (flags, own) = RunFlags::parse_with::<A>(&arguments).unwrap_or_else(|usage| usage.exit());

    let topology = build(own).map(|mut topology| {
        flags.apply(&mut topology);
        topology
    });
    start_logging();
    if let Some(launch) = launch {
        return launch
            .work(topology, flags.flamegraph.is_some())
            .map_or_else(|error| complain(&error, ExitCode::FAILURE), |()| ExitCode::SUCCESS);
    }
    let plan = match topology.map(Topology::plan) {
        Ok(Ok(plan)) => plan,
        Ok(Err(mistake)) => return complain(&mistake, WRONG_USAGE.into()),
        Err(error) if error.is::<Mistakes>() => return complain(&error, WRONG_USAGE.into()),
        Err(error) => return complain(&error, ExitCode::FAILURE),
    };
    if flags.dry_run {
        // Its reader, such as `head`, may have seen enough.
        let _ = write!(std::io::stdout(), "{}", plan.description());
        return ExitCode::SUCCESS;
    }
    let ran = local::Run::start(plan, flags).and_then(driver);
    ran.unwrap_or_else(|error| complain(&error, ExitCode::FAILURE))
}

fn complain(error: &crate::Error, code: ExitCode) -> ExitCode {
    eprintln!("error: {error:#}");
    code
}

pub(crate) fn start_logging() {
    // A cluster's agent says in one line what the ZooKeeper client says in many.
    squall_control::logging::start("info,zookeeper_client=error");
}
