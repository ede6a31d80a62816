//! The commands that only look: `list`, `status`, `errors` and `logs`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Serialize;
use squall_control::api::{
    Errors, LogPiece, Nimbuses, Supervisors, Topologies, TopologyPage, TopologySummary,
    WorkerSummary,
};
use squall_control::http::{Cluster, Refusal};
use squall_control::nodes::unix_now;
use squall_control::store::escape;

use crate::output::{Format, age, indent, print, printable, table};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(250);

/// The route of the topology with this name or id.
pub fn route(name: &str) -> String {
    format!("/topology/{}", escape(name))
}

/// A topology's page, if it exists.
pub async fn page(cluster: &Cluster, name: &str) -> Result<Option<TopologyPage>> {
    match cluster.get(&route(name)).await {
        Err(error) if Refusal::is_not_found(&error) => Ok(None),
        page => page.map(Some),
    }
}

pub async fn list(cluster: &Cluster, format: Format) -> Result<()> {
    format.print(&cluster.get("/topology/summary").await?, |Topologies { topologies }| {
        if topologies.is_empty() {
            "No topologies running.\n".into()
        } else {
            summaries(topologies)
        }
    })
}

fn summaries(topologies: &[TopologySummary]) -> String {
    let row = |topology: &TopologySummary| {
        let TopologySummary {
            id,
            name,
            status,
            uptime_seconds,
            tasks_total,
            workers_total,
            scheduler_info,
            ..
        } = topology;
        let remark = scheduler_info.clone().unwrap_or_default();
        [
            name.clone(),
            status.clone(),
            tasks_total.to_string(),
            workers_total.to_string(),
            age(*uptime_seconds),
            id.clone(),
            remark,
        ]
    };
    table(["NAME", "STATUS", "TASKS", "WORKERS", "UPTIME", "ID", ""], topologies.iter().map(row))
}

pub async fn topology(cluster: &Cluster, name: &str, format: Format) -> Result<()> {
    format.print(
        &cluster.get(&route(name)).await?,
        |TopologyPage { summary, components, workers, .. }| {
            let components = components.iter().map(|component| {
                let counts = [
                    component.tasks as u64,
                    component.executed,
                    component.emitted,
                    component.acked,
                    component.failed,
                    component.pending,
                    component.lag,
                ];
                let [tasks, executed, emitted, acked, failed, pending, lag] =
                    counts.map(|count| count.to_string());
                [
                    component.id.clone(),
                    component.component_type.clone(),
                    tasks,
                    executed,
                    emitted,
                    acked,
                    failed,
                    pending,
                    lag,
                    format!("{} us", component.p99_us),
                ]
            });
            let troubles = workers.iter().enumerate().filter_map(|(index, worker)| {
                Some(format!(
                    "\nWorker {index} (recent deaths: {}):\n{}",
                    worker.deaths,
                    indent(worker.trouble.as_ref()?)
                ))
            });
            format!(
                "{}\n{}\n\n{}\n{}{}",
                summaries(std::slice::from_ref(summary)),
                printable(&summary.diagnosis.sentence),
                table(
                    [
                        "COMPONENT",
                        "TYPE",
                        "TASKS",
                        "EXECUTED",
                        "EMITTED",
                        "ACKED",
                        "FAILED",
                        "PENDING",
                        "LAG",
                        "P99"
                    ],
                    components
                ),
                table(
                    ["WORKER", "SUPERVISOR", "PORT", "PID", "TASKS", "CORES", "UPTIME"],
                    workers.iter().enumerate().map(worker_row)
                ),
                troubles.collect::<String>(),
            )
        },
    )
}

fn worker_row((index, worker): (usize, &WorkerSummary)) -> [String; 7] {
    let cores = match worker.cores.as_deref() {
        None => "-".into(),
        Some([]) => "shared".into(),
        Some(cores) => cores.iter().map(usize::to_string).collect::<Vec<_>>().join(","),
    };
    let pid = worker.pid.map_or("-".into(), |pid| pid.to_string());
    let uptime = worker.uptime_seconds.filter(|_| worker.ready).map_or("starting".into(), age);
    [
        index.to_string(),
        worker.supervisor_id.clone(),
        worker.port.to_string(),
        pid,
        worker.tasks_total.to_string(),
        cores,
        uptime,
    ]
}

