//! Values as bytes: back to back, each a tag and then what the tag calls for, little-endian.
//!
//! ```text
//! 00 null   01 false   02 true   03 i32   04 i64   05 i128   06 f64
//! 07 big integer, 08 text, 09 bytes, 0a list, 0b map:  a u32, then that many bytes
//! 40..7f the integers 0 to 63     80..ff a text of 0 to 127 bytes
//! ```

use super::{Pairs, Value, ValuesRef};

const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const INT_32: u8 = 3;
const INT_64: u8 = 4;
const INT_128: u8 = 5;
const FLOAT: u8 = 6;
const BIG_INT: u8 = 7;
const TEXT: u8 = 8;
const BYTES: u8 = 9;
pub const LIST: u8 = 10;
pub const MAP: u8 = 11;
const SMALL_INT: u8 = 0x40;
const SHORT_TEXT: u8 = 0x80;

/// Whole values, whose texts are UTF-8.
#[derive(Clone, Copy)]
pub struct Packed<'a>(&'a [u8]);

impl<'a> Packed<'a> {
    /// # Safety
    /// `bytes` were made by this module's functions or passed [`is_valid`].
    #[inline]
    pub unsafe fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// The text, if there is one and nothing else.
    #[inline]
    pub fn only_text(mut self) -> Option<&'a str> {
        let (tag, body) = take(&mut self.0)?;
        let is_text = matches!(tag, SHORT_TEXT.. | TEXT) && self.0.is_empty();
        // SAFETY: the type vouches for its texts.
        is_text.then(|| unsafe { str::from_utf8_unchecked(body) })
    }
}

impl<'a> Iterator for Packed<'a> {
    type Item = Value<'a>;

    #[inline]
    fn next(&mut self) -> Option<Value<'a>> {
        let (tag, body) = take(&mut self.0)?;
        // SAFETY: called for the bodies of texts alone, which the type vouches for.
        let text = || unsafe { str::from_utf8_unchecked(body) };
        Some(match tag {
            SHORT_TEXT.. | TEXT => Value::Text(text()),
            SMALL_INT.. => (tag - SMALL_INT).into(),
            FALSE | TRUE => Value::Bool(tag == TRUE),
            INT_32 => i32::from_le_bytes(*body.first_chunk()?).into(),
            INT_64 => i64::from_le_bytes(*body.first_chunk()?).into(),
            INT_128 => i128::from_le_bytes(*body.first_chunk()?).into(),
            FLOAT => f64::from_le_bytes(*body.first_chunk()?).into(),
            BIG_INT => Value::BigInt(text()),
            BYTES => Value::Bytes(body),
            LIST => Value::List(ValuesRef::packed(Self(body))),
            MAP => Value::Map(Pairs(ValuesRef::packed(Self(body)))),
            _ => Value::Null,
        })
    }

    #[inline]
    fn nth(&mut self, skip: usize) -> Option<Value<'a>> {
        (0..skip).try_for_each(|_| take(&mut self.0).map(drop))?;
        self.next()
    }
}

/// Takes one value's tag and body off the front.
#[inline]
fn take<'a>(bytes: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let tag = *bytes.split_off_first()?;
    let len = match tag {
        SHORT_TEXT.. => usize::from(tag - SHORT_TEXT),
        SMALL_INT.. | NULL | FALSE | TRUE => 0,
        INT_32 => 4,
        INT_64 | FLOAT => 8,
        INT_128 => 16,
        BIG_INT..=MAP => u32::from_le_bytes(*bytes.split_off(..4)?.first_chunk()?) as usize,
        _ => return None,
    };
    Some((tag, bytes.split_off(..len)?))
}

/// Whether bytes from another process can be read as [`Packed`].
pub fn is_valid(mut bytes: &[u8]) -> bool {
    let mut nested = Vec::new();
    loop {
        while !bytes.is_empty() {
            match take(&mut bytes) {
                Some((SHORT_TEXT.. | TEXT | BIG_INT, text)) if str::from_utf8(text).is_err() => {
                    return false;
                }
                Some((LIST | MAP, items)) => nested.push(items),
                Some(_) => {}
                None => return false,
            }
        }
        let Some(items) = nested.pop() else { return true };
        bytes = items;
    }
}

#[inline]
pub fn write(value: Value, bytes: &mut Vec<u8>) {
    let mut put = |tag, body: &[u8]| {
        bytes.push(tag);
        bytes.extend_from_slice(body);
    };
    match value {
        Value::Text(text) if text.len() < 128 => {
            put(SHORT_TEXT + text.len() as u8, text.as_bytes())
        }
        Value::Null => put(NULL, &[]),
        Value::Bool(boolean) => put(FALSE + u8::from(boolean), &[]),
        Value::Int(small @ 0..64) => put(SMALL_INT + small as u8, &[]),
        Value::Int(integer) => match (i32::try_from(integer), i64::try_from(integer)) {
            (Ok(integer), _) => put(INT_32, &integer.to_le_bytes()),
            (_, Ok(integer)) => put(INT_64, &integer.to_le_bytes()),
            _ => put(INT_128, &integer.to_le_bytes()),
        },
        Value::Float(float) => put(FLOAT, &float.to_le_bytes()),
        Value::BigInt(digits) => sized(BIG_INT, bytes, |it| it.extend(digits.as_bytes())),
        Value::Text(text) => sized(TEXT, bytes, |it| it.extend(text.as_bytes())),
        Value::Bytes(body) => sized(BYTES, bytes, |it| it.extend(body)),
        Value::List(list) => sized(LIST, bytes, |it| list.pack(it)),
        Value::Map(map) => sized(MAP, bytes, |it| map.0.pack(it)),
    }
}

fn sized(tag: u8, bytes: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
    let start = open(tag, bytes);
    body(bytes);
    close(start, bytes);
}

/// Writes an empty value, and returns where its body starts.
pub fn open(tag: u8, bytes: &mut Vec<u8>) -> usize {
    bytes.extend([tag, 0, 0, 0, 0]);
    bytes.len()
}

/// Makes all from `start` on the body of the value that was opened there.
pub fn close(start: usize, bytes: &mut Vec<u8>) {
    let Ok(len) = u32::try_from(bytes.len() - start) else {
        bytes.truncate(start);
        panic!("a value is over 4 GiB");
    };
    bytes[start - 4..start].copy_from_slice(&len.to_le_bytes());
}
