//! The commands that print a report once: `list`, `status` and `errors`.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use squall_control::api::{
    ComponentSummary, Errors, Nimbuses, Supervisors, Topologies, TopologyPage, TopologySummary,
    WorkerSummary,
};
use squall_control::http::Cluster;

use crate::output::{Format, age, indent, print, table};
use crate::topology::route;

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
    let row = |it: &TopologySummary| {
        [
            it.name.clone(),
            it.status.clone(),
            it.tasks_total.to_string(),
            it.workers_total.to_string(),
            age(it.uptime_seconds),
            it.id.clone(),
            it.scheduler_info.clone().unwrap_or_default(),
        ]
    };
    table(["NAME", "STATUS", "TASKS", "WORKERS", "UPTIME", "ID", ""], topologies.iter().map(row))
}

pub async fn topology(cluster: &Cluster, name: &str, format: Format) -> Result<()> {
    format.print(&cluster.get(&route(name)).await?, status)
}

fn status(TopologyPage { summary, components, workers, .. }: &TopologyPage) -> String {
    let mut sections = vec![
        summaries(std::slice::from_ref(summary)),
        format!("{}\n", summary.diagnosis.sentence),
        table(COMPONENT_COLUMNS, components.iter().map(component_row)),
        table(WORKER_COLUMNS, workers.iter().map(worker_row)),
    ];
    sections.extend(workers.iter().filter_map(
        |WorkerSummary { index, deaths, trouble, .. }| {
            Some(format!(
                "Worker {index} (recent deaths: {deaths}):\n{}",
                indent(trouble.as_ref()?)
            ))
        },
    ));
    sections.join("\n")
}

const COMPONENT_COLUMNS: [&str; 10] = [
    "COMPONENT",
    "TYPE",
    "TASKS",
    "EXECUTED",
    "EMITTED",
    "ACKED",
    "FAILED",
    "PENDING",
    "LAG",
    "P99",
];

fn component_row(it: &ComponentSummary) -> [String; 10] {
    let counts =
        [it.tasks as u64, it.executed, it.emitted, it.acked, it.failed, it.pending, it.lag];
    let [tasks, executed, emitted, acked, failed, pending, lag] = counts.map(|it| it.to_string());
    let (name, kind, p99) = (it.id.clone(), it.component_type.clone(), format!("{} us", it.p99_us));
    [name, kind, tasks, executed, emitted, acked, failed, pending, lag, p99]
}

const WORKER_COLUMNS: [&str; 7] =
    ["WORKER", "SUPERVISOR", "PORT", "PID", "TASKS", "CORES", "UPTIME"];

fn worker_row(worker: &WorkerSummary) -> [String; 7] {
    let cores = match worker.cores.as_deref() {
        None => "-".into(),
        Some([]) => "shared".into(),
        Some(cores) => cores.iter().map(usize::to_string).collect::<Vec<_>>().join(","),
    };
    let pid = worker.pid.map_or("-".into(), |pid| pid.to_string());
    let uptime = worker.uptime_seconds.filter(|_| worker.ready).map_or("starting".into(), age);
    [
        worker.index.to_string(),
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
                    let ago = age(error.error_lapsed_secs);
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
