//! Counts words. `cargo run --release -- FILE` reads a file, and `--help` lists the run flags.

use std::collections::HashMap;
use std::path::PathBuf;

use squall::prelude::*;

#[derive(clap::Args)]
struct Args {
    /// The text to read, or - for standard input [default: a built-in sentence]
    file: Option<PathBuf>,
}

struct Split;

impl Bolt for Split {
    type In = String;
    type Out = String;

    fn execute(&mut self, line: Input<String>, out: &mut Output<String>) -> Result {
        for word in line.split_whitespace() {
            out.emit(word); // anchored to `line`
        }
        Ok(()) // acks `line`; an error fails it, and it is replayed
    }
}

#[derive(Default)]
struct Count(HashMap<String, u64>);

impl Bolt for Count {
    type In = String;
    type Out = (String, u64);

    fn execute(&mut self, word: Input<String>, _: &mut Output<Self::Out>) -> Result {
        *self.0.entry(word.owned()).or_default() += 1;
        Ok(())
    }

    fn finish(&mut self, out: &mut Output<Self::Out>) -> Result<Finish> {
        self.0.drain().for_each(|total| out.emit(total));
        Ok(Finish::Done)
    }
}

fn count_words(topology: &mut Topology, lines: &squall::Stream<String>) -> squall::BoltNode<Count> {
    let words = topology.bolt("split", || Split).tasks(2).shuffle(lines);
    topology.bolt("count", Count::default).tasks(2).fields(&words, |word, key| key.of(word))
}

fn main() -> ExitCode {
    squall::main(|args: Args| {
        let mut topology = Topology::new("new-job");
        let lines = match args.file {
            Some(file) => topology.spout("lines", move || FileSpout::new(&file)),
            None => topology.spout("lines", || IterSpout::new(["to be or not to be".to_owned()])),
        };
        count_words(&mut topology, &lines).sink("print", |(word, count)| {
            println!("{count}\t{word}");
            Ok(())
        });
        Ok(topology)
    })
}

#[cfg(test)]
mod tests {
    use squall::testing::{Simulation, collect, feed};

    use super::*;

    #[test]
    fn counts_each_word() -> Result {
        let mut topology = Topology::new("test");
        let (input, lines) = feed::<String>(&mut topology, "lines");
        let totals = collect(&count_words(&mut topology, &lines), "totals");

        input.send("tick tock");
        input.send("tick");
        input.end();
        Simulation::new(topology)?.run()?;

        let mut totals = totals.take();
        totals.sort();
        assert_eq!(totals, [("tick".into(), 2), ("tock".into(), 1)]);
        Ok(())
    }
}
