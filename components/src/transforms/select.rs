use serde::Deserialize;
use squall_dataplane::{Bolt, Input, Output, Result};

use crate::{Added, Fields, Setup, Value, Values, ValuesRef};

/// Emits some of each tuple's fields, or parts of them, anchored to the tuple.
#[derive(Clone)]
pub struct Select {
    parts: Vec<Part>,
    row: Values,
}

impl Select {
    /// Takes the `chosen` fields of a stream that has `fields`. A name such as `user.tags.0` reaches
    /// into maps and lists, and gives null where they have no such part.
    pub fn new(fields: &Fields, chosen: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let parts = chosen.into_iter().map(|name| Part::named(name.as_ref(), fields));
        Ok(Self { parts: parts.collect::<Result<_>>()?, row: Values::new() })
    }
}

impl Bolt for Select {
    type In = Values;
    type Out = Values;

    fn execute(&mut self, tuple: Input<Values>, out: &mut Output<Values>) -> Result {
        self.row.clear();
        for part in &self.parts {
            self.row.push(part.of(*tuple)?);
        }
        out.emit(&self.row);
        Ok(())
    }
}

/// A field's index, and a path within it.
#[derive(Clone)]
pub(super) struct Part(usize, Option<String>);

impl Part {
    pub fn named(name: &str, fields: &Fields) -> Result<Self> {
        match (fields.index(name), name.split_once('.')) {
            (Err(_), Some((field, path))) => Ok(Self(fields.index(field)?, Some(path.into()))),
            (index, _) => Ok(Self(index?, None)),
        }
    }

    pub fn of<'a>(&self, tuple: ValuesRef<'a>) -> Result<Value<'a>> {
        let value = tuple.field(self.0)?;
        Ok(self.1.as_ref().map_or(value, |path| reach(value, path).unwrap_or(Value::Null)))
    }
}

/// The part at a dotted path. A key may itself have dots.
pub(super) fn reach<'a>(value: Value<'a>, path: &str) -> Option<Value<'a>> {
    let step = |step: &str| match value {
        Value::Map(map) => map.get(step),
        Value::List(list) => list.get(step.parse().ok()?),
        _ => None,
    };
    let deeper = |(at, _)| reach(step(&path[..at])?, &path[at + 1..]);
    step(path).or_else(|| path.match_indices('.').find_map(deeper))
}

#[derive(Deserialize)]
pub(super) struct Options {
    fields: Fields,
    #[serde(rename = "as")]
    names: Option<Fields>,
}

pub(super) fn add(with: Options, mut setup: Setup) -> Result<Added> {
    let select = Select::new(setup.input_fields()?, with.fields.iter())?;
    setup.emits(super::renamed(with.fields, with.names)?);
    Ok(setup.bolt(move || select.clone()))
}
