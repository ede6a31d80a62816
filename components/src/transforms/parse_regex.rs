use regex::{CaptureLocations, Regex};
use serde::Deserialize;
use squall_dataplane::{Bolt, Input, Output, Result, ensure};

use crate::{Added, Fields, Setup, Values};

/// Emits the named groups of a regular expression's first match in a field.
#[derive(Clone)]
struct ParseRegex {
    field: usize,
    pattern: Regex,
    groups: Vec<usize>,
    skips_others: bool,
    kept: Vec<usize>,
    found: CaptureLocations,
    row: Values,
}

impl Bolt for ParseRegex {
    type In = Values;
    type Out = Values;

    fn execute(&mut self, tuple: Input<Values>, out: &mut Output<Values>) -> Result {
        let text = tuple.field(self.field)?.text()?;
        if self.pattern.captures_read(&mut self.found, text).is_none() {
            ensure!(
                self.skips_others || text.trim().is_empty(),
                "the pattern does not match `{text:.200}`; `skip_others: true` passes over such"
            );
            return Ok(());
        }
        self.row.clear();
        let group = |&group| self.found.get(group).map(|(start, end)| &text[start..end]);
        self.row.extend(self.groups.iter().map(group));
        for &index in &self.kept {
            self.row.push(tuple.field(index)?);
        }
        out.emit(&self.row);
        Ok(())
    }
}

#[derive(Deserialize)]
pub(super) struct Options {
    pattern: String,
    field: Option<String>,
    #[serde(default)]
    skip_others: bool,
    #[serde(default)]
    keep: Fields,
}

pub(super) fn add(with: Options, mut setup: Setup) -> Result<Added> {
    let pattern = Regex::new(&with.pattern)?;
    let named = pattern.capture_names().enumerate().filter_map(|(at, name)| Some((at, name?)));
    let (groups, names): (Vec<_>, Vec<_>) = named.unzip();
    ensure!(!names.is_empty(), r"its pattern names no field; write a group as (?<status>\d+)");
    let kept = with.keep.iter().map(|name| setup.input_fields()?.index(name));
    let parse = ParseRegex {
        field: super::field_or_first(with.field.as_deref(), &setup)?,
        pattern: pattern.clone(),
        groups,
        skips_others: with.skip_others,
        kept: kept.collect::<Result<_>>()?,
        found: pattern.capture_locations(),
        row: Values::new(),
    };
    setup.emits(names.into_iter().chain(with.keep.iter().map(String::as_str)).collect::<Fields>());
    Ok(setup.bolt(move || parse.clone()))
}
