use std::fmt::{self, Debug};

use rkyv::vec::{ArchivedVec, VecResolver};
use rkyv::{Archive, Place, Serialize, rancor::Panic};

use super::{Element, Emit, KeyPart, Serializer, Tuple, key};

/// The view of a `Vec<T>`. To emit one from a slice, use `slice.into()`.
pub struct List<'a, T: Tuple> {
    // One of the two is empty.
    borrowed: &'a [T],
    archived: &'a [T::Archived],
}

impl<'a, T: Tuple> List<'a, T> {
    /// How many items it has.
    pub fn len(&self) -> usize {
        self.borrowed.len() + self.archived.len()
    }

    /// Whether it has no items.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The item at `index`, if there is one.
    pub fn get(&self, index: usize) -> Option<T::Ref<'a>> {
        (index < self.len()).then(|| self.item(index))
    }

    /// The items, in order.
    pub fn iter(self) -> impl ExactSizeIterator<Item = T::Ref<'a>> + Clone {
        (0..self.len()).map(move |index| self.item(index))
    }

    fn item(&self, index: usize) -> T::Ref<'a> {
        self.archived.get(index).map_or_else(|| self.borrowed[index].as_view(), T::view)
    }
}

impl<'a, T: Tuple> From<&'a [T]> for List<'a, T> {
    fn from(borrowed: &'a [T]) -> Self {
        Self { borrowed, archived: &[] }
    }
}

impl<T: Tuple> Copy for List<'_, T> {}

impl<T: Tuple> Clone for List<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Tuple> Debug for List<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl<T: Tuple> KeyPart for List<'_, T> {
    fn chain(&self, hash: u64) -> u64 {
        key::chain_list(self.iter(), hash)
    }
}

impl<T: Element> Element for Vec<T> {}

impl<T: Element> Tuple for Vec<T> {
    type Ref<'a> = List<'a, T>;
    type Archived = ArchivedVec<T::Archived>;
    type Wire<'a> = List<'a, T>;

    fn type_text() -> String {
        format!("Vec<{}>", T::type_text())
    }

    fn owned(view: Self::Ref<'_>) -> Self {
        view.iter().map(T::owned).collect()
    }

    fn wire(view: Self::Ref<'_>) -> Self::Wire<'_> {
        view
    }

    fn view(archived: &Self::Archived) -> Self::Ref<'_> {
        List { borrowed: &[], archived }
    }
}

impl<T: Element> Emit<Vec<T>> for Vec<T> {
    fn as_view(&self) -> List<'_, T> {
        self.as_slice().into()
    }
}

impl<T: Element> Emit<Vec<T>> for [T] {
    fn as_view(&self) -> List<'_, T> {
        self.into()
    }
}

impl<T: Element> Emit<Vec<T>> for List<'_, T> {
    fn as_view(&self) -> List<'_, T> {
        List { borrowed: self.borrowed, archived: self.archived }
    }
}

impl<T: Tuple> Archive for List<'_, T> {
    type Archived = ArchivedVec<T::Archived>;
    type Resolver = VecResolver;

    fn resolve(&self, resolver: VecResolver, out: Place<Self::Archived>) {
        ArchivedVec::resolve_from_len(self.len(), resolver, out);
    }
}

impl<'a, T: Tuple> Serialize<Serializer<'_>> for List<'a, T> {
    fn serialize(&self, serializer: &mut Serializer<'_>) -> Result<VecResolver, Panic> {
        ArchivedVec::serialize_from_iter::<T::Wire<'a>, _, _>(self.iter().map(T::wire), serializer)
    }
}
