//! Reads any `Deserialize` type from a document. Errors get their line, and unknown keys a suggestion.

use std::cell::RefCell;
use std::fmt::Display;

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Unexpected, Visitor};

use super::document::{Content, Mistake, Node};
use crate::suggestion::unknown;

type Result<T> = std::result::Result<T, Mistake>;

impl Node {
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        self.placed(T::deserialize(self))
    }

    fn placed<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|Mistake { place, message }| Mistake {
            place: place.or_else(|| Some(self.place.clone())),
            message,
        })
    }

    fn as_map(&self) -> MapDeserializer<'_, impl Iterator<Item = (&Node, &Node)>, Mistake> {
        MapDeserializer::new(self.entries().unwrap_or_default().iter().map(|it| (&it.0, &it.1)))
    }
}

/// Reads a scalar as whatever it looks like. As in Flux, `yes` and `off` are booleans.
fn guess<'de, V: Visitor<'de>>(text: &'de str, visitor: V) -> Result<V::Value> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    let is_padded = digits.starts_with('0') && digits[1..].starts_with(|c: char| c.is_numeric());
    if digits.starts_with(|c: char| c.is_ascii_digit() || c == '.') && !is_padded {
        let number = text.replace('_', "");
        let hex = number.strip_prefix("0x").and_then(|it| u64::from_str_radix(it, 16).ok());
        if let Some(unsigned) = hex.or(number.parse().ok()) {
            return visitor.visit_u64(unsigned);
        } else if let Ok(signed) = number.parse() {
            return visitor.visit_i64(signed);
        } else if let (Ok(float), true) = (number.parse(), number.contains(['.', 'e', 'E'])) {
            return visitor.visit_f64(float);
        }
    }
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => visitor.visit_bool(true),
        "false" | "no" | "off" => visitor.visit_bool(false),
        _ => visitor.visit_borrowed_str(text),
    }
}

/// Where a number or a boolean is wanted, quotes make no difference.
macro_rules! despite_quotes {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            match &self.content {
                Content::Quoted(text) => self.placed(guess(text, visitor)),
                _ => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for &'de Node {
    type Error = Mistake;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.placed(match &self.content {
            _ if self.is_null() => visitor.visit_unit(),
            Content::Plain(text) => guess(text, visitor),
            Content::Quoted(text) => visitor.visit_borrowed_str(text),
            Content::List(items) => SeqDeserializer::new(items.iter()).deserialize_any(visitor),
            Content::Map(_) => self.as_map().deserialize_any(visitor),
        })
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.text().filter(|text| !text.is_empty() || !self.is_null()) {
            Some(text) => self.placed(visitor.visit_borrowed_str(text)),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.placed(if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) })
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.only_keys(&[])?;
        match self.content {
            Content::Map(_) => visitor.visit_unit(),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        self.placed(visitor.visit_newtype_struct(self))
    }

    /// Nothing is an empty list, and a lone scalar a list of one.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.text().is_none() {
            return self.deserialize_any(visitor);
        }
        let items = (!self.is_null()).then_some(self).into_iter();
        self.placed(SeqDeserializer::new(items).deserialize_any(visitor))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let unexpected = match &self.content {
            Content::Plain(text) | Content::Quoted(text) if !self.is_null() => {
                Unexpected::Str(text)
            }
            Content::List(_) => Unexpected::Seq,
            _ => return self.placed(self.as_map().deserialize_any(visitor)),
        };
        self.placed(Err(de::Error::invalid_type(unexpected, &"a map")))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.only_keys(keys)?;
        self.deserialize_map(visitor)
    }

    /// A tuple of structs shares a map's keys. Unlike `flatten`, that keeps lines and suggestions.
    /// Keys that are required belong in the last, or a misspelt one is only said to be missing.
    fn deserialize_tuple<V: Visitor<'de>>(self, count: usize, visitor: V) -> Result<V::Value> {
        if let Content::List(_) = self.content {
            return self.deserialize_any(visitor);
        }
        let keys = &RefCell::default();
        let shares = (1..=count).map(|nth| Share { map: self, keys, is_last: nth == count });
        self.placed(SeqDeserializer::new(shares).deserialize_any(visitor))
    }

    /// A variant's name may be in any letter case.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.placed(match self.text() {
            Some(name) => {
                let is_meant = |it: &&&str| it.eq_ignore_ascii_case(name);
                let exact = variants.iter().find(|it| **it == name);
                let variant = exact.or(variants.iter().find(is_meant)).map_or(name, |it| it);
                visitor.visit_enum(variant.into_deserializer())
            }
            None => visitor.visit_enum(MapAccessDeserializer::new(self.as_map())),
        })
    }

    despite_quotes! {
        deserialize_bool deserialize_f32 deserialize_f64
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
    }

    serde::forward_to_deserialize_any!(bytes byte_buf unit_struct tuple_struct ignored_any);
}

/// One of the structs that share a map's keys.
struct Share<'de, 'a> {
    map: &'de Node,
    keys: &'a RefCell<Vec<&'static str>>,
    is_last: bool,
}

impl<'de> Deserializer<'de> for Share<'de, '_> {
    type Error = Mistake;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.map.deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.keys.borrow_mut().splice(..0, keys.iter().copied());
        if self.is_last {
            self.map.only_keys(&self.keys.borrow())?;
        }
        self.map.deserialize_map(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, Mistake> for Share<'de, '_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> IntoDeserializer<'de, Mistake> for &'de Node {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Serde's messages, in the words of YAML.
impl de::Error for Mistake {
    fn custom<T: Display>(message: T) -> Self {
        Self { place: None, message: message.to_string() }
    }

    fn invalid_type(found: Unexpected, expected: &dyn de::Expected) -> Self {
        let expected = expected.to_string();
        let expected = match expected.as_str() {
            "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number from 0",
            "i8" | "i16" | "i32" | "i64" | "isize" => "a whole number",
            "f32" | "f64" => "a number",
            "a sequence" => "a list",
            "path string" => "a path",
            nonzero if nonzero.starts_with("a nonzero u") => "a whole number from 1",
            other => other,
        };
        Self::custom(match found {
            Unexpected::Unit => format!("expected {expected}, but the value is missing"),
            Unexpected::Seq => format!("expected {expected}, not a list"),
            Unexpected::Map => format!("expected {expected}, not a map"),
            Unexpected::Str(text) => format!("expected {expected}, not `{text}`"),
            found => format!("expected {expected}, not the {found}"),
        })
    }

    fn invalid_value(found: Unexpected, expected: &dyn de::Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> Self {
        Self::custom(unknown("choice", name, known))
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        Self::custom(unknown("key", name, known))
    }

    fn missing_field(name: &'static str) -> Self {
        Self::custom(format!("`{name}:` is missing"))
    }
}
