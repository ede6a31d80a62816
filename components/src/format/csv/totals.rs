//! The row of sums that a spreadsheet has below its data.

use csv::StringRecord;
use serde::Deserialize;

const LABELS: [&str; 5] = ["total", "totals", "grand total", "subtotal", "sum"];

/// What to do with a row such as `Total,,1250`. Read as data it would double each sum, but a
/// customer may have that name. So unless this is given, the row cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Totals {
    /// Pass over it.
    Skip,
    /// It is data.
    Keep,
}

/// Whether the row has a label and then only numbers. Spreadsheets capitalize the label, and put no
/// quotes around it. A program's counts of words have neither habit.
#[inline]
pub fn is_totals(record: &str, row: &StringRecord) -> bool {
    let is_label = |cell: &str| {
        LABELS.iter().any(|label| cell.trim_end_matches([':', ' ']).eq_ignore_ascii_case(label))
    };
    let is_number =
        |cell: &str| cell.contains(char::is_numeric) && !cell.contains(char::is_alphabetic);
    let mut cells = row.iter().filter(|cell| !cell.trim_ascii().is_empty()).peekable();
    record.starts_with(['T', 'G', 'S'])
        && cells.next().is_some_and(is_label)
        && cells.peek().is_some()
        && cells.all(is_number)
}
