//! A combiner's table, which is made for short keys and emptied every few milliseconds.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::tuple::{KeyBuffer, ShortKey};
use crate::{Emit, Tuple};

/// So many bytes of long keys weigh as much as an entry.
const BYTES_PER_ENTRY: usize = 64;

/// The aggregates that a sender has not yet sent; see [`BoltNode::combine`](crate::Node::combine).
pub struct Partials<K, V> {
    tables: Tables<V>,
    buffer: KeyBuffer<K>,
}

#[derive(Default)]
struct Tables<V> {
    short: HashTable<(ShortKey, V)>,
    /// With where each key is in `long_keys`.
    long: HashTable<(Range<usize>, V)>,
    long_keys: Vec<u8>,
    hasher: RandomState,
    weight: usize,
}

impl<K: Tuple, V: Default> Partials<K, V> {
    pub(super) fn new() -> Self {
        Self { tables: Tables::default(), buffer: KeyBuffer::default() }
    }

    /// The aggregate of this key, which starts as `V::default()`.
    #[inline(always)]
    pub fn of(&mut self, key: impl Emit<K>) -> &mut V {
        let key = self.buffer.bytes(&key);
        match ShortKey::of(key) {
            Some(short) => self.tables.short_entry(short),
            None => self.tables.long_entry(key),
        }
    }

    /// How many entries it has, or more if their keys are long.
    #[inline]
    pub(super) fn weight(&self) -> usize {
        self.tables.weight
    }

    pub(super) fn drain(&mut self, mut take: impl FnMut(K::Ref<'_>, V)) {
        // SAFETY: the keys are the bytes that a `KeyBuffer<K>` gave.
        let mut take = |key: &[u8], value| take(unsafe { K::read(key) }, value);
        let Tables { short, long, long_keys, weight, .. } = &mut self.tables;
        short.drain().for_each(|(key, value)| take(key.bytes(&mut Default::default()), value));
        long.drain().for_each(|(key, value)| take(&long_keys[key], value));
        long_keys.clear();
        *weight = 0;
    }
}

impl<V: Default> Tables<V> {
    #[inline(always)]
    fn short_entry(&mut self, key: ShortKey) -> &mut V {
        let hash = self.hasher.hash_one(key);
        let entry = self.short.find_entry(hash, |it| it.0 == key).unwrap_or_else(|absent| {
            self.weight += 1;
            let entry = (key, V::default());
            absent.into_table().insert_unique(hash, entry, |it| self.hasher.hash_one(it.0))
        });
        &mut entry.into_mut().1
    }

    #[inline(never)]
    fn long_entry(&mut self, key: &[u8]) -> &mut V {
        let (keys, hash) = (&mut self.long_keys, self.hasher.hash_one(key));
        let found = self.long.find_entry(hash, |it| keys[it.0.clone()] == *key);
        let entry = found.unwrap_or_else(|absent| {
            self.weight += 1 + key.len() / BYTES_PER_ENTRY;
            let entry = (keys.len()..keys.len() + key.len(), V::default());
            keys.extend_from_slice(key);
            absent
                .into_table()
                .insert_unique(hash, entry, |it| self.hasher.hash_one(&keys[it.0.clone()]))
        });
        &mut entry.into_mut().1
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn keys_that_differ_in_one_byte_or_in_length_stay_apart(
            keys in prop::collection::vec((0..20_usize, 0..20_usize, 0..2_u8), 0..400),
        ) {
            let (mut partials, mut expected) = (Partials::<Vec<u8>, u64>::new(), BTreeMap::new());
            for (len, place, byte) in keys {
                let key = Vec::from_iter((0..len).map(|at| byte * u8::from(at == place)));
                *partials.of(&key) += 1;
                *expected.entry(key).or_default() += 1;
            }
            let mut drained = Vec::new();
            partials.drain(|key, count| drained.push((key.to_vec(), count)));
            drained.sort();
            prop_assert_eq!(drained, Vec::from_iter(expected));
        }
    }
}
