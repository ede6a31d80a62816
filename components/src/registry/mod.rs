//! The components that a topology in YAML can `use`, and how each is added to a topology.

// Only the YAML loader builds from a registry.
#![cfg_attr(not(feature = "yaml"), allow(dead_code))]

mod dead_letters;
pub(crate) mod document;
mod link;
mod options;
pub(crate) mod placement;
mod setup;
mod stock;

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::de::DeserializeOwned;
use squall_dataplane::Result;

use crate::Fields;
pub use document::Mistakes;
use document::{Mistake, Node};
pub use link::{Inlet, Link, Routing};
pub use setup::{Added, Setup};

/// Reads a component's options.
type Builder = Box<dyn Fn(&Node) -> Result<Prepared, Mistake>>;
/// Adds a component whose options have been read.
pub(crate) type Prepared = Box<dyn FnOnce(Setup) -> Result<Added>>;

/// Spouts and bolts by the names that follow `use:` in YAML.
///
/// Each has a function that takes its options, which are what follows `with:`, and a [`Setup`]. The
/// function runs wherever the topology is built, a dry run included, so it should open nothing.
#[derive(Default)]
pub struct Registry {
    pub(crate) spouts: BTreeMap<String, Builder>,
    pub(crate) bolts: BTreeMap<String, Builder>,
}

impl Registry {
    /// Offers a spout. A key that the struct `O` does not have is refused.
    pub fn spout<O: DeserializeOwned + 'static>(
        &mut self,
        name: &str,
        add: impl Fn(O, Setup) -> Result<Added> + 'static,
    ) -> &mut Self {
        self.spouts.insert(name.into(), builder(add));
        self
    }

    /// Offers a bolt. A key that the struct `O` does not have is refused.
    pub fn bolt<O: DeserializeOwned + 'static>(
        &mut self,
        name: &str,
        add: impl Fn(O, Setup) -> Result<Added> + 'static,
    ) -> &mut Self {
        self.bolts.insert(name.into(), builder(add));
        self
    }
}

fn builder<O: DeserializeOwned + 'static>(
    add: impl Fn(O, Setup) -> Result<Added> + 'static,
) -> Builder {
    let add = Rc::new(add);
    Box::new(move |options| {
        let (add, options) = (add.clone(), options.read()?);
        Ok(Box::new(move |setup| {
            let added = add(options, setup)?;
            added.fields.values().try_for_each(Fields::check)?;
            Ok(added)
        }))
    })
}
