//! The commands that change a running topology. Each returns once its change has happened.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;
use squall_control::api::{Accepted, Rebalance, TopologyPage};
use squall_control::http::Cluster;

use crate::output::{print, printable};
use crate::reports::{page, route};

/// How long the workers of a rebalanced topology may take to be ready.
const RESTART_LIMIT: Duration = Duration::from_secs(120);
const CPU_PERCENT: &str = "topology.component.cpu.pcore.percent";

#[derive(clap::Args)]
pub struct Draining {
    /// The topology's name or id
    name: String,
    /// The longest to wait for pending tuples [default: the topology's message timeout]
    #[arg(short, long = "wait", value_name = "SECS")]
    wait: Option<u64>,
}

impl Draining {
    async fn begin(
        &self,
        cluster: &Cluster,
        operation: &str,
        body: &impl serde::Serialize,
    ) -> Result<String> {
        let wait = self.wait.map(|seconds| format!("/{seconds}")).unwrap_or_default();
        let accepted: Accepted =
            cluster.post(&format!("{}/{operation}{wait}", route(&self.name)), body).await?;
        Ok(accepted.topology_id)
    }
}

#[derive(clap::Args)]
pub struct RebalanceOptions {
    #[command(flatten)]
    draining: Draining,
    /// The new number of workers
    #[arg(short = 'n', long = "num-workers", value_name = "N")]
    workers: Option<usize>,
    /// A component's new number of tasks; may be repeated
    #[arg(short = 'e', long = "executor", value_name = "COMPONENT=N", value_parser = parse_tasks)]
    tasks: Vec<(String, usize)>,
    /// The new number of cores that each worker has to itself
    #[arg(long, value_name = "N")]
    cores: Option<usize>,
    /// The same in Storm's terms: {"count": {"topology.component.cpu.pcore.percent": 200}}
    #[arg(short, long, value_name = "JSON", value_parser = object::<BTreeMap<String, f64>>, conflicts_with = "cores")]
    resources: Option<Resources>,
    /// Settings of the topology to change: {"topology.max.spout.pending": 500}
    #[arg(short = 't', long = "topology-conf", value_name = "JSON", value_parser = object::<Value>)]
    settings: Option<BTreeMap<String, Value>>,
}

/// What each task of a component asks for.
type Resources = BTreeMap<String, BTreeMap<String, f64>>;

fn object<T: DeserializeOwned>(text: &str) -> Result<BTreeMap<String, T>> {
    serde_json::from_str(text).map_err(|error| anyhow!("expected a JSON object: {error}"))
}

/// Storm reserves for each task and Squall for each worker, so this spreads the tasks' sum over the
/// workers. There is no answer if nobody asks for CPU.
fn cores_for(
    resources: &Resources,
    request: &Rebalance,
    page: &TopologyPage,
) -> Result<Option<usize>> {
    let mut percent = None;
    for (name, amounts) in resources {
        let component = page.components.iter().find(|component| component.id == *name);
        let component = component
            .with_context(|| format!("{} has no component {name:?}", page.summary.name))?;
        let tasks = *request.tasks.get(name).unwrap_or(&component.tasks);
        for (key, amount) in amounts {
            if key == CPU_PERCENT {
                *percent.get_or_insert(0.0) += amount * tasks as f64;
            } else {
                ensure!(
                    key.ends_with("heap.memory.mb"),
                    "unknown resource {key}; there is only {CPU_PERCENT}"
                );
                eprintln!("note: {key} only means something to Storm's JVMs, and is ignored");
            }
        }
    }
    let workers = request.workers.unwrap_or(page.summary.workers_total).max(1);
    Ok(percent.map(|percent: f64| (percent / 100.0 / workers as f64).ceil() as usize))
}

fn parse_tasks(text: &str) -> Result<(String, usize)> {
    let (component, tasks) = text.rsplit_once('=').context("expected COMPONENT=N")?;
    Ok((component.into(), tasks.parse()?))
}

/// Activates or deactivates.
pub async fn switch(cluster: &Cluster, name: &str, operation: &str) -> Result<()> {
    let _: Accepted = cluster.post(&format!("{}/{operation}", route(name)), &()).await?;
    print(format!("{operation}d {name}\n"))
}

pub async fn kill(cluster: &Cluster, options: Draining) -> Result<()> {
    let before = page(cluster, &options.name).await?;
    let id = options.begin(cluster, "kill", &()).await?;
    watch(cluster, &id, None, |_| false).await?;
    if let Some(location) = before.and_then(|page| page.state_location) {
        let location = printable(&location);
        eprintln!("its state stays in {location}; `squall submit --resume={id}` goes on from it");
    }
    print(format!("killed {id}\n"))
}

pub async fn rebalance(cluster: &Cluster, options: RebalanceOptions) -> Result<()> {
    let mut request = Rebalance {
        workers: options.workers,
        tasks: options.tasks.into_iter().collect(),
        cores: options.cores,
        settings: options.settings.unwrap_or_default(),
    };
    if let Some(resources) = &options.resources {
        let page = cluster.get(&route(&options.draining.name)).await?;
        request.cores = cores_for(resources, &request, &page)?;
    }
    let id = options.draining.begin(cluster, "rebalance", &request).await?;
    watch(cluster, &id, None, |page| page.summary.status != "REBALANCING").await?;
    let ready = watch(cluster, &id, Some(RESTART_LIMIT), |page| {
        page.workers.iter().all(|worker| worker.ready)
    })
    .await?;
    let TopologyPage { summary, rebalance_shortage, .. } =
        ready.with_context(|| format!("{id} was killed meanwhile"))?;
    if let Some(shortage) = rebalance_shortage {
        bail!("{id} carries on unchanged: once it had drained, the cluster lacked {shortage}");
    }
    print(format!(
        "rebalanced {id} (workers: {}, tasks: {})\n",
        summary.workers_total, summary.tasks_total
    ))
}

/// Looks at a topology until it is `done` or gone, and meanwhile says what holds it up.
pub async fn watch(
    cluster: &Cluster,
    id: &str,
    limit: Option<Duration>,
    done: impl Fn(&TopologyPage) -> bool,
) -> Result<Option<TopologyPage>> {
    let began = Instant::now();
    let mut said = None;
    loop {
        let page = match page(cluster, id).await? {
            Some(page) if !done(&page) => page,
            other => return Ok(other),
        };
        let trouble = || {
            page.workers
                .iter()
                .filter(|worker| !worker.ready)
                .find_map(|worker| worker.trouble.clone())
        };
        let obstacle = page.summary.scheduler_info.clone();
        if limit.is_some_and(|limit| began.elapsed() >= limit) {
            let why = obstacle.or_else(trouble).map(|why| format!(": {why}")).unwrap_or_default();
            bail!(
                "{id} is not running yet{why}\nThe cluster keeps trying; see `squall status {id}`, or give up with `squall kill {id}`"
            );
        }
        if let Some(obstacle) = obstacle.filter(|obstacle| said.as_ref() != Some(obstacle)) {
            eprintln!("{id} is {}", printable(&obstacle));
            said = Some(obstacle);
        }
        tokio::time::sleep(
            (began.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(250)),
        )
        .await;
    }
}
