use std::fmt::Display;
use std::io::Write;
use std::marker::PhantomData;

use squall_dataplane::{Input, Result, Tuple};

use super::{Decode, Encode, Ref, utf8};

/// A record is UTF-8 text. It is read as a `String`, and written as the tuple displays itself.
pub struct Text<T = String>(PhantomData<fn(T)>);

impl<T> Text<T> {
    /// The format.
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<T> Default for Text<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Text<T> {
    fn clone(&self) -> Self {
        Self::new()
    }
}

impl Decode for Text {
    type Out = String;

    #[inline]
    fn decode(&mut self, record: &[u8], emit: impl FnOnce(Ref<'_, String>)) -> Result {
        utf8(record).map(emit)
    }
}

impl<T: for<'a> Tuple<Ref<'a>: Display>> Encode for Text<T> {
    type In = T;

    fn encode(&mut self, tuple: Input<T>, record: &mut Vec<u8>) -> Result {
        Ok(write!(record, "{}", *tuple)?)
    }
}

/// A record is any bytes, unchanged.
#[derive(Clone, Copy, Default)]
pub struct Bytes;

impl Decode for Bytes {
    type Out = Vec<u8>;

    fn decode(&mut self, record: &[u8], emit: impl FnOnce(Ref<'_, Vec<u8>>)) -> Result {
        emit(record);
        Ok(())
    }
}

impl Encode for Bytes {
    type In = Vec<u8>;

    fn encode(&mut self, tuple: Input<Vec<u8>>, record: &mut Vec<u8>) -> Result {
        record.extend_from_slice(*tuple);
        Ok(())
    }
}
