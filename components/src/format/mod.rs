//! How records become tuples and tuples records, for files and sockets alike.

mod csv;
mod json;
mod lines;
mod records;
mod rows;
mod text;

use squall_dataplane::{Input, Result, Tuple, anyhow};

pub(crate) use self::csv::{ColumnType, CsvFields};
pub use self::csv::{Csv, Totals};
pub use json::Json;
pub(crate) use json::JsonFields;
pub(crate) use lines::{Lines, Place};
pub(crate) use records::{Progress, Records};
pub(crate) use rows::{CsvOptions, FormatName, RowOptions, RowsIn, RowsOut};
pub use text::{Bytes, Text};

/// A format that a source reads. Each file or connection gets a clone of its own.
#[allow(unused_variables)]
pub trait Decode: Clone + Send + 'static {
    /// What a record becomes.
    type Out: Tuple;

    /// Calls `emit` with the record's tuple, unless it has none, as a blank line has not. After an
    /// error the record goes to the dead letters.
    fn decode(&mut self, record: &[u8], emit: impl FnOnce(Ref<'_, Self::Out>)) -> Result;

    /// Whether each line can be read without those before it, so that tasks can share a file.
    fn is_line_by_line(&self) -> bool {
        true
    }

    /// Whether the line end after `piece` lies inside a record. So did the one before it, if
    /// `continues`.
    fn goes_on(&self, piece: &[u8], continues: bool) -> bool {
        false
    }

    /// While this holds, an error of `decode` means that the whole input cannot be read.
    fn awaits_header(&self) -> bool {
        false
    }

    /// The input has ended. An error stops the run.
    fn end(&self) -> Result {
        Ok(())
    }
}

/// A format that a sink writes.
pub trait Encode: Send + 'static {
    /// What becomes a record.
    type In: Tuple;

    /// Appends the tuple's record, without a line end. An error fails the tuple.
    fn encode(&mut self, tuple: Input<Self::In>, record: &mut Vec<u8>) -> Result;

    /// The first line of each file. It is asked for after the first tuple.
    fn header(&self) -> Option<&[u8]> {
        None
    }

    /// Whether a reader can tell a line break in a record from the record's end.
    fn quotes_line_breaks(&self) -> bool {
        false
    }
}

type Ref<'a, T> = <T as Tuple>::Ref<'a>;

#[inline]
fn utf8(record: &[u8]) -> Result<&str> {
    str::from_utf8(record)
        .map_err(|error| anyhow!("the line is not UTF-8 at byte {}", error.valid_up_to() + 1))
}
