//! `/metrics`, in Prometheus's text format. Users' names are only ever the values of labels.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use squall_dataplane::Distribution;

use super::{Shared, Site, Standing, pages};
use crate::api::Finding;
use crate::http::Access;
use crate::watch::{TaskWatch, Watch, Window};

/// Buckets end at powers of two, the same ones everywhere, so that replicas can be summed.
const LATENCY_POWERS: RangeInclusive<i32> = -24..=6;
const USERS_POWERS: RangeInclusive<i32> = -20..=32;

pub async fn scrape<S: Site>(State(site): Shared<S>) -> impl IntoResponse {
    let (mut page, daemons) = (Page::default(), site.daemons().await);
    if S::MODE == "cluster" {
        page.add("nimbus_leader", "Whether this nimbus leads.", "", u8::from(daemons.is_ok()));
    }
    for host in daemons.iter().flat_map(|it| &it.supervisors) {
        let labels = &label("supervisor", &host.id);
        page.add("supervisor_slots", "Slots for workers.", labels, host.slots_total);
        page.add("supervisor_used_slots", "Slots that have one.", labels, host.slots_used);
        page.add("supervisor_cores", "Cores to hand out.", labels, host.cores_total);
        page.add("supervisor_used_cores", "Cores that workers own.", labels, host.cores_used);
    }
    for topology in site.topologies().await.unwrap_or_default() {
        site.watches().with(&topology.id, |watch| page.topology(&topology, watch));
    }
    let text: String = page.families.into_values().collect();
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text)
}

fn label(name: &str, value: &str) -> String {
    let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    format!("{name}=\"{value}\",")
}

/// The format wants each family's lines together.
#[derive(Default)]
struct Page {
    families: BTreeMap<&'static str, String>,
}

impl Page {
    fn topology(&mut self, topology: &Standing, watch: &Watch) {
        let labels = &(label("topology", &topology.name) + &label("topology_id", &topology.id));
        let with = |name, value: &str| labels.clone() + &label(name, value);
        self.add(
            "topology_active",
            "Whether its spouts run.",
            labels,
            u8::from(topology.status == "ACTIVE"),
        );
        for (index, worker) in watch.workers.iter().enumerate() {
            let (labels, is_up) = (with("worker", &index.to_string()), worker.silence.is_none());
            self.add("worker_up", "Whether it gave the last report.", &labels, u8::from(is_up));
        }
        self.add(
            "rollbacks_total",
            "Returns to a checkpoint.",
            labels,
            watch.rollbacks(Window::AllTime),
        );
        if let Some(last) = watch.checkpoint() {
            let time = last.committed.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
            self.add(
                "checkpoint_timestamp_seconds",
                "When the last was committed.",
                labels,
                time.as_secs(),
            );
            self.add(
                "checkpoint_duration_seconds",
                "How long it took.",
                labels,
                last.took.as_secs_f64(),
            );
            self.add("checkpoint_bytes", "The size of its state.", labels, last.bytes);
        }
        for edge in watch.edges() {
            let labels = with("component", &edge.input.source)
                + &label("stream", &edge.input.stream)
                + &label("to", edge.to)
                + &label("edge", &edge.index.to_string());
            self.add(
                "transferred_total",
                "Deliveries.",
                &labels,
                watch.transferred(&edge, Window::AllTime),
            );
        }
        let diagnosis = pages::diagnosis(topology, watch, Access::Read);
        let is_slow =
            matches!(diagnosis.kind, Finding::Bottleneck | Finding::Skew | Finding::Stuck);
        for component in &topology.components {
            let (labels, mut latency) =
                (&with("component", &component.id), Distribution::default());
            let is_cause = is_slow && diagnosis.component.as_ref() == Some(&component.id);
            self.add(
                "bottleneck",
                "Whether it holds the topology back.",
                labels,
                u8::from(is_cause),
            );
            for task in watch.tasks_of(&component.id) {
                latency.add(&task.latency);
                self.task(&(labels.clone() + &label("task", &task.last.id.to_string())), task);
            }
            let help = "A spout's time from emit to ack, or a bolt's for a tuple.";
            self.histogram("latency_seconds", help, labels, &latency, LATENCY_POWERS);
        }
    }

