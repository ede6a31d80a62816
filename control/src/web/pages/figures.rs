//! The figures in Storm's form that a topology's page and a component's share.

use crate::api::{BoltFigures, Failures, Stats, WindowStats};
use crate::text::storm_duration;
use crate::watch::{Tally, TaskWatch, Window};

pub fn window_name(window: Window) -> String {
    window.seconds().map_or(":all-time".into(), |seconds| seconds.to_string())
}

pub fn window_hint(window: Window) -> String {
    window.seconds().map_or("All time".into(), storm_duration)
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
        restarts: tally.restarts,
        broken_links: most(|it| it.broken_links),
        dead_letters: tally.dead_letters,
        rollbacks: most(|it| it.rollbacks),
    }
}
