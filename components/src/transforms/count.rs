use std::collections::hash_map::Entry;
use std::time::Duration;

use foldhash::HashMap;
use serde::Deserialize;
use squall_dataplane::{Bolt, Finish, Input, KeyPart, Output, Result, ensure, keys};

use crate::{Added, Fields, Routing, Setup, Value, Values, ValuesRef};

/// Counts tuples by key. It emits each key's fields and count when the input ends, and at each tick
/// for the keys that were counted since the last.
///
/// The counts are in memory: a replayed tuple is counted again, and a restarted task starts from 0.
#[derive(Clone)]
pub struct Count {
    by: Vec<usize>,
    is_running: bool,
    /// The usual key, a single text.
    texts: HashMap<Box<str>, Tally>,
    /// By 128 bits of their canonical hash, so that keys which a grouping takes as equal are one.
    others: HashMap<[u64; 2], (Values, Tally)>,
    /// Totals that wait for room.
    leaving: Vec<Values>,
    row: Values,
}

#[derive(Clone, Default)]
struct Tally {
    count: u64,
    at_last_tick: u64,
}

impl Count {
    /// Counts by the fields at these indices. With several tasks, group the input by them too.
    pub fn by(fields: impl Into<Vec<usize>>) -> Self {
        let (texts, others, leaving, row) = Default::default();
        Self { by: fields.into(), is_running: false, texts, others, leaving, row }
    }

    /// Emits the new count for every tuple instead, anchored to it.
    pub fn running(self) -> Self {
        Self { is_running: true, ..self }
    }

    #[inline]
    fn add_text(&mut self, text: &str) -> u64 {
        match self.texts.get_mut(text) {
            Some(tally) => tally.add(),
            None => self.texts.entry(text.into()).or_default().add(),
        }
    }

    fn add_other(&mut self, tuple: ValuesRef) -> Result<u64> {
        self.key_to_row(tuple)?;
        Ok(match self.others.entry([0, 1 << 32].map(|seed| self.row.view().chain(seed))) {
            Entry::Occupied(entry) => entry.into_mut().1.add(),
            Entry::Vacant(entry) => entry.insert((self.row.clone(), Tally::default())).1.add(),
        })
    }

    fn key_to_row(&mut self, tuple: ValuesRef) -> Result {
        self.row.clear();
        self.by.iter().try_for_each(|&index| tuple.field(index).map(|value| self.row.push(value)))
    }
}

impl Tally {
    fn add(&mut self) -> u64 {
        self.count += 1;
        self.count
    }

    fn news(&mut self) -> Option<u64> {
        (std::mem::replace(&mut self.at_last_tick, self.count) != self.count).then_some(self.count)
    }
}

fn total(mut key: Values, count: u64) -> Values {
    key.push(count);
    key
}

impl Bolt for Count {
    type In = Values;
    type Out = Values;

    #[inline]
    fn execute(&mut self, tuple: Input<Values>, out: &mut Output<Values>) -> Result {
        let text = if let [only] = self.by[..] { tuple.text(only) } else { None };
        let count = match text {
            Some(text) => self.add_text(text),
            None => self.add_other(*tuple)?,
        };
        if self.is_running {
            self.key_to_row(*tuple)?;
            self.row.push(count);
            out.emit(&self.row);
        }
        Ok(())
    }

    fn tick(&mut self, out: &mut Output<Values>) -> Result {
        if !self.is_running {
            for (text, tally) in &mut self.texts {
                tally.news().into_iter().for_each(|n| out.emit([Value::Text(text), n.into()]));
            }
            for (key, tally) in self.others.values_mut() {
                tally.news().into_iter().for_each(|n| out.emit(total(key.clone(), n)));
            }
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Output<Values>) -> Result<Finish> {
        if !self.is_running && self.leaving.is_empty() {
            let texts = self.texts.drain().map(|(text, tally)| (Values::from([&*text]), tally));
            let all = texts.chain(self.others.drain().map(|entry| entry.1));
            self.leaving.extend(all.map(|(key, tally)| total(key, tally.count)));
        }
        Ok(super::emit_while_room(&mut self.leaving, out))
    }
}

#[derive(Deserialize)]
pub(super) struct Options {
    by: Option<Fields>,
    #[serde(rename = "as")]
    names: Option<Fields>,
    every: Option<f64>,
    #[serde(default)]
    running: bool,
    #[serde(default)]
    partial: bool,
}

pub(super) fn add(with: Options, mut setup: Setup) -> Result<Added> {
    let (by, indices): (Fields, Vec<_>) = match with.by {
        Some(by) => {
            let fields = setup.input_fields()?;
            (by.clone(), by.iter().map(|name| fields.index(name)).collect::<Result<_>>()?)
        }
        None => (setup.inputs()[0].fields.iter().take(1).collect(), vec![0]),
    };
    let keeps_keys_together = setup.inputs().iter().all(|input| match &input.link.routing {
        Routing::Fields(key) => {
            key.iter().all(|name| input.fields.index(name).is_ok_and(|it| indices.contains(&it)))
        }
        routing => matches!(routing, Routing::Global | Routing::Direct),
    });
    ensure!(
        setup.tasks() == 1 || keeps_keys_together || with.partial,
        "each of its tasks would count a part of a key; give its input the grouping \
         {{type: FIELDS, args: [{}]}}",
        by.join(", ")
    );
    if let Some(seconds) = with.every {
        ensure!(!with.running, "give `every:` or `running:`, not both");
        ensure!(Duration::try_from_secs_f64(seconds).is_ok(), "`every:` is a number of seconds");
        setup.set(keys::TICK, seconds);
    }
    let count = Count { is_running: with.running, ..Count::by(indices) };
    let names = super::renamed(by, with.names)?;
    setup.emits(names.iter().map(String::as_str).chain(["count"]).collect::<Fields>());
    Ok(setup.bolt(move || count.clone()))
}
