//! A map whose snapshot takes no time: its shards are frozen and handed to the scribe.

use std::mem;
use std::sync::{Mutex, PoisonError};

use anyhow::ensure;
use foldhash::fast::RandomState;

use super::entries;
use super::shard::{Bytes, Shard, add};
use crate::checkpoint::Contents;
use crate::tuple::KeyBuffer;
use crate::{Emit, KeyWriter, Tuple, lock};

/// Bounds the work of one merge, and of one table's growth.
const SHARDS: usize = 64;

/// A map that is kept in checkpoints, and is read and written with borrowed keys.
///
/// Its keys must be those by which the bolt's input is grouped.
pub struct KeyedState<K, V> {
    shards: Box<[Shard<V>; SHARDS]>,
    hasher: RandomState,
    buffer: Mutex<KeyBuffer<K>>,
    /// The name and checkpoint of its last snapshot, since a map can move to another name.
    pub(super) saved_as: Option<(String, u64)>,
}

impl<K: Tuple, V: Clone> KeyedState<K, V> {
    /// An empty map.
    pub fn new() -> Self {
        let shard = |_| Shard::new();
        let (shards, hasher) = (Box::new(std::array::from_fn(shard)), RandomState::default());
        Self { shards, hasher, buffer: Mutex::default(), saved_as: None }
    }

    /// The key's value, which starts as `V::default()`.
    #[inline(always)]
    pub fn of(&mut self, key: impl Emit<K>) -> &mut V
    where
        V: Default,
    {
        self.get_or_insert_with(key, V::default)
    }

    /// The key's value, which `make` makes if there is none.
    #[inline(always)]
    pub fn get_or_insert_with(&mut self, key: impl Emit<K>, make: impl FnOnce() -> V) -> &mut V {
        let key = Bytes::of(bytes(&mut self.buffer, &key));
        let hash = key.hash(&self.hasher);
        match self.shards[shard(hash)]
            .write(key, hash, &self.hasher)
            .find_entry(hash, |it| it.0.is(key))
        {
            Ok(found) => &mut found.into_mut().1,
            Err(absent) => add(absent.into_table(), &self.hasher, key, make()),
        }
    }

    /// The key's value, if it has one.
    pub fn get(&self, key: impl Emit<K>) -> Option<&V> {
        let mut buffer = None;
        let bare = K::bare(key.as_view());
        let key = Bytes::of(bare.unwrap_or_else(|| buffer.insert(lock(&self.buffer)).bytes(&key)));
        let hash = key.hash(&self.hasher);
        self.shards[shard(hash)].get(key, hash)
    }

    /// The key's value, if it has one.
    pub fn get_mut(&mut self, key: impl Emit<K>) -> Option<&mut V> {
        let key = Bytes::of(bytes(&mut self.buffer, &key));
        let hash = key.hash(&self.hasher);
        self.shards[shard(hash)]
            .write(key, hash, &self.hasher)
            .find_mut(hash, |it| it.0.is(key))
            .map(|it| &mut it.1)
    }

    /// Sets the key's value.
    pub fn insert(&mut self, key: impl Emit<K>, value: V) {
        let mut value = Some(value);
        let place = self.get_or_insert_with(key, || value.take().expect("it is made once"));
        value.into_iter().for_each(|value| *place = value);
    }

    /// Takes the key's value out.
    pub fn remove(&mut self, key: impl Emit<K>) -> Option<V> {
        let key = Bytes::of(bytes(&mut self.buffer, &key));
        let hash = key.hash(&self.hasher);
        self.shards[shard(hash)].remove(key, hash, &self.hasher)
    }

    /// How many keys it has.
    pub fn len(&self) -> usize {
        self.shards.iter().map(Shard::len).sum()
    }

