//! `squall rebalance`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;
use squall_control::api::{Rebalance, TopologyPage};
use squall_control::http::Cluster;

use crate::lifecycle::Draining;
use crate::output::print;
use crate::topology::{route, wait_until};

/// How long the workers of a rebalanced topology may take to be ready.
const RESTART_LIMIT: Duration = Duration::from_secs(120);
const CPU_PERCENT: &str = "topology.component.cpu.pcore.percent";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    draining: Draining,
    /// The new number of workers
    #[arg(short = 'n', long, alias = "num-workers", value_name = "N")]
    workers: Option<usize>,
    /// A component's new number of tasks; may be repeated
    #[arg(short = 'e', long, alias = "executor", value_name = "COMPONENT=N", value_parser = parse_tasks)]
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

pub async fn run(cluster: &Cluster, options: Options) -> Result<()> {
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
    wait_until(cluster, &id, None, |page| page.summary.status != "REBALANCING").await?;
    let ready = wait_until(cluster, &id, Some(RESTART_LIMIT), |page| {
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
