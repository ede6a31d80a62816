//! Prints the most frequent words of the last five minutes, once a minute: a sliding window, and a
//! second window that ranks its results.
//!
//! Each line is a time and a text: `2027-01-04T12:00:00Z storm warning for the coast`.
//!
//! `cargo run --release --example trending -- posts.txt`

use std::path::PathBuf;
use std::time::Duration;

use squall::prelude::*;
use squall::{format_time, parse_time};

const MINUTE: Duration = Duration::from_secs(60);
const LATENESS: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
struct Args {
    /// The posts to read, or - for standard input
    file: PathBuf,
}

#[derive(Tuple)]
struct Mention {
    time: i64,
    word: String,
}

fn mentions(line: &str, out: &mut Output<Mention>) -> Result {
    let mut words = line.split_whitespace();
    if let Some(time) = words.next().map(parse_time).transpose()? {
        words.for_each(|word| out.emit(MentionRef { time, word }));
    }
    Ok(())
}

fn main() -> ExitCode {
    squall::main(|args: Args| {
        let mut topology = Topology::new("trending");
        let posts = topology.spout("posts", move || FileSpout::new(&args.file));
        let words = posts.flat_map("words", mentions).tasks(2);
        let counts = Window::sliding(5 * MINUTE, MINUTE)
            .over(&words)
            .by::<String>(|mention| mention.word)
            .event_time(LATENESS, |mention| mention.time)
            .count("count")
            .tasks(2);
        Window::tumbling(MINUTE)
            .over(&counts)
            .upstream_time(|count| count.end - 1)
            .top("rank", 3, |count| count.value as f64)
            .sink("print", |top| {
                let words =
                    top.value.iter().map(|count| format!("\t{} {}", count.key, count.value));
                println!("{}{}", format_time(top.end), String::from_iter(words));
                Ok(())
            });
        Ok(topology)
    })
}
