//! Strings and bytes. As a whole tuple each is just its bytes, since a batch knows where it ends.

use anyhow::ensure;
use rkyv::ser::allocator::Arena;
use rkyv::string::{ArchivedString, StringResolver};
use rkyv::vec::{ArchivedVec, VecResolver};
use rkyv::{Archive, Place, Serialize, rancor::Panic};

use super::{Element, Emit, Serializer, Tuple};
use crate::Result;

/// A slice as a field, archived as its owned form would be.
pub struct Field<'a, T: ?Sized>(&'a T);

impl Element for String {}

impl Tuple for String {
    type Ref<'a> = &'a str;
    type Archived = ArchivedString;
    type Wire<'a> = Field<'a, str>;

    fn type_text() -> String {
        "String".into()
    }

    fn owned(view: Self::Ref<'_>) -> Self {
        view.into()
    }

    #[inline]
    fn wire(view: Self::Ref<'_>) -> Self::Wire<'_> {
        Field(view)
    }

    #[inline]
    fn view(archived: &ArchivedString) -> &str {
        archived
    }

    #[inline]
    fn write(view: Self::Ref<'_>, bytes: &mut Vec<u8>, _: &mut Arena) {
        append(bytes, view.as_bytes());
    }

    #[inline]
    fn bare<'a>(view: Self::Ref<'a>) -> Option<&'a [u8]> {
        Some(view.as_bytes())
    }

    #[inline]
    unsafe fn read(bytes: &[u8]) -> &str {
        // SAFETY: the caller vouches that these were a `str` or passed `check`.
        unsafe { str::from_utf8_unchecked(bytes) }
    }

    fn check(data: &[u8], mut ends: impl Iterator<Item = usize>) -> Result {
        let text = simdutf8::basic::from_utf8(data)?;
        ensure!(ends.all(|end| text.is_char_boundary(end)), "a string ends inside a character");
        Ok(())
    }
}

impl Archive for Field<'_, str> {
    type Archived = ArchivedString;
    type Resolver = StringResolver;

    #[inline]
    fn resolve(&self, resolver: StringResolver, out: Place<ArchivedString>) {
        ArchivedString::resolve_from_str(self.0, resolver, out);
    }
}

impl Serialize<Serializer<'_>> for Field<'_, str> {
    #[inline]
    fn serialize(&self, serializer: &mut Serializer<'_>) -> Result<StringResolver, Panic> {
        ArchivedString::serialize_from_str(self.0, serializer)
    }
}

impl Element for Vec<u8> {}

impl Tuple for Vec<u8> {
    type Ref<'a> = &'a [u8];
    type Archived = ArchivedVec<u8>;
    type Wire<'a> = Field<'a, [u8]>;

    fn type_text() -> String {
        "Vec<u8>".into()
    }

    fn owned(view: Self::Ref<'_>) -> Self {
        view.into()
    }

    #[inline]
    fn wire(view: Self::Ref<'_>) -> Self::Wire<'_> {
        Field(view)
    }

    #[inline]
    fn view(archived: &ArchivedVec<u8>) -> &[u8] {
        archived
    }

    #[inline]
    fn write(view: Self::Ref<'_>, bytes: &mut Vec<u8>, _: &mut Arena) {
        append(bytes, view);
    }

    #[inline]
    fn bare<'a>(view: Self::Ref<'a>) -> Option<&'a [u8]> {
        Some(view)
    }

    #[inline]
    unsafe fn read(bytes: &[u8]) -> &[u8] {
        bytes
    }

    fn check(_: &[u8], _: impl Iterator<Item = usize>) -> Result {
        Ok(())
    }
}

impl Archive for Field<'_, [u8]> {
    type Archived = ArchivedVec<u8>;
    type Resolver = VecResolver;

    #[inline]
    fn resolve(&self, resolver: VecResolver, out: Place<ArchivedVec<u8>>) {
        ArchivedVec::resolve_from_len(self.0.len(), resolver, out);
    }
}

impl Serialize<Serializer<'_>> for Field<'_, [u8]> {
    #[inline]
    fn serialize(&self, serializer: &mut Serializer<'_>) -> Result<VecResolver, Panic> {
        ArchivedVec::<u8>::serialize_from_slice(self.0, serializer)
    }
}

/// `extend_from_slice`, without the call of `memcpy` that would cost a word more than its copy.
#[inline(always)]
fn append(bytes: &mut Vec<u8>, more: &[u8]) {
    let (len, count) = (bytes.len(), more.len());
    let Some(room) = bytes.spare_capacity_mut().first_chunk_mut::<16>().filter(|_| count <= 16)
    else {
        return bytes.extend_from_slice(more);
    };
    // A few copies that overlap cover every length, and leave the processor one branch to guess.
    if count >= 4 {
        let last = count - 4;
        for at in [0, last.min(4), last.min(8), last] {
            room[at..at + 4].write_copy_of_slice(&more[at..at + 4]);
        }
    } else if count > 0 {
        for at in [0, count / 2, count - 1] {
            room[at].write(more[at]);
        }
    }
    // SAFETY: the first `count` bytes of the spare capacity were written just now.
    unsafe { bytes.set_len(len + count) };
}

macro_rules! emit_as {
    ($tuple:ty, $slice:ty: $($value:ty),*) => {$(
        impl Emit<$tuple> for $value {
            #[inline]
            fn as_view(&self) -> &$slice {
                self
            }
        }
    )*};
}

emit_as!(String, str: String, str, Box<str>, std::borrow::Cow<'_, str>);
emit_as!(Vec<u8>, [u8]: Vec<u8>, [u8], Box<[u8]>);

impl<const N: usize> Emit<Vec<u8>> for [u8; N] {
    #[inline]
    fn as_view(&self) -> &[u8] {
        self
    }
}
