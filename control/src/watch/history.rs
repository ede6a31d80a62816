//! Throughput and latency over time: by the second for ten minutes, and by the minute for a day.

use std::collections::VecDeque;

use squall_dataplane::Distribution;

use super::TaskWatch;
use super::task::quantiles;
use crate::api::Point;

const FINE_SECONDS: u64 = 600;
const COARSE_SECONDS: u64 = 86_400;

#[derive(Default)]
pub struct History {
    fine: VecDeque<Point>,
    /// The last one is of the minute that is under way.
    coarse: VecDeque<Point>,
    minute: Sum,
}

#[derive(Default)]
struct Sum {
    rounds: u32,
    rate: f64,
    fail_rate: f64,
    latency: Distribution,
}

impl Sum {
    fn point(&self, time: u64) -> Point {
        let mean = |sum| (sum / f64::from(self.rounds)) as f32;
        let latency = quantiles(&self.latency);
        Point { time, rate: mean(self.rate), fail_rate: mean(self.fail_rate), latency }
    }
}

impl History {
    /// Adds what these tasks reported in the round at `now`. If none did, that leaves a gap.
    pub fn record<'a>(&mut self, tasks: impl Iterator<Item = &'a TaskWatch>, now: f64, time: u64) {
        let steps: Vec<_> = tasks.filter_map(|it| Some((it.is_spout, it.step_at(now)?))).collect();
        if steps.is_empty() {
            return;
        }
        if self.coarse.pop_back_if(|last| last.time / 60 == time / 60).is_none() {
            self.minute = Sum::default();
        }
        let mut second = Sum::default();
        for sum in [&mut second, &mut self.minute] {
            sum.rounds += 1;
            for &(is_spout, step) in &steps {
                sum.rate += step.tally.rate(step.tally.handled(is_spout));
                sum.fail_rate += step.tally.rate(step.tally.outcomes(is_spout).1);
                sum.latency.add(&step.latency);
            }
        }
        self.fine.pop_back_if(|last| last.time == time);
        self.fine.push_back(second.point(time));
        self.coarse.push_back(self.minute.point(time));
        for (points, seconds) in
            [(&mut self.fine, FINE_SECONDS), (&mut self.coarse, COARSE_SECONDS)]
        {
            while points.pop_front_if(|first| first.time + seconds <= time).is_some() {}
        }
    }

    /// The points of the last so many seconds before `time`.
    pub fn points(&self, seconds: u64, time: u64) -> Vec<Point> {
        let points = if seconds <= FINE_SECONDS { &self.fine } else { &self.coarse };
        points.iter().filter(|it| it.time.saturating_add(seconds) > time).copied().collect()
    }
}
