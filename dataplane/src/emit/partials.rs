//! A combiner's table, which is made for short keys and emptied about once a millisecond.

use std::hash::BuildHasher;
use std::hint::select_unpredictable;
use std::marker::PhantomData;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use rkyv::ser::allocator::Arena;

use crate::{Emit, Tuple};

/// A key up to this length is known by its [`Stamp`] alone.
const SHORT_BYTES: usize = 12;
/// So many bytes of keys weigh as much as an entry.
const BYTES_PER_ENTRY: usize = 64;

/// The aggregates that a sender has not yet sent; see [`BoltNode::combine`](crate::Node::combine).
pub struct Partials<K, V> {
    table: Table<V>,
    scratch: Vec<u8>,
    arena: Arena,
    key: PhantomData<fn(K)>,
}

impl<K: Tuple, V: Default> Partials<K, V> {
    pub(super) fn new() -> Self {
        let (entries, keys, hasher) = Default::default();
        let table = Table { entries, keys, hasher };
        Self { table, scratch: Vec::new(), arena: Arena::new(), key: PhantomData }
    }

    /// The aggregate of this key, which starts as `V::default()`.
    #[inline(always)]
    pub fn of(&mut self, key: impl Emit<K>) -> &mut V {
        let bytes = K::bare(key.as_view()).unwrap_or_else(|| {
            self.scratch.clear();
            K::write(key.as_view(), &mut self.scratch, &mut self.arena);
            &self.scratch
        });
        self.table.entry(bytes)
    }

    /// How many entries it has, or more if their keys are long.
    #[inline]
    pub(super) fn weight(&self) -> usize {
        self.table.entries.len() + self.table.keys.len() / BYTES_PER_ENTRY
    }

    pub(super) fn drain(&mut self, mut take: impl FnMut(K::Ref<'_>, V)) {
        for Entry { key, value, .. } in self.table.entries.drain() {
            let bytes = &self.table.keys[key.start as usize..key.end as usize];
            // SAFETY: `of` stored these bytes as `K::write` makes them.
            take(unsafe { K::read(bytes) }, value);
        }
        self.table.keys.clear();
    }
}

struct Table<V> {
    entries: HashTable<Entry<V>>,
    keys: Vec<u8>,
    hasher: RandomState,
}

struct Entry<V> {
    stamp: Stamp,
    key: Range<u32>,
    value: V,
}

/// Every byte of a short key and its length, or the hash of a long one.
type Stamp = u128;

impl<V: Default> Table<V> {
    #[inline(always)]
    fn entry(&mut self, key: &[u8]) -> &mut V {
        if !(1..=SHORT_BYTES).contains(&key.len()) {
            return self.long_entry(key);
        }
        self.find_or_add(stamp(key), key, |_| true)
    }

    #[inline(never)]
    fn long_entry(&mut self, key: &[u8]) -> &mut V {
        // The top byte is 0, which no short key's length is.
        self.find_or_add(self.hasher.hash_one(key).into(), key, |other| other == key)
    }

    #[inline(always)]
    fn find_or_add(&mut self, stamp: Stamp, key: &[u8], is_key: impl Fn(&[u8]) -> bool) -> &mut V {
        let bytes = |key: &Range<u32>| self.keys.get(key.start as usize..key.end as usize);
        let is_same = |it: &Entry<V>| it.stamp == stamp && is_key(bytes(&it.key).unwrap_or(&[]));
        let hash = self.hasher.hash_one(stamp);
        let entry = match self.entries.find_entry(hash, is_same) {
            Ok(found) => found,
            Err(absent) => {
                let (value, start) = (V::default(), self.keys.len() as u32);
                crate::tuple::append(&mut self.keys, key);
                let entry = Entry { stamp, key: start..self.keys.len() as u32, value };
                absent.into_table().insert_unique(hash, entry, |it| self.hasher.hash_one(it.stamp))
            }
        };
        &mut entry.into_mut().value
    }
}

/// Reads that overlap cover every length without a branch, which words' lengths would mislead.
#[inline(always)]
fn stamp(key: &[u8]) -> Stamp {
    let len = key.len();
    let long = select_unpredictable(len >= 4, key, &[0; 4]);
    let four = |at: usize| {
        // SAFETY: `long` has at least four bytes, and every `at` is at most its length less four.
        let bytes = unsafe { long.as_ptr().add(at).cast::<[u8; 4]>().read() };
        Stamp::from(u32::from_le_bytes(bytes))
    };
    let last = long.len() - 4;
    let few = u32::from_le_bytes([key[0], key[len / 2], key[len - 1], len as u8]);
    four(0) | four(last / 2) << 32 | four(last) << 64 | Stamp::from(few) << 96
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
