//! A component's page.

use std::collections::BTreeMap;

use serde_json::Value;
use squall_dataplane::Readings;

use super::figures::{each_window, failures, millis, stats, window_hint, window_name, within};
use crate::api::{
    ComponentError, ComponentPage, ComponentSummary, ExecutorStats, InputStats, OutputStats,
    OwnMetric, Stats,
};
use crate::http::PREFIX;
use crate::text::{escape, storm_duration};
use crate::watch::{TaskWatch, Watch, Window, live};
use crate::web::Standing;

const MAIN_STREAM: &str = "default";

pub fn component(
    topology: &Standing,
    component: &ComponentSummary,
    watch: &Watch,
    component_errors: Vec<ComponentError>,
    window: Window,
) -> ComponentPage {
    let (name, is_spout) = (&component.id, component.is_spout());
    let tasks = watch.tasks_of(name);
    let windows = each_window(|window| {
        let stats = stats(tasks.clone(), is_spout, window);
        let as_number = |text: Value| text.as_str()?.parse().ok();
        Stats { complete_latency: stats.complete_latency.and_then(as_number), ..stats }
    });
    let (spout_summary, bolt_stats) = if is_spout { (windows, vec![]) } else { (vec![], windows) };
    ComponentPage {
        id: name.clone(),
        encoded_id: escape(name),
        name: topology.name.clone(),
        topology_id: topology.id.clone(),
        topology_status: topology.status.into(),
        component_type: component.component_type.clone(),
        executors: component.tasks,
        tasks: component.tasks,
        window: window_name(window),
        window_hint: window_hint(window),
        spout_summary,
        bolt_stats,
        input_stats: inputs(name, watch, window),
        output_stats: outputs(component, watch, window),
        executor_stats: tasks.clone().filter_map(|it| executor(topology, it, window)).collect(),
        component_errors,
        live: live(tasks.clone()),
        failures: failures(tasks, window),
        metrics: own_metrics(watch.readings(name)),
    }
}

/// A task does not count by input, so its counts are split as its deliveries were.
fn inputs(bolt: &str, watch: &Watch, window: Window) -> Vec<InputStats> {
    let edges = watch.edges().into_iter().filter(|edge| edge.to == bolt);
    let edges: Vec<_> = edges.map(|edge| (edge.input, watch.transferred(&edge, window))).collect();
    let (tally, all) = (within(watch.tasks_of(bolt), window), edges.iter().map(|it| it.1).sum());
    let rows = edges.into_iter().map(|(input, delivered)| {
        let (acked, failed) = tally.outcomes(false);
        InputStats {
            component: input.source.clone(),
            stream: input.stream.clone(),
            executed: part(tally.executed, delivered, all),
            acked: part(acked, delivered, all),
            failed: part(failed, delivered, all),
            execute_latency: millis(tally.busy, tally.executed),
            process_latency: millis(tally.latency, tally.timed),
        }
    });
    rows.collect()
}

/// Nor does it count emits by stream. A side stream's follow from its deliveries, and the rest are
/// the main stream's.
fn outputs(component: &ComponentSummary, watch: &Watch, window: Window) -> Vec<OutputStats> {
    let mut streams = BTreeMap::from([(MAIN_STREAM, (0, 0))]);
    for edge in watch.edges().iter().filter(|edge| edge.input.source == component.id) {
        let delivered = watch.transferred(edge, window);
        let copies = if edge.input.grouping == "all" { watch.tasks_of(edge.to).count() } else { 1 };
        let (emitted, transferred) = streams.entry(&edge.input.stream).or_default();
        *emitted = (delivered / copies.max(1) as u64).max(*emitted);
        *transferred += delivered;
    }
    let sides: u64 = streams.iter().filter(|it| *it.0 != MAIN_STREAM).map(|it| it.1.0).sum();
    let rows = streams.into_iter().map(|(stream, (emitted, transferred))| {
        let all = stats(watch.tasks_of(&component.id), component.is_spout(), window);
        let emitted =
            if stream == MAIN_STREAM { all.emitted.saturating_sub(sides) } else { emitted };
        let [acked, failed] = [all.acked, all.failed].map(|it| part(it, emitted, all.emitted));
        let stats = Stats { emitted, transferred, acked, failed, bolt: None, ..all };
        OutputStats { stream: stream.into(), stats }
    });
    rows.collect()
}

fn part(count: u64, share: u64, all: u64) -> u64 {
    (u128::from(count) * u128::from(share)).checked_div(all.into()).unwrap_or(0) as u64
}

fn executor(topology: &Standing, task: &TaskWatch, window: Window) -> Option<ExecutorStats> {
    let (worker, id) = (topology.workers.get(task.worker)?, task.last.id);
    let uptime_seconds = worker.uptime_seconds.unwrap_or(0);
    Some(ExecutorStats {
        id: format!("[{id}-{id}]"),
        host: worker.host.clone(),
        port: worker.port,
        uptime: storm_duration(uptime_seconds),
        uptime_seconds,
        worker_log_link: format!("{PREFIX}/topology/{}/logs/{}", escape(&topology.id), task.worker),
        stats: stats([task].into_iter(), task.is_spout, window),
        task: id,
        worker: task.worker,
        core: task.last.core,
        live: live([task]),
    })
}

fn own_metrics(Readings { counters, gauges, histograms }: Readings) -> Vec<OwnMetric> {
    let plain = |name, kind: &str, value| OwnMetric {
        name,
        kind: kind.into(),
        value,
        count: None,
        p50: None,
        p99: None,
    };
    let counters = counters.into_iter().map(|(name, count)| plain(name, "counter", count as f64));
    let gauges = gauges.into_iter().map(|(name, level)| plain(name, "gauge", level));
    let histograms = histograms.into_iter().map(|(name, values)| OwnMetric {
        count: Some(values.count()),
        p50: values.quantile(0.5),
        p99: values.quantile(0.99),
        ..plain(name, "histogram", values.sum())
    });
    counters.chain(gauges).chain(histograms).collect()
}
