//! `squall top`: the web UI's essentials, in a terminal.

mod screen;

use std::io::{IsTerminal, stdout};
use std::time::Duration;

use anyhow::Result;
use squall_control::api::{
    ComponentPage, ComponentRow, Failures, Live, Topologies, TopologyPage, TopologySummary,
};
use squall_control::http::Cluster;
use squall_control::text::{brief, escape, percent};

use self::screen::Screen;
use crate::output::{age, print, printable, table};
use crate::signals;
use crate::topology::route;

const REFRESH: Duration = Duration::from_secs(1);

pub async fn run(cluster: &Cluster, name: Option<&str>) -> Result<()> {
    let report = async || match name {
        Some(name) => topology(cluster, name).await,
        None => topologies(cluster).await,
    };
    let mut text = report().await?;
    if !stdout().is_terminal() {
        return print(printable(&text));
    }

    let (stop, screen) = (signals::stop()?, Screen::take()?);
    let refresh = async {
        loop {
            screen.draw(&text)?;
            tokio::time::sleep(REFRESH).await;
            text = report().await.unwrap_or_else(|error| format!("error: {error:#}"));
        }
    };
    tokio::select! {
        () = stop => Ok(()),
        () = screen.quit_key() => Ok(()),
        failed = refresh => failed,
    }
}

async fn topologies(cluster: &Cluster) -> Result<String> {
    let Topologies { topologies } = cluster.get("/topology/summary").await?;
    if topologies.is_empty() {
        return Ok("No topologies running.\n".into());
    }
    let row = |TopologySummary { name, status, live, .. }: &TopologySummary| {
        let (rate, failed) = (brief(live.rate), brief(live.fail_rate));
        let (p50, p99) = (time(live.latency.p50_us), time(live.latency.p99_us));
        let (pending, lag) = (brief(live.pending as f64), brief(live.lag as f64));
        [name.clone(), status.clone(), rate, failed, p50, p99, pending, lag]
    };
    let header = ["NAME", "STATUS", "TUPLES/S", "FAILED/S", "P50", "P99", "PENDING", "LAG"];
    let sentences = topologies.iter().map(|it| format!("\n{}: {}\n", it.name, sentence(it)));
    Ok(table(header, topologies.iter().map(row)) + &sentences.collect::<String>())
}

async fn topology(cluster: &Cluster, name: &str) -> Result<String> {
    let page: TopologyPage = cluster.get(&format!("{}?window=600", route(name))).await?;
    let summary = &page.summary;
    let components = || page.spouts.iter().chain(&page.bolts);
    let row = |it: &ComponentRow| (it.name().into(), it.tasks.to_string(), it.live.clone());
    let mut sections = vec![
        heading(&page),
        format!("{}\n", sentence(summary)),
        live_table(["COMPONENT", "TASKS"], components().map(row)),
    ];
    let failures =
        causes(&page.failures) + &components().filter_map(last_error).collect::<String>();
    sections.extend((!failures.is_empty()).then_some(failures));

    let busiest = components().max_by(|a, b| a.live.busy.total_cmp(&b.live.busy));
    if let Some(name) = summary.diagnosis.component.as_deref().or(busiest.map(ComponentRow::name)) {
        let route = format!("{}/component/{}", route(&summary.id), escape(name));
        let ComponentPage { executor_stats: mut tasks, .. } = cluster.get(&route).await?;
        tasks.sort_by(|a, b| b.live.busy.total_cmp(&a.live.busy));
        let rows = tasks.into_iter().map(|it| {
            let core = it.core.map(|core| format!(" #{core}")).unwrap_or_default();
            (it.task.to_string(), it.host + &core, it.live)
        });
        let table = live_table(["TASK", "HOST #CORE"], rows);
        sections.push(format!("The tasks of `{name}`, busiest first:\n{table}"));
    }
    Ok(sections.join("\n"))
}

fn sentence(topology: &TopologySummary) -> &str {
    topology.scheduler_info.as_ref().unwrap_or(&topology.diagnosis.sentence)
}

fn heading(page: &TopologyPage) -> String {
    let TopologySummary { name, status, uptime_seconds, workers_total, live, .. } = &page.summary;
    let mut facts = vec![
        format!("{name} {status}"),
        format!("up {}", age(*uptime_seconds)),
        format!("workers {workers_total}"),
        format!("lag {}", brief(live.lag as f64)),
    ];
    if let Some(last) = page.checkpoint.as_ref().and_then(|it| it.last.as_ref()) {
        facts.push(format!("checkpoint {} ago", age(last.age_seconds as u64)));
    }
    let lags = page.bolts.iter().filter_map(|it| it.live.watermark_lag_ms);
    facts.extend(lags.reduce(f64::max).map(|lag| format!("watermark lag {:.1}s", lag / 1e3)));
    facts.join(", ") + "\n"
}

/// Each row starts with two cells of the caller's.
fn live_table(
    [first, second]: [&str; 2],
    rows: impl Iterator<Item = (String, String, Live)>,
) -> String {
    let row = |(first, second, live): (_, _, Live)| {
        let (rate, failed) = (brief(live.rate), brief(live.fail_rate));
        let (busy, blocked) = (percent(live.busy), percent(live.blocked));
        let waiting = brief((live.queued + live.pending) as f64);
        [first, second, rate, failed, time(live.latency.p99_us), busy, blocked, waiting]
    };
    let header = [first, second, "TUPLES/S", "FAILED/S", "P99", "BUSY", "BLOCKED", "WAITING"];
    table(header, rows.map(row))
}

fn causes(failures: &Failures) -> String {
    let causes = [
        ("errors", failures.errors),
        ("timeouts", failures.timeouts),
        ("restarts", failures.restarts),
        ("broken links", failures.broken_links),
        ("dead letters", failures.dead_letters),
        ("rollbacks", failures.rollbacks),
    ];
    let seen = causes.iter().filter(|it| it.1 > 0).map(|(cause, count)| format!("{cause} {count}"));
    match seen.collect::<Vec<_>>().join(", ") {
        list if list.is_empty() => list,
        list => format!("In the last 10 minutes: {list}\n"),
    }
}

fn last_error(component: &ComponentRow) -> Option<String> {
    let ago = age(component.error_lapsed_secs?);
    Some(format!("`{}`, {ago} ago:  {}\n", component.name(), component.last_error))
}

fn time(micros: Option<f32>) -> String {
    micros.map_or("-".into(), |micros| format!("{:.1?}", Duration::from_secs_f32(micros / 1e6)))
}
