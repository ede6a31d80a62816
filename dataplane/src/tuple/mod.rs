//! What travels on a stream, and how it becomes bytes.

mod composites;
mod key;
mod key_bytes;
mod lists;
mod maps;
mod scalars;
mod text;

use std::fmt::Debug;

use rkyv::api::low::LowValidator;
use rkyv::bytecheck::CheckBytes;
use rkyv::rancor::{BoxedError, Panic, ResultExt, Strategy};
use rkyv::ser::allocator::{Arena, ArenaHandle};
use rkyv::{Archive, Portable, Serialize};

pub use key::{KEY_GROUPS, Key, KeyPart, KeyWriter, chain_list, chain_map};
pub(crate) use key_bytes::{KeyBuffer, ShortKey};
pub use lists::List;
pub use maps::Map;

use crate::Result;

type Serializer<'a> = Strategy<rkyv::ser::Serializer<&'a mut Vec<u8>, ArenaHandle<'a>, ()>, Panic>;

/// A type that can travel on a stream. Derive it for your own structs and enums.
///
/// | Tuple | A bolt reads it as |
/// |---|---|
/// | numbers, `bool`, `char`, `()` | itself |
/// | `String`, `Vec<u8>` | `&str`, `&[u8]` |
/// | `Vec<T>` | [`List`] |
/// | `HashMap`, `BTreeMap` | [`Map`] |
/// | `Option`, `Result`, arrays, tuples of up to six | the same, of views |
/// | `#[derive(Tuple)] Name` | `NameRef`, with the same fields as views |
#[diagnostic::on_unimplemented(note = "put `#[derive(Tuple)]` on a struct or an enum of your own")]
pub trait Tuple: Emit<Self> + Sized + Send + 'static {
    /// The tuple's view: read in place from a batch, or borrowed from the emitter's own data.
    type Ref<'a>: Emit<Self> + KeyPart + Copy + Debug;

    // Unchecked reads rely on the hidden items here and in `Emit`, so only this workspace and the
    // derive may implement them.
    #[doc(hidden)]
    type Archived: Portable + for<'a> CheckBytes<LowValidator<'a, BoxedError>> + 'static;

    /// A view in a form that rkyv can serialize.
    #[doc(hidden)]
    type Wire<'a>: Archive<Archived = Self::Archived> + for<'s> Serialize<Serializer<'s>>;

    /// Copies a view into a value of its own.
    fn owned(view: Self::Ref<'_>) -> Self;

    /// The type with all that is in it. A checkpoint holds this text, to notice a change of type.
    #[doc(hidden)]
    fn type_text() -> String;

    #[doc(hidden)]
    fn wire(view: Self::Ref<'_>) -> Self::Wire<'_>;

    #[doc(hidden)]
    fn view(archived: &Self::Archived) -> Self::Ref<'_>;

    /// Appends a whole tuple. Archives point only into themselves, so they can be copied anywhere.
    #[doc(hidden)]
    #[inline]
    fn write(view: Self::Ref<'_>, bytes: &mut Vec<u8>, arena: &mut Arena) {
        let mut serializer = rkyv::ser::Serializer::new(bytes, arena.acquire(), ());
        rkyv::api::serialize_using::<_, Panic>(&Self::wire(view), &mut serializer).always_ok();
    }

    /// What `write` would append, if the view already lies in memory as just those bytes.
    #[doc(hidden)]
    #[inline]
    fn bare<'a>(_: Self::Ref<'a>) -> Option<&'a [u8]> {
        None
    }

    /// # Safety
    /// `bytes` came from [`Self::write`] or passed [`Self::check`].
    #[doc(hidden)]
    #[inline]
    unsafe fn read(bytes: &[u8]) -> Self::Ref<'_> {
        // SAFETY: the caller vouches for the archive, and the format has no alignment.
        Self::view(unsafe { rkyv::access_unchecked(bytes) })
    }

    /// Validates the tuples that lie back to back in `data`, given where each one ends.
    #[doc(hidden)]
    fn check(data: &[u8], ends: impl Iterator<Item = usize>) -> Result {
        let mut start = 0;
        for end in ends {
            rkyv::api::low::access::<Self::Archived, BoxedError>(&data[start..end])?;
            start = end;
        }
        Ok(())
    }
}

/// What can be emitted on a stream of `T`: a `T`, its view, an input, or a reference to those.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot be emitted on a stream of `{T}`")]
pub trait Emit<T: Tuple> {
    /// Borrows the value as the tuple's view.
    fn as_view(&self) -> T::Ref<'_>;

    #[doc(hidden)]
    #[inline]
    fn write_to(&self, bytes: &mut Vec<u8>, arena: &mut Arena) {
        T::write(self.as_view(), bytes, arena);
    }
}

impl<T: Tuple, E: Emit<T> + ?Sized> Emit<T> for &E {
    #[inline]
    fn as_view(&self) -> T::Ref<'_> {
        E::as_view(self)
    }

    #[inline]
    fn write_to(&self, bytes: &mut Vec<u8>, arena: &mut Arena) {
        E::write_to(self, bytes, arena);
    }
}

/// Every tuple but `u8`, whose vectors are read as plain slices and not as [`List`]s.
pub trait Element: Tuple {}

/// The bytes of one tuple on its own.
pub(crate) fn encode<T: Tuple>(value: impl Emit<T>) -> Vec<u8> {
    let mut bytes = Vec::new();
    rkyv::util::with_arena(|arena| value.write_to(&mut bytes, arena));
    bytes
}

/// Validates and reads one tuple.
pub(crate) fn decode<T: Tuple>(bytes: &[u8]) -> Result<T::Ref<'_>> {
    T::check(bytes, [bytes.len()].into_iter())?;
    // SAFETY: checked on the line above.
    Ok(unsafe { T::read(bytes) })
}
