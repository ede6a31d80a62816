//! Splits text at ASCII white space, 64 bytes at a time.
//!
//! A loop over bytes has to guess where each word ends, and guesses wrong about once a word.

/// Calls `take` with the same words as [`str::split_ascii_whitespace`] gives.
#[inline(always)]
pub fn for_each_word<'a>(text: &'a str, mut take: impl FnMut(&'a str)) {
    let (bytes, mut at) = (text.as_bytes(), 0);
    while at < bytes.len() {
        let letters = letters(&bytes[at..]);
        let (mut starts, mut ends) = (letters & !(letters << 1), !letters & (letters << 1));
        while ends != 0 {
            let word = at + starts.trailing_zeros() as usize..at + ends.trailing_zeros() as usize;
            // SAFETY: each end is next to an ASCII byte or is one of the text's own.
            take(unsafe { text.get_unchecked(word) });
            (starts, ends) = (starts & (starts - 1), ends & (ends - 1));
        }
        // The next block begins with the word that this one cuts, if it cuts one.
        at += starts.trailing_zeros() as usize;
        if starts == 1 {
            let length = long_word_length(&bytes[at..]);
            take(&text[at..at + length]);
            at += length;
        }
    }
}

#[inline(never)]
fn long_word_length(bytes: &[u8]) -> usize {
    let lengths = bytes.chunks(64).map(|block| letters(block).trailing_ones() as usize);
    let last = lengths.enumerate().find(|(_, length)| *length < 64);
    last.map_or(bytes.len(), |(whole_blocks, length)| whole_blocks * 64 + length)
}

/// A bit for each of the first 64 bytes, set if it is there and is not white space.
#[inline(always)]
fn letters(bytes: &[u8]) -> u64 {
    let bytes = &bytes[..bytes.len().min(64)];
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512bw") {
        // SAFETY: the processor has the feature.
        return unsafe { letters_avx512(bytes) };
    }
    letters_anywhere(bytes)
}

/// Written so that the compiler uses whatever vectors the target always has.
fn letters_anywhere(bytes: &[u8]) -> u64 {
    let mut block = [b' '; 64];
    block[..bytes.len()].copy_from_slice(bytes);
    let is_space = |byte: u8| (byte == b' ') | (byte.wrapping_sub(9) < 5) & (byte != 11);
    let flags = block.map(|byte| u8::from(!is_space(byte)));
    // The product gathers the lowest bit of eight bytes in its top byte.
    let bits =
        |flags: &[u8; 8]| u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rfold(0, |letters, flags| letters << 8 | bits(flags))
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512bw")]
fn letters_avx512(bytes: &[u8]) -> u64 {
    use std::arch::x86_64::*;

    let present = ((1_u128 << bytes.len()) - 1) as u64;
    // SAFETY: only the bytes that the mask selects are read, and those are the slice's.
    let block = unsafe { _mm512_maskz_loadu_epi8(present, bytes.as_ptr().cast()) };
    let equal = |space: u8| _mm512_cmpeq_epi8_mask(block, _mm512_set1_epi8(space as i8));
    present & !(equal(b' ') | equal(b'\t') | equal(b'\n') | equal(b'\x0c') | equal(b'\r'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_words_are_those_of_the_standard_library(
            text in "([\\x00-\\x21é€]{0,9}|[aé]{55,140}| {60,70}){0,12}",
        ) {
            let mut words = Vec::new();
            for_each_word(&text, |word| words.push(word));
            prop_assert_eq!(words, Vec::from_iter(text.split_ascii_whitespace()));
            for block in text.as_bytes().chunks(64) {
                prop_assert_eq!(letters(block), letters_anywhere(block));
            }
        }
    }
}
