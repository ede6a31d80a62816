//! Lines cycled from memory, split into a record for each word, partitioned by word and counted.

use std::hash::{BuildHasher, Hasher};
use std::iter::Cycle;
use std::marker::PhantomData;
use std::{array, slice};

use foldhash::fast::FixedState;
use squall_bench_text::{Counts, Text, words};

use crate::cluster::WORKERS;
use crate::column::Column;
use crate::driver::{Batch, Workload};

/// Enough for a worker's share of a line of prose, so that a batch seldom grows.
const RESERVED_WORDS_PER_LINE: usize = 6;
const RESERVED_BYTES_PER_WORD: usize = 5;

/// A batch of words.
pub trait Words: Batch {
    fn with_capacity(words: usize) -> Self;
    fn push(&mut self, word: &str);
    fn words(&self) -> impl Iterator<Item = &str>;
}

impl Words for Vec<String> {
    fn with_capacity(words: usize) -> Self {
        Vec::with_capacity(words)
    }

    #[inline]
    fn push(&mut self, word: &str) {
        Vec::push(self, word.to_owned());
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.iter().map(String::as_str)
    }
}

impl Words for Column {
    fn with_capacity(words: usize) -> Self {
        Column::with_capacity(words, words * RESERVED_BYTES_PER_WORD)
    }

    #[inline]
    fn push(&mut self, word: &str) {
        Column::push(self, word.as_bytes());
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        // SAFETY: in a word count, both workers fill their columns through `push` above.
        self.iter().map(|word| unsafe { str::from_utf8_unchecked(word) })
    }
}

pub struct WordCount<B> {
    text: &'static Text,
    lines: Cycle<slice::Iter<'static, String>>,
    lines_read: u64,
    counts: Counts,
    batch: PhantomData<B>,
}

impl<B> WordCount<B> {
    pub fn new(text: &'static Text) -> Self {
        let lines = text.lines().iter().cycle();
        WordCount { text, lines, lines_read: 0, counts: Counts::default(), batch: PhantomData }
    }
}

impl<B: Words> Workload for WordCount<B> {
    type Batch = B;

    fn emit(&mut self, count: usize) -> [B; WORKERS] {
        let mut batches = array::from_fn(|_| B::with_capacity(count * RESERVED_WORDS_PER_LINE));
        for line in self.lines.by_ref().take(count) {
            for word in words(line) {
                batches[owner(word)].push(word);
            }
        }
        self.lines_read += count as u64;
        batches
    }

    fn receive(&mut self, batch: &B) {
        batch.words().for_each(|word| self.counts.add(word));
    }

    fn emitted(&self) -> u64 {
        self.lines_read
    }

    fn emitted_digest(&self) -> u64 {
        self.text.digest(self.lines_read)
    }

    fn received_digest(&self) -> u64 {
        self.counts.digest()
    }
}

/// The worker that counts `word`.
#[inline]
fn owner(word: &str) -> usize {
    let mut hasher = FixedState::default().build_hasher();
    hasher.write(word.as_bytes());
    hasher.finish() as usize % WORKERS
}
