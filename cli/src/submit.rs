//! `squall submit`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use squall_control::api::{Accepted, Submission};
use squall_control::http::Cluster;
use squall_control::launch::Question;
use squall_control::nodes::{Digest, FORMAT, Job, platform};
use squall_control::resources;

use crate::output::print;
use crate::{executable, lifecycle};

#[derive(clap::Args)]
pub struct Options {
    /// The job's executable
    job: PathBuf,
    /// Take over from the topology of the same name, which stays if this build cannot start
    #[arg(long)]
    replace: bool,
    /// The topology's name [default: the one the job gives it]
    #[arg(long)]
    name: Option<String>,
    /// The number of worker processes [default: the job's topology.workers]
    #[arg(long, value_name = "N")]
    workers: Option<usize>,
    /// Give each worker this many cores of its own, and wait until there are enough [default: a
    /// slot's share]
    #[arg(long, value_name = "N")]
    cores: Option<usize>,
    /// A folder to ship with the job, as its workers' current directory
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
    cluster: &Cluster,
    options: Options,
    overrides: &[(String, serde_json::Value)],
) -> Result<()> {
    let limit = cluster.upload_limit().await?;
    let pack = |folder: &Path| {
        let archive = tempfile::NamedTempFile::new()?;
        resources::pack(folder, archive.as_file(), limit).map(|()| archive)
    };
    let archive = options.resources.as_deref().map(pack).transpose()?;
    let mut question =
        Question { args: options.args, settings: overrides.iter().cloned().collect() };
    question
        .settings
        .extend(options.workers.map(|workers| ("topology.workers".into(), workers.into())));
    let description =
        executable::describe(&options.job, &question, options.resources.as_deref()).await?;

    let job = Job {
        artifact: upload(cluster, &options.job, "the job").await?,
        resources: match &archive {
            Some(archive) => Some(upload(cluster, archive.path(), "the resources").await?),
            None => None,
        },
        platform: platform(),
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
    };
    let Accepted { topology_id: id, .. } = cluster.post("/topology", &submission).await?;

    let limit = Some(Duration::from_secs(options.timeout));
    let page =
        lifecycle::watch(cluster, &id, limit, |page| page.summary.status != "STARTING").await?;
    let page = page
        .filter(|page| page.summary.status != "KILLED")
        .with_context(|| format!("{id} was killed before it ran"))?;
    if page.summary.status == "FAILED" {
        let unchanged = if options.replace { ", so nothing was replaced" } else { "" };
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
