//! What a local run shows on standard error.

use std::fmt::Write;
use std::io::stderr;
use std::time::{Duration, Instant};

use squall_control::text::{brief, percent};
use terminal_size::{Height, Width, terminal_size_of};

use crate::{Metrics, TaskMetrics};

const REDRAW: Duration = Duration::from_millis(500);

/// Live rates on the terminal's last row. Other output scrolls above it.
pub struct StatusLine {
    drawn: Instant,
    /// Each component's tuples at that time. Empty until the line is first drawn.
    handled: Vec<u64>,
}

impl StatusLine {
    pub fn on_terminal() -> Option<Self> {
        terminal_size_of(stderr()).map(|_| Self { drawn: Instant::now(), handled: Vec::new() })
    }

    pub fn next_redraw(&self) -> Instant {
        self.drawn + REDRAW
    }

    pub fn draw(&mut self, metrics: &Metrics) {
        let seconds = std::mem::replace(&mut self.drawn, Instant::now()).elapsed().as_secs_f64();
        let Some((Width(columns), Height(rows))) = terminal_size_of(stderr()) else { return };
        if self.handled.is_empty() {
            // Makes room, in case the cursor is on the last row.
            eprint!("\x1bD\x1b[A");
        }
        let (components, total) = (metrics.components(), metrics.total());
        self.handled.resize(components.len(), 0);
        let mut line = format!(" pending {}  failed {} ", total.pending, total.failed);
        if total.lag > 0 {
            let _ = write!(line, " lag {} ", total.lag);
        }
        for (component, before) in components.iter().zip(&mut self.handled) {
            let more =
                handled(component).saturating_sub(std::mem::replace(before, handled(component)));
            let _ = write!(line, "| {} {}/s ", component.component, brief(more as f64 / seconds));
        }
        let line: String = line.chars().take(columns.into()).collect();
        eprint!("\x1b7\x1b[1;{}r\x1b[{rows};1H\x1b[2K\x1b[7m{line}\x1b[0m\x1b8", rows - 1);
    }

    /// Gives the last row back.
    pub fn remove() {
        if terminal_size_of(stderr()).is_some() {
            eprint!("\x1b7\x1b[r\x1b8\x1b[J");
        }
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        if !self.handled.is_empty() {
            Self::remove();
        }
    }
}

/// A row for each component. A spout's latency is from emit to ack, and a bolt's is per tuple.
pub fn table(metrics: &Metrics, took: Duration) -> String {
    let heading = ["component", "tasks", "in", "out", "acked", "failed", "p50", "p99", "busy"];
    let mut rows = vec![heading.map(String::from)];
    for sum in metrics.components() {
        let tasks = metrics.tasks.iter().filter(|task| task.component == sum.component).count();
        let only = |applies: bool, count: u64| if applies { count.to_string() } else { "-".into() };
        let latency = |share| match sum.latency.quantile(share) {
            Duration::ZERO => "-".into(),
            latency => format!("{latency:.1?}").replace(".0ns", "ns"),
        };
        let counters = sum.counters;
        rows.push([
            sum.component.clone(),
            tasks.to_string(),
            only(!sum.is_spout, counters.executed),
            counters.emitted.to_string(),
            only(sum.is_spout, counters.acked),
            counters.failed.max(counters.errors).to_string(),
            latency(0.5),
            latency(0.99),
            percent(sum.busy.div_duration_f64(took) / tasks as f64),
        ]);
    }

    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let mut table = String::new();
    for row in &rows {
        let _ = write!(table, "{:<1$}", row[0], width(0));
        for (column, cell) in row.iter().enumerate().skip(1) {
            let _ = write!(table, "  {cell:>0$}", width(column));
        }
        table.push('\n');
    }
    table + &format!("ran for {took:.2?}\n")
}

fn handled(component: &TaskMetrics) -> u64 {
    if component.is_spout { component.counters.emitted } else { component.counters.executed }
}
