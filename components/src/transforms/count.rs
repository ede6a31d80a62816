use std::collections::hash_map::Entry;
use std::time::Duration;

use foldhash::HashMap;
use serde::Deserialize;
use squall_dataplane::{
    Bolt, BoltNode, Emit, Finish, Input, KeyPart, Output, Partials, Result, Stream, Topology,
    ensure, keys,
};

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
    key: Values,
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
        let (texts, others, leaving, key, row) = Default::default();
        Self { by: fields.into(), is_running: false, texts, others, leaving, key, row }
    }

    /// Emits the new count for every tuple instead, anchored to it.
    pub fn running(self) -> Self {
        Self { is_running: true, ..self }
    }

    /// Adds a bolt that counts `stream`. Senders count first, which is several times as fast as a
    /// fields grouping. A [running](Self::running) count then emits once for each of their parts.
    pub fn combined(
        self,
        topology: &mut Topology,
        name: &str,
        stream: &Stream<Values>,
    ) -> BoltNode<Self> {
        let by = self.by.clone();
        combine(topology.bolt(name, move || self.clone()), stream, by)
    }

    /// Adds to the count of a key that is not a single text.
    fn add_other(&mut self, key: ValuesRef, count: u64) -> u64 {
        match self.others.entry([0, 1 << 32].map(|seed| key.chain(seed))) {
            Entry::Occupied(entry) => entry.into_mut().1.add(count),
            Entry::Vacant(entry) => {
                entry.insert((key.iter().collect(), Tally::default())).1.add(count)
            }
        }
    }

    #[inline]
    fn add(&mut self, key: ValuesRef, count: u64, out: &mut Output<Values>) {
        let count = match key.text(0).filter(|_| self.by.len() == 1) {
            Some(text) => match self.texts.get_mut(text) {
                Some(tally) => tally.add(count),
                None => self.texts.entry(text.into()).or_default().add(count),
            },
            None => self.add_other(key, count),
        };
        if self.is_running {
            self.row.clear();
            self.row.extend(key.iter().chain([count.into()]));
            out.emit(&self.row);
        }
    }
}

fn combine(node: BoltNode<Count>, stream: &Stream<Values>, by: Vec<usize>) -> BoltNode<Count> {
    let merge = |counter: &mut Count, part: Input<(Values, u64)>, out: &mut Output<Values>| {
        counter.add(part.0, part.1, out);
        Ok(())
    };
    let mut row = Values::new();
    let fold = move |tuple: ValuesRef, counts: &mut Partials<Values, u64>| {
        match only_text(tuple, &by) {
            Some(text) => *counts.of(text) += 1,
            None => count_other(tuple, &by, &mut row, counts)?,
        }
        Ok(())
    };
    node.on(merge).combine(stream, fold).on(Count::execute)
}

#[inline(never)]
fn count_other(
    tuple: ValuesRef,
    by: &[usize],
    row: &mut Values,
    counts: &mut Partials<Values, u64>,
) -> Result {
    *counts.of(key_of(tuple, by, row)?) += 1;
    Ok(())
}

#[inline(always)]
fn only_text<'a>(tuple: ValuesRef<'a>, by: &[usize]) -> Option<&'a str> {
    if let &[only] = by { tuple.text(only) } else { None }
}

fn key_of<'a>(tuple: ValuesRef, by: &[usize], row: &'a mut Values) -> Result<ValuesRef<'a>> {
    row.clear();
    by.iter().try_for_each(|&index| tuple.field(index).map(|value| row.push(value)))?;
    Ok(row.view())
}

impl Tally {
    fn add(&mut self, count: u64) -> u64 {
        self.count += count;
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
        match only_text(*tuple, &self.by) {
            Some(text) => self.add(Emit::<Values>::as_view(text), 1, out),
            None => {
                let mut row = std::mem::take(&mut self.key);
                self.add(key_of(*tuple, &self.by, &mut row)?, 1, out);
                self.key = row;
            }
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
    }
    // Without `every:`, a tick that is set for the whole topology must not bring interim totals.
    setup.set(keys::TICK, with.every);
    // One task, or one for each key, gets the same totals whichever way their tuples took.
    let is_whole = |routing: &Routing| match routing {
        Routing::Direct | Routing::All => false,
        routing => {
            setup.tasks() == 1 || keeps_keys_together && matches!(routing, Routing::Fields(_))
        }
    };
    let combines = !with.running && setup.inputs().iter().all(|it| is_whole(&it.link.routing));
    let count = Count { is_running: with.running, ..Count::by(indices.clone()) };
    let names = super::renamed(by, with.names)?;
    setup.emits(names.iter().map(String::as_str).chain(["count"]).collect::<Fields>());
    Ok(setup.wire(
        move || count.clone(),
        |node, _, stream, grouping| match combines {
            true => combine(node, stream, indices.clone()),
            false => node.input(stream, grouping),
        },
    ))
}
