//! Writes values as the cells of a row.

use squall_dataplane::Result;

use crate::Value;

#[derive(Clone, Copy)]
pub struct Cells {
    pub separator: u8,
    pub guards_formulas: bool,
}

impl Cells {
    /// Text is always quoted, so that no other separator splits it, and null is an empty cell.
    pub fn write_row<'a>(
        self,
        row: impl Iterator<Item = Value<'a>>,
        record: &mut Vec<u8>,
    ) -> Result {
        let start = record.len();
        for (index, value) in row.enumerate() {
            if index > 0 {
                record.push(self.separator);
            }
            match value {
                Value::Null => {}
                Value::Text(text) => self.write_text(text, record),
                Value::List(_) | Value::Map(_) => {
                    let mut json = Vec::new();
                    value.write_json(&mut json)?;
                    self.write_text(str::from_utf8(&json)?, record);
                }
                scalar => scalar.write_json(record)?,
            }
        }
        if record.len() == start {
            // Or it would be a blank line, and no row.
            record.extend(b"\"\"");
        }
        Ok(())
    }

    fn write_text(self, text: &str, record: &mut Vec<u8>) {
        record.push(b'"');
        if self.guards_formulas && is_formula(text) {
            record.push(b'\'');
        }
        for piece in text.as_bytes().split_inclusive(|&byte| byte == b'"') {
            record.extend_from_slice(piece);
            record.extend(piece.last().filter(|&&last| last == b'"'));
        }
        record.push(b'"');
    }
}

/// Whether a spreadsheet would work it out. It leaves a negative number as it is.
fn is_formula(text: &str) -> bool {
    match text.trim_start().as_bytes() {
        [b'-', b'0'..=b'9', ..] => text.parse::<f64>().is_err(),
        // The wide forms count where Japanese or Chinese is typed.
        _ => text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']),
    }
}
