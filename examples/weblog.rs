//! Prints each path's latency and error rate, minute by minute, from a web server's log: a fold of
//! one's own, late tuples and dead letters.
//!
//! It reads nginx's or Apache's common or combined format, with the seconds that the request took
//! (nginx's `$request_time`) at the end of the line.
//!
//! `cargo run --release --example weblog -- access.log --follow`

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use squall::prelude::*;
use squall::{format_time, parse_time};

#[derive(clap::Args)]
struct Args {
    /// The log to read
    file: PathBuf,
    /// Go on reading as it grows
    #[arg(long)]
    follow: bool,
}

#[derive(Tuple)]
struct Request {
    time: i64,
    path: String,
    status: u16,
    millis: u64,
}

fn parse(line: &str, out: &mut Output<Request>) -> Result {
    let (_, rest) = line.split_once('[').context("there is no [time]")?;
    let (time, rest) = rest.split_once("] \"").context("there is no \"request\"")?;
    let (request, rest) = rest.split_once("\" ").context("there is no status")?;
    let (mut rest, path) = (rest.split_whitespace(), request.split([' ', '?']).nth(1));
    let status = rest.next().and_then(|it| it.parse().ok()).context("there is no status")?;
    let seconds = rest.next_back().filter(|_| rest.next().is_some());
    let seconds: f64 = seconds.and_then(|it| it.parse().ok()).context("there is no duration")?;
    let (time, millis) = (parse_time(time)?, (seconds * 1000.0).round() as u64);
    out.emit(RequestRef { time, path: path.unwrap_or("-"), status, millis });
    Ok(())
}

#[derive(Clone, Default, Tuple)]
struct Traffic {
    errors: u64,
    /// How many requests took each number of milliseconds.
    latencies: BTreeMap<u64, u64>,
}

impl Traffic {
    fn add(&mut self, request: RequestRef) {
        self.errors += u64::from(request.status >= 500);
        *self.latencies.entry(request.millis).or_default() += 1;
    }

    fn merge(&mut self, other: &Self) {
        self.errors += other.errors;
        other.latencies.iter().for_each(|(ms, n)| *self.latencies.entry(*ms).or_default() += n);
    }

    fn describe(self) -> String {
        let requests: u64 = self.latencies.values().sum();
        let [median, p99] = [50, 99].map(|percent| {
            let mut seen = 0;
            let found = self.latencies.iter().find(|(_, count)| {
                seen += **count;
                100 * seen >= percent * requests
            });
            found.map_or(0, |(millis, _)| *millis)
        });
        let errors = 100.0 * self.errors as f64 / requests as f64;
        format!("{requests} requests\t{errors:.1}% errors\tp50 {median} ms\tp99 {p99} ms")
    }
}

fn main() -> ExitCode {
    squall::main(|args: Args| {
        let mut topology = Topology::new("weblog");
        let lines = topology.spout("log", move || {
            let log = FileSpout::new(&args.file);
            if args.follow { log.follow() } else { log }
        });
        let minutes = Window::tumbling(Duration::from_secs(60))
            .over(&lines.flat_map("parse", parse).tasks(2))
            .by::<String>(|request| request.path)
            // Apache logs a request when it ends, with the time at which it began.
            .event_time(Duration::from_secs(30), |request| request.time)
            .fold_to("paths", Traffic::add, Traffic::merge, Traffic::describe)
            .tasks(2);

        minutes.sink("print", |minute| {
            println!("{}\t{}\t{}", format_time(minute.start), minute.key, minute.value);
            Ok(())
        });
        minutes.side(Window::late::<Request>()).sink("late", |request| {
            eprintln!("too late: {} at {}", request.path, format_time(request.time));
            Ok(())
        });
        lines.dead_letters().sink("unreadable", |letter| {
            eprintln!("{letter:?}");
            Ok(())
        });
        Ok(topology)
    })
}
