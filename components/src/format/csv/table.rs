//! Reads the rows of a CSV file, and finds its header and its separator.

use csv::StringRecord;
use squall_dataplane::{Result, bail, ensure};

use super::split::{Splitter, follow_quotes};
use super::totals::{Totals, is_totals};
use crate::Fields;
use crate::format::utf8;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many rows, such as a title and notes, may stand above the header.
const MOST_ABOVE_HEADER: usize = 20;

#[derive(Clone)]
pub struct Table {
    /// The columns that the reader wants. None stands for all that there are.
    pub wanted: Fields,
    pub needs_all: bool,
    pub separator: Option<u8>,
    pub has_header: bool,
    pub totals: Option<Totals>,
    /// The header, with the names of the wanted columns spelt as they are wanted.
    pub columns: StringRecord,
    pub row: StringRecord,
    /// The header as the file has it.
    header: StringRecord,
    /// Whether a space follows each separator.
    is_padded: bool,
    above_header: Vec<String>,
    splitter: Splitter,
}

impl Table {
    pub fn new(wanted: Fields) -> Self {
        Self {
            wanted,
            needs_all: false,
            separator: None,
            has_header: true,
            totals: None,
            columns: StringRecord::new(),
            row: StringRecord::new(),
            header: StringRecord::new(),
            is_padded: false,
            above_header: Vec::new(),
            splitter: Splitter::new(b','),
        }
    }

    pub fn awaits_header(&self) -> bool {
        self.has_header && self.columns.is_empty()
    }

    /// Whether `piece` ends between quotes.
    #[inline]
    pub fn goes_on(&self, piece: &[u8], is_open: bool) -> bool {
        let separators = self.separator.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref);
        follow_quotes(piece, is_open, separators, drop)
    }

    /// Reads a record into `row`. Returns false if it is no data: a header, a title or an empty row.
    pub fn read(&mut self, record: &[u8]) -> Result<bool> {
        let record = utf8(record)?;
        let is_filler = |byte| SEPARATORS.contains(&byte) || byte == b' ';
        if record.is_empty() || self.columns.is_empty() && record.bytes().all(is_filler) {
            return Ok(false);
        }
        if self.columns.is_empty() {
            self.choose_separator(record);
            if self.has_header {
                return self.try_as_header(record).map(|()| false);
            }
            let unnamed = std::iter::repeat_n("", self.row.len());
            self.columns = if self.wanted.is_empty() {
                unnamed.collect()
            } else {
                self.wanted.iter().collect()
            };
            self.separator = Some(self.splitter.separator);
        }

        self.splitter.split(record, &mut self.row);
        if self.is_padded {
            self.row.trim();
        }
        let (cells, columns) = (self.row.len(), self.columns.len());
        let is_header = self.row.as_slice() == self.header.as_slice();
        if is_header && self.row == self.header || self.row.as_slice().trim_start().is_empty() {
            return Ok(false);
        }
        if self.has_header && self.totals != Some(Totals::Keep) && is_totals(record, &self.row) {
            ensure!(
                self.totals.is_some(),
                "the row looks like totals; set `totals` to skip or keep"
            );
            return Ok(false);
        }
        if cells != columns {
            // Spreadsheets pad rows with empty cells, and not always evenly.
            let longer = if cells > columns { &self.row } else { &self.columns };
            let fits = longer.iter().skip(cells.min(columns)).all(str::is_empty);
            ensure!(fits && self.has_header, "the row has {cells} cells for {columns} columns");
            self.row.truncate(columns);
            (cells..columns).for_each(|_| self.row.push_field(""));
        }
        Ok(true)
    }

    /// Takes the one that gives the most wanted names, and then the most cells.
    fn choose_separator(&mut self, record: &str) {
        let candidates = self.separator.map_or(SEPARATORS.to_vec(), |given| vec![given]);
        let best = candidates.into_iter().rev().max_by_key(|&separator| {
            Splitter::new(separator).split(record, &mut self.row);
            let fits = !self.has_header && self.row.len() == self.wanted.len();
            (fits, self.wanted.len() - self.missing().len(), self.row.len())
        });
        self.splitter = Splitter::new(best.unwrap_or(b','));
        self.splitter.split(record, &mut self.row);
    }

    fn missing(&self) -> Vec<&str> {
        let is_missing = |name: &&str| !self.row.iter().any(|cell| is_alike(cell, name));
        self.wanted.iter().map(String::as_str).filter(is_missing).collect()
    }

    fn try_as_header(&mut self, record: &str) -> Result {
        let missing = self.missing();
        let found = self.wanted.len() - missing.len();
        if found < 2 && (found < missing.len() || !missing.is_empty() && self.row.len() == 1) {
            self.above_header.push(record.chars().take(200).collect());
            return if self.above_header.len() > MOST_ABOVE_HEADER { self.end() } else { Ok(()) };
        }
        let lacks = self.needs_all && !missing.is_empty();
        ensure!(!lacks, "the header {record:?} has no column {}", missing.join(", "));

        self.is_padded =
            self.row.len() > 1 && self.row.iter().skip(1).all(|it| it.starts_with(' '));
        let mut names: Vec<_> = self.row.iter().map(str::trim).collect();
        let all = names.clone();
        for name in self.wanted.iter() {
            let is_exact = all.contains(&&**name);
            let is_it = |cell| if is_exact { cell == name } else { is_alike(cell, name) };
            match Vec::from_iter((0..all.len()).filter(|&column| is_it(all[column])))[..] {
                [] => {}
                [column] => names[column] = name,
                _ => bail!("the header {record:?} has more than one column {name}"),
            }
        }
        (self.columns, self.header) = (names.into(), self.row.clone());
        if self.is_padded {
            self.header.trim();
        }
        self.separator = Some(self.splitter.separator);
        Ok(())
    }

    /// An error if there were rows, but no header among them.
    pub fn end(&self) -> Result {
        match self.above_header.first() {
            Some(first) if self.awaits_header() => bail!(
                "there is no header with the columns {}; the first row is {first:?}",
                self.wanted.join(", ")
            ),
            _ => Ok(()),
        }
    }
}

/// `Order ID` names `order_id`.
fn is_alike(cell: &str, name: &str) -> bool {
    fn letters(text: &str) -> impl Iterator<Item = char> {
        text.chars()
            .filter(|it| !it.is_whitespace() && !"_-".contains(*it))
            .flat_map(char::to_lowercase)
    }
    letters(cell).eq(letters(name))
}
