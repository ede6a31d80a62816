//! Values from and to JSON as Python writes it: with `NaN`, `Infinity` and integers of any size.

use jiter::{Jiter, Peek};
use squall_dataplane::{Result, bail, ensure};

use super::packed::{LIST, MAP};
use super::{Value, Values};

/// How deeply lists and maps may be nested. Reading them takes stack for each level.
pub(super) const MAX_DEPTH: usize = 200;

impl Values {
    /// Appends the value that `json` holds. After an error, clear the tuple.
    pub fn push_json(&mut self, json: &[u8]) -> Result {
        let mut parser = Jiter::new(json).with_allow_inf_nan();
        let first = parser.peek()?;
        self.push_next_json(&mut parser, first)?;
        Ok(parser.finish()?)
    }

    /// Replaces the values with the items of a JSON array.
    pub fn set_json_array(&mut self, json: &[u8]) -> Result {
        let mut parser = Jiter::new(json).with_allow_inf_nan();
        self.clear();
        let first = parser.next_array()?;
        self.push_items(&mut parser, first, 0)?;
        Ok(parser.finish()?)
    }

    /// Appends the value that a parser has peeked at.
    pub(crate) fn push_next_json(&mut self, parser: &mut Jiter, next: Peek) -> Result {
        self.push_at_depth(parser, next, 0)
    }

    fn push_at_depth(&mut self, parser: &mut Jiter, next: Peek, depth: usize) -> Result {
        ensure!(depth <= MAX_DEPTH, "the JSON is nested more than {MAX_DEPTH} deep");
        match next {
            Peek::String => self.push(parser.known_str()?),
            Peek::True | Peek::False => self.push(parser.known_bool(next)?),
            Peek::Null => self.push(parser.known_null().map(|()| Value::Null)?),
            Peek::Array => {
                let (first, start) = (parser.known_array()?, self.open(LIST));
                self.push_items(parser, first, depth + 1)?;
                self.close(start);
            }
            Peek::Object => {
                let start = self.open(MAP);
                self.push_entries(parser, depth + 1)?;
                self.close(start);
            }
            _ => self.push(number(str::from_utf8(parser.known_number_bytes(next)?)?)?),
        }
        Ok(())
    }

    fn push_items(&mut self, parser: &mut Jiter, mut next: Option<Peek>, depth: usize) -> Result {
        while let Some(item) = next {
            self.push_at_depth(parser, item, depth)?;
            next = parser.array_step()?;
        }
        Ok(())
    }

    fn push_entries(&mut self, parser: &mut Jiter, depth: usize) -> Result {
        let mut next = parser.known_object()?;
        while let Some(key) = next {
            self.push(key);
            let value = parser.peek()?;
            self.push_at_depth(parser, value, depth)?;
            next = parser.next_key()?;
        }
        Ok(())
    }
}

fn number(text: &str) -> Result<Value<'_>> {
    if let Ok(integer) = text.parse::<i64>() {
        return Ok(integer.into());
    }
    if text.bytes().skip(1).all(|byte| byte.is_ascii_digit()) {
        return Ok(text.parse().map_or(Value::BigInt(text), Value::Int));
    }
    let float: f64 = text.parse()?;
    ensure!(!float.is_infinite() || text.ends_with("Infinity"), "{text} is too large for a float");
    Ok(float.into())
}

impl Value<'_> {
    /// Refuses `NaN` and `Infinity`, at which most readers of JSON would stop.
    pub(crate) fn check_standard_json(self) -> Result {
        match self {
            Self::Float(float) if !float.is_finite() => bail!("standard JSON cannot hold {self}"),
            Self::List(list) => list.iter().try_for_each(Self::check_standard_json),
            Self::Map(map) => map.iter().try_for_each(|(_, value)| value.check_standard_json()),
            _ => Ok(()),
        }
    }

    /// Appends the value as JSON. Bytes, and keys that are not text, are errors.
    pub fn write_json(self, json: &mut Vec<u8>) -> Result {
        match self {
            Self::Null => json.extend(b"null"),
            Self::Bool(boolean) => serde_json::to_writer(json, &boolean)?,
            Self::Int(integer) => match i64::try_from(integer) {
                Ok(integer) => serde_json::to_writer(json, &integer)?,
                Err(_) => serde_json::to_writer(json, &integer)?,
            },
            Self::BigInt(digits) => json.extend(digits.as_bytes()),
            Self::Float(f64::INFINITY) => json.extend(b"Infinity"),
            Self::Float(f64::NEG_INFINITY) => json.extend(b"-Infinity"),
            Self::Float(float) if float.is_nan() => json.extend(b"NaN"),
            Self::Float(float) => serde_json::to_writer(json, &float)?,
            Self::Text(text) => serde_json::to_writer(json, text)?,
            Self::Bytes(_) => bail!("JSON cannot hold bytes, such as {self}"),
            Self::List(list) => write_each(*b"[]", list.iter(), json, Self::write_json)?,
            Self::Map(map) => write_each(*b"{}", map.iter(), json, |(key, value), json| {
                ensure!(key.as_str().is_some(), "JSON's keys are text, which {key} is not");
                key.write_json(json)?;
                json.push(b':');
                value.write_json(json)
            })?,
        }
        Ok(())
    }
}

fn write_each<T>(
    [open, close]: [u8; 2],
    items: impl Iterator<Item = T>,
    json: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>) -> Result,
) -> Result {
    json.push(open);
    for (index, item) in items.enumerate() {
        if index > 0 {
            json.push(b',');
        }
        write(item, json)?;
    }
    json.push(close);
    Ok(())
}
