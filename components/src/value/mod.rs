//! Storm's tuple, a list of dynamic values, for YAML and for other languages.

mod bridge;
mod de;
mod fields;
mod json;
mod nested;
mod packed;
mod ser;
mod values;

use std::fmt::{self, Debug, Display};

use squall_dataplane::{KeyPart, Result, anyhow, chain_list, chain_map};

pub use bridge::{FromValues, ToValues};
pub use fields::Fields;
pub use values::{Values, ValuesRef};

/// One value of a tuple, borrowed. It holds exactly whatever JSON or MessagePack can.
#[derive(Clone, Copy, PartialEq)]
#[allow(missing_docs)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i128),
    /// The decimal digits of an integer that `Int` cannot hold.
    BigInt(&'a str),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    List(ValuesRef<'a>),
    Map(Pairs<'a>),
}

impl<'a> Value<'a> {
    /// The text, if that is what it is.
    #[inline]
    pub fn as_str(self) -> Option<&'a str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The text, or an error that shows what it is instead.
    #[inline]
    pub fn text(self) -> Result<&'a str> {
        self.as_str().ok_or_else(|| anyhow!("expected text, not {self:?}"))
    }

    /// The `Int` or `Float` that it is or spells, since CSV has nothing but text. A NaN is neither.
    pub(crate) fn number(self) -> Option<Self> {
        match self {
            Self::Int(_) => Some(self),
            Self::Float(float) => (!float.is_nan()).then_some(self),
            Self::Text(text) | Self::BigInt(text) => {
                let float = || Self::Float(text.trim().parse().ok()?).number();
                text.trim().parse().ok().map(Self::Int).or_else(float)
            }
            _ => None,
        }
    }
}

/// The entries of a map, in their order.
#[derive(Clone, Copy, PartialEq)]
pub struct Pairs<'a>(ValuesRef<'a>);

impl<'a> Pairs<'a> {
    /// A map of these keys and values, which alternate.
    pub fn new(keys_and_values: impl Into<ValuesRef<'a>>) -> Self {
        Self(keys_and_values.into())
    }

    /// Each key with its value.
    pub fn iter(self) -> impl Iterator<Item = (Value<'a>, Value<'a>)> + Clone {
        let mut values = self.0.iter();
        std::iter::from_fn(move || Some((values.next()?, values.next()?)))
    }

    /// The value under `key`, found by going through the entries. Of two, the later counts.
    pub fn get(self, key: &str) -> Option<Value<'a>> {
        self.iter().filter(|(other, _)| other.as_str() == Some(key)).last().map(|entry| entry.1)
    }
}

macro_rules! from {
    ($($variant:ident: $($source:ty),*;)*) => {$($(
        impl<'a> From<$source> for Value<'a> {
            #[inline]
            fn from(value: $source) -> Self {
                Self::$variant(value as _)
            }
        }
    )*)*};
}

from! {
    Bool: bool;
    Int: i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, usize;
    Float: f32, f64;
    Text: &'a str, &'a String;
    Bytes: &'a [u8], &'a Vec<u8>;
    List: ValuesRef<'a>;
    Map: Pairs<'a>;
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, T::into)
    }
}

impl KeyPart for Value<'_> {
    #[inline]
    fn chain(&self, hash: u64) -> u64 {
        match *self {
            Self::Text(text) => text.chain(hash),
            Self::Int(integer) => integer.chain(hash),
            other => chain_uncommon(other, hash),
        }
    }
}

fn chain_uncommon(value: Value, hash: u64) -> u64 {
    match value {
        Value::Null => None::<()>.chain(hash),
        Value::Bool(boolean) => boolean.chain(hash),
        Value::BigInt(digits) => match digits.parse::<u128>() {
            Ok(integer) => integer.chain(hash),
            Err(_) => (Value::Null, digits).chain(hash),
        },
        Value::Float(float) => float.chain(hash),
        Value::Bytes(bytes) => bytes.chain(hash),
        Value::List(list) => {
            let mut items = list.iter();
            chain_list((0..list.len()).map(|_| items.next()), hash)
        }
        Value::Map(map) => chain_map(map.iter(), hash),
        Value::Text(_) | Value::Int(_) => value.chain(hash),
    }
}

/// Like JSON, with `b"..."` for bytes.
impl Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Bytes(bytes) => write!(f, "b\"{}\"", bytes.escape_ascii()),
            Self::List(list) => Debug::fmt(&list, f),
            Self::Map(map) => f.debug_map().entries(map.iter()).finish(),
            scalar => {
                let mut json = Vec::new();
                scalar.write_json(&mut json).map_err(|_| fmt::Error)?;
                f.write_str(&String::from_utf8_lossy(&json))
            }
        }
    }
}

/// As `Debug`, but text has no quotes.
impl Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text(text) => f.pad(text),
            other => Debug::fmt(other, f),
        }
    }
}

#[cfg(test)]
mod tests;
