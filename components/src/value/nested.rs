//! Values as a part of another tuple, where they are archived as a vector of their bytes.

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

    #[inline]
    fn resolve(&self, (place, len): Self::Resolver, out: Place<Self::Archived>) {
        ArchivedVec::resolve_from_len(len, place, out);
    }
}

impl<S: Fallible + Writer + ?Sized> Serialize<S> for Nested<'_> {
    #[inline]
    fn serialize(&self, serializer: &mut S) -> Result<Self::Resolver, S::Error> {
        let start = serializer.pos();
        self.0.write_pieces(|bytes| serializer.write(bytes))?;
        Ok((VecResolver::from_pos(start), serializer.pos() - start))
    }
}
