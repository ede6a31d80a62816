//! Word count, with every word crossing the grouping.

use squall::prelude::*;
use squall::{Replay, SpoutNode};
use squall_bench_text::{Counts, Text, line_digest, words};

use super::{Bench, Digest, SINK};

pub fn wordcount(bench: &mut Bench) -> Result {
    let (lines, tasks) = (lines(bench)?, bench.tasks_or(2));
    let words = bench.topology.bolt("split", || Split).tasks(tasks).none(&lines);
    bench.sink::<Counts>(SINK).tasks(tasks).fields(&words, |word, key| key.of(word));
    Ok(())
}

pub fn lines(bench: &mut Bench) -> Result<SpoutNode<String>> {
    let lines = Text::load(bench.args.input.as_deref())?.into_lines();
    let lines = Replay::new(lines)?.with_digest(|line| line_digest(line));
    Ok(bench.source("lines", lines).tasks(bench.tasks_or(2)))
}

struct Split;

impl Bolt for Split {
    type In = String;
    type Out = String;

    fn execute(&mut self, line: Input<String>, out: &mut Output<String>) -> Result {
        for word in words(&line) {
            out.emit(word);
        }
        Ok(())
    }
}

impl Digest for Counts {
    type In = String;

    fn add(&mut self, word: Input<String>) {
        Counts::add(self, &word);
    }

    fn digest(&self) -> u64 {
        Counts::digest(self)
    }
}
