//! Topologies in YAML, in the format of Storm's Flux.
//!
//! `sources` reads the files, `parse` and `placeholders` make a document of each, `blueprint` merges
//! them (with `flux` for Java's class names), and `assemble` builds the topology.

mod assemble;
mod blueprint;
mod component;
mod flux;
mod parse;
mod placeholders;
mod sources;
mod stream;

use std::path::Path;

use squall_dataplane::{Result, Topology};

use crate::Registry;
use crate::registry::document::Mistakes;
use blueprint::Blueprint;
pub use sources::Sources;

impl Registry {
    /// Builds the topology that a file describes. The error is all the [`Mistakes`] in it.
    ///
    /// ```
    /// # use squall_components::Registry;
    /// let yaml = "
    ///     spouts: [{id: numbers, use: generator, with: {count: 10}}]
    ///     bolts: [{id: show, use: log}]
    ///     streams: [{from: numbers, to: show}]";
    /// assert_eq!(Registry::stock().load_str(yaml, ".")?.run()?.of("numbers").acked, 10);
    /// # Ok::<(), squall_dataplane::Error>(())
    /// ```
    pub fn load(&self, sources: &mut Sources) -> Result<Topology> {
        let mut mistakes = Mistakes::default();
        let blueprint = Blueprint::read(sources, &mut mistakes);
        let topology =
            blueprint.map(|it| assemble::topology(self, &it, sources.runs_here, &mut mistakes));
        match topology {
            Some(topology) if mistakes.is_empty() => Ok(topology),
            _ => Err(mistakes.into()),
        }
    }

    /// Like [`Self::load`], for a text whose paths are relative to `folder`.
    pub fn load_str(&self, yaml: &str, folder: impl AsRef<Path>) -> Result<Topology> {
        self.load(&mut Sources::text(folder.as_ref().join("topology.yaml"), yaml))
    }
}
