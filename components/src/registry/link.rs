use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use squall_dataplane::{Grouping, Key, KeyPart, KeyWriter, Result};

use crate::{Fields, Values, ValuesRef};

/// A bolt's subscription to a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    /// The component that emits.
    pub from: String,
    /// The bolt that reads.
    pub to: String,
    /// The stream's name; `default` for the main one.
    pub stream: String,
    /// Which of the bolt's tasks get each tuple.
    pub routing: Routing,
}

/// One input of a bolt.
#[derive(Clone, Debug)]
pub struct Inlet {
    /// Where it comes from.
    pub link: Link,
    /// The names of its values.
    pub fields: Fields,
    /// Every stream that its source declares.
    pub source_streams: BTreeMap<String, Fields>,
    /// The files and globs from which its tuples stem.
    pub(crate) files: BTreeSet<PathBuf>,
}

/// A [`Grouping`] as plain data, with keys given by the names of their fields.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Routing {
    Shuffle,
    LocalOrShuffle,
    None,
    All,
    Global,
    Direct,
    Fields(Fields),
    PartialKey(Fields),
}

impl Routing {
    /// The grouping for a stream with these fields.
    pub fn grouping(&self, fields: &Fields) -> Result<Grouping<Values>> {
        match self {
            Self::Shuffle => Ok(Grouping::Shuffle),
            Self::LocalOrShuffle => Ok(Grouping::LocalOrShuffle),
            Self::None => Ok(Grouping::None),
            Self::All => Ok(Grouping::All),
            Self::Global => Ok(Grouping::Global),
            Self::Direct => Ok(Grouping::Direct),
            Self::Fields(names) => Ok(Grouping::Fields(key(names, fields)?)),
            Self::PartialKey(names) => Ok(Grouping::PartialKey(key(names, fields)?)),
        }
    }
}

type KeyFn = Arc<dyn Fn(ValuesRef, KeyWriter) -> Key + Send + Sync>;

fn key(names: &Fields, fields: &Fields) -> Result<KeyFn> {
    let indices = names.iter().map(|name| fields.index(name)).collect::<Result<Vec<_>>>()?;
    Ok(match indices[..] {
        [only] => Arc::new(move |tuple, key| match tuple.text(only) {
            Some(text) => key.of(text),
            None => key.of(tuple.get(only)),
        }),
        _ => Arc::new(move |tuple, key| key.of(Of(tuple, &indices))),
    })
}

/// The key made of some of a tuple's fields.
struct Of<'a>(ValuesRef<'a>, &'a [usize]);

impl KeyPart for Of<'_> {
    fn chain(&self, hash: u64) -> u64 {
        self.1.iter().fold(hash, |hash, &index| self.0.get(index).chain(hash))
    }
}
