use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Debug};
use std::hash::{BuildHasher, Hash};

use rkyv::tuple::ArchivedTuple2;
use rkyv::vec::{ArchivedVec, VecResolver};
use rkyv::{Archive, Place, Serialize, rancor::Panic};

use super::{Element, Emit, KeyPart, Serializer, Tuple, key};

type ArchivedEntry<K, V> = ArchivedTuple2<<K as Tuple>::Archived, <V as Tuple>::Archived>;
type Entry<'a, M> =
    (<<M as Entries>::Key as Tuple>::Ref<'a>, <<M as Entries>::Value as Tuple>::Ref<'a>);

/// A standard map. It travels as a list of its entries.
pub trait Entries: FromIterator<(Self::Key, Self::Value)> + Send + 'static {
    type Key: Tuple;
    type Value: Tuple;

    fn entries(&self) -> impl ExactSizeIterator<Item = (&Self::Key, &Self::Value)> + Clone;
}

/// The view of a `HashMap` or a `BTreeMap`.
pub struct Map<'a, M: Entries> {
    // One of the two is empty.
    borrowed: Option<&'a M>,
    archived: &'a [ArchivedEntry<M::Key, M::Value>],
}

impl<'a, M: Entries> Map<'a, M> {
    /// How many entries it has.
    pub fn len(&self) -> usize {
        self.borrowed.map_or(self.archived.len(), |map| map.entries().len())
    }

    /// Whether it has no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The value under `key`, found by going through the entries.
    pub fn get<Q>(&self, key: Q) -> Option<<M::Value as Tuple>::Ref<'a>>
    where
        <M::Key as Tuple>::Ref<'a>: PartialEq<Q>,
    {
        self.iter().find(|(other, _)| *other == key).map(|(_, value)| value)
    }

    /// The entries, in the order of the map that was emitted.
    pub fn iter(self) -> impl ExactSizeIterator<Item = Entry<'a, M>> + Clone {
        let mut borrowed = self.borrowed.map(M::entries);
        (0..self.len()).map(move |index| match borrowed.as_mut().and_then(Iterator::next) {
            Some((key, value)) => (key.as_view(), value.as_view()),
            None => <(M::Key, M::Value)>::view(&self.archived[index]),
        })
    }
}

impl<'a, M: Entries> From<&'a M> for Map<'a, M> {
    fn from(map: &'a M) -> Self {
        Self { borrowed: Some(map), archived: &[] }
    }
}

impl<M: Entries> Copy for Map<'_, M> {}

impl<M: Entries> Clone for Map<'_, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M: Entries> Debug for Map<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl<M: Entries> KeyPart for Map<'_, M> {
    fn chain(&self, hash: u64) -> u64 {
        key::chain_map(self.iter(), hash)
    }
}

impl<M: Entries> Archive for Map<'_, M> {
    type Archived = ArchivedVec<ArchivedEntry<M::Key, M::Value>>;
    type Resolver = VecResolver;

    fn resolve(&self, resolver: VecResolver, out: Place<Self::Archived>) {
        ArchivedVec::resolve_from_len(self.len(), resolver, out);
    }
}

impl<'a, M: Entries> Serialize<Serializer<'_>> for Map<'a, M> {
    fn serialize(&self, serializer: &mut Serializer<'_>) -> Result<VecResolver, Panic> {
        let entries = self.iter().map(<(M::Key, M::Value)>::wire);
        ArchivedVec::serialize_from_iter::<<(M::Key, M::Value) as Tuple>::Wire<'a>, _, _>(
            entries, serializer,
        )
    }
}

macro_rules! map {
    ($map:ty, $($params:tt)*) => {
        impl<$($params)*> Entries for $map {
            type Key = K;
            type Value = V;

            fn entries(&self) -> impl ExactSizeIterator<Item = (&K, &V)> + Clone {
                self.iter()
            }
        }

        impl<$($params)*> Element for $map {}

        impl<$($params)*> Tuple for $map {
            type Ref<'a> = Map<'a, Self>;
            type Archived = ArchivedVec<ArchivedEntry<K, V>>;
            type Wire<'a> = Map<'a, Self>;

            fn type_text() -> String {
                format!("Map<{}, {}>", K::type_text(), V::type_text())
            }

            fn owned(view: Self::Ref<'_>) -> Self {
                view.iter().map(<(K, V)>::owned).collect()
            }

            fn wire(view: Self::Ref<'_>) -> Self::Wire<'_> {
                view
            }

            fn view(archived: &Self::Archived) -> Self::Ref<'_> {
                Map { borrowed: None, archived }
            }
        }

        impl<$($params)*> Emit<$map> for $map {
            fn as_view(&self) -> Map<'_, $map> {
                self.into()
            }
        }

        impl<$($params)*> Emit<$map> for Map<'_, $map> {
            fn as_view(&self) -> Map<'_, $map> {
                Map { borrowed: self.borrowed, archived: self.archived }
            }
        }
    };
}

map!(BTreeMap<K, V>, K: Tuple + Ord, V: Tuple);
map!(HashMap<K, V, S>, K: Tuple + Eq + Hash, V: Tuple, S: BuildHasher + Default + Send + 'static);
