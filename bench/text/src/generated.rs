//! Random words in the shape of the King James Bible: about 94,000 lines of 8.4 words, 29,000
//! distinct words, and 4.2 letters in the average word.

use std::iter;

use fastrand::Rng;

const SEED: u64 = 1611;
const DISTINCT_WORDS: usize = 29_000;
const LINE_WIDTH: usize = 45;

pub(crate) fn lines() -> Vec<String> {
    let mut rng = Rng::with_seed(SEED);
    let vocabulary = vocabulary(&mut rng);
    let mut ranks: Vec<_> =
        (0..DISTINCT_WORDS).flat_map(|rank| iter::repeat_n(rank, occurrences(rank))).collect();
    rng.shuffle(&mut ranks);
    wrap(ranks.into_iter().map(|rank| vocabulary[rank].as_str()))
}

/// Distinct words, the most frequent first.
fn vocabulary(rng: &mut Rng) -> Vec<String> {
    let mut taken = foldhash::HashSet::default();
    let mut new_word = |rank| loop {
        let word = random_word(rank, rng);
        if taken.insert(word.clone()) {
            return word;
        }
    };
    (0..DISTINCT_WORDS).map(&mut new_word).collect()
}

/// Rarer words are longer.
fn random_word(rank: usize, rng: &mut Rng) -> String {
    let rarity = (rank + 1).ilog2();
    let length = rng.u32(1 + rarity / 4..=3 + rarity * 3 / 5);
    (0..length).map(|_| rng.lowercase()).collect()
}

/// Zipf's law, with the steeper tail of real text, which decides how much of a map stays in cache.
fn occurrences(rank: usize) -> usize {
    let rank = rank as f64;
    (96_000.0 / (rank + 1.6) / (1.0 + rank / 4000.0)).ceil() as usize
}

fn wrap<'a>(words: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < LINE_WIDTH => line.extend([" ", word]),
            _ => lines.push(String::with_capacity(LINE_WIDTH) + word),
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn the_text_has_its_stated_shape() {
        let lines = lines();
        let words: Vec<_> = lines.iter().flat_map(|line| crate::words(line)).collect();
        let letters: usize = words.iter().map(|word| word.len()).sum();
        for (actual, stated) in [
            (lines.len() as f64, 94_000.0),
            (words.len() as f64 / lines.len() as f64, 8.4),
            (words.iter().collect::<HashSet<_>>().len() as f64, 29_000.0),
            (letters as f64 / words.len() as f64, 4.2),
        ] {
            assert!((actual / stated - 1.0).abs() < 0.02, "{actual} is not about {stated}");
        }
    }

    #[test]
    fn the_text_is_always_the_same() {
        assert!(lines() == lines());
    }
}
