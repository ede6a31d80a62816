use rmp::{Marker, encode};
use serde::de::DeserializeSeed;
use squall_dataplane::{Result, bail, ensure};

use super::Scan;
use crate::{Value, Values};

pub(super) fn write(value: Value, bytes: &mut Vec<u8>) -> Result {
    match value {
        Value::Int(integer) if integer < i64::MIN.into() || integer > u64::MAX.into() => {
            bail!("MessagePack's integers have 64 bits, which {value} exceeds")
        }
        Value::BigInt(_) => bail!("MessagePack's integers have 64 bits, which {value} exceeds"),
        Value::List(list) => {
            encode::write_array_len(bytes, list.len() as u32)?;
            list.iter().try_for_each(|item| write(item, bytes))
        }
        Value::Map(map) => {
            encode::write_map_len(bytes, map.iter().count() as u32)?;
            map.iter().flat_map(<[_; 2]>::from).try_for_each(|part| write(part, bytes))
        }
        scalar => Ok(rmp_serde::encode::write(bytes, &scalar)?),
    }
}

pub(super) fn push(bytes: &[u8], values: &mut Values) -> Result {
    Ok(values.deserialize(&mut rmp_serde::Deserializer::from_read_ref(bytes))?)
}

pub(super) fn frame<'a>(bytes: &'a [u8], scan: &mut Scan) -> Result<Option<(&'a [u8], usize)>> {
    let is_map = |marker| matches!(marker, Marker::FixMap(_) | Marker::Map16 | Marker::Map32);
    let first = bytes.first().copied().map(Marker::from_u8);
    ensure!(first.is_none_or(is_map), "this is not a MessagePack map");
    Ok(value(bytes, scan).map(|message| (message, message.len())))
}

/// The entries of a map, found without looking into their values.
pub(super) fn entries(map: &[u8]) -> Option<Vec<(&str, &[u8])>> {
    let (mut rest, mut entries) = (map.get(head(map)?.0..)?, Vec::new());
    while !rest.is_empty() {
        let (key, after) = rmp::decode::read_str_from_slice(rest).ok()?;
        let value = value(after, &mut Scan::default())?;
        entries.push((key, value));
        rest = &after[value.len()..];
    }
    Some(entries)
}

/// The first value, if it is whole. `rmp::decode::MessageLen` panics on an extension type.
fn value<'a>(bytes: &'a [u8], scan: &mut Scan) -> Option<&'a [u8]> {
    loop {
        let (length, items) = head(&bytes[scan.position..])?;
        let so_far = bytes.get(..scan.position + length)?;
        let Some(further) = (scan.further + items).checked_sub(1) else { return Some(so_far) };
        *scan = Scan { position: so_far.len(), further };
    }
}

/// The bytes that a value takes up without its items, and the number of those.
fn head(bytes: &[u8]) -> Option<(usize, usize)> {
    use Marker::*;
    let count = |width: usize| {
        Some(bytes.get(1..=width)?.iter().fold(0, |count, &byte| count << 8 | usize::from(byte)))
    };
    Some(match Marker::from_u8(*bytes.first()?) {
        FixPos(_) | FixNeg(_) | Null | True | False | Reserved => (1, 0),
        U8 | I8 => (2, 0),
        U16 | I16 | FixExt1 => (3, 0),
        FixExt2 => (4, 0),
        U32 | I32 | F32 => (5, 0),
        FixExt4 => (6, 0),
        U64 | I64 | F64 => (9, 0),
        FixExt8 => (10, 0),
        FixExt16 => (18, 0),
        FixStr(length) => (1 + usize::from(length), 0),
        Str8 | Bin8 => (2 + count(1)?, 0),
        Str16 | Bin16 => (3 + count(2)?, 0),
        Str32 | Bin32 => (5 + count(4)?, 0),
        Ext8 => (3 + count(1)?, 0),
        Ext16 => (4 + count(2)?, 0),
        Ext32 => (6 + count(4)?, 0),
        FixArray(items) => (1, items.into()),
        Array16 => (3, count(2)?),
        Array32 => (5, count(4)?),
        FixMap(entries) => (1, 2 * usize::from(entries)),
        Map16 => (3, 2 * count(2)?),
        Map32 => (5, 2 * count(4)?),
    })
}