    /// Whether it has no keys.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A copy of each key with its value, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        let entries = self.shards.iter().flat_map(|shard| shard.iter(&self.hasher));
        entries.map(|(key, value)| (key.with_view::<K, _>(|_, key| K::owned(key)), value))
    }

    /// Visits every key, and keeps those for which `keep` is true.
    pub fn retain(&mut self, mut keep: impl FnMut(K::Ref<'_>, &mut V) -> bool) {
        for shard in self.shards.iter_mut() {
            shard
                .thaw(&self.hasher)
                .retain(|(key, value)| key.with_view::<K, _>(|_, key| keep(key, value)));
        }
    }

    /// Takes everything out. What it returns does not borrow the map.
    pub fn drain(&mut self) -> impl Iterator<Item = (K, V)> + use<K, V> {
        let tables: Vec<_> =
            self.shards.iter_mut().map(|shard| mem::take(shard.thaw(&self.hasher))).collect();
        let entries = tables.into_iter().flatten();
        entries.map(|(key, value)| (key.with_view::<K, _>(|_, key| K::owned(key)), value))
    }
}

impl<K: Tuple, V: Tuple + Clone + Sync> KeyedState<K, V> {
    /// The snapshot of the task with this index.
    pub(super) fn freeze(&mut self, index: usize, tasks: usize) -> Contents {
        let is_unchanged = self.shards.iter().all(Shard::is_unchanged);
        let tables: Vec<_> =
            self.shards.iter_mut().map(|shard| shard.freeze(&self.hasher)).collect();
        let encode = move || {
            let mut writer = entries::Writer::default();
            for table in tables {
                for (key, value) in table.iter() {
                    key.with_view::<K, _>(|bytes, key| {
                        ensure!(
                            tasks == 1 || KeyWriter.of(key).task(tasks) == index,
                            "it has the key {key:?}, which is another task's; group the bolt's \
                             input by the state's key"
                        );
                        writer.add(bytes, value)
                    })?;
                }
            }
            Ok(writer.bytes)
        };
        Contents { is_unchanged, encode: Box::new(encode) }
    }
}

impl<K: Tuple, V: Clone> Default for KeyedState<K, V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K, V: Clone> Clone for KeyedState<K, V> {
    fn clone(&self) -> Self {
        let (shards, hasher) = (self.shards.clone(), self.hasher.clone());
        Self { shards, hasher, buffer: Mutex::default(), saved_as: None }
    }
}

#[inline(always)]
fn bytes<'a, K: Tuple>(buffer: &'a mut Mutex<KeyBuffer<K>>, key: &'a impl Emit<K>) -> &'a [u8] {
    buffer.get_mut().unwrap_or_else(PoisonError::into_inner).bytes(key)
}

/// A table itself uses a hash's lowest bits and its highest.
#[inline]
fn shard(hash: u64) -> usize {
    (hash >> 40) as usize % SHARDS
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::tuple::decode;

    proptest! {
        #[test]
        fn it_is_a_map_whose_snapshots_no_later_change_reaches(
            steps in prop::collection::vec((0..12, "[ab]{0,2}|[ab]a{2,14}"), 0..200),
        ) {
            let (mut state, mut model) = (KeyedState::<String, u64>::new(), BTreeMap::new());
            let mut snapshots = Vec::new();
            for (step, key) in steps {
                prop_assert_eq!(state.get(&key), model.get(&key));
                prop_assert_eq!(state.len(), model.len());
                let mut all = Vec::from_iter(state.iter().map(|(key, value)| (key, *value)));
                all.sort();
                prop_assert_eq!(all, Vec::from_iter(model.clone()));
                match step {
                    // The scribe is through.
                    5 => snapshots.clear(),
                    0 => snapshots.push((state.freeze(0, 1), model.clone())),
                    1 | 3 | 4 => prop_assert_eq!(state.remove(&key), model.remove(&key)),
                    2 => {
                        state.insert(&key, 7);
                        model.insert(key, 7);
                    }
                    _ => {
                        *state.of(&key) += 1;
                        *model.entry(key).or_default() += 1;
                    }
                }
            }
            prop_assert_eq!(BTreeMap::from_iter(state.drain()), model);
            for (contents, then) in snapshots {
                let mut saved = BTreeMap::new();
                entries::read(&(contents.encode)().unwrap(), |key, value| {
                    saved.insert(decode::<String>(key)?.to_owned(), decode::<u64>(value)?);
                    Ok(())
                })
                .unwrap();
                prop_assert_eq!(saved, then);
            }
        }
    }
}
