//! Values as a part of another tuple, where they are archived as a vector of their packed bytes.

use rkyv::rancor::Fallible;
use rkyv::ser::Writer;
use rkyv::vec::{ArchivedVec, VecResolver};
use rkyv::{Archive, Place, Serialize};

use super::ValuesRef;

pub struct Nested<'a>(pub(super) ValuesRef<'a>);

impl Archive for Nested<'_> {
    type Archived = ArchivedVec<u8>;
    /// Where the bytes were written, and how many they are.
    type Resolver = (VecResolver, usize);

    fn resolve(&self, (place, len): Self::Resolver, out: Place<Self::Archived>) {
        ArchivedVec::resolve_from_len(len, place, out);
    }
}

impl<S: Fallible + Writer + ?Sized> Serialize<S> for Nested<'_> {
    fn serialize(&self, serializer: &mut S) -> Result<Self::Resolver, S::Error> {
        let place = VecResolver::from_pos(serializer.pos());
        self.0.with_packed(|bytes| serializer.write(bytes).map(|()| (place, bytes.len())))
    }
}
