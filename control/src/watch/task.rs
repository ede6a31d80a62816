//! One task over time: its last seconds, and Storm's windows.

use std::collections::VecDeque;
use std::time::SystemTime;

use squall_dataplane::Distribution;

use super::Tally;
use crate::api::{Live, Quantiles};
use crate::report::{Report, TaskReport};

const LIVE_SECONDS: f64 = 5.0;
/// A window moves on in this many steps, as Storm's does.
const STEPS: f64 = 20.0;

#[derive(Clone, Copy, Default, PartialEq, serde::Deserialize)]
pub enum Window {
    #[serde(rename = "600")]
    TenMinutes,
    #[serde(rename = "10800")]
    ThreeHours,
    #[serde(rename = "86400")]
    Day,
    #[default]
    #[serde(rename = ":all-time")]
    AllTime,
}

impl Window {
    pub const ALL: [Self; 4] = [Self::TenMinutes, Self::ThreeHours, Self::Day, Self::AllTime];

    pub fn seconds(self) -> Option<u64> {
        [600, 10_800, 86_400].get(self as usize).copied()
    }
}

/// What a task did between two reports.
pub struct Step {
    /// By the watch's clock.
    pub at: f64,
    pub tally: Tally,
    pub latency: Distribution,
}

pub struct TaskWatch {
    pub is_spout: bool,
    pub worker: usize,
    pub last: TaskReport,
    /// The start and the uptime of the worker that reported last.
    life: Option<(SystemTime, f64)>,
    /// These two go on across its workers' lives.
    total: Tally,
    pub latency: Distribution,
    steps: VecDeque<Step>,
    /// For each window that has a length, the total at times within it.
    marks: [VecDeque<(f64, Tally)>; 3],
}

impl TaskWatch {
    pub fn new(is_spout: bool, started: f64) -> Self {
        Self {
            is_spout,
            worker: 0,
            last: TaskReport::default(),
            life: None,
            total: Tally::default(),
            latency: Distribution::default(),
            steps: VecDeque::new(),
            marks: [(); 3].map(|()| [(started, Tally::default())].into()),
        }
    }

    pub fn record(&mut self, worker: usize, from: &Report, mut task: TaskReport, now: f64) {
        let (before, then) = match self.life.filter(|life| life.0 == from.started_at) {
            Some((_, uptime)) => (std::mem::take(&mut self.last), uptime),
            None => (TaskReport::default(), 0.0),
        };
        // A reading from inside a slice can be a little ahead, and Prometheus takes a step back for a reset.
        task.busy = task.busy.max(before.busy);
        task.blocked = task.blocked.max(before.blocked);
        let tally = Tally::of(&task, from.uptime).since(&Tally::of(&before, then));
        let latency = task.latency.since(&before.latency);
        self.total.add(&tally);
        self.latency.add(&latency);
        // The long past of a worker that is first heard of says nothing about the present.
        if then > 0.0 || from.uptime < LIVE_SECONDS {
            self.steps.push_back(Step { at: now, tally, latency });
        }
        (self.worker, self.last, self.life) = (worker, task, Some((from.started_at, from.uptime)));
    }

    /// Lets the windows move on, whether or not its worker has reported.
    pub fn advance(&mut self, now: f64) {
        self.steps.retain(|step| now - step.at < LIVE_SECONDS - 0.5);
        let lengths = Window::ALL.into_iter().filter_map(Window::seconds);
        for (marks, length) in self.marks.iter_mut().zip(lengths.map(|it| it as f64)) {
            marks.retain(|(at, _)| now - at <= length);
            if marks.back().is_none_or(|(at, _)| now - at >= length / STEPS) {
                marks.push_back((now, self.total.clone()));
            }
        }
    }

    pub fn within(&self, window: Window) -> Tally {
        match self.marks.get(window as usize).and_then(VecDeque::front) {
            Some((_, start)) => self.total.since(start),
            None => self.total.clone(),
        }
    }

    /// The last few seconds.
    pub fn lately(&self) -> Tally {
        Tally::sum(self.steps.iter().map(|step| &step.tally))
    }

    pub fn step_at(&self, now: f64) -> Option<&Step> {
        self.steps.back().filter(|step| step.at == now)
    }

    pub fn is_heard(&self) -> bool {
        !self.steps.is_empty()
    }
}

pub fn live<'a>(tasks: impl IntoIterator<Item = &'a TaskWatch>) -> Live {
    let (mut live, mut latency) = (Live::default(), Distribution::default());
    for task in tasks.into_iter().filter(|task| task.is_heard()) {
        let (tally, counters) = (task.lately(), &task.last.counters);
        let (acked, failed) = tally.outcomes(task.is_spout);
        live.rate += tally.rate(tally.handled(task.is_spout));
        live.emit_rate += tally.rate(tally.emitted);
        live.ack_rate += tally.rate(acked);
        live.fail_rate += tally.rate(failed);
        live.busy = live.busy.max(tally.share(tally.busy));
        live.blocked = live.blocked.max(tally.share(tally.blocked));
        live.queued += counters.queued;
        live.pending += counters.pending;
        live.lag += counters.lag;
        let lags = live.watermark_lag_ms.into_iter();
        live.watermark_lag_ms =
            lags.chain(task.last.watermark_lag.map(|it| it * 1e3)).reduce(f64::max);
        task.steps.iter().for_each(|step| latency.add(&step.latency));
    }
    Live { latency: quantiles(&latency), ..live }
}

pub fn quantiles(seconds: &Distribution) -> Quantiles {
    let micros = |share| seconds.quantile(share).map(|it| (it * 1e6) as f32);
    Quantiles { p50_us: micros(0.5), p99_us: micros(0.99), p999_us: micros(0.999) }
}
