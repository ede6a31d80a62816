//! A topology's summary and its page.

use std::collections::BTreeMap;

use serde_json::Value;
use squall_dataplane::keys;

use super::figures::{each_window, failures, stats, window_hint, window_name, within};
use crate::api::{
    Checkpoints, ComponentError, ComponentId, ComponentRow, ComponentSummary, Diagnosis, Edge,
    Finding, LastCheckpoint, Stats, TopologyPage, TopologySummary, WorkerSummary, cpu_points,
};
use crate::http::Access;
use crate::nodes::unix_now;
use crate::text::{escape, gist, storm_duration};
use crate::watch::{Tally, TaskWatch, Watch, Window, live};
use crate::web::{RecordedErrors, Standing};

impl Standing {
    pub(super) fn tasks(&self) -> usize {
        self.components.iter().map(|it| it.tasks).sum()
    }

    /// A job's own settings may be secret, and so may any text.
    fn configuration(&self) -> BTreeMap<String, Value> {
        let shown = self.settings.iter().map(|(key, value)| {
            let is_plain =
                key.starts_with("topology.") && (value.is_number() || value.is_boolean());
            (key.clone(), if is_plain { value.clone() } else { "*****".into() })
        });
        let mut shown: BTreeMap<_, _> = shown.collect();
        shown.insert("topology.name".into(), self.name.clone().into());
        shown.insert(keys::WORKERS.into(), self.workers_wanted.into());
        shown
    }
}

pub fn diagnosis(topology: &Standing, watch: &Watch, access: Access) -> Diagnosis {
    let unknown = |sentence: &str| Diagnosis {
        kind: Finding::Unknown,
        sentence: sentence.into(),
        component: None,
        task: None,
    };
    match (topology.status, watch.diagnosis(access)) {
        ("FAILED", _) => unknown("It could not start."),
        ("STARTING", it) if it.kind == Finding::Unreachable => unknown("Its workers are starting."),
        (_, diagnosis) => diagnosis,
    }
}

pub fn summary(topology: &Standing, watch: &Watch, access: Access) -> TopologySummary {
    let uptime_seconds = unix_now().saturating_sub(topology.launched_at);
    let cores = topology.workers.iter().flat_map(|worker| &worker.cores).flatten();
    TopologySummary {
        id: topology.id.clone(),
        encoded_id: escape(&topology.id),
        name: topology.name.clone(),
        owner: String::new(),
        status: topology.status.into(),
        uptime: storm_duration(uptime_seconds),
        uptime_seconds,
        tasks_total: topology.tasks(),
        workers_total: topology.workers_wanted,
        executors_total: topology.tasks(),
        replication_count: topology.copies,
        scheduler_info: topology.scheduler_info.as_ref().map(|it| it.shown_to(access).into()),
        assigned_total_mem: 0.0,
        assigned_cpu: cpu_points(cores.count()),
        live: live(watch.spouts()),
        diagnosis: diagnosis(topology, watch, access),
    }
}

pub fn workers(topology: &Standing, access: Access) -> Vec<WorkerSummary> {
    let shown = topology.workers.iter().map(|worker| WorkerSummary {
        trouble: topology.troubles.get(&worker.index).map(|it| it.shown_to(access).into()),
        ..worker.clone()
    });
    shown.collect()
}

pub fn topology(
    topology: Standing,
    watch: &Watch,
    errors: &RecordedErrors,
    window: Window,
    access: Access,
) -> TopologyPage {
    let row = |component: &ComponentSummary| {
        let last = errors.get(&component.id).and_then(|errors| errors.first());
        component_row(component, watch, last.map(|it| super::error(it, access)), window)
    };
    let spouts = topology.components.iter().filter(|it| it.is_spout()).map(row).collect();
    let bolts = topology.components.iter().filter(|it| !it.is_spout()).map(row).collect();
    let edges = watch.edges().into_iter().map(|edge| {
        let senders = watch.tasks_of(&edge.input.source).map(TaskWatch::lately);
        Edge {
            from: edge.input.source.clone(),
            to: edge.to.into(),
            stream: edge.input.stream.clone(),
            grouping: edge.input.grouping.clone(),
            tuple: edge.input.tuple.clone(),
            rate: senders.fold(0.0, |sum, lately| sum + lately.rate(lately.to(edge.index))),
            transferred: watch.transferred(&edge, window),
        }
    });
    TopologyPage {
        summary: summary(&topology, watch, access),
        window: window_name(window),
        window_hint: window_hint(window),
        msg_timeout: topology.message_timeout_secs,
        configuration: topology.configuration(),
        topology_stats: each_window(|window| {
            let Tally { emitted, transferred, .. } = within(watch.tasks(), window);
            Stats { emitted, transferred, ..stats(watch.spouts(), true, window) }
        }),
        spouts,
        bolts,
        edges: edges.collect(),
        failures: failures(watch.tasks(), window),
        checkpoint: checkpoints(watch),
        workers: workers(&topology, access),
        state_location: topology.state_location,
        components: topology.components,
        rebalance_shortage: topology.rebalance_shortage,
    }
}

fn component_row(
    component: &ComponentSummary,
    watch: &Watch,
    last: Option<ComponentError>,
    window: Window,
) -> ComponentRow {
    let (name, encoded, last) = (component.id.clone(), escape(&component.id), last.as_ref());
    let tasks = watch.tasks_of(&name);
    ComponentRow {
        id: match component.is_spout() {
            true => ComponentId::Spout { spout_id: name, encoded_spout_id: encoded },
            false => ComponentId::Bolt { bolt_id: name, encoded_bolt_id: encoded },
        },
        executors: component.tasks,
        tasks: component.tasks,
        stats: stats(tasks.clone(), component.is_spout(), window),
        last_error: last.map(|it| format!("{:.200}", gist(&it.error))).unwrap_or_default(),
        error_time: last.map(|it| it.error_time),
        error_host: last.map(|it| it.error_host.clone()).unwrap_or_default(),
        error_port: last.map(|it| it.error_port),
        error_lapsed_secs: last.map(|it| it.error_lapsed_secs),
        live: live(tasks),
    }
}

fn checkpoints(watch: &Watch) -> Option<Checkpoints> {
    let last = watch.checkpoint().map(|it| LastCheckpoint {
        id: it.id,
        bytes: it.bytes,
        took_ms: it.took.as_secs_f64() * 1e3,
        age_seconds: it.committed.elapsed().unwrap_or_default().as_secs_f64(),
    });
    let is_checkpointed = watch.description.as_ref()?.is_checkpointed;
    is_checkpointed.then(|| Checkpoints { rollbacks: watch.rollbacks(Window::AllTime), last })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nodes::{Address, ErrorReport};

    #[test]
    fn the_last_error_of_a_script_is_its_exception() {
        let frames = "  File \"a.py\", line 1\n".repeat(20);
        let error = format!("Traceback (most recent call last):\n{frames}ValueError: bad\n");
        let report = ErrorReport { error, at: 1, worker: Address { host: "a".into(), port: 1 } };
        let last = Some(crate::web::pages::error(&report.into(), Access::Full));
        let bolt = ComponentSummary::new("parse", false, 1);
        let row = component_row(&bolt, &Watch::default(), last, Window::AllTime);
        assert_eq!(row.last_error, "ValueError: bad");
    }
}
