//! CSV as dynamic values.

use serde::Deserialize;
use squall_dataplane::{Context, Result};

use super::Table;
use crate::{Fields, Value, Values, ValuesRef};

/// What a column's cells become. Nothing is guessed, so `007` stays text unless it is declared.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ColumnType {
    Text,
    Int,
    Float,
    Bool,
}

impl ColumnType {
    #[inline]
    pub(super) fn read(self, cell: &str) -> Result<Value<'_>> {
        Ok(match (self, cell.trim_ascii()) {
            (Self::Text, _) => Value::Text(cell),
            (_, "") => Value::Null,
            (Self::Int, digits) => {
                // As pandas writes a column with gaps. `1.000` could be a thousand.
                let whole = digits.strip_suffix(".0").or(digits.strip_suffix(".00"));
                Value::Int(whole.unwrap_or(digits).parse().ok().context("a whole number")?)
            }
            (Self::Float, digits) => {
                Value::Float(digits.parse().ok().context("a plain number such as 1250.75")?)
            }
            (Self::Bool, "1") => true.into(),
            (Self::Bool, "0") => false.into(),
            (Self::Bool, word) => {
                Value::Bool(word.to_ascii_lowercase().parse().ok().context("true or false")?)
            }
        })
    }
}

/// Picks some columns from the rows of a file.
#[derive(Clone)]
pub struct CsvFields {
    pub table: Table,
    types: Vec<ColumnType>,
    /// Each field's column.
    columns: Vec<usize>,
    row: Values,
}

impl CsvFields {
    pub fn new(fields: Fields, types: Vec<ColumnType>) -> Self {
        let mut table = Table::new(fields);
        table.needs_all = true;
        Self { table, types, columns: Vec::new(), row: Values::new() }
    }

    pub fn pick(&mut self, record: &[u8]) -> Result<Option<ValuesRef<'_>>> {
        if !self.table.read(record)? {
            return Ok(None);
        }
        let Table { wanted, columns, row, .. } = &self.table;
        if self.columns.is_empty() {
            let column = |name: &String| columns.iter().position(|column| column == name);
            self.columns = wanted.iter().filter_map(column).collect();
        }
        self.row.clear();
        for (&column, kind) in self.columns.iter().zip(&self.types) {
            let cell = &row[column];
            self.row.push(kind.read(cell).map_err(|expected| {
                squall_dataplane::anyhow!("column {}: {cell:?} is not {expected}", &columns[column])
            })?);
        }
        Ok(Some(self.row.view()))
    }
}
