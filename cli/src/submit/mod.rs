//! `squall submit`: has the job describe itself, uploads it, and waits until it runs.

mod executable;
mod program;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use squall::{Properties, keys};
use squall_control::api::{Accepted, Lineage, Submission};
use squall_control::http::{Access, Cluster};
use squall_control::launch::Question;
use squall_control::nodes::{Digest, FORMAT, Job, platform};
use squall_control::settings::Settings;

use self::program::Program;
use crate::output::print;
use crate::topology::wait_until;

#[derive(clap::Args)]
pub struct Options {
    /// A YAML file, a streamparse project's topologies/NAME.py, or a job's executable
    job: PathBuf,
    #[command(flatten)]
    properties: Properties,
    /// Take over from the topology of the same name, which stays if this build cannot start
    #[arg(long)]
    replace: bool,
    /// Start from the last checkpoint of a killed topology of this name [default ID: the latest]
    #[arg(long, value_name = "ID", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    resume: Option<String>,
    /// With --replace: start without the state of the topology that is replaced
    #[arg(long, conflicts_with = "resume")]
    fresh: bool,
    /// The topology's name [default: the one the job gives it]
    #[arg(long)]
    name: Option<String>,
    /// The number of worker processes [default: the job's topology.workers]
    #[arg(short = 'n', long, value_name = "N")]
    workers: Option<usize>,
    /// Give each worker this many cores of its own, and wait until there are enough [default: a
    /// slot's share]
    #[arg(long, value_name = "N")]
    cores: Option<usize>,
    /// A folder to ship with an executable, as its workers' current directory
    #[arg(long, value_name = "DIR")]
    resources: Option<PathBuf>,
    /// The longest to wait for the topology to run
    #[arg(long, value_name = "SECS", default_value_t = 180)]
    timeout: u64,
    /// The job's own arguments
    #[arg(last = true)]
    args: Vec<String>,
}

pub async fn run(
    config: &Path,
    settings: &Settings,
    options: Options,
    overrides: &[(String, serde_json::Value)],
) -> Result<()> {
    let program = Program::of(&options)?;
    let cluster = &Cluster::new(settings, Access::Full)?;
    // A dev cluster's directory is often inside the project.
    let own = config.parent().filter(|folder| folder.join("zookeeper").exists());
    let mut private = vec![settings.credentials_dir.clone(), settings.local_dir.clone()];
    private.extend(own.map(PathBuf::from));
    let archive = program.pack(cluster.upload_limit().await?, &private)?;
    let mut question =
        Question { args: options.args, settings: overrides.iter().cloned().collect() };
    question.settings.extend(options.workers.map(|workers| (keys::WORKERS.into(), workers.into())));
    let description = program.describe(&mut question).await?;
    let start = description.settings.get(keys::STATE_START).and_then(|it| it.as_str());
    let state = Lineage {
        is_checkpointed: description.is_checkpointed,
        fresh: options.fresh || matches!(start, Some("fresh" | "scratch")),
        resume: options.resume.or((start == Some("resume")).then(String::new)),
    };

    let job = Job {
        artifact: match &program.executable {
            Some(executable) => Some(upload(cluster, executable, "the job").await?),
            None => None,
        },
        resources: match &archive {
            Some(archive) => Some(upload(cluster, archive.path(), "the resources").await?),
            None => None,
        },
        platform: program.executable.map(|_| platform()),
        args: question.args,
        settings: description.settings,
        fingerprint: description.fingerprint,
        message_timeout_secs: description.message_timeout_secs,
        worker_cores: options.cores,
    };
    let name = options.name.unwrap_or(description.name);
    let submission = Submission {
        version: FORMAT,
        name,
        shape: description.shape,
        job,
        replace: options.replace,
        state,
    };
    let Accepted { topology_id: id, .. } = cluster.post("/topology", &submission).await?;
    await_start(cluster, &id, &submission, Duration::from_secs(options.timeout)).await
}

async fn await_start(
    cluster: &Cluster,
    id: &str,
    submission: &Submission,
    limit: Duration,
) -> Result<()> {
    let page =
        wait_until(cluster, id, Some(limit), |page| page.summary.status != "STARTING").await?;
    let page = page
        .filter(|page| page.summary.status != "KILLED")
        .with_context(|| format!("{id} was killed before it ran"))?;
    if page.summary.status == "FAILED" {
        let unchanged = if submission.replace { ", so nothing was replaced" } else { "" };
        bail!(
            "{} did not start{unchanged}: {}{}",
            submission.name,
            page.summary.scheduler_info.unwrap_or_default(),
            local_path_hint(&submission.job).unwrap_or_default()
        );
    }
    let sharing = page
        .workers
        .iter()
        .filter(|worker| worker.cores.as_ref().is_some_and(Vec::is_empty))
        .count();
    if sharing > 0 {
        eprintln!(
            "note: for want of free cores, {sharing} of the {} workers share theirs",
            page.workers.len()
        );
    }
    print(format!("{id} is {}\n", page.summary.status))
}

/// The usual reason why a job that runs here fails there.
fn local_path_hint(job: &Job) -> Option<String> {
    let mut values = job.args.iter().filter_map(|argument| argument.rsplit('=').next());
    let path = values.find(|path| Path::new(path).is_relative() && Path::new(path).exists())?;
    job.resources.is_none().then(|| {
        format!(
            "\nWorkers run in a folder of their own, which has no {path}: ship it with --resources, \
             or give an absolute path that exists on every host"
        )
    })
}

async fn upload(cluster: &Cluster, path: &Path, what: &'static str) -> Result<Digest> {
    let style = ProgressStyle::with_template("uploading {msg} {wide_bar} {bytes}/{total_bytes}")?;
    let bar = ProgressBar::new(path.metadata()?.len()).with_style(style).with_message(what);
    let progress = bar.clone();
    let digest = cluster.upload(path, move |sent| progress.set_position(sent)).await;
    bar.finish_and_clear();
    let digest = digest.with_context(|| format!("cannot upload {what}"))?;
    eprintln!("nimbus has {what} ({})", indicatif::HumanBytes(bar.position()));
    Ok(digest)
}
