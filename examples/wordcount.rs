//! Counts the words of a text and prints them, most frequent first.
//!
//! `cargo run --release --example wordcount -- LICENSE`

use std::collections::HashMap;
use std::io::{BufWriter, ErrorKind, Write, stdout};
use std::path::PathBuf;

use squall::prelude::*;

#[derive(clap::Args)]
struct Args {
    /// The text to read, or - for standard input
    file: PathBuf,
}

struct Split;

impl Bolt for Split {
    type In = String;
    type Out = String;

    fn execute(&mut self, line: Input<String>, out: &mut Output<String>) -> Result {
        for word in line.split_ascii_whitespace() {
            out.emit(word); // written straight into the counter's batch, anchored to `line`
        }
        Ok(()) // acks `line`; an error fails it
    }
}

#[derive(Default)]
struct Count(HashMap<String, u64>);

impl Bolt for Count {
    type In = String;
    type Out = (String, u64);

    fn execute(&mut self, word: Input<String>, _: &mut Output<Self::Out>) -> Result {
        match self.0.get_mut(*word) {
            Some(count) => *count += 1,
            None => drop(self.0.insert(word.owned(), 1)),
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Output<Self::Out>) -> Result<Finish> {
        self.0.drain().for_each(|total| out.emit(total));
        Ok(Finish::Done)
    }
}

#[derive(Default)]
struct Rank(Vec<(String, u64)>);

impl Bolt for Rank {
    type In = (String, u64);
    type Out = ();

    fn execute(&mut self, total: Input<Self::In>, _: &mut Output<()>) -> Result {
        self.0.push(total.owned());
        Ok(())
    }

    fn finish(&mut self, _: &mut Output<()>) -> Result<Finish> {
        self.0.sort_unstable_by(|(a, m), (b, n)| n.cmp(m).then(a.cmp(b)));
        let mut stdout = BufWriter::new(stdout().lock());
        let printed = self.0.iter().try_for_each(|(word, n)| writeln!(stdout, "{n}\t{word}"));
        match printed.and_then(|()| stdout.flush()) {
            // A reader such as `head` may have seen enough.
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(Finish::Done),
        }
    }
}

fn main() -> ExitCode {
    squall::main(|args: Args| {
        let mut topology = Topology::new("wordcount");
        let lines = topology.spout("lines", move || FileSpout::new(&args.file)).tasks(2);
        let words = topology.bolt("split", || Split).tasks(2).none(&lines);
        let counter = topology.bolt("count", Count::default).tasks(2);
        let totals = counter.fields(&words, |word, key| key.of(word));
        topology.bolt("rank", Rank::default).global(&totals);
        Ok(topology)
    })
}
