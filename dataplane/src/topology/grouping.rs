use std::any::{Any, TypeId, type_name};
use std::marker::PhantomData;
use std::ops::Range;

use crate::batch::Batch;
use crate::emit::{AnyRoutes, ChooseFn, Combiner, KeyFn, Outbox, Routes};
use crate::tuple::decode;
use crate::{Partials, Result, TaskId, Tuple};

/// Which of a bolt's tasks get each tuple of a stream. [`crate::BoltNode`] describes each one.
#[allow(missing_docs)]
pub enum Grouping<T: Tuple> {
    Shuffle,
    LocalOrShuffle,
    None,
    All,
    Global,
    Direct,
    Fields(KeyFn<T>),
    PartialKey(KeyFn<T>),
    Custom(Box<dyn Fn() -> ChooseFn<T> + Send + Sync>),
}

/// A grouping whose tuple type is hidden, with all that the engine needs of that type.
pub(crate) trait AnyGrouping: Send + Sync {
    fn name(&self) -> &'static str;
    fn is_direct(&self) -> bool;
    fn is_keyed(&self) -> bool;
    /// Whether tuples that follow each other go to many tasks, even under load.
    fn scatters(&self) -> bool;
    fn tuple_type(&self) -> (TypeId, &'static str);
    fn check<'a>(&self, batch: &'a [u8]) -> Result<Batch<'a>>;
    /// Prints one of the tuples that the bolt gets.
    fn debug(&self, tuple: &[u8]) -> Result<String>;
    fn new_routes(&self) -> Box<dyn AnyRoutes>;
    /// Adds the way to one input of a bolt's `tasks` to a stream's `Routes`.
    fn connect(&self, routes: &mut dyn Any, outbox: &mut Outbox, tasks: Range<TaskId>, input: u16);
}

impl<T: Tuple> AnyGrouping for Grouping<T> {
    fn name(&self) -> &'static str {
        match self {
            Self::Shuffle => "shuffle",
            Self::LocalOrShuffle => "local-or-shuffle",
            Self::None => "none",
            Self::All => "all",
            Self::Global => "global",
            Self::Direct => "direct",
            Self::Fields(_) => "fields",
            Self::PartialKey(_) => "partial-key",
            Self::Custom(_) => "custom",
        }
    }

    fn is_direct(&self) -> bool {
        matches!(self, Self::Direct)
    }

    fn is_keyed(&self) -> bool {
        matches!(self, Self::Fields(_) | Self::PartialKey(_))
    }

    fn scatters(&self) -> bool {
        !matches!(self, Self::Shuffle | Self::LocalOrShuffle | Self::None | Self::Global)
    }

    fn tuple_type(&self) -> (TypeId, &'static str) {
        (TypeId::of::<T>(), type_name::<T>())
    }

    fn check<'a>(&self, batch: &'a [u8]) -> Result<Batch<'a>> {
        Batch::check::<T>(batch)
    }

    fn debug(&self, tuple: &[u8]) -> Result<String> {
        Ok(format!("{:?}", decode::<T>(tuple)?))
    }

    fn new_routes(&self) -> Box<dyn AnyRoutes> {
        Box::new(Routes::<T>::default())
    }

    fn connect(&self, routes: &mut dyn Any, outbox: &mut Outbox, tasks: Range<TaskId>, input: u16) {
        typed(routes).add(self, outbox, tasks, input);
    }
}

/// The grouping whose stream carries `T`, and whose bolt gets a key `K` with an aggregate `V`.
pub(super) struct Combining<T, K, V, F>(pub F, pub PhantomData<fn(T, K, V)>);

impl<T: Tuple, K: Tuple, V: Tuple + Default, F> AnyGrouping for Combining<T, K, V, F>
where
    F: FnMut(T::Ref<'_>, &mut Partials<K, V>) -> Result + Clone + Send + Sync + 'static,
{
    fn name(&self) -> &'static str {
        "combine"
    }

    fn is_direct(&self) -> bool {
        false
    }

    fn is_keyed(&self) -> bool {
        true
    }

    fn scatters(&self) -> bool {
        false
    }

    fn tuple_type(&self) -> (TypeId, &'static str) {
        (TypeId::of::<T>(), type_name::<T>())
    }

    fn check<'a>(&self, batch: &'a [u8]) -> Result<Batch<'a>> {
        Batch::check::<(K, V)>(batch)
    }

    fn debug(&self, tuple: &[u8]) -> Result<String> {
        Ok(format!("{:?}", decode::<(K, V)>(tuple)?))
    }

    fn new_routes(&self) -> Box<dyn AnyRoutes> {
        Box::new(Routes::<T>::default())
    }

    fn connect(&self, routes: &mut dyn Any, outbox: &mut Outbox, tasks: Range<TaskId>, input: u16) {
        typed::<T>(routes)
            .add_combiner(Combiner::new(self.0.clone(), outbox.add_lanes(tasks, input)));
    }
}

fn typed<T: Tuple>(routes: &mut dyn Any) -> &mut Routes<T> {
    routes.downcast_mut().expect("a plan's streams have one type")
}
