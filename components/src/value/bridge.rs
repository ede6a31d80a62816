//! Bolts between a typed stream and a dynamic one. A tuple that does not fit fails, with the reason.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
use squall_dataplane::{Bolt, Input, Output, Result, Tuple};

use super::{Fields, Values};

/// Turns each `T` into values, as [`Values::set_row`] does.
pub struct ToValues<T> {
    fields: Fields,
    row: Values,
    reads: PhantomData<fn(T)>,
}

impl<T> ToValues<T> {
    /// Emits these fields.
    pub fn new(fields: impl Into<Fields>) -> Self {
        Self { fields: fields.into(), row: Values::new(), reads: PhantomData }
    }
}

impl<T: Tuple + Serialize> Bolt for ToValues<T> {
    type In = T;
    type Out = Values;

    fn execute(&mut self, tuple: Input<T>, out: &mut Output<Values>) -> Result {
        self.row.set_row(&tuple.owned(), &self.fields)?;
        out.emit(&self.row);
        Ok(())
    }
}

/// Turns values into a `T`, as [`ValuesRef::to_row`](super::ValuesRef::to_row) does.
pub struct FromValues<T> {
    fields: Fields,
    emits: PhantomData<fn() -> T>,
}

impl<T> FromValues<T> {
    /// Reads a stream with these fields.
    pub fn new(fields: impl Into<Fields>) -> Self {
        Self { fields: fields.into(), emits: PhantomData }
    }
}

impl<T: Tuple + DeserializeOwned> Bolt for FromValues<T> {
    type In = Values;
    type Out = T;

    fn execute(&mut self, tuple: Input<Values>, out: &mut Output<T>) -> Result {
        out.emit(tuple.to_row::<T>(&self.fields)?);
        Ok(())
    }
}
