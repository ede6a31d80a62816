//! Typed streams at either side of a script.

use serde::Serialize;
use serde::de::DeserializeOwned;
use squall_dataplane::{Emit, Result, Tuple};

use crate::{Fields, Values, ValuesRef};

/// A tuple that a script can read: [`Values`], or any that serde can serialize.
pub trait ToRow: Tuple {
    #[doc(hidden)]
    fn to_row<'a, 't: 'a>(
        tuple: Self::Ref<'t>,
        fields: &Fields,
        row: &'a mut Values,
    ) -> Result<ValuesRef<'a>>;
}

/// A tuple that a script can emit: [`Values`], or any that serde can deserialize.
pub trait FromRow: Tuple {
    #[doc(hidden)]
    fn from_row(row: ValuesRef, fields: &Fields) -> Result<impl Emit<Self>>;
}

impl ToRow for Values {
    fn to_row<'a, 't: 'a>(
        tuple: Self::Ref<'t>,
        _: &Fields,
        _: &'a mut Values,
    ) -> Result<ValuesRef<'a>> {
        Ok(tuple)
    }
}

impl FromRow for Values {
    fn from_row(row: ValuesRef, _: &Fields) -> Result<impl Emit<Self>> {
        Ok(row)
    }
}

impl<T: Tuple + Serialize> ToRow for T {
    fn to_row<'a, 't: 'a>(
        tuple: T::Ref<'t>,
        fields: &Fields,
        row: &'a mut Values,
    ) -> Result<ValuesRef<'a>> {
        row.set_row(&T::owned(tuple), fields)?;
        Ok(row.view())
    }
}

impl<T: Tuple + DeserializeOwned> FromRow for T {
    fn from_row(row: ValuesRef, fields: &Fields) -> Result<impl Emit<Self>> {
        row.to_row::<T>(fields)
    }
}
