//! The two things that a cluster asks of a job's executable: to describe its topology to `squall
//! submit`, and to be one of its workers.

mod setup;
mod worker;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use squall_control::launch::{self, DESCRIBE_FLAG, Handover, Question, WORKER_FLAG};
use squall_control::nodes::{Component, Shape};

use crate::flags::RunFlags;
use crate::{ComponentDescription, KEY_GROUPS, Plan, Result, Topology, anyhow};

/// What a command line asks for, with the directory that holds the details.
pub(crate) enum Request {
    Describe(PathBuf),
    Work(PathBuf),
}

impl Request {
    pub fn of(arguments: &[OsString]) -> Option<Self> {
        match arguments {
            [_, flag, directory] if flag == DESCRIBE_FLAG => Some(Self::Describe(directory.into())),
            [_, flag, directory] if flag == WORKER_FLAG => Some(Self::Work(directory.into())),
            _ => None,
        }
    }

    pub fn serve<A: clap::Args>(self, build: impl FnOnce(A) -> Result<Topology>) -> Result {
        let build = |arguments: &[String]| {
            let command_line = std::iter::once("job").chain(arguments.iter().map(String::as_str));
            let (flags, own) = RunFlags::parse_with::<A>(command_line).map_err(|usage| {
                let usage = usage.to_string();
                let usage = usage.trim_start_matches("error: ");
                anyhow!("{usage}With `squall submit`, the job's own arguments go after `--`.")
            })?;
            crate::ensure!(
                flags.time_limit.is_none() && !flags.dry_run,
                "--for and --dry-run are for local runs"
            );
            crate::ensure!(
                flags.flamegraph.is_none(),
                "--flamegraph is for local runs; on a cluster, use `squall profile`"
            );
            crate::ensure!(
                !flags.web.are_set(),
                "--ui and --metrics are for local runs; on a cluster, nimbus serves both: see `squall ui`"
            );
            let mut topology = build(own)?;
            flags.apply(&mut topology);
            crate::job::start_logging();
            Ok(topology)
        };
        match self {
            Self::Describe(directory) => describe(&directory, build),
            Self::Work(directory) => worker::run(&directory, build),
        }
    }
}

fn describe(directory: &Path, build: impl FnOnce(&[String]) -> Result<Topology>) -> Result {
    let Question { args, settings } = Question::read(directory)?;
    let mut topology = build(&args)?;
    for (key, value) in settings {
        topology.set(key, value);
    }
    let plan = topology.plan()?;
    let description = plan.description();
    let answer = launch::Description {
        name: description.name,
        shape: shape(&plan),
        settings: description
            .settings
            .iter()
            .map(|(key, value)| (key.into(), value.clone()))
            .collect(),
        fingerprint: description.fingerprint,
        is_checkpointed: description.is_checkpointed,
        message_timeout_secs: plan
            .message_timeout()
            .unwrap_or(plan.drain_timeout())
            .as_secs()
            .max(1),
    };
    answer.write(directory)
}

fn shape(plan: &Plan) -> Shape {
    let component = |component: ComponentDescription| Component {
        name: component.name,
        spout: component.is_spout,
        tasks: component.tasks,
        max_tasks: component.is_keyed.then_some(KEY_GROUPS),
        stays_on_host: component.stays_on_host,
        host: component.host,
    };
    let parallelism = plan.description().components.into_iter().map(component).collect();
    Shape { workers: plan.workers(), parallelism }
}

#[cfg(test)]
mod tests {
    use crate::prelude::*;

    #[test]
    fn a_rebalance_is_told_the_limit_of_a_bolt_that_combines() {
        let mut topology = Topology::new("sums");
        let numbers = topology.spout("numbers", || IterSpout::new(0..9_u64));
        let sum = || bolt_fn::<(u64, u64), (), _>(|_, _| Ok(()));
        topology.bolt("sum", sum).combine(&numbers, |_, _| Ok(()));
        let components = super::shape(&topology.plan().unwrap()).parallelism;
        assert_eq!([components[0].max_tasks, components[1].max_tasks], [None, Some(4096)]);
    }
}