pub async fn daemons(cluster: &Cluster, format: Format) -> Result<()> {
    #[derive(Serialize)]
    struct Both {
        #[serde(flatten)]
        nimbuses: Nimbuses,
        #[serde(flatten)]
        supervisors: Supervisors,
    }
    let both = Both {
        nimbuses: cluster.get("/nimbus/summary").await?,
        supervisors: cluster.get("/supervisor/summary").await?,
    };
    format.print(&both, |both| {
        let nimbuses = both.nimbuses.nimbuses.iter().map(|nimbus| {
            [
                format!("{}:{}", nimbus.host, nimbus.port),
                nimbus.status.clone(),
                nimbus.version.clone(),
                age(nimbus.nimbus_up_time_seconds),
            ]
        });
        let supervisors = both.supervisors.supervisors.iter().map(|host| {
            let (slots, cores) = (
                format!("{}/{}", host.slots_used, host.slots_total),
                format!("{}/{}", host.cores_used, host.cores_total),
            );
            [host.id.clone(), slots, cores, host.version.clone(), age(host.uptime_seconds)]
        });
        table(["NIMBUS", "STATUS", "VERSION", "UPTIME"], nimbuses)
            + "\n"
            + &table(["SUPERVISOR", "SLOTS", "CORES", "VERSION", "UPTIME"], supervisors)
    })
}

pub async fn errors(cluster: &Cluster, name: &str, format: Format) -> Result<()> {
    format.print(
        &cluster.get(&format!("{}/errors", route(name))).await?,
        |Errors { name, component_errors }| {
            let mut text = String::new();
            for (component, errors) in component_errors {
                for error in errors {
                    let ago = age(unix_now().saturating_sub(error.error_time));
                    text += &format!(
                        "{component}, {ago} ago, at {}:{}\n{}",
                        error.error_host,
                        error.error_port,
                        indent(&error.error)
                    );
                }
            }
            if text.is_empty() { format!("{name} has recorded no errors.\n") } else { text }
        },
    )
}

pub async fn last_errors(cluster: &Cluster, name: &str) -> Result<()> {
    let Errors { name, component_errors } = cluster.get(&format!("{}/errors", route(name))).await?;
    let last: BTreeMap<_, _> = component_errors
        .iter()
        .filter_map(|(component, errors)| Some((component, &errors.first()?.error)))
        .collect();
    print(format!("{}\n", serde_json::json!({ "Topology Name": name, "Comp-Errors": last })))
}

#[derive(clap::Args)]
pub struct LogOptions {
    /// The topology's name or id
    name: String,
    /// Keep printing what is added, until the topology is gone
    #[arg(short, long)]
    follow: bool,
    /// Show only this worker, as numbered by `squall status NAME`
    #[arg(long, value_name = "N")]
    worker: Option<usize>,
    /// How many past lines to show of each worker
    #[arg(short = 'n', long, value_name = "N", default_value_t = 100)]
    lines: usize,
}

pub async fn logs(cluster: &Cluster, options: LogOptions) -> Result<()> {
    let first: TopologyPage = cluster.get(&route(&options.name)).await?;
    let count = first.workers.len();
    ensure!(
        options.worker.is_none_or(|index| index < count),
        "{} has {count} workers, numbered from 0",
        options.name
    );
    // Where each log was left. A worker that moves starts another log.
    let mut offsets = BTreeMap::new();
    let mut unreadable = std::collections::BTreeSet::new();
    while let Some(TopologyPage { summary, workers, .. }) = page(cluster, &options.name).await? {
        let mut caught_up = true;
        for (index, worker) in workers
            .iter()
            .enumerate()
            .filter(|(index, _)| options.worker.is_none_or(|only| only == *index))
        {
            let log = (summary.id.clone(), worker.supervisor_id.clone(), worker.port);
            let query =
                offsets.get(&log).map(|offset| format!("?offset={offset}")).unwrap_or_default();
            match cluster.get(&format!("{}/logs/{index}{query}", route(&summary.id))).await {
                Ok(LogPiece { text, offset }) => {
                    unreadable.remove(&index);
                    let is_first = offsets.insert(log, offset).is_none();
                    let skipped = if is_first {
                        text.lines().count().saturating_sub(options.lines)
                    } else {
                        0
                    };
                    print(printable(
                        &text
                            .lines()
                            .skip(skipped)
                            .map(|line| format!("[{index}] {line}\n"))
                            .collect::<String>(),
                    ))?;
                    caught_up &= text.is_empty();
                }
                Err(error) if unreadable.insert(index) => eprintln!("worker {index}: {error:#}"),
                Err(_) => {}
            }
        }
        if !options.follow {
            ensure!(unreadable.is_empty(), "some logs could not be read");
            break;
        }
        if caught_up {
            tokio::time::sleep(FOLLOW_INTERVAL).await;
        }
    }
    Ok(())
}
