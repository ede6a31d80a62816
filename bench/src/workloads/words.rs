//! Word count, with every word crossing the grouping.

use squall::prelude::*;
use squall::{Replay, SpoutNode, keys};
use squall_bench_text::{Counts, Text, line_digest, words};

use super::{Bench, Digest, SINK};

pub fn wordcount<D: Digest<In = String>>(bench: &mut Bench) -> Result {
    let (lines, tasks) = (lines(bench)?, bench.tasks_or(2));
    let words = bench.topology.bolt("split", || Split).tasks(tasks).none(&lines);
    bench.sink::<D>(SINK).tasks(tasks).fields(&words, |word, key| key.of(word));
    Ok(())
}

pub fn with_state(bench: &mut Bench) -> Result {
    bench.topology.set(keys::CHECKPOINT_INTERVAL, 1000);
    wordcount::<KeyedState<String, u64>>(bench)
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

impl Digest for KeyedState<String, u64> {
    type In = String;
    const STATEFUL: bool = true;

    fn state(&mut self, state: &mut State) -> Result {
        state.keyed("counts", self)
    }

    fn add(&mut self, word: Input<String>) {
        *self.of(*word) += 1;
    }

    fn digest(&self) -> u64 {
        let weights = self.iter().map(|(word, count)| line_digest(&word).wrapping_mul(*count));
        weights.fold(0, u64::wrapping_add)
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
