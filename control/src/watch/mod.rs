//! What is known of a running topology, from the reports that its workers give every second.
//!
//! It is pure: reports and the time go in, and the API's figures come out. Nimbus keeps one for each
//! topology, and a local run one of its own. Workers count from their start, so a watch that starts
//! late has the right totals, and lacks only the history.

mod diagnosis;
mod history;
mod tally;
mod task;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use squall_dataplane::{CheckpointMetrics, Description, InputDescription, Readings, TaskId};

use self::history::History;
pub use self::tally::Tally;
pub use self::task::{TaskWatch, Window, live};
use crate::api::Point;
use crate::confidential::Confidential;
use crate::logging::Levels;
use crate::report::Report;

#[derive(Default)]
pub struct Watch {
    pub description: Option<Description>,
    pub levels: Levels,
    pub workers: Vec<WorkerWatch>,
    /// By component, and in it by id.
    tasks: BTreeMap<String, BTreeMap<TaskId, TaskWatch>>,
    /// By component, and under `None` that of the spouts together.
    histories: BTreeMap<Option<String>, History>,
    last_errors: BTreeMap<String, Confidential>,
}

#[derive(Default)]
pub struct WorkerWatch {
    pub pid: Option<u32>,
    pub uptime: u64,
    pub is_ready: bool,
    /// In how many rounds in a row it gave no report, and the last reason.
    pub silence: Option<(u32, String)>,
}

/// A bolt's subscription, with its place among the deliveries of its source.
pub struct Edge<'a> {
    pub to: &'a str,
    pub input: &'a InputDescription,
    pub index: usize,
}

impl Watch {
    /// Takes one round of answers, in the workers' order. `now` is in seconds by any steady clock,
    /// and `time` in seconds since 1970.
    pub fn record(&mut self, answers: Vec<Result<Report, String>>, now: f64, time: u64) {
        self.workers.resize_with(answers.len(), WorkerWatch::default);
        for (index, answer) in answers.into_iter().enumerate() {
            match answer {
                Ok(report) => self.hear(index, report, now),
                Err(why) => {
                    let silence = &mut self.workers[index].silence;
                    *silence = Some((silence.as_ref().map_or(1, |it| it.0 + 1), why));
                }
            }
        }
        self.tasks.values_mut().flat_map(BTreeMap::values_mut).for_each(|task| task.advance(now));
        for (component, tasks) in &self.tasks {
            let history = self.histories.entry(Some(component.clone())).or_default();
            history.record(tasks.values(), now, time);
        }
        let spouts = self.tasks.values().flat_map(BTreeMap::values).filter(|task| task.is_spout);
        self.histories.entry(None).or_default().record(spouts, now, time);
    }

    fn hear(&mut self, worker: usize, mut report: Report, now: f64) {
        let components = &report.description.components;
        // A rebalance gives the ids to other tasks.
        if self.description.as_ref().is_none_or(|known| known.components != *components) {
            self.tasks.clear();
        }
        for task in std::mem::take(&mut report.tasks) {
            let is_spout = components.iter().any(|it| it.is_spout && it.name == task.component);
            let watch = self.tasks.entry(task.component.clone()).or_default().entry(task.id);
            let watch = watch.or_insert_with(|| TaskWatch::new(is_spout, now - report.uptime));
            watch.record(worker, &report, task, now);
        }
        let (pid, uptime, is_ready) = (Some(report.pid), report.uptime as u64, report.is_ready);
        self.workers[worker] = WorkerWatch { pid, uptime, is_ready, silence: None };
        let errors = report.last_errors.into_iter();
        self.last_errors.extend(errors.map(|(name, error)| (name, Confidential::error(error))));
        self.description = Some(report.description);
        if report.levels.revision > self.levels.revision {
            self.levels = report.levels;
        }
    }

    pub fn tasks(&self) -> impl Iterator<Item = &TaskWatch> + Clone {
        self.tasks.values().flat_map(BTreeMap::values)
    }

    pub fn spouts(&self) -> impl Iterator<Item = &TaskWatch> + Clone {
        self.tasks().filter(|task| task.is_spout)
    }

    pub fn tasks_of(&self, component: &str) -> impl Iterator<Item = &TaskWatch> + Clone + use<'_> {
        self.tasks.get(component).into_iter().flat_map(BTreeMap::values)
    }

    pub fn edges(&self) -> Vec<Edge<'_>> {
        let (mut edges, mut counts) = (Vec::new(), BTreeMap::new());
        for bolt in self.description.iter().flat_map(|it| &it.components) {
            for input in &bolt.inputs {
                let count = counts.entry(&input.source).or_insert(0);
                edges.push(Edge { to: &bolt.name, input, index: *count });
                *count += 1;
            }
        }
        edges
    }

    pub fn transferred(&self, edge: &Edge, window: Window) -> u64 {
        self.tasks_of(&edge.input.source).map(|task| task.within(window).to(edge.index)).sum()
    }

    /// A component's own metrics, summed over its tasks.
    pub fn readings(&self, component: &str) -> Readings {
        let mut sum = Readings::default();
        self.tasks_of(component).for_each(|task| sum.add(&task.last.readings));
        sum
    }

    pub fn checkpoint(&self) -> Option<CheckpointMetrics> {
        self.spouts().find_map(|task| task.last.checkpoint)
    }

    /// Every task takes part in each one.
    pub fn rollbacks(&self, window: Window) -> u64 {
        self.tasks().map(|task| task.within(window).rollbacks).max().unwrap_or(0)
    }

    pub fn history(&self, component: Option<String>, seconds: u64, time: u64) -> Vec<Point> {
        self.histories.get(&component).map(|it| it.points(seconds, time)).unwrap_or_default()
    }
}
