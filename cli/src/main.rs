//! The `squall` command.

mod dev_cluster;
mod drpc;
mod init_cluster;
mod lifecycle;
mod logs;
mod new;
mod output;
mod profile;
mod rebalance;
mod reports;
mod signals;
mod submit;
mod top;
mod topology;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, CommandFactory, Parser, Subcommand};
use squall::{Mistakes, Registry, YamlArgs};
use squall_control::http::{Access, Cluster};
use squall_control::settings::Settings;
use squall_control::{nimbus, supervisor};

use crate::output::Format;

/// Runs a Squall cluster, and the topologies on it
#[derive(Parser)]
#[command(name = "squall", version)]
struct Cli {
    /// The cluster's settings file
    #[arg(
        long,
        global = true,
        env = "SQUALL_CONFIG",
        value_name = "FILE",
        default_value = "/etc/squall/cluster.yaml"
    )]
    config: PathBuf,
    /// Override a setting: the topology's with `submit`, otherwise the cluster's. VALUE is JSON, or
    /// else text
    #[arg(short = 'c', global = true, value_name = "KEY=VALUE", value_parser = squall_dataplane::Settings::parse_pair)]
    overrides: Vec<(String, serde_json::Value)>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a new project, which runs as it is
    New(new::Options),
    /// Run a topology in YAML, or streamparse's, on this machine
    Run(YamlArgs),
    /// Run such a topology, or a job's executable, on the cluster until it is killed
    Submit(submit::Options),
    /// List the topologies
    List(Format),
    /// Show a topology's components and workers or, without a name, the cluster's daemons
    Status {
        /// The topology's name or id
        name: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Watch a topology's rates and its bottleneck or, without a name, all topologies
    Top {
        /// The topology's name or id
        name: Option<String>,
    },
    /// Let a topology's spouts emit again
    Activate(Named),
    /// Pause a topology's spouts
    Deactivate(Named),
    /// Drain a topology, and go on with other numbers of workers or tasks
    Rebalance(rebalance::Options),
    /// Drain a topology, and remove it
    Kill(lifecycle::Draining),
    /// Show the last errors of each of a topology's components
    Errors {
        #[command(flatten)]
        topology: Named,
        #[command(flatten)]
        format: Format,
    },
    /// Print each component's last error as JSON, as Storm's command does
    GetErrors(Named),
    /// Show the end of a topology's worker logs
    Logs(logs::Options),
    /// Print a link to the cluster's web UI, which signs its holder in
    Ui {
        /// A link that only reads: no actions, logs or tuples
        #[arg(long)]
        read_only: bool,
    },
    /// Sample a running topology, and write a flamegraph of where its time goes
    Profile(profile::Options),
    /// Call a topology's function, and print its result
    Drpc(drpc::Options),
    /// Run ZooKeeper, nimbus and supervisors on this machine, until Ctrl-C
    DevCluster(dev_cluster::Options),
    /// Make a cluster's credentials, and its tree in ZooKeeper
    InitCluster {
        /// Stop after the credentials, for a ZooKeeper that still waits for its certificate
        #[arg(long)]
        credentials_only: bool,
    },
    /// Run the daemon that takes submissions and assigns workers
    Nimbus,
    /// Run the daemon that keeps this host's workers running
    Supervisor,
    /// Stop the workers that this host's stopped supervisor has left running
    #[command(alias = "kill_workers")]
    KillWorkers,
    /// Look after one worker, for a supervisor
    #[command(hide = true)]
    Warden,
    /// Print a script that completes these commands in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
struct Named {
    /// The topology's name or id
    name: String,
}

fn main() -> ExitCode {
    // A job has its own flags, logging and threads.
    squall::subcommand("run", |args: YamlArgs| args.load(&Registry::stock()))
        .unwrap_or_else(command)
}

#[tokio::main(flavor = "current_thread")]
async fn command() -> ExitCode {
    let cli = Cli::parse();
    squall_control::logging::start("error,squall=info");
    match run(cli).await {
        Err(error) if !error.is::<output::Closed>() => {
            eprintln!("error: {}", output::printable(&format!("{error:#}")));
            if error.is::<Mistakes>() { ExitCode::from(2) } else { ExitCode::FAILURE }
        }
        _ => ExitCode::SUCCESS,
    }
}

async fn run(Cli { config, overrides, command }: Cli) -> Result<()> {
    let load = |overrides| {
        anyhow::ensure!(
            config.exists(),
            "there is no settings file {}; name one with --config or SQUALL_CONFIG, or try `squall dev-cluster`",
            config.display()
        );
        Settings::load(&config, overrides)
    };
    let cluster = |needed| Cluster::new(&load(&overrides)?, needed);
    // Only the commands that set a host up repeat the remarks on its settings.
    let settings = || {
        load(&overrides)
            .inspect(|settings| settings.notes.iter().for_each(|note| eprintln!("note: {note}")))
    };
    match command {
        Command::New(options) => new::run(options),
        Command::Run(_) => anyhow::bail!("`run` comes first, and its flags after it"),
        Command::Submit(options) => submit::run(&config, &load(&[])?, options, &overrides).await,
        Command::List(format) => reports::list(&cluster(Access::Read)?, format).await,
        Command::Status { name: Some(name), format } => {
            reports::topology(&cluster(Access::Read)?, &name, format).await
        }
        Command::Status { name: None, format } => {
            reports::daemons(&cluster(Access::Read)?, format).await
        }
        Command::Top { name } => top::run(&cluster(Access::Read)?, name.as_deref()).await,
        Command::Activate(Named { name }) => {
            lifecycle::switch(&cluster(Access::Full)?, &name, "activate").await
        }
        Command::Deactivate(Named { name }) => {
            lifecycle::switch(&cluster(Access::Full)?, &name, "deactivate").await
        }
        Command::Rebalance(options) => rebalance::run(&cluster(Access::Full)?, options).await,
        Command::Kill(options) => lifecycle::kill(&cluster(Access::Full)?, options).await,
        Command::Errors { topology, format } => {
            reports::errors(&cluster(Access::Read)?, &topology.name, format).await
        }
        Command::GetErrors(Named { name }) => {
            reports::last_errors(&cluster(Access::Read)?, &name).await
        }
        Command::Logs(options) => logs::run(&cluster(Access::Full)?, options).await,
        Command::Ui { read_only } => {
            let access = if read_only { Access::Read } else { Access::Full };
            output::print(cluster(Access::Full)?.link(access).await? + "\n")
        }
        Command::Profile(options) => profile::run(&cluster(Access::Full)?, options).await,
        Command::Drpc(options) => drpc::run(|| cluster(Access::Call), options).await,
        Command::DevCluster(options) => dev_cluster::run(options, &overrides).await,
        Command::InitCluster { credentials_only } => {
            init_cluster::run(&settings()?, credentials_only).await
        }
        Command::Nimbus => match nimbus::run(settings()?).await? {},
        Command::Supervisor => match supervisor::run(settings()?).await? {},
        Command::Warden => supervisor::warden::run(),
        Command::KillWorkers => {
            output::print(format!("workers stopped: {}\n", supervisor::kill_workers(&settings()?)?))
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "squall", &mut script);
            output::print(String::from_utf8(script)?)
        }
    }
}
