use std::collections::HashSet;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use squall_dataplane::{Context, Result, bail};

use crate::suggestion::unknown;

/// The names of a stream's values, in order. Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fields(Arc<[String]>);

impl Fields {
    /// Where the field with this name is. The error suggests another.
    pub fn index(&self, name: &str) -> Result<usize> {
        let index = self.iter().position(|field| field == name);
        index.with_context(|| unknown("field", name, self.iter()))
    }

    pub(crate) fn check(&self) -> Result {
        let mut seen = HashSet::new();
        let twice = self.iter().find(|name| !seen.insert(*name));
        twice.map_or(Ok(()), |name| bail!("two of its fields are named `{name}`"))
    }
}

impl Deref for Fields {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}

impl<S: Into<String>> FromIterator<S> for Fields {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        Self(names.into_iter().map(S::into).collect())
    }
}

impl<S: Into<String>, const N: usize> From<[S; N]> for Fields {
    fn from(names: [S; N]) -> Self {
        Self::from_iter(names)
    }
}

impl<S: Into<String>> From<Vec<S>> for Fields {
    fn from(names: Vec<S>) -> Self {
        Self::from_iter(names)
    }
}

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<String>::deserialize(deserializer).map(Self::from)
    }
}
