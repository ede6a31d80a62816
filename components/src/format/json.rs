use std::marker::PhantomData;
use std::ops::Range;

use jiter::{Jiter, Peek};
use serde::Serialize;
use serde::de::DeserializeOwned;
use squall_dataplane::{Input, Result, Tuple, anyhow, ensure};

use super::{Decode, Encode, Ref, utf8};
use crate::{Fields, Value, Values, ValuesRef};

/// A record is the JSON of a `T`, through serde. In a file that makes JSON Lines. Blank lines are
/// passed over.
pub struct Json<T>(PhantomData<fn(T)>);

impl<T> Json<T> {
    /// The format.
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<T> Default for Json<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Json<T> {
    fn clone(&self) -> Self {
        Self::new()
    }
}

impl<T: Tuple + DeserializeOwned> Decode for Json<T> {
    type Out = T;

    fn decode(&mut self, record: &[u8], emit: impl FnOnce(Ref<'_, T>)) -> Result {
        if !record.trim_ascii().is_empty() {
            let tuple: T = serde_json::from_str(utf8(record)?).map_err(|error| {
                // The origin has the line's number, and this one would always be 1.
                let hint = if error.is_eof() { ONE_A_LINE } else { "" };
                anyhow!("{}{hint}", error.to_string().replace(" at line 1 ", " at "))
            })?;
            emit(tuple.as_view());
        }
        Ok(())
    }
}

const ONE_A_LINE: &str = "; each record must be whole on one line";

impl<T: Tuple + Serialize> Encode for Json<T> {
    type In = T;

    fn encode(&mut self, tuple: Input<T>, record: &mut Vec<u8>) -> Result {
        let (start, tuple) = (record.len(), tuple.owned());
        serde_json::to_writer(&mut *record, &tuple)?;
        // serde_json writes that in place of NaN, and says nothing.
        if memchr::memmem::find(&record[start..], b"null").is_some() {
            let mut values = Values::new();
            values.push_serialized(&tuple)?;
            values.view().field(0)?.check_standard_json()?;
        }
        Ok(())
    }
}

/// Picks the values of some keys from JSON objects.
#[derive(Clone)]
pub struct JsonFields {
    fields: Fields,
    /// Where each field's value is in the object at hand, and whether its key has the same case.
    found: Vec<Option<(Range<usize>, bool)>>,
    row: Values,
}

impl JsonFields {
    pub fn new(fields: Fields) -> Self {
        Self { found: vec![None; fields.len()], fields, row: Values::new() }
    }

    /// A key that is absent gives null, but not all may be. One in another case does if there is no
    /// better.
    pub fn pick(&mut self, json: &[u8]) -> Result<ValuesRef<'_>> {
        let in_order =
            self.find(json).map_err(|error| match error.downcast::<jiter::JiterError>() {
                Ok(error) if error.index >= json.len() => {
                    anyhow!("{}{ONE_A_LINE}", error.error_type)
                }
                Ok(error) => anyhow!("{} at column {}", error.error_type, error.index + 1),
                Err(other) => other,
            })?;
        let has_any = self.found.iter().any(Option::is_some);
        ensure!(has_any, "the object has none of the keys {}", self.fields.join(", "));
        for found in &self.found[in_order..] {
            match found {
                Some((range, _)) => self.row.push_json(&json[range.clone()])?,
                None => self.row.push(Value::Null),
            }
        }
        Ok(self.row.view())
    }

    /// Fields that come in their order go straight into the row. Returns how many did.
    fn find(&mut self, json: &[u8]) -> Result<usize> {
        let (mut parser, mut in_order) = (Jiter::new(json).with_allow_inf_nan(), 0);
        self.found.fill(None);
        self.row.clear();
        ensure!(
            parser.peek()? != Peek::Array,
            "expected a JSON object; `jq -c '.[]'` makes JSON Lines of an array"
        );
        ensure!(parser.peek()? == Peek::Object, "expected a JSON object{ONE_A_LINE}");
        let mut next = parser.known_object()?;
        while let Some(key) = next {
            let exact = match self.fields.get(in_order) {
                Some(expected) if expected == key => Some(in_order),
                _ => self.fields.iter().position(|field| field == key),
            };
            let index =
                exact.or_else(|| self.fields.iter().position(|it| it.eq_ignore_ascii_case(key)));
            let (peek, start) = (parser.peek()?, parser.current_index());
            if exact == Some(in_order) {
                self.row.push_next_json(&mut parser, peek)?;
                in_order += 1;
            } else {
                parser.known_skip(peek)?;
            }
            if let Some(index) = index {
                let is_settled = matches!(self.found[index], Some((_, true)));
                ensure!(!is_settled || exact.is_none(), "`{}` comes twice", self.fields[index]);
                if !is_settled {
                    self.found[index] = Some((start..parser.current_index(), exact.is_some()));
                }
            }
            next = parser.next_key()?;
        }
        parser.finish()?;
        Ok(in_order)
    }
}
