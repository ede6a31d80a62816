//! Bolts written as closures. Each task gets its own clone, and the input is shuffled.

use std::marker::PhantomData;

use crate::{Bolt, BoltNode, Input, Output, Result, Stream, Tuple};

/// A bolt made of a closure.
pub struct BoltFn<F, T, U>(F, PhantomData<fn(T) -> U>);

/// A bolt whose `execute` is this closure, for wiring with any grouping.
pub fn bolt_fn<T: Tuple, U: Tuple, F>(execute: F) -> BoltFn<F, T, U>
where
    F: FnMut(Input<T>, &mut Output<U>) -> Result + Send + 'static,
{
    BoltFn(execute, PhantomData)
}

impl<T: Tuple, U: Tuple, F> Bolt for BoltFn<F, T, U>
where
    F: FnMut(Input<T>, &mut Output<U>) -> Result + Send + 'static,
{
    type In = T;
    type Out = U;

    #[inline]
    fn execute(&mut self, input: Input<T>, out: &mut Output<U>) -> Result {
        self.0(input, out)
    }
}

impl<T: Tuple> Stream<T> {
    /// Adds a bolt that turns each tuple into another.
    pub fn map<U: Tuple, F>(
        &self,
        name: &str,
        mut map: F,
    ) -> BoltNode<impl Bolt<In = T, Out = U> + use<T, U, F>>
    where
        F: FnMut(T::Ref<'_>) -> U + Clone + Send + Sync + 'static,
    {
        self.then(name, move |input, out| {
            out.emit(map(*input));
            Ok(())
        })
    }

    /// Adds a bolt that passes on the tuples for which `keep` is true.
    pub fn filter<F>(
        &self,
        name: &str,
        mut keep: F,
    ) -> BoltNode<impl Bolt<In = T, Out = T> + use<T, F>>
    where
        F: FnMut(T::Ref<'_>) -> bool + Clone + Send + Sync + 'static,
    {
        self.then(name, move |input, out| {
            if keep(*input) {
                out.emit(input);
            }
            Ok(())
        })
    }

    /// Adds a bolt that emits any number of tuples for each, or fails it:
    /// `|line, out: &mut Output<String>| ...`.
    pub fn flat_map<U: Tuple, F>(
        &self,
        name: &str,
        mut expand: F,
    ) -> BoltNode<impl Bolt<In = T, Out = U> + use<T, U, F>>
    where
        F: FnMut(T::Ref<'_>, &mut Output<U>) -> Result + Clone + Send + Sync + 'static,
    {
        self.then(name, move |input, out| expand(*input, out))
    }

    /// Adds a bolt that emits nothing. An error fails the tuple.
    pub fn sink<F>(
        &self,
        name: &str,
        mut sink: F,
    ) -> BoltNode<impl Bolt<In = T, Out = ()> + use<T, F>>
    where
        F: FnMut(T::Ref<'_>) -> Result + Clone + Send + Sync + 'static,
    {
        self.then(name, move |input, _| sink(*input))
    }

    fn then<U: Tuple, F>(&self, name: &str, execute: F) -> BoltNode<BoltFn<F, T, U>>
    where
        F: FnMut(Input<T>, &mut Output<U>) -> Result + Clone + Send + Sync + 'static,
    {
        self.topology().bolt(name, move || bolt_fn(execute.clone())).shuffle(self)
    }
}
