//! Into values from anything that serde can write, and from values into any format.

use std::fmt::Display;

use serde::ser::{self, Serialize, Serializer};
use squall_dataplane::{Result, bail};

use super::packed::{LIST, MAP};
use super::{Fields, Value, Values};

type Error = serde::de::value::Error;

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Null => to.serialize_unit(),
            Self::Bool(boolean) => to.serialize_bool(boolean),
            Self::Int(integer) => match (u64::try_from(integer), i64::try_from(integer)) {
                (Ok(integer), _) => to.serialize_u64(integer),
                (_, Ok(integer)) => to.serialize_i64(integer),
                _ => to.serialize_i128(integer),
            },
            Self::BigInt(digits) => {
                to.serialize_u128(digits.parse().map_err(|_| too_wide(digits))?)
            }
            Self::Float(float) => to.serialize_f64(float),
            Self::Text(text) => to.serialize_str(text),
            Self::Bytes(bytes) => to.serialize_bytes(bytes),
            Self::List(list) => {
                let mut items = to.serialize_seq(Some(list.len()))?;
                list.iter()
                    .try_for_each(|it| ser::SerializeSeq::serialize_element(&mut items, &it))?;
                ser::SerializeSeq::end(items)
            }
            Self::Map(map) => {
                let mut entries = to.serialize_map(Some(map.iter().count()))?;
                for (key, value) in map.iter() {
                    ser::SerializeMap::serialize_entry(&mut entries, &key, &value)?;
                }
                ser::SerializeMap::end(entries)
            }
        }
    }
}

fn too_wide<E: ser::Error>(digits: impl Display) -> E {
    E::custom(format!("{digits} has more than 128 bits"))
}

impl Values {
    /// Appends anything as one value: a struct as a map, an enum as in JSON.
    pub fn push_serialized(&mut self, value: &(impl Serialize + ?Sized)) -> Result {
        Ok(value.serialize(Writer(self)).map(drop)?)
    }

    /// Replaces the values with a typed tuple's: a struct's fields by name, a tuple's in order, and
    /// anything else as the only field.
    pub fn set_row(&mut self, row: &(impl Serialize + ?Sized), fields: &Fields) -> Result {
        Self::with_spare(|whole| {
            let has_parts = row.serialize(Writer(whole))?;
            self.clear();
            match whole.view().field(0)? {
                Value::Map(map) if has_parts || fields.len() > 1 => {
                    for name in fields.iter() {
                        let Some(value) = map.get(name) else { bail!("{whole} has no `{name}`") };
                        self.push(value);
                    }
                }
                Value::List(list) if has_parts && list.len() == fields.len() => {
                    self.extend(list.iter())
                }
                value if fields.len() == 1 => self.push(value),
                value => bail!("{value:?} does not fit the fields [{}]", fields.join(", ")),
            }
            Ok(())
        })
    }
}

/// Answers whether what it wrote was a struct or a tuple.
struct Writer<'a>(&'a mut Values);

/// A list or a map that is being written, perhaps inside the map of an enum's variant.
struct Open<'a> {
    values: &'a mut Values,
    start: usize,
    variant: Option<usize>,
    has_parts: bool,
}

impl<'a> Writer<'a> {
    fn put<'v>(self, value: impl Into<Value<'v>>) -> Result<bool, Error> {
        self.0.push(value);
        Ok(false)
    }

    fn open(self, tag: u8, has_parts: bool, variant: Option<&str>) -> Result<Open<'a>, Error> {
        let variant = variant.map(|name| (self.0.open(MAP), self.0.push(name)).0);
        Ok(Open { start: self.0.open(tag), values: self.0, variant, has_parts })
    }
}

impl Open<'_> {
    fn add(&mut self, value: &(impl Serialize + ?Sized)) -> Result<(), Error> {
        value.serialize(Writer(self.values)).map(drop)
    }

    fn close(self) -> Result<bool, Error> {
        [self.start].into_iter().chain(self.variant).for_each(|start| self.values.close(start));
        Ok(self.has_parts)
    }
}

macro_rules! methods {
    ($($method:ident($($name:tt: $kind:ty),*) -> $answer:ty = |$this:ident| $body:expr;)*) => {$(
        fn $method(self, $($name: $kind),*) -> Result<$answer, Error> {
            let $this = self;
            $body
        }
    )*};
    ($($method:ident: $kind:ty),*) => {
        methods!($($method(value: $kind) -> bool = |to| to.put(value);)*);
    };
}

impl<'a> Serializer for Writer<'a> {
    type Ok = bool;
    type Error = Error;
    type SerializeSeq = Open<'a>;
    type SerializeTuple = Open<'a>;
    type SerializeTupleStruct = Open<'a>;
    type SerializeTupleVariant = Open<'a>;
    type SerializeMap = Open<'a>;
    type SerializeStruct = Open<'a>;
    type SerializeStructVariant = Open<'a>;

    methods! {
        serialize_bool: bool, serialize_f32: f32, serialize_f64: f64,
        serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64,
        serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64,
        serialize_i128: i128, serialize_str: &str, serialize_bytes: &[u8]
    }

    methods! {
        serialize_u128(n: u128) -> bool = |to| match i128::try_from(n) {
            Ok(n) => to.put(n),
            Err(_) => to.put(Value::BigInt(&n.to_string())),
        };
        serialize_char(char: char) -> bool = |to| to.put(&*char.encode_utf8(&mut [0; 4]));
        serialize_none() -> bool = |to| to.put(Value::Null);
        serialize_unit() -> bool = |to| to.put(Value::Null);
        serialize_unit_struct(_: &str) -> bool = |to| to.put(Value::Null);
        serialize_unit_variant(_: &str, _: u32, name: &str) -> bool = |to| to.put(name);
        serialize_seq(_: Option<usize>) -> Open<'a> = |to| to.open(LIST, false, None);
        serialize_map(_: Option<usize>) -> Open<'a> = |to| to.open(MAP, false, None);
        serialize_tuple(_: usize) -> Open<'a> = |to| to.open(LIST, true, None);
        serialize_tuple_struct(_: &str, _: usize) -> Open<'a> = |to| to.open(LIST, true, None);
        serialize_struct(_: &str, _: usize) -> Open<'a> = |to| to.open(MAP, true, None);
        serialize_tuple_variant(_: &str, _: u32, name: &str, _: usize) -> Open<'a> =
            |to| to.open(LIST, false, Some(name));
        serialize_struct_variant(_: &str, _: u32, name: &str, _: usize) -> Open<'a> =
            |to| to.open(MAP, false, Some(name));
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<bool, Error> {
        value.serialize(self).map(|_| false)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &str,
        value: &T,
    ) -> Result<bool, Error> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        name: &str,
        value: &T,
    ) -> Result<bool, Error> {
        let mut map = self.open(MAP, false, None)?;
        map.add(name).and_then(|()| map.add(value)).and_then(|()| map.close())
    }
}

macro_rules! compounds {
    ($($compound:ident: $($method:ident($($key:ident)?)),*;)*) => {$(
        impl ser::$compound for Open<'_> {
            type Ok = bool;
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($key: &str,)? value: &T) -> Result<(), Error> {
                $(self.values.push($key);)?
                self.add(value)
            })*

            fn end(self) -> Result<bool, Error> {
                self.close()
            }
        }
    )*};
}

compounds! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key(), serialize_value();
    SerializeStruct: serialize_field(key);
    SerializeStructVariant: serialize_field(key);
}
