use std::cmp::Ordering;

use serde::Deserialize;
use squall_dataplane::{Bolt, Context, Input, Output, Result, ensure};

use super::number::{Number, number};
use super::select::Part;
use crate::{Added, Setup, Value, Values};

/// Passes on the tuples whose field meets every condition. A Rust job has `Stream::filter`.
#[derive(Clone)]
struct Filter {
    field: Part,
    conditions: Vec<Condition>,
}

#[derive(Clone)]
enum Condition {
    /// Whether it is to be among these texts, each with the number that it spells.
    Among(bool, Vec<(String, Option<Number>)>),
    Contains(Vec<String>),
    Compares(fn(Ordering) -> bool, Number),
}

impl Condition {
    fn holds(&self, value: Value) -> Result<bool> {
        Ok(match (self, value) {
            (Self::Among(wanted, all), _) => *wanted == all.iter().any(|it| equals(value, it)),
            (_, Value::Null) => false,
            (Self::Contains(parts), _) => {
                let text = value.text()?;
                parts.iter().any(|part| text.contains(part))
            }
            (Self::Compares(..), Value::Text(text)) if text.trim().is_empty() => false,
            (Self::Compares(is_met, limit), _) => {
                let number = number(value).with_context(|| format!("{value:?} is not a number"))?;
                is_met(number.cmp(limit))
            }
        })
    }
}

/// A text is compared as text, so that `007` is not `7`.
fn equals(value: Value, (text, spelled): &(String, Option<Number>)) -> bool {
    match value {
        Value::Text(own) | Value::BigInt(own) => own == text,
        Value::Bytes(own) => own == text.as_bytes(),
        Value::Bool(own) => text.eq_ignore_ascii_case(if own { "true" } else { "false" }),
        _ => spelled.is_some() && number(value) == *spelled,
    }
}

impl Bolt for Filter {
    type In = Values;
    type Out = Values;

    fn execute(&mut self, tuple: Input<Values>, out: &mut Output<Values>) -> Result {
        let value = self.field.of(*tuple)?;
        for condition in &self.conditions {
            if !condition.holds(value)? {
                return Ok(());
            }
        }
        out.emit(tuple);
        Ok(())
    }
}

#[derive(Deserialize)]
pub(super) struct Options {
    field: Option<String>,
    is: Option<Vec<String>>,
    is_not: Option<Vec<String>>,
    contains: Option<Vec<String>>,
    above: Option<String>,
    at_least: Option<String>,
    below: Option<String>,
    at_most: Option<String>,
}

pub(super) fn add(with: Options, mut setup: Setup) -> Result<Added> {
    let fields = setup.input_fields()?.clone();
    ensure!(
        with.field.is_some() || fields.len() == 1,
        "name a `field:` of [{}]",
        fields.join(", ")
    );
    let field = Part::named(with.field.as_ref().unwrap_or_else(|| &fields[0]), &fields)?;

    let spelled = |text: &str| number(Value::Text(text));
    let among = |wanted, texts: Vec<String>| {
        Condition::Among(wanted, texts.iter().map(|it| (it.clone(), spelled(it))).collect())
    };
    let mut conditions = Vec::from_iter(with.is.map(|texts| among(true, texts)));
    conditions.extend(with.is_not.map(|texts| among(false, texts)));
    conditions.extend(with.contains.map(Condition::Contains));
    for (is_met, limit) in [
        (Ordering::is_gt as fn(_) -> _, with.above),
        (Ordering::is_ge, with.at_least),
        (Ordering::is_lt, with.below),
        (Ordering::is_le, with.at_most),
    ] {
        let Some(limit) = limit else { continue };
        let limit = spelled(&limit).with_context(|| format!("`{limit}` is not a number"))?;
        conditions.push(Condition::Compares(is_met, limit));
    }
    ensure!(
        !conditions.is_empty(),
        "it needs `is`, `is_not`, `contains`, `above`, `at_least`, `below` or `at_most`"
    );

    let filter = Filter { field, conditions };
    setup.emits(fields);
    Ok(setup.bolt(move || filter.clone()))
}
