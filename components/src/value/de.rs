//! From values into anything that serde can read, and into values from any format.

use std::fmt;

use serde::de::value::{Error, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{
    self, Deserialize, DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, SeqAccess,
    Visitor,
};
use squall_dataplane::{Context, Result};

use super::json::MAX_DEPTH;
use super::{Fields, Value, Values, ValuesRef};

impl<'de> Deserializer<'de> for Value<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Null => visitor.visit_unit(),
            Self::Bool(boolean) => visitor.visit_bool(boolean),
            Self::Int(integer) => match (u64::try_from(integer), i64::try_from(integer)) {
                (Ok(integer), _) => visitor.visit_u64(integer),
                (_, Ok(integer)) => visitor.visit_i64(integer),
                _ => visitor.visit_i128(integer),
            },
            Self::BigInt(digits) => visitor.visit_u128(digits.parse().map_err(de::Error::custom)?),
            Self::Float(float) => visitor.visit_f64(float),
            Self::Text(text) => visitor.visit_borrowed_str(text),
            Self::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Self::List(list) => SeqDeserializer::new(list.iter()).deserialize_any(visitor),
            Self::Map(map) => MapDeserializer::new(map.iter()).deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self == Self::Null { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    /// To serde, a `Vec<u8>` is a list.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Bytes(it) => SeqDeserializer::new(it.iter().copied()).deserialize_any(visitor),
            other => other.deserialize_any(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self {
            Self::Text(variant) => visitor.visit_enum(variant.into_deserializer()),
            Self::Map(it) => {
                visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(it.iter())))
            }
            other => other.deserialize_any(visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct tuple tuple_struct map struct identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de> for Value<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> ValuesRef<'a> {
    /// The values as a typed tuple: the reverse of [`Values::set_row`]. A struct may leave fields out.
    pub fn to_row<T: Deserialize<'a>>(self, fields: &'a Fields) -> Result<T> {
        let row = T::deserialize(Row(self, fields));
        row.with_context(|| format!("{self} is not a {}", std::any::type_name::<T>()))
    }
}

#[derive(Clone, Copy)]
struct Row<'a>(ValuesRef<'a>, &'a Fields);

impl<'a> Row<'a> {
    fn only(self) -> Option<Value<'a>> {
        self.0.get(0).filter(|_| self.0.get(1).is_none())
    }

    fn by_name<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let names = self.1.iter().map(Value::from);
        MapDeserializer::new(names.zip(self.0.iter())).deserialize_any(visitor)
    }
}

macro_rules! as_one_value {
    ($($method:ident($($name:ident: $kind:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: $kind,)* visitor: V) -> Result<V::Value, Error> {
            match self.only() {
                Some(value) => value.$method($($name,)* visitor),
                None => self.by_name(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Row<'de> {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.by_name(visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        self.only().filter(|_| len != 1).unwrap_or(Value::List(self.0)).deserialize_any(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(len, visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    as_one_value! {
        deserialize_any() deserialize_option() deserialize_seq()
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct map identifier ignored_any
    }
}

/// Appends one value, from any format that describes itself.
impl<'de> DeserializeSeed<'de> for &mut Values {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        Reader(self, 0).deserialize(from)
    }
}

/// With the depth that it is at.
struct Reader<'a>(&'a mut Values, usize);

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        match self.1 {
            ..=MAX_DEPTH => from.deserialize_any(self),
            _ => Err(de::Error::custom(format!("a value is nested more than {MAX_DEPTH} deep"))),
        }
    }
}

macro_rules! visit {
    ($($method:ident: $kind:ty),*) => {$(
        fn $method<E: de::Error>(self, value: $kind) -> Result<(), E> {
            self.0.push(value);
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("null, a boolean, a number, text, bytes, a list or a map")
    }

    visit! {
        visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_f64: f64,
        visit_str: &str, visit_bytes: &[u8]
    }

    fn visit_u128<E: de::Error>(self, value: u128) -> Result<(), E> {
        self.0.push_serialized(&value).map_err(E::custom)
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.0.push(Value::Null);
        Ok(())
    }

    fn visit_none<E: de::Error>(self) -> Result<(), E> {
        self.visit_unit()
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.0.push_list(|list| {
            while items.next_element_seed(Reader(list, self.1 + 1))?.is_some() {}
            Ok(())
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.0.push_map(|map| {
            while entries.next_key_seed(Reader(map, self.1 + 1))?.is_some() {
                entries.next_value_seed(Reader(map, self.1 + 1))?;
            }
            Ok(())
        })
    }
}
