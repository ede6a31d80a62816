//! A sweep's report: one page that needs no other file, no network and no script.

use squall::Interval;

use super::chart::{Axis, Chart, Line};
use super::{Step, Sweep};

pub fn render(sweep: &Sweep) -> String {
    let charts =
        [against_rate(sweep), percentiles(sweep), acks_over_time(sweep), p99_over_time(sweep)];
    let charts: String = charts.iter().map(Chart::render).collect();
    let rows: String = sweep.steps.iter().map(row).collect();
    let (subject, finding) = (escape(&sweep.subject), sweep.finding());
    let origin = sweep.steps.first().map_or(String::new(), |Step { report, .. }| {
        let commit = report.commit.as_deref().unwrap_or("unknown");
        escape(&format!("{}; commit {commit}; {:.1} s a run", report.machine, report.seconds))
    });
    let style = include_str!("page.css");
    format!(
        r#"<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Sweep of {subject}</title>
<style>{style}</style>
<p>Sweep of <code>{subject}</code></p>
<h1>{finding}</h1>
<p>{origin}</p>
<main>{charts}</main>
<div><table><tr><th>Offered/s<th>Acked/s<th>p50<th>p90<th>p99<th>p99.9<th>p99.99<th>Max<th>Floor's p99<th>Failed<th>Cores<th>MB<th>Result
{rows}</table></div>
<p>Latency runs from when a record was due to its ack, across replays. The floor is the latency of
two threads that only pass a number back and forth, measured on the same cores after each run.</p>
</html>
"#
    )
}

fn against_rate(sweep: &Sweep) -> Chart {
    let line = |name: &str, class, latency: &dyn Fn(&Step) -> Option<f64>| {
        let point = |step: &Step| Some((step.report.spout_per_sec, latency(step)?));
        Line { name: name.into(), class, points: sweep.steps.iter().filter_map(point).collect() }
    };
    Chart {
        title: "Latency against throughput",
        x_name: "records acked a second",
        x: Axis::Linear(short),
        y: Axis::Log(time),
        lines: vec![
            line("p50", "first", &|step| step.report.latency.p50_us),
            line("p99", "second", &|step| step.report.latency.p99_us),
            line("p99.9", "third", &|step| step.report.latency.p999_us),
            line("floor's p99", "floor", &|step| step.report.floor?.p99_us),
            line("limit", "limit", &|_| Some(sweep.p99_limit_us)),
        ],
    }
}

/// A share stands at 1 / (1 - share), so that each further nine gets the same room.
fn percentiles(sweep: &Sweep) -> Chart {
    let mut lines = chosen(sweep, |step| {
        let latency = step.timeline.total().latency;
        let places = (1..=32).map(|eighth| 10_f64.powf(f64::from(eighth) / 8.0));
        places.map(|at| (at, latency.quantile(1.0 - 1.0 / at).as_secs_f64() * 1e6)).collect()
    });
    let floor = sweep.best().or(sweep.first_broken()).and_then(|step| step.report.floor);
    let floor = floor.iter().flat_map(|floor| floor.named()).map(|(_, us)| us);
    let points = [2.0, 1e1, 1e2, 1e3, 1e4].into_iter().zip(floor).collect();
    lines.push(Line { name: "floor".into(), class: "floor", points });
    let x = Axis::Log(|at| format!("{}%", (1e4 - 1e4 / at).round() / 100.0));
    Chart { title: "Latency by percentile", x_name: "percentile", x, y: Axis::Log(time), lines }
}

fn acks_over_time(sweep: &Sweep) -> Chart {
    let rate = |interval: &Interval, seconds| Some(interval.acked as f64 / seconds);
    over_time(sweep, "Acks a second over time", Axis::Linear(short), rate)
}

fn p99_over_time(sweep: &Sweep) -> Chart {
    over_time(sweep, "p99 over time", Axis::Log(time), |Interval { latency, .. }, _| {
        (!latency.histogram().is_empty()).then(|| latency.quantile(0.99).as_secs_f64() * 1e6)
    })
}

fn over_time(
    sweep: &Sweep,
    title: &'static str,
    y: Axis,
    value: fn(&Interval, f64) -> Option<f64>,
) -> Chart {
    let lines = chosen(sweep, |Step { timeline, report, .. }| {
        let width = timeline.width.as_secs_f64();
        let middles = (0..).map(|index| (f64::from(index) + 0.5) * width);
        // The last one is cut short, and left out unless half of it is there.
        let intervals = middles.zip(&timeline.intervals).filter(|(at, _)| *at < report.seconds);
        let seconds = |at: f64| width.min(report.seconds - at + width / 2.0);
        intervals.filter_map(|(at, it)| Some((at, value(it, seconds(at))?))).collect()
    });
    Chart { title, x_name: "seconds after the warm-up", x: Axis::Linear(figures), y, lines }
}

/// A line each for the lowest rate, the highest that held, and the lowest that broke.
fn chosen(sweep: &Sweep, points: impl Fn(&Step) -> Vec<(f64, f64)>) -> Vec<Line> {
    let lowest = sweep.steps.first().filter(|step| Some(step.rate) < sweep.highest_per_sec);
    let steps = [(lowest, "first"), (sweep.best(), "second"), (sweep.first_broken(), "third")];
    let line = |step: &Step, class| {
        let name = format!("{}/s, {}", short(step.rate as f64), step.result());
        Line { name, class, points: points(step) }
    };
    steps.into_iter().filter_map(|(step, class)| Some(line(step?, class))).collect()
}

fn row(step @ Step { rate, report, .. }: &Step) -> String {
    let mut cells = vec![grouped(*rate as f64), grouped(report.spout_per_sec)];
    cells.extend(report.latency.named().map(|(_, us)| time(us)));
    cells.extend([
        report.floor.and_then(|floor| floor.p99_us).map(time).unwrap_or_default(),
        grouped(report.failed as f64),
        report.cpu_cores.map(|cores| format!("{cores:.2}")).unwrap_or_default(),
        report.rss_mb.map(grouped).unwrap_or_default(),
        step.result().into(),
    ]);
    let class = if step.held { "held" } else { "broken" };
    format!("<tr class=\"{class}\"><td>{}\n", cells.join("<td>"))
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub fn time(us: f64) -> String {
    match us {
        ..1e3 => format!("{} µs", figures(us)),
        ..1e6 => format!("{} ms", figures(us / 1e3)),
        _ => format!("{} s", figures(us / 1e6)),
    }
}

fn short(number: f64) -> String {
    match number {
        ..1e3 => figures(number),
        ..1e6 => figures(number / 1e3) + "k",
        _ => figures(number / 1e6) + "M",
    }
}

/// Three significant figures at most.
fn figures(number: f64) -> String {
    format!("{number:.2e}").parse().unwrap_or(number).to_string()
}

pub fn grouped(number: f64) -> String {
    match number.round() as u64 {
        whole @ ..1000 => whole.to_string(),
        whole => format!("{},{:03}", grouped((whole / 1000) as f64), whole % 1000),
    }
}
