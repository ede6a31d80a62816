//! Tuples that are their own views.

use super::{Element, Emit, Tuple};

macro_rules! scalar {
    ($scalar:ty as $wire:ty) => {
        impl Tuple for $scalar {
            type Ref<'a> = Self;
            type Archived = rkyv::Archived<$wire>;
            type Wire<'a> = $wire;

            fn type_text() -> String {
                stringify!($wire).into()
            }

            #[inline]
            fn owned(view: Self::Ref<'_>) -> Self {
                view
            }

            #[inline]
            fn wire(view: Self::Ref<'_>) -> Self::Wire<'_> {
                view as $wire
            }

            #[inline]
            fn view(archived: &Self::Archived) -> Self::Ref<'_> {
                <$wire>::from(*archived) as Self
            }
        }

        impl Emit<$scalar> for $scalar {
            #[inline]
            fn as_view(&self) -> Self {
                *self
            }
        }
    };
}

macro_rules! elements {
    ($($scalar:ty),*) => {$(
        scalar!($scalar as $scalar);
        impl Element for $scalar {}
    )*};
}

elements!((), bool, char, f32, f64, i8, i16, i32, i64, i128, u16, u32, u64, u128);
scalar!(u8 as u8);

// rkyv would cut these two to 32 bits.
scalar!(usize as u64);
scalar!(isize as i64);
impl Element for usize {}
impl Element for isize {}
