//! Prints each word of a text once, with closures for bolts.
//!
//! `cargo run --release --example vocabulary -- LICENSE`

use std::collections::HashSet;
use std::path::PathBuf;

use squall::prelude::*;
use squall::{FileSink, Text};

#[derive(clap::Args)]
struct Args {
    /// The text to read, or - for standard input
    file: PathBuf,
}

fn main() -> ExitCode {
    squall::main(|args: Args| {
        let mut topology = Topology::new("vocabulary");
        let lines = topology.spout("lines", move || FileSpout::new(&args.file)).tasks(2);
        let words = lines.flat_map("split", |line, out: &mut Output<String>| {
            line.split_ascii_whitespace().for_each(|word| out.emit(word));
            Ok(())
        });

        let mut seen = HashSet::new(); // each task gets a clone
        let keep_new = move |word: Input<String>, out: &mut Output<String>| {
            if !seen.contains(*word) {
                seen.insert(word.owned());
                out.emit(word);
            }
            Ok(())
        };
        let new = topology.bolt("new", move || bolt_fn(keep_new.clone())).tasks(2);
        let new = new.fields(&words.tasks(2), |word, key| key.of(word));
        topology.bolt("print", || FileSink::new("-", Text::new())).shuffle(&new);
        Ok(topology)
    })
}