    fn task(&mut self, labels: &str, task: &TaskWatch) {
        let (total, last) = (task.within(Window::AllTime), &task.last);
        self.add("emitted_total", "Tuples emitted, replays included.", labels, total.emitted);
        self.add("errors_total", "Errors of the task's own.", labels, total.errors);
        self.add("restarts_total", "Times it was made anew.", labels, total.restarts);
        self.add(
            "broken_links_total",
            "Times it heard that a link broke.",
            labels,
            total.broken_links,
        );
        self.add("busy_seconds_total", "Time spent working.", labels, total.busy);
        self.add("blocked_seconds_total", "Time with its output full.", labels, total.blocked);
        if task.is_spout {
            self.add("acked_total", "Records that were acked.", labels, total.acked);
            self.add("failed_total", "Tries of records that failed.", labels, total.failed);
            self.add("timeouts_total", "Those that timed out.", labels, total.timed_out);
            self.add("dead_letters_total", "Records given up on.", labels, total.dead_letters);
            self.add("pending_records", "Records not yet acked.", labels, last.counters.pending);
            self.add("lag_records", "Records waiting in the source.", labels, last.counters.lag);
        } else {
            self.add("executed_total", "Tuples executed.", labels, total.executed);
            self.add("queued_tuples", "Tuples waiting at the task.", labels, last.counters.queued);
        }
        if let Some(lag) = last.watermark_lag {
            self.add("late_total", "Tuples behind its watermark.", labels, total.late);
            self.add(
                "watermark_lag_seconds",
                "Its watermark's distance from the clock.",
                labels,
                lag,
            );
        }
        let named = |name| labels.to_owned() + &label("name", name);
        for (name, count) in &last.readings.counters {
            self.add("user_total", "A component's own counter.", &named(name), count);
        }
        for (name, level) in &last.readings.gauges {
            self.add("user_value", "A component's own gauge.", &named(name), level);
        }
        for (name, values) in &last.readings.histograms {
            let help = "A component's own histogram.";
            self.histogram("user_values", help, &named(name), values, USERS_POWERS);
        }
    }

    /// A counter if its name ends in `_total`, and otherwise a gauge.
    fn add(&mut self, name: &'static str, help: &str, labels: &str, value: impl Display) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        *self.family(name, help, kind) += &line(name, "", labels, value);
    }

    fn histogram(
        &mut self,
        name: &'static str,
        help: &str,
        labels: &str,
        values: &Distribution,
        powers: RangeInclusive<i32>,
    ) {
        let text = self.family(name, help, "histogram");
        let limits = powers.map(|power| 2_f64.powi(power)).map(|it| (it.to_string(), it));
        for (shown, limit) in limits.chain([("+Inf".into(), f64::INFINITY)]) {
            let labels = labels.to_owned() + &label("le", &shown);
            *text += &line(name, "_bucket", &labels, values.count_up_to(limit));
        }
        *text += &line(name, "_sum", labels, values.sum());
        *text += &line(name, "_count", labels, values.count());
    }

    fn family(&mut self, name: &'static str, help: &str, kind: &str) -> &mut String {
        let heading = || format!("# HELP squall_{name} {help}\n# TYPE squall_{name} {kind}\n");
        self.families.entry(name).or_insert_with(heading)
    }
}

fn line(name: &str, suffix: &str, labels: &str, value: impl Display) -> String {
    match labels.strip_suffix(',') {
        Some(labels) => format!("squall_{name}{suffix}{{{labels}}} {value}\n"),
        None => format!("squall_{name}{suffix} {value}\n"),
    }
}
