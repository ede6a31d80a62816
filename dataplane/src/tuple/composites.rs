//! Tuples made of a fixed number of others. Their views have the same form, made of views.

use rkyv::option::ArchivedOption;
use rkyv::result::ArchivedResult;
use rkyv::tuple::*;

use super::{Element, Emit, KeyPart, Tuple};

macro_rules! tuple {
    ($archived:ident: $($part:ident $value:ident $index:tt),*) => {
        impl<$($part: Tuple),*> Element for ($($part,)*) {}

        impl<$($part: Tuple),*> Tuple for ($($part,)*) {
            type Ref<'a> = ($($part::Ref<'a>,)*);
            type Archived = $archived<$($part::Archived),*>;
            type Wire<'a> = ($($part::Wire<'a>,)*);

            fn type_text() -> String {
                format!("({})", [$($part::type_text()),*].join(", "))
            }

            fn owned(view: Self::Ref<'_>) -> Self {
                ($($part::owned(view.$index),)*)
            }

            #[inline]
            fn wire(view: Self::Ref<'_>) -> Self::Wire<'_> {
                ($($part::wire(view.$index),)*)
            }

            #[inline]
            fn view(archived: &Self::Archived) -> Self::Ref<'_> {
                ($($part::view(&archived.$index),)*)
            }
        }

        impl<$($part: Tuple, $value: Emit<$part>),*> Emit<($($part,)*)> for ($($value,)*) {
            #[inline]
            fn as_view(&self) -> ($($part::Ref<'_>,)*) {
                ($(self.$index.as_view(),)*)
            }
        }

        impl<$($part: KeyPart),*> KeyPart for ($($part,)*) {
            #[inline]
            fn chain(&self, hash: u64) -> u64 {
                $(let hash = self.$index.chain(hash);)*
                hash
            }
        }
    };
}

tuple!(ArchivedTuple2: A U 0, B V 1);
tuple!(ArchivedTuple3: A U 0, B V 1, C W 2);
tuple!(ArchivedTuple4: A U 0, B V 1, C W 2, D X 3);
tuple!(ArchivedTuple5: A U 0, B V 1, C W 2, D X 3, E Y 4);
tuple!(ArchivedTuple6: A U 0, B V 1, C W 2, D X 3, E Y 4, F Z 5);

impl<T: Tuple> Element for Option<T> {}

impl<T: Tuple> Tuple for Option<T> {
    type Ref<'a> = Option<T::Ref<'a>>;
    type Archived = ArchivedOption<T::Archived>;
    type Wire<'a> = Option<T::Wire<'a>>;

    fn type_text() -> String {
        format!("Option<{}>", T::type_text())
    }

    fn owned(view: Self::Ref<'_>) -> Self {
        view.map(T::owned)
    }

    fn wire(view: Self::Ref<'_>) -> Self::Wire<'_> {
        view.map(T::wire)
    }

    fn view(archived: &Self::Archived) -> Self::Ref<'_> {
        archived.as_ref().map(T::view)
    }
}

impl<T: Tuple, V: Emit<T>> Emit<Option<T>> for Option<V> {
    fn as_view(&self) -> Option<T::Ref<'_>> {
        self.as_ref().map(V::as_view)
    }
}

impl<T: Tuple, E: Tuple> Element for Result<T, E> {}

impl<T: Tuple, E: Tuple> Tuple for Result<T, E> {
    type Ref<'a> = Result<T::Ref<'a>, E::Ref<'a>>;
    type Archived = ArchivedResult<T::Archived, E::Archived>;
    type Wire<'a> = Result<T::Wire<'a>, E::Wire<'a>>;

    fn type_text() -> String {
        format!("Result<{}, {}>", T::type_text(), E::type_text())
    }

    fn owned(view: Self::Ref<'_>) -> Self {
        view.map(T::owned).map_err(E::owned)
    }

    fn wire(view: Self::Ref<'_>) -> Self::Wire<'_> {
        view.map(T::wire).map_err(E::wire)
    }

    fn view(archived: &Self::Archived) -> Self::Ref<'_> {
        archived.as_ref().map(T::view).map_err(E::view)
    }
}

impl<T: Tuple, E: Tuple, V: Emit<T>, W: Emit<E>> Emit<Result<T, E>> for Result<V, W> {
    fn as_view(&self) -> Result<T::Ref<'_>, E::Ref<'_>> {
        self.as_ref().map(V::as_view).map_err(W::as_view)
    }
}

impl<T: Tuple, const N: usize> Element for [T; N] {}

impl<T: Tuple, const N: usize> Tuple for [T; N] {
    type Ref<'a> = [T::Ref<'a>; N];
    type Archived = [T::Archived; N];
    type Wire<'a> = [T::Wire<'a>; N];

    fn type_text() -> String {
        format!("[{}; {N}]", T::type_text())
    }

    fn owned(view: Self::Ref<'_>) -> Self {
        view.map(T::owned)
    }

    fn wire(view: Self::Ref<'_>) -> Self::Wire<'_> {
        view.map(T::wire)
    }

    fn view(archived: &Self::Archived) -> Self::Ref<'_> {
        archived.each_ref().map(T::view)
    }
}

impl<T: Tuple, V: Emit<T>, const N: usize> Emit<[T; N]> for [V; N] {
    fn as_view(&self) -> [T::Ref<'_>; N] {
        self.each_ref().map(V::as_view)
    }
}
