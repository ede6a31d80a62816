use serde::Deserialize;
use squall_dataplane::{Bolt, Input, Output, Result, ensure};

use crate::{Added, Fields, Setup, Values};

/// Emits each word of a text field, anchored to its tuple. A value that is not text fails.
#[derive(Clone)]
pub struct Split {
    field: usize,
    separator: Option<String>,
}

impl Split {
    /// Splits the field at this index at ASCII white space.
    pub fn new(field: usize) -> Self {
        Self { field, separator: None }
    }

    /// Splits at this text instead. Empty parts are left out.
    pub fn at(self, separator: impl Into<String>) -> Self {
        Self { separator: Some(separator.into()), ..self }
    }
}

impl Bolt for Split {
    type In = Values;
    type Out = Values;

    fn execute(&mut self, tuple: Input<Values>, out: &mut Output<Values>) -> Result {
        let text = tuple.text(self.field).map_or_else(|| tuple.field(self.field)?.text(), Ok)?;
        match &self.separator {
            None => super::words::for_each_word(text, |word| out.emit(word)),
            Some(at) => text.split(at).filter(|it| !it.is_empty()).for_each(|it| out.emit(it)),
        }
        Ok(())
    }
}

#[derive(Deserialize)]
pub(super) struct Options {
    field: Option<String>,
    separator: Option<String>,
    #[serde(rename = "as")]
    names: Option<Fields>,
}

pub(super) fn add(with: Options, mut setup: Setup) -> Result<Added> {
    let field = super::field_or_first(with.field.as_deref(), &setup)?;
    ensure!(with.separator.as_deref() != Some(""), "the separator is empty");
    let split = Split { field, separator: with.separator };
    setup.emits(super::renamed(["word"].into(), with.names)?);
    Ok(setup.bolt(move || split.clone()))
}
