//! Reads a file as the records that a spout in YAML would emit.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use serde::de::DeserializeOwned;
use squall_dataplane::{Context, Result};

use super::Replay;
use crate::format::{CsvOptions, FormatName, RowsIn};
use crate::registry::document::Node;
use crate::suggestion::unknown;
use crate::{Fields, Registry, Values};

/// Learns the fields and options of each spout that a [`Registry`] adds to a topology.
#[derive(Clone, Default)]
pub struct StandIn(Rc<RefCell<BTreeMap<String, Declared>>>);

struct Declared {
    fields: Option<Fields>,
    options: Node,
}

impl StandIn {
    /// Watches the topologies that are loaded from here on.
    pub fn watching(registry: &mut Registry) -> Self {
        let this = Self::default();
        for (name, builder) in std::mem::take(&mut registry.spouts) {
            let spouts = this.0.clone();
            registry.spouts.insert(
                name,
                Box::new(move |options| {
                    let (add, options, spouts) =
                        (builder(options)?, options.clone(), spouts.clone());
                    Ok(Box::new(move |setup| {
                        let (id, added) = (setup.id().to_owned(), add(setup)?);
                        let fields = added.fields.get("default").cloned();
                        spouts.borrow_mut().insert(id, Declared { fields, options });
                        Ok(added)
                    }))
                }),
            );
        }
        this
    }

    /// The file's records, with the spout's fields. The format is told by the file's extension, or
    /// else by the spout's options. A spout of whole lines gets whole lines.
    pub fn read(&self, spout: &str, path: &Path) -> Result<Replay<Values>> {
        let spouts = self.0.borrow();
        let declared = spouts.get(spout).with_context(|| unknown("spout", spout, spouts.keys()))?;
        let fields = declared.fields.clone();
        let fields = fields.with_context(|| format!("`{spout}` has no default stream"))?;
        let is_whole = fields.len() == 1 && declared.options.get("fields").is_none();
        let format = match (declared.option("format"), FormatName::of(path)) {
            (Some(whole @ (FormatName::Lines | FormatName::Bytes)), _) => whole,
            (None, _) if is_whole && declared.reads_text() => FormatName::Lines,
            (_, Some(format)) | (Some(format), None) => format,
            (None, None) if fields.len() == 1 => FormatName::Lines,
            (None, None) => FormatName::Json,
        };
        let mut csv = CsvOptions::default();
        if let FormatName::Csv | FormatName::Tsv = format {
            (csv.separator, csv.header) = (declared.option("separator"), declared.option("header"));
            csv.types = declared.option("types").unwrap_or_default();
        }
        Replay::read(path, RowsIn::new(format, Some(fields), "line", csv)?.0)
    }
}

impl Declared {
    /// An option that means something else to this spout than to a file is passed over.
    fn option<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.options.get(key)?.read().ok()
    }

    /// Whether its one field is the stock sources' name for a record that is not taken apart.
    fn reads_text(&self) -> bool {
        self.fields.iter().flat_map(|it| it.iter()).all(|name| name == "line" || name == "value")
    }
}
