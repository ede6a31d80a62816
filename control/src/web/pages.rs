//! The summaries and a topology's page, and the figures that a component's page shares with them.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use squall_dataplane::keys;

use super::{ErrorReports, Outcome, Standing};
use crate::RELEASE;
use crate::api::{
    BoltFigures, Checkpoints, ComponentError, ComponentId, ComponentRow, ComponentSummary,
    Diagnosis, Edge, Failures, Finding, LastCheckpoint, Stats, SupervisorSummary, TopologyPage,
    TopologySummary, WindowStats, WorkerSummary, cpu_points,
};
use crate::http::Refusal;
use crate::nodes::unix_now;
use crate::store::escape;
use crate::watch::{Tally, TaskWatch, Watch, Window, live};

impl Standing {
    pub(super) fn component(&self, name: &str) -> Outcome<&ComponentSummary> {
        let found = self.components.iter().find(|it| it.id == name);
        found.ok_or_else(|| Refusal::not_found(format!("{} has no component {name:?}", self.id)))
    }

    pub(super) fn worker(&self, index: usize) -> Outcome<&WorkerSummary> {
        let found = self.workers.get(index);
        found.ok_or_else(|| Refusal::not_found(format!("{} has no worker {index}", self.id)))
    }

    fn tasks(&self) -> usize {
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

/// As Storm writes it: `1h 2m 3s`.
pub fn pretty(seconds: u64) -> String {
    let parts = [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm')];
    let parts = parts.into_iter().skip_while(|(count, _)| *count == 0);
    parts.map(|(count, unit)| format!("{count}{unit} ")).collect::<String>()
        + &format!("{}s", seconds % 60)
}

pub fn cluster(supervisors: &[SupervisorSummary], topologies: &[Standing]) -> Value {
    let sum = |part: fn(&SupervisorSummary) -> usize| supervisors.iter().map(part).sum::<usize>();
    let (cores, used) = (sum(|it| it.cores_total), sum(|it| it.cores_used));
    let tasks: usize = topologies.iter().map(Standing::tasks).sum();
    json!({
        "stormVersion": RELEASE,
        "supervisors": supervisors.len(),
        "topologies": topologies.len(),
        "slotsTotal": sum(|it| it.slots_total),
        "slotsUsed": sum(|it| it.slots_used),
        "slotsFree": sum(|it| it.slots_free),
        "executorsTotal": tasks,
        "tasksTotal": tasks,
        "totalCpu": cpu_points(cores),
        "availCpu": cpu_points(cores.saturating_sub(used)),
        "totalMem": 0.0,
        "availMem": 0.0,
        "coresTotal": cores,
        "coresUsed": used,
    })
}

pub fn diagnosis(topology: &Standing, watch: &Watch) -> Diagnosis {
    let unknown = |sentence: &str| Diagnosis {
        kind: Finding::Unknown,
        sentence: sentence.into(),
        component: None,
        task: None,
    };
    match (topology.status, watch.diagnosis()) {
        ("FAILED", _) => unknown("It could not start."),
        ("STARTING", it) if it.kind == Finding::Unreachable => unknown("Its workers are starting."),
        (_, diagnosis) => diagnosis,
    }
}

pub fn summary(topology: &Standing, watch: &Watch) -> TopologySummary {
    let uptime_seconds = unix_now().saturating_sub(topology.launched_at);
    let cores = topology.workers.iter().flat_map(|worker| &worker.cores).flatten();
    TopologySummary {
        id: topology.id.clone(),
        encoded_id: escape(&topology.id),
        name: topology.name.clone(),
        owner: String::new(),
        status: topology.status.into(),
        uptime: pretty(uptime_seconds),
        uptime_seconds,
        tasks_total: topology.tasks(),
        workers_total: topology.workers_wanted,
        executors_total: topology.tasks(),
        replication_count: topology.copies,
        scheduler_info: topology.scheduler_info.clone(),
        assigned_total_mem: 0.0,
        assigned_cpu: cpu_points(cores.count()),
        live: live(watch.spouts()),
        diagnosis: diagnosis(topology, watch),
    }
}

pub fn topology(
    topology: Standing,
    watch: &Watch,
    mut errors: ErrorReports,
    window: Window,
) -> TopologyPage {
    let mut row = |component: &ComponentSummary| {
        let last = errors.remove(&component.id).into_iter().flatten().next();
        component_row(component, watch, last.map(Into::into), window)
    };
    let spouts = topology.components.iter().filter(|it| it.is_spout()).map(&mut row).collect();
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
        summary: summary(&topology, watch),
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
        state_location: topology.state_location,
        components: topology.components,
        workers: topology.workers,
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
        last_error: last.map(|it| format!("{:.200}", it.error)).unwrap_or_default(),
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

pub fn window_name(window: Window) -> String {
    window.seconds().map_or(":all-time".into(), |seconds| seconds.to_string())
}

pub fn window_hint(window: Window) -> String {
    window.seconds().map_or("All time".into(), pretty)
}

pub fn each_window(stats: impl Fn(Window) -> Stats) -> Vec<WindowStats> {
    let row = |it| WindowStats {
        window: window_name(it),
        window_pretty: window_hint(it),
        stats: stats(it),
    };
    Window::ALL.map(row).into()
}

pub fn within<'a>(tasks: impl Iterator<Item = &'a TaskWatch>, window: Window) -> Tally {
    Tally::sum(tasks.map(|task| task.within(window)))
}

/// A mean, in Storm's form.
pub fn millis(seconds: f64, count: u64) -> String {
    format!("{:.3}", if count > 0 { seconds.max(0.0) * 1e3 / count as f64 } else { 0.0 })
}

pub fn stats<'a>(
    tasks: impl Iterator<Item = &'a TaskWatch> + Clone,
    is_spout: bool,
    window: Window,
) -> Stats {
    let tally = within(tasks.clone(), window);
    let ((acked, failed), latency) = (tally.outcomes(is_spout), millis(tally.latency, tally.timed));
    // Storm's is always of the last ten minutes, and of the busiest task.
    let capacities = tasks.map(|task| task.within(Window::TenMinutes)).map(|it| it.share(it.busy));
    Stats {
        emitted: tally.emitted,
        transferred: tally.transferred,
        acked,
        failed,
        complete_latency: is_spout.then(|| latency.clone().into()),
        bolt: (!is_spout).then(|| BoltFigures {
            executed: tally.executed,
            execute_latency: millis(tally.busy, tally.executed),
            process_latency: latency,
            capacity: format!("{:.3}", capacities.fold(0.0, f64::max)),
        }),
    }
}

pub fn failures<'a>(
    tasks: impl Iterator<Item = &'a TaskWatch> + Clone,
    window: Window,
) -> Failures {
    let tally = within(tasks.clone(), window);
    // Every task hears of each of these.
    let most = |count: fn(Tally) -> u64| {
        tasks.clone().map(|task| count(task.within(window))).max().unwrap_or(0)
    };
    Failures {
        errors: tally.errors,
        timeouts: tally.timed_out,
        downstream: tally.failed.saturating_sub(tally.timed_out),
        panics: tally.panics,
        broken_links: most(|it| it.broken_links),
        dead_letters: tally.dead_letters,
        rollbacks: most(|it| it.rollbacks),
    }
}
