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

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::{self, damage};
    use crate::tuple::decode;

    type Entries = Vec<(String, Vec<String>)>;

    fn written(entries: &Entries) -> Vec<u8> {
        let mut writer = Writer::default();
        entries.iter().for_each(|(key, value)| writer.add(key.as_bytes(), value).unwrap());
        writer.bytes
    }

    fn parsed(bytes: &[u8]) -> Result<Entries> {
        let mut entries = Entries::new();
        read(bytes, |key, value| {
            let value = Tuple::owned(decode::<Vec<String>>(value)?);
            decode::<String>(key).map(|key| entries.push((key.into(), value)))
        })?;
        Ok(entries)
    }

    proptest! {
        #![proptest_config(fuzz::config())]

        #[test]
        fn fuzz_saved_states(
            entries in vec(("[aé]{0,4}", vec("[aé]{0,9}", 0..3)), 0..4),
            damage in damage(),
        ) {
            prop_assert_eq!(&parsed(&written(&entries)).unwrap(), &entries);
            if let Ok(found) = parsed(&damage.done_to(written(&entries))) {
                prop_assert_eq!(parsed(&written(&found)).unwrap(), found);
            }
        }
    }
}
