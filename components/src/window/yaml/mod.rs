//! `use: window` and `use: join`.

mod summary;
mod timing;

use std::sync::Arc;

use serde::Deserialize;
use squall_dataplane::{Context, Grouping, Result, bail, ensure};

use super::WindowBolt;
use super::bolt::{Fold, KeyOf, Reader};
use super::join::{self, Sides};
use super::open::Report;
use super::shape::LATE;
use crate::suggestion::unknown;
use crate::transforms::renamed;
use crate::{Added, Fields, Registry, Routing, Setup, Value, Values};
use summary::{Statistic, Summary, Top, Totals};
use timing::{Length, Timing, Unit};

pub(crate) fn register(registry: &mut Registry) {
    registry.bolt("window", add_window);
    registry.bolt("join", add_join);
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WindowOptions {
    size: Option<Length>,
    slide: Option<Length>,
    gap: Option<Length>,
    by: Fields,
    time: Option<String>,
    unit: Option<Unit>,
    lateness: Option<Length>,
    sum: Fields,
    min: Fields,
    max: Fields,
    mean: Fields,
    top: Option<Top>,
    #[serde(rename = "as")]
    names: Option<Fields>,
}

fn add_window(with: WindowOptions, mut setup: Setup) -> Result<Added> {
    let window = timing::shape(with.size, with.slide, with.gap)?;
    let timing = Timing { window, unit: with.unit, lateness: with.lateness };
    let fields = setup.input_fields()?.clone();
    let mut names = [&with.by[..], &["start", "end", "count"].map(String::from)].concat();
    let mut columns = Vec::new();
    for (statistic, label, of) in [
        (Statistic::Sum, "sum", &with.sum),
        (Statistic::Min, "min", &with.min),
        (Statistic::Max, "max", &with.max),
        (Statistic::Mean, "mean", &with.mean),
    ] {
        for name in of.iter() {
            columns.push((statistic, fields.index(name)?));
            names.push(format!("{label}_{name}"));
        }
    }
    let top = with.top.map(|top| fields.index(&top.by).map(|by| (by, top.limit))).transpose()?;
    names.extend(top.map(|_| "top".into()));
    let meaning = format!("{window} with [{}]", names.join(", "));
    setup.emits(renamed(names.into(), with.names)?);
    setup.emits_on(LATE[0], fields.clone());

    let summary = Arc::new(Summary { fields, columns, top });
    let mut reader = None;
    for input in 0..setup.inputs().len() {
        let summary = summary.clone();
        let fold: Box<Fold<Values, Totals>> = Box::new(move |all, tuple| summary.add(all, tuple));
        reader = Some(read(&mut setup, input, timing, (&with.by, with.time.as_deref()), fold)?);
    }
    let (reader, merging) = (reader.context("it has no input")?, summary.clone());
    let report: Arc<Report<Values, Totals, Values>> = Arc::new(move |key, span, totals, out| {
        let mut row = Values::from_iter(key.iter());
        [span.start, span.end].into_iter().for_each(|bound| timing.push(bound, &mut row));
        summary.push(&totals, &mut row);
        out.emit(row);
    });
    let merge = move |totals: &mut Totals, later: &Totals| merging.merge(totals, later);
    Ok(setup.bolt(WindowBolt::factory((window, meaning), Ok(()), reader, merge, report)))
}

#[derive(Deserialize)]
struct JoinOptions {
    left: String,
    #[serde(default, rename = "type")]
    kind: JoinKind,
    size: Option<Length>,
    slide: Option<Length>,
    gap: Option<Length>,
    by: Fields,
    right_by: Option<Fields>,
    time: Option<String>,
    right_time: Option<String>,
    unit: Option<Unit>,
    lateness: Option<Length>,
    #[serde(rename = "as")]
    names: Option<Fields>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum JoinKind {
    #[default]
    Inner,
    Left,
}

type Rows = Sides<Values, Values>;

fn add_join(with: JoinOptions, mut setup: Setup) -> Result<Added> {
    let window = timing::shape(with.size, with.slide, with.gap)?;
    let timing = Timing { window, unit: with.unit, lateness: with.lateness };
    let inputs = setup.inputs().to_vec();
    ensure!(inputs.len() == 2, "a join has two inputs, not {}", inputs.len());
    let Some(left) = inputs.iter().position(|input| input.link.from == with.left) else {
        bail!(unknown("input", &with.left, inputs.iter().map(|input| &input.link.from)));
    };
    let (right, right_by) = (1 - left, with.right_by.as_ref().unwrap_or(&with.by));
    ensure!(right_by.len() == with.by.len(), "`by:` and `right_by:` differ in length");
    ensure!(with.time.is_some() || with.right_time.is_none(), "`right_time:` needs `time:` too");

    let mut names = Vec::from(["start", "end"].map(String::from));
    for (side, (input, label)) in [(left, "left"), (right, "right")].into_iter().enumerate() {
        for name in inputs[input].fields.iter() {
            names.push(if names.contains(name) { format!("{label}_{name}") } else { name.clone() });
        }
        setup.emits_on(LATE[side], inputs[input].fields.clone());
    }
    let meaning = format!("{window} by [{}] with [{}]", with.by.join(", "), names.join(", "));
    setup.emits(renamed(names.into(), with.names.clone())?);

    let keep = |side: fn(&mut Rows) -> &mut Vec<Values>| -> Box<Fold<Values, Rows>> {
        Box::new(move |rows, tuple| {
            side(rows).push(tuple.iter().collect());
            Ok(())
        })
    };
    let (time, right_time) = (with.time.as_deref(), with.right_time.as_deref());
    let lefts = read(&mut setup, left, timing, (&with.by, time), keep(|it| &mut it.0))?;
    let rights =
        read(&mut setup, right, timing, (right_by, right_time.or(time)), keep(|it| &mut it.1));
    let rights = Arc::new(Reader { side: 1, ..rights? });

    let (kind, nulls) =
        (with.kind, Values::from_iter(inputs[right].fields.iter().map(|_| Value::Null)));
    let report: Arc<Report<Values, Rows, Values>> = Arc::new(move |_, span, rows, out| {
        let (mut bounds, mut row) = (Values::new(), Values::new());
        [span.start, span.end].into_iter().for_each(|bound| timing.push(bound, &mut bounds));
        for (left, right) in
            join::pairs(&rows).filter(|it| it.1.is_some() || kind == JoinKind::Left)
        {
            row.clear();
            row.extend(
                [&bounds, left, right.unwrap_or(&nulls)]
                    .into_iter()
                    .flat_map(|it| it.view().iter()),
            );
            out.emit(&row);
        }
    });
    let factory = WindowBolt::factory((window, meaning), Ok(()), lefts, join::merge, report);
    Ok(setup.bolt_on(factory, move |bolt, input, tuple, out| match input == left {
        true => squall_dataplane::Bolt::execute(bolt, tuple, out),
        false => bolt.read(&rights, tuple, out),
    }))
}

/// Reads one input, which it groups by the key: no other grouping would give whole windows.
fn read<A>(
    setup: &mut Setup,
    input: usize,
    timing: Timing,
    (by, time): (&Fields, Option<&str>),
    fold: Box<Fold<Values, A>>,
) -> Result<Reader<Values, Values, A>> {
    let (inlet, (stream, grouping)) = (&setup.inputs[input], &mut setup.wires[input]);
    let source = || format!("its input from `{}`", inlet.link.from);
    ensure!(!matches!(grouping, Grouping::Direct), "{} cannot be DIRECT", source());
    *grouping = Routing::Fields(by.clone()).grouping(&inlet.fields).with_context(source)?;
    let indices = by.iter().map(|name| inlet.fields.index(name)).collect::<Result<Vec<_>>>()?;
    let key: Arc<KeyOf<Values, Values>> = Arc::new(move |tuple, room| {
        let key = room.get_or_insert_default();
        key.clear();
        key.extend(indices.iter().map(|&index| tuple.get(index).map(canonical)));
        key.view()
    });
    let time = timing.time_of(time, &inlet.fields, stream).with_context(source)?;
    Ok(Reader { key, time, fold, side: 0 })
}

/// State compares keys by their bytes, and to a grouping `1.0` is `1`.
fn canonical(value: Value) -> Value {
    match value {
        Value::Float(whole) if whole as i128 as f64 == whole => Value::Int(whole as i128),
        other => other,
    }
}
