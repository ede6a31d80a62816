//! A spout's dead letters as a stream of dynamic values.

use std::borrow::Cow;

use squall_dataplane::{
    DeadLetter, DeadLetterRef, Input, Output, Result, Stream, Topology, bolt_fn,
};

use crate::{Value, Values};

pub const STREAM: &str = "dead_letters";
pub const FIELDS: [&str; 4] = ["origin", "record", "error", "tries"];
/// More than a tuple of these fields takes beside its text.
const FRAMING_BYTES: usize = 64;

/// Adds the bolt that turns a spout's letters into values.
pub fn add(topology: &mut Topology, spout: &str, letters: &Stream<DeadLetter>) -> Stream<Values> {
    topology.bolt(format!("{spout}.{STREAM}"), || bolt_fn(open)).none(letters).clone()
}

fn open(letter: Input<DeadLetter>, out: &mut Output<Values>) -> Result {
    let DeadLetterRef { origin, error, tries, .. } = *letter;
    let record = record(*letter);
    // The record may be a dead letter because it is too long for a tuple.
    let room = out.task().max_tuple_bytes().saturating_sub(origin.len() + FRAMING_BYTES);
    let error = &error[..error.floor_char_boundary(room / 2)];
    let record = &record[..record.floor_char_boundary(room - error.len())];
    out.emit([origin.into(), Value::Text(record), error.into(), tries.into()]);
    Ok(())
}

/// Always text, so that any sink can take it.
fn record(letter: DeadLetterRef<'_>) -> Cow<'_, str> {
    match (str::from_utf8(letter.bytes), letter.record::<Values>()) {
        (Ok(text), _) => text.into(),
        (_, Ok(tuple)) if letter.tries > 0 => tuple.to_string().into(),
        _ => letter.bytes.escape_ascii().to_string().into(),
    }
}
