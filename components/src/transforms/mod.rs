//! The small components that a pipeline needs between its source and its sink.

mod count;
mod filter;
mod generator;
mod log;
mod number;
mod parse_json;
#[cfg(feature = "yaml")]
mod parse_regex;
mod reminder;
mod select;
mod split;
mod top;
mod words;

use squall_dataplane::{Finish, Output, Result, ensure};

pub use count::Count;
pub use generator::Generator;
pub use log::LogSink;
pub use parse_json::ParseJson;
pub use select::Select;
pub use split::Split;
pub use top::Top;

use crate::{Fields, Registry, Setup, Values};

pub(crate) fn register(registry: &mut Registry) {
    registry.spout("generator", generator::add);
    registry.bolt("count", count::add);
    registry.bolt("filter", filter::add);
    registry.bolt("log", log::add);
    registry.bolt("parse_json", parse_json::add);
    #[cfg(feature = "yaml")]
    registry.bolt("parse_regex", parse_regex::add);
    registry.bolt("select", select::add);
    registry.bolt("split", split::add);
    registry.bolt("top", top::add);
}

/// The index of the field that an option names, or of the first.
fn field_or_first(name: Option<&str>, setup: &Setup) -> Result<usize> {
    name.map_or(Ok(0), |name| setup.input_fields()?.index(name))
}

/// The names that the option `as` gives to some fields, or else their own.
pub(crate) fn renamed(fields: Fields, names: Option<Fields>) -> Result<Fields> {
    let names = names.unwrap_or_else(|| fields.clone());
    let (given, wanted) = (names.len(), fields.len());
    ensure!(given == wanted, "`as:` has {given} names for {wanted} fields");
    Ok(names)
}

/// Emits a large `finish` piece by piece, from the end of the list.
fn emit_while_room(tuples: &mut Vec<Values>, out: &mut Output<Values>) -> Finish {
    while let Some(tuple) = tuples.pop_if(|_| out.has_room()) {
        out.emit(tuple);
    }
    if tuples.is_empty() { Finish::Done } else { Finish::Again }
}
