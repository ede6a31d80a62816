//! The bytes of a saved state. A single value is one entry with an empty key.
//!
//! ```text
//! an entry: | key's length: u32 | value's length: u32 | key | value |
//! ```

use anyhow::Context;
use rkyv::ser::allocator::Arena;

use crate::{Emit, Result, Tuple};

#[derive(Default)]
pub(super) struct Writer {
    pub bytes: Vec<u8>,
    arena: Arena,
}

impl Writer {
    pub fn add<V: Tuple>(&mut self, key: &[u8], value: &V) -> Result {
        let header = self.bytes.len();
        self.bytes.extend_from_slice(&[0; 8]);
        self.bytes.extend_from_slice(key);
        let start = self.bytes.len();
        Emit::<V>::write_to(value, &mut self.bytes, &mut self.arena);
        for (at, length) in [(header, key.len()), (header + 4, self.bytes.len() - start)] {
            let length = u32::try_from(length).context("a key or a value is over 4 GiB")?;
            self.bytes[at..at + 4].copy_from_slice(&length.to_le_bytes());
        }
        Ok(())
    }
}

/// Calls `take` with each key and value.
pub(super) fn read(mut bytes: &[u8], mut take: impl FnMut(&[u8], &[u8]) -> Result) -> Result {
    while !bytes.is_empty() {
        let (key, value) = next(&mut bytes).context("an entry is cut short")?;
        take(key, value)?;
    }
    Ok(())
}

fn next<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let mut length = || Some(u32::from_le_bytes(*bytes.split_off(..4)?.first_chunk()?) as usize);
    let (key, value) = (length()?, length()?);
    Some((bytes.split_off(..key)?, bytes.split_off(..value)?))
}
