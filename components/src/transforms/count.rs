use std::time::Duration;

use foldhash::HashMap;
use serde::Deserialize;
use squall_dataplane::{
    Bolt, BoltNode, Emit, Finish, Input, KeyPart, KeyedState, Output, Partials, Result, State,
    Stream, Task, Topology, Tuple, ensure, keys,
};

use super::reminder::Reminder;
use crate::{Added, Fields, Inlet, Routing, Setup, Value, Values, ValuesRef};

/// Counts tuples by key. It emits each key's fields and count when the input ends, and at each tick
/// for the keys that were counted since the last.
///
/// The counts are kept in checkpoints.
#[derive(Clone)]
pub struct Count {
    by: Vec<usize>,
    is_running: bool,
    is_partial: bool,
    counts: KeyedState<Values, Tally>,
    /// The form in which `counts` has each key that is not a single text, by 128 bits of its
    /// canonical hash, so that keys which a grouping takes as equal are one.
    forms: HashMap<[u64; 2], Values>,
    reminder: Reminder,
    /// Totals that wait for room.
    leaving: Vec<Values>,
    key: Values,
    row: Values,
}

#[derive(Clone, Default, Tuple)]
struct Tally {
    count: u64,
    at_last_tick: u64,
}

impl Count {
    /// Counts by the fields at these indices. With several tasks, group the input by them too.
    pub fn by(fields: impl Into<Vec<usize>>) -> Self {
        let (counts, forms, reminder, leaving, key, row) = Default::default();
        Self {
            by: fields.into(),
            is_running: false,
            is_partial: false,
            counts,
            forms,
            reminder,
            leaving,
            key,
            row,
        }
    }

    /// Emits the new count for every tuple instead, anchored to it.
    pub fn running(self) -> Self {
        Self { is_running: true, ..self }
    }

    /// For several tasks whose input is not grouped by just the key's fields, in their order. Each
    /// keeps the counts that it has, so their number cannot change.
    pub fn partial(self) -> Self {
        Self { is_partial: true, ..self }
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
        let form = self.forms.entry(canonical(key)).or_insert_with(|| key.iter().collect());
        self.counts.of(&*form).add(count)
    }

    #[inline]
    fn add(&mut self, key: ValuesRef, count: u64, out: &mut Output<Values>) {
        let count = match key.text(0).filter(|_| self.by.len() == 1) {
            Some(text) => self.counts.of(text).add(count),
            None => self.add_other(key, count),
        };
        if self.is_running {
            emit_total(key, count, &mut self.row, out);
        }
    }
}

fn canonical(key: ValuesRef) -> [u64; 2] {
    [0, 1 << 32].map(|seed| key.chain(seed))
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
    for &index in by {
        row.push(match tuple.field(index)? {
            // Or chance would decide whether a key is shown as 1 or as 1.0.
            Value::Float(whole) if whole as i128 as f64 == whole => Value::Int(whole as i128),
            value => value,
        });
    }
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

#[inline]
fn emit_total(key: ValuesRef, count: u64, row: &mut Values, out: &mut Output<Values>) {
    row.clear();
    row.extend(key.iter().chain([count.into()]));
    out.emit(&*row);
}

fn total(mut key: Values, count: u64) -> Values {
    key.push(count);
    key
}

impl Bolt for Count {
    type In = Values;
    type Out = Values;

    const STATEFUL: bool = true;

    fn prepare(&mut self, task: &Task) -> Result {
        if !self.is_running && task.settings().get::<f64>(keys::TICK)?.is_none() {
            self.reminder = Reminder::new(task);
        }
        Ok(())
    }

    fn state(&mut self, state: &mut State) -> Result {
        if self.is_partial {
            let mut all = Vec::from_iter(self.counts.iter().map(|(key, it)| (key, it.clone())));
            state.value("partial counts", &mut all)?;
            all.retain(|_| state.is_restoring());
            all.into_iter().for_each(|(key, tally)| self.counts.insert(key, tally));
        } else {
            state.keyed("counts", &mut self.counts)?;
        }
        if state.is_restoring() {
            let keys = self.counts.iter().map(|entry| entry.0);
            let others = keys.filter(|key| self.by.len() != 1 || key.view().text(0).is_none());
            self.forms = others.map(|key| (canonical(key.view()), key)).collect();
        }
        Ok(())
    }

    fn wake(&mut self, out: &mut Output<Values>) -> Result {
        self.reminder.wake("give it `every:` or `running:`", out);
        Ok(())
    }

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
            self.counts.retain(|key, tally| {
                if let Some(count) = tally.news() {
                    emit_total(key, count, &mut self.row, out);
                }
                true
            });
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Output<Values>) -> Result<Finish> {
        if !self.is_running && self.leaving.is_empty() {
            self.leaving.extend(self.counts.drain().map(|(key, tally)| total(key, tally.count)));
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
    stateful: Option<bool>,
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
    let is_by_key = |input: &Inlet| match &input.link.routing {
        Routing::Fields(key) => key
            .iter()
            .map(|name| input.fields.index(name).ok())
            .eq(indices.iter().copied().map(Some)),
        _ => false,
    };
    let is_partial = !combines && setup.tasks() > 1 && !setup.inputs().iter().all(is_by_key);
    if let Some(is_stateful) = with.stateful {
        setup.set(squall_dataplane::keys::STATEFUL, is_stateful);
    }
    let count = Count { is_running: with.running, is_partial, ..Count::by(indices.clone()) };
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
