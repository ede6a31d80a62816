mod cells;
mod fields;
mod names;
mod split;
mod table;
mod totals;

use std::marker::PhantomData;

use csv::{DeserializeErrorKind, ErrorKind};
use serde::Serialize;
use serde::de::DeserializeOwned;
use squall_dataplane::{Input, Result, Tuple, bail, ensure};

pub(super) use cells::Cells;
pub use fields::{ColumnType, CsvFields};
use table::Table;
pub use totals::Totals;

use super::{Decode, Encode, Ref};
use crate::{Value, Values};

/// A record is a row of CSV, and a `T` through serde.
///
/// A struct's fields are found by the header's names, whatever their order and letter case. The
/// separator is found by itself, and rows above the header and empty rows are passed over.
pub struct Csv<T> {
    table: Table,
    guards_formulas: bool,
    /// For writing: the tuple at hand, and the names and the header that the first one gave.
    tuple: Values,
    names: Option<(Values, Vec<u8>)>,
    carries: PhantomData<fn(T)>,
}

impl<T> Csv<T> {
    /// The format, with a header.
    pub fn new() -> Self {
        Self {
            table: Table::new([""; 0].into()),
            guards_formulas: true,
            tuple: Values::new(),
            names: None,
            carries: PhantomData,
        }
    }

    /// The separator. Without this, a comma is written, and any of `, ; |` and tab is read.
    ///
    /// # Panics
    /// If it is not ASCII.
    pub fn separator(mut self, separator: u8) -> Self {
        assert!(separator.is_ascii(), "a separator is an ASCII character");
        self.table.separator = Some(separator);
        self
    }

    /// There is no header, and the columns are the fields in their order.
    pub fn without_header(mut self) -> Self {
        self.table.has_header = false;
        self
    }

    /// What to do with a row that looks like a spreadsheet's totals.
    pub fn totals(mut self, totals: Totals) -> Self {
        self.table.totals = Some(totals);
        self
    }

    /// Writes text such as `=1+1` without the `'` that keeps a spreadsheet from working it out.
    pub fn unguarded(mut self) -> Self {
        self.guards_formulas = false;
        self
    }

    /// The `csv` crate is stricter than [`ColumnType`], which also takes `TRUE`, `1.0` and spaces.
    /// Respells the cell that it has refused, if that can help.
    fn mend(&mut self, error: csv::Error) -> Result {
        let ErrorKind::Deserialize { err: error, .. } = error.kind() else {
            return Err(error.into());
        };
        let Table { columns, row, .. } = &mut self.table;
        let column = error.field().map_or(usize::MAX, |column| column as usize);
        let Some((name, cell)) = columns.get(column).zip(row.get(column)) else {
            bail!("{}", error.kind())
        };
        let kind = match error.kind() {
            DeserializeErrorKind::ParseBool(_) => ColumnType::Bool,
            DeserializeErrorKind::ParseInt(_) => ColumnType::Int,
            DeserializeErrorKind::ParseFloat(_) => ColumnType::Float,
            _ => ColumnType::Text,
        };
        let plain = match kind.read(cell) {
            Ok(Value::Null) => String::new(),
            Ok(Value::Text(text)) => text.into(),
            Ok(Value::Float(_)) => cell.trim_ascii().into(),
            Ok(value) => value.to_string(),
            Err(expected) => bail!("column {name}: {cell:?} is not {expected}"),
        };
        ensure!(plain != cell, "column {name}: {cell:?}: {}", error.kind());
        let cells = row.iter().enumerate();
        *row = cells.map(|(index, cell)| if index == column { &plain } else { cell }).collect();
        Ok(())
    }
}

impl<T> Default for Csv<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Csv<T> {
    fn clone(&self) -> Self {
        Self { table: self.table.clone(), guards_formulas: self.guards_formulas, ..Self::new() }
    }
}

impl<T: Tuple + DeserializeOwned> Decode for Csv<T> {
    type Out = T;

    fn decode(&mut self, record: &[u8], emit: impl FnOnce(Ref<'_, T>)) -> Result {
        if self.table.columns.is_empty() {
            self.table.wanted = names::of::<T>();
        }
        if self.table.read(record)? {
            let tuple: T = loop {
                match self.table.row.deserialize(Some(&self.table.columns)) {
                    Ok(tuple) => break tuple,
                    Err(error) => self.mend(error)?,
                }
            };
            emit(tuple.as_view());
        }
        Ok(())
    }

    fn is_line_by_line(&self) -> bool {
        false
    }

    fn goes_on(&self, piece: &[u8], continues: bool) -> bool {
        self.table.goes_on(piece, continues)
    }

    fn awaits_header(&self) -> bool {
        self.table.awaits_header()
    }

    fn end(&self) -> Result {
        self.table.end()
    }
}

impl<T: Tuple + Serialize> Encode for Csv<T> {
    type In = T;

    fn encode(&mut self, tuple: Input<T>, record: &mut Vec<u8>) -> Result {
        let separator = self.table.separator.unwrap_or(b',');
        let cells = Cells { separator, guards_formulas: self.guards_formulas };
        self.tuple.clear();
        self.tuple.push_serialized(&tuple.owned())?;
        match self.tuple.view().field(0)? {
            Value::Map(fields) => {
                let names = || fields.iter().map(|(name, _)| name);
                let (first, _) = match &mut self.names {
                    Some(known) => known,
                    unknown => {
                        let mut header = Vec::new();
                        cells.write_row(names(), &mut header)?;
                        unknown.insert((names().collect(), header))
                    }
                };
                let fits = first.view().iter().eq(names());
                ensure!(
                    fits,
                    "its fields are {}, and the columns {first}",
                    Values::from_iter(names())
                );
                cells.write_row(fields.iter().map(|(_, value)| value), record)
            }
            Value::List(items) => cells.write_row(items.iter(), record),
            scalar => cells.write_row([scalar].into_iter(), record),
        }
    }

    fn header(&self) -> Option<&[u8]> {
        self.names.as_ref().filter(|_| self.table.has_header).map(|(_, header)| &header[..])
    }

    fn quotes_line_breaks(&self) -> bool {
        true
    }
}
