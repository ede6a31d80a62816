//! One of a keyed state's hash tables. While the scribe reads it, changes gather beside it, and
//! are merged once it is through. Copying it instead would stall the task for all of its size.

use std::hash::BuildHasher;
use std::mem;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::Tuple;
use crate::tuple::ShortKey;

pub(super) type Entry<V> = (Bytes<Box<[u8]>>, V);
pub(super) type Table<V> = HashTable<Entry<V>>;

#[derive(Clone)]
pub(super) struct Shard<V> {
    /// While it is frozen, just the entries that are new or were lifted out to be changed.
    live: Table<V>,
    frozen: Option<Arc<Table<V>>>,
    /// How many were lifted, and those of them that were then removed.
    lifted: usize,
    removed: Table<()>,
}

/// A key's bytes.
#[derive(Clone, Copy)]
pub(super) enum Bytes<L> {
    Short(ShortKey),
    Long(L),
}

impl<V: Clone> Shard<V> {
    pub fn new() -> Self {
        Self { live: Table::new(), frozen: None, lifted: 0, removed: Table::new() }
    }

    pub fn get(&self, key: Bytes<&[u8]>, hash: u64) -> Option<&V> {
        find(&self.live, key, hash).or_else(|| self.get_frozen(key, hash))
    }

    /// The table in which to change this key.
    #[inline(always)]
    pub fn write(&mut self, key: Bytes<&[u8]>, hash: u64, hasher: &RandomState) -> &mut Table<V> {
        if self.frozen.is_some() {
            self.lift(key, hash, hasher);
        }
        &mut self.live
    }

    pub fn remove(&mut self, key: Bytes<&[u8]>, hash: u64, hasher: &RandomState) -> Option<V> {
        let found = self.write(key, hash, hasher).find_entry(hash, |it| it.0.is(key)).ok()?;
        let ((_, value), _) = found.remove();
        if self.get_frozen(key, hash).is_some() {
            add(&mut self.removed, hasher, key, ());
        }
        Some(value)
    }

    pub fn len(&self) -> usize {
        self.live.len() + self.frozen.as_deref().map_or(0, Table::len) - self.lifted
    }

    pub fn iter<'a>(&'a self, hasher: &'a RandomState) -> impl Iterator<Item = &'a Entry<V>> {
        let is_current = |(key, _): &&Entry<V>| {
            let (key, hash) = (key.borrow(), key.hash(hasher));
            find(&self.live, key, hash).is_none() && find(&self.removed, key, hash).is_none()
        };
        self.frozen.as_deref().into_iter().flatten().filter(is_current).chain(&self.live)
    }

    /// The table with every key. It is a copy if the scribe is not through.
    pub fn thaw(&mut self, hasher: &RandomState) -> &mut Table<V> {
        if let Some(frozen) = self.frozen.take() {
            let changes = mem::replace(&mut self.live, Arc::unwrap_or_clone(frozen));
            for (key, ()) in mem::take(&mut self.removed) {
                let found = self.live.find_entry(key.hash(hasher), |it| it.0.is(key.borrow()));
                drop(found.map(|found| found.remove()));
            }
            for entry in changes {
                let (key, rehash) = (entry.0.borrow(), |it: &Entry<V>| it.0.hash(hasher));
                self.live.entry(key.hash(hasher), |it| it.0.is(key), rehash).insert(entry);
            }
            self.lifted = 0;
        }
        &mut self.live
    }

    /// Whether it is just as it was frozen.
    pub fn is_unchanged(&self) -> bool {
        self.frozen.is_some() && self.live.is_empty() && self.removed.is_empty()
    }

    pub fn freeze(&mut self, hasher: &RandomState) -> Arc<Table<V>> {
        if !self.is_unchanged() {
            self.thaw(hasher);
        }
        self.frozen.get_or_insert_with(|| Arc::new(mem::take(&mut self.live))).clone()
    }

    fn get_frozen(&self, key: Bytes<&[u8]>, hash: u64) -> Option<&V> {
        find(self.frozen.as_ref()?, key, hash).filter(|_| find(&self.removed, key, hash).is_none())
    }

    #[cold]
    fn lift(&mut self, key: Bytes<&[u8]>, hash: u64, hasher: &RandomState) {
        if self.frozen.as_ref().is_some_and(|frozen| Arc::strong_count(frozen) == 1) {
            self.thaw(hasher);
        } else if find(&self.live, key, hash).is_none()
            && let Some(value) = self.get_frozen(key, hash).cloned()
        {
            add(&mut self.live, hasher, key, value);
            self.lifted += 1;
        }
    }
}

fn find<'a, V>(table: &'a Table<V>, key: Bytes<&[u8]>, hash: u64) -> Option<&'a V> {
    table.find(hash, |it| it.0.is(key)).map(|it| &it.1)
}

#[inline(never)]
pub(super) fn add<'a, V>(
    table: &'a mut Table<V>,
    hasher: &RandomState,
    key: Bytes<&[u8]>,
    value: V,
) -> &'a mut V {
    let owned = match key {
        Bytes::Short(short) => Bytes::Short(short),
        Bytes::Long(bytes) => Bytes::Long(bytes.into()),
    };
    &mut table.insert_unique(key.hash(hasher), (owned, value), |it| it.0.hash(hasher)).into_mut().1
}

impl<'a> Bytes<&'a [u8]> {
    #[inline(always)]
    pub fn of(bytes: &'a [u8]) -> Self {
        ShortKey::of(bytes).map_or(Self::Long(bytes), Self::Short)
    }
}

impl<L: AsRef<[u8]>> Bytes<L> {
    #[inline(always)]
    pub fn hash(&self, hasher: &RandomState) -> u64 {
        match self {
            Self::Short(short) => hasher.hash_one(short),
            Self::Long(bytes) => hasher.hash_one(bytes.as_ref()),
        }
    }

    #[inline(always)]
    pub fn is(&self, other: Bytes<&[u8]>) -> bool {
        match (self, other) {
            (Self::Short(own), Bytes::Short(other)) => *own == other,
            (Self::Long(own), Bytes::Long(other)) => own.as_ref() == other,
            _ => false,
        }
    }

    fn borrow(&self) -> Bytes<&[u8]> {
        match self {
            Self::Short(short) => Bytes::Short(*short),
            Self::Long(bytes) => Bytes::Long(bytes.as_ref()),
        }
    }

    pub fn with_view<K: Tuple, R>(&self, work: impl FnOnce(&[u8], K::Ref<'_>) -> R) -> R {
        let mut room = Default::default();
        let bytes = match self {
            Self::Short(short) => short.bytes(&mut room),
            Self::Long(bytes) => bytes.as_ref(),
        };
        // SAFETY: a map's keys are the bytes that its `KeyBuffer<K>` gave.
        work(bytes, unsafe { K::read(bytes) })
    }
}
