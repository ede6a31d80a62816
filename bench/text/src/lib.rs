//! What every engine's word count shares, so that a comparison measures the engines alone.
//!
//! A run is verified by digests, which are small enough to send between processes: the wrapping
//! sum of the sources' digests must equal that of the counters'.
//!
//! ```
//! use squall_bench_text::{Counts, Text, words};
//!
//! let text = Text::load(None)?;
//! let mut counts = Counts::default();
//! for line in text.lines().iter().cycle().take(1000) {
//!     words(line).for_each(|word| counts.add(word));
//! }
//! assert_eq!(counts.digest(), text.digest(1000));
//! # Ok::<(), std::io::Error>(())
//! ```

mod generated;

use std::path::Path;
use std::{fs, io};

/// The lines that a source cycles through. At least one holds a word.
#[derive(Debug)]
pub struct Text {
    lines: Vec<String>,
}

impl Text {
    /// Reads a UTF-8 file, or without one generates a text that is the same in every run.
    pub fn load(input: Option<&Path>) -> io::Result<Text> {
        let Some(path) = input else { return Ok(Text { lines: generated::lines() }) };
        Text::read(path)
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }

    fn read(path: &Path) -> io::Result<Text> {
        let content = fs::read_to_string(path)?;
        if words(&content).next().is_none() {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "no words to count"));
        }
        Ok(Text { lines: content.lines().map(String::from).collect() })
    }

    /// The lines, without their endings.
    #[inline]
    pub fn lines(&self) -> &[String] {
        &self.lines
    }

    /// The same, to keep.
    pub fn into_lines(self) -> Vec<String> {
        self.lines
    }

    /// The [`Counts::digest`] of `lines_read` lines, cycled from the first.
    pub fn digest(&self, lines_read: u64) -> u64 {
        let length = self.lines.len() as u64;
        let (cycles, rest) = (lines_read / length, (lines_read % length) as usize);
        let digest_of = |lines: &[String], times| {
            digest(lines.iter().flat_map(|line| words(line)).map(|word| (word, times)))
        };
        digest_of(&self.lines[..rest], cycles + 1)
            .wrapping_add(digest_of(&self.lines[rest..], cycles))
    }
}

/// Splits a line on ASCII whitespace.
#[inline]
pub fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split_ascii_whitespace()
}

/// The [`Counts::digest`] of one line.
pub fn line_digest(line: &str) -> u64 {
    digest(words(line).map(|word| (word, 1)))
}

/// How often each word was seen.
#[derive(Debug, Default)]
pub struct Counts {
    by_word: foldhash::HashMap<Box<str>, u64>,
}

impl Counts {
    /// Counts one occurrence. Allocates only for a new word.
    #[inline]
    pub fn add(&mut self, word: &str) {
        match self.by_word.get_mut(word) {
            Some(count) => *count += 1,
            None => self.add_new(word),
        }
    }

    #[cold]
    fn add_new(&mut self, word: &str) {
        self.by_word.insert(word.into(), 1);
    }

    /// The occurrences of all words together.
    pub fn total(&self) -> u64 {
        self.by_word.values().sum()
    }

    /// The wrapping sum, over the words, of the count times a fixed hash of the word.
    pub fn digest(&self) -> u64 {
        digest(self.by_word.iter().map(|(word, &count)| (&**word, count)))
    }
}

fn digest<'a>(counts: impl Iterator<Item = (&'a str, u64)>) -> u64 {
    counts.map(|(word, count)| fixed_hash(word).wrapping_mul(count)).fold(0, u64::wrapping_add)
}

/// FNV-1a with its high half folded down, or similar words would differ by small multiples of one
/// number and their errors could cancel.
fn fixed_hash(word: &str) -> u64 {
    let hash = word.bytes().fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    hash ^ (hash >> 32)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(content: &[u8]) -> io::Result<Text> {
        let file = tempfile::NamedTempFile::new()?;
        fs::write(&file, content)?;
        Text::load(Some(file.path()))
    }

    fn count<'a>(words: impl IntoIterator<Item = &'a str>) -> Counts {
        let mut counts = Counts::default();
        words.into_iter().for_each(|word| counts.add(word));
        counts
    }

    #[test]
    fn a_file_is_read_as_lines() {
        assert_eq!(load(b"a b\r\n\nc").unwrap().lines(), ["a b", "", "c"]);
    }

    #[test]
    fn a_file_without_words_or_not_utf8_is_refused() {
        for content in [&b""[..], b" \n\t\n", b"a\xff"] {
            assert_eq!(load(content).unwrap_err().kind(), io::ErrorKind::InvalidData);
        }
    }

    #[test]
    fn an_error_names_the_file() {
        let error = Text::load(Some(Path::new("no-such-text"))).unwrap_err();
        assert!(error.to_string().starts_with("no-such-text: "));
    }

    #[test]
    fn the_digests_of_counters_sum_to_that_of_the_source() {
        let text = load(b"to be or\n\nnot  to\tbe\n").unwrap();
        for lines_read in 0..10 {
            let lines = text.lines().iter().cycle().take(lines_read);
            let (first, second): (Vec<_>, Vec<_>) =
                lines.flat_map(|line| words(line)).partition(|word| word.contains('t'));
            let sum = count(first).digest().wrapping_add(count(second).digest());
            assert_eq!(sum, text.digest(lines_read as u64));
        }
    }

    #[test]
    fn a_lost_repeated_or_changed_word_changes_the_digest() {
        let right = count(words("a b b"));
        assert_eq!(right.total(), 3);
        for wrong in ["a b", "a b b b", "a a b", "a b c"] {
            assert_ne!(count(words(wrong)).digest(), right.digest());
        }
    }
}
