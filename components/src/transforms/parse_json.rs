use serde::Deserialize;
use squall_dataplane::{Bolt, Context, Input, Output, Result};

use super::select::reach;
use crate::format::JsonFields;
use crate::{Added, Fields, Setup, Value, Values};

/// Parses a field as JSON and emits the value, anchored to its tuple. A blank field is skipped, and
/// one that is not JSON fails.
#[derive(Clone)]
pub struct ParseJson {
    field: usize,
    picker: Option<(JsonFields, Vec<Part>)>,
    kept: Vec<usize>,
    row: Values,
}

/// Indices among the picked keys: of the whole name, and of what comes before its first dot.
type Part = (usize, Option<(usize, String)>);

impl ParseJson {
    /// Parses the text or bytes at this index.
    pub fn new(field: usize) -> Self {
        Self { field, picker: None, kept: Vec::new(), row: Values::new() }
    }

    /// Emits these parts of an object instead, named as for [`Select`](crate::Select). One that is
    /// absent is null, but an object that has none of them fails.
    pub fn pick(self, paths: impl Into<Fields>) -> Self {
        let mut keys: Vec<String> = Vec::new();
        let mut index = |key: &str| {
            keys.iter()
                .position(|it| it == key)
                .unwrap_or_else(|| (keys.len(), keys.push(key.into())).0)
        };
        let part = |path: &String| {
            (index(path), path.split_once('.').map(|(key, rest)| (index(key), rest.into())))
        };
        let parts = paths.into().iter().map(part).collect();
        Self { picker: Some((JsonFields::new(keys.into()), parts)), ..self }
    }

    /// Also emits the input's fields at these indices, last.
    pub fn keep(self, fields: impl Into<Vec<usize>>) -> Self {
        Self { kept: fields.into(), ..self }
    }
}

impl Bolt for ParseJson {
    type In = Values;
    type Out = Values;

    fn execute(&mut self, tuple: Input<Values>, out: &mut Output<Values>) -> Result {
        let json = match tuple.field(self.field)? {
            Value::Bytes(bytes) => bytes,
            other => other.text()?.as_bytes(),
        };
        if json.trim_ascii().is_empty() {
            return Ok(());
        }
        self.row.clear();
        if let Some((picker, parts)) = &mut self.picker {
            let picked = picker.pick(json)?;
            self.row.extend(parts.iter().map(|(whole, within)| {
                match (picked.get(*whole), within) {
                    (Some(Value::Null), Some((key, path))) => reach(picked.get(*key)?, path),
                    (value, _) => value,
                }
            }));
        } else {
            self.row.push_json(json).context("this is not JSON")?;
        }
        for &index in &self.kept {
            self.row.push(tuple.field(index)?);
        }
        out.emit(&self.row);
        Ok(())
    }
}

#[derive(Deserialize)]
pub(super) struct Options {
    field: Option<String>,
    fields: Option<Fields>,
    #[serde(rename = "as")]
    names: Option<Fields>,
    #[serde(default)]
    keep: Fields,
}

pub(super) fn add(with: Options, mut setup: Setup) -> Result<Added> {
    let kept = with.keep.iter().map(|name| setup.input_fields()?.index(name));
    let field = super::field_or_first(with.field.as_deref(), &setup)?;
    let parse = ParseJson::new(field).keep(kept.collect::<Result<Vec<_>>>()?);
    let parse = with.fields.iter().cloned().fold(parse, ParseJson::pick);
    let names = super::renamed(with.fields.unwrap_or(["value"].into()), with.names)?;
    setup.emits(names.iter().chain(with.keep.iter()).collect::<Fields>());
    Ok(setup.bolt(move || parse.clone()))
}
