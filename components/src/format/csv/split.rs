//! Splits a record into its cells.

use csv::StringRecord;
use csv_core::{ReadRecordResult, ReaderBuilder};
use memchr::memchr;

/// Files that were joined have one at the start of a record, where the parser passes over it.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Returns whether `text` ends between quotes, and tells `opens` where each quoted cell starts. A
/// quote opens only at the start of a cell, which may have a space before it.
#[inline]
pub fn follow_quotes(
    text: &[u8],
    mut is_open: bool,
    separators: &[u8],
    mut opens: impl FnMut(usize),
) -> bool {
    let mut next = 0;
    while let Some(quote) = memchr(b'"', &text[next..]).map(|found| next + found) {
        next = quote + 1;
        let before = text[..quote].strip_suffix(b" ").unwrap_or(&text[..quote]);
        if is_open {
            is_open = text.get(next) == Some(&b'"');
            next += usize::from(is_open);
        } else if [&text[..quote], before].iter().any(|it| {
            *it == BYTE_ORDER_MARK || it.last().is_none_or(|last| separators.contains(last))
        }) {
            is_open = true;
            opens(quote);
        }
    }
    is_open
}

pub struct Splitter {
    pub separator: u8,
    parser: Box<csv_core::Reader>,
    unquoted: Vec<u8>,
    ends: Vec<usize>,
}

impl Splitter {
    pub fn new(separator: u8) -> Self {
        let parser = ReaderBuilder::new().delimiter(separator).build().into();
        Self { separator, parser, unquoted: Vec::new(), ends: vec![0; 32] }
    }

    pub fn split(&mut self, record: &str, row: &mut StringRecord) {
        if !record.contains(" \"") {
            return self.parse(record, row);
        }
        // The parser would take the quotes of `a, "b"` for text.
        let (mut tight, mut copied) = (String::new(), 0);
        follow_quotes(record.as_bytes(), false, &[self.separator], |quote| {
            let before = &record[copied..quote];
            tight.push_str(
                before.strip_suffix(' ').filter(|_| self.separator != b' ').unwrap_or(before),
            );
            copied = quote;
        });
        self.parse(&(tight + &record[copied..]), row);
    }

    fn parse(&mut self, record: &str, row: &mut StringRecord) {
        self.unquoted.resize(self.unquoted.len().max(record.len() + 1), 0);
        self.parser.reset();
        let (mut input, mut bytes, mut cells) = (record.as_bytes(), 0, 0);
        loop {
            let (unquoted, ends) = (&mut self.unquoted[bytes..], &mut self.ends[cells..]);
            let (result, read, written, ended) = self.parser.read_record(input, unquoted, ends);
            (input, bytes, cells) = (&input[read..], bytes + written, cells + ended);
            match result {
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * cells, 0),
                ReadRecordResult::InputEmpty => {}
                _ => break,
            }
        }
        let text = str::from_utf8(&self.unquoted[..bytes]).expect("only ASCII was taken out");
        row.clear();
        self.ends[..cells].iter().fold(0, |start, &end| {
            row.push_field(&text[start..end]);
            end
        });
    }
}

/// The parser's own `clone` leaves out some of its tables.
impl Clone for Splitter {
    fn clone(&self) -> Self {
        Self::new(self.separator)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::{self, damage};

    fn cells(record: &str) -> Vec<String> {
        let mut row = StringRecord::new();
        Splitter::new(b',').split(record, &mut row);
        row.iter().map(String::from).collect()
    }

    proptest! {
        #![proptest_config(fuzz::config())]

        #[test]
        fn fuzz_csv_records(
            sent in vec("[a,\"\r\n é\u{feff}]{0,5}", 1..6),
            separator in ", ?",
            damage in damage(),
        ) {
            let quoted = sent.iter().map(|cell| format!("\"{}\"", cell.replace('"', "\"\"")));
            let record = Vec::from_iter(quoted).join(&separator);
            prop_assert_eq!(cells(&record), sent);

            // The search for a record's end and the parser agree on what is between quotes.
            let damaged = String::from_utf8_lossy(&damage.done_to(record.into())).replace(['\r', '\n'], "");
            let is_open = follow_quotes(damaged.as_bytes(), false, b",", drop);
            prop_assert_eq!(cells(&format!("{damaged},end")).pop().unwrap() != "end", is_open, "{:?}", damaged);
        }
    }
}
