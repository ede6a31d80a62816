use std::cmp::Ordering;

use serde::Deserialize;
use squall_dataplane::{Bolt, Finish, Input, Output, Result, bail, ensure};

use crate::{Added, Setup, Value, Values};

/// When the input ends, emits its tuples by a number in them, largest first. Ties go by the other
/// fields. The tuples are in memory until then, so a restarted task has lost them.
#[derive(Clone)]
pub struct Top {
    by: usize,
    limit: usize,
    ranked: Vec<(f64, Values)>,
    leaving: Vec<Values>,
}

impl Top {
    /// Ranks by the field at this index.
    pub fn by(field: usize) -> Self {
        Self { by: field, limit: usize::MAX, ranked: Vec::new(), leaving: Vec::new() }
    }

    /// Keeps only so many.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    fn sort(&mut self) {
        self.ranked.sort_by(|(m, a), (n, b)| {
            let (a, b) = (a.view(), b.view());
            // Large integers can differ where their floats do not.
            let exactly = b.get(self.by).zip(a.get(self.by)).into_iter();
            let rest = || exactly.chain(a.iter().zip(b.iter())).map(compare).find(|it| it.is_ne());
            n.total_cmp(m).then_with(|| rest().unwrap_or(Ordering::Equal))
        });
        self.ranked.truncate(self.limit);
    }
}

fn compare(pair: (Value, Value)) -> Ordering {
    let order = |value| match value {
        Value::Int(integer) => (0, integer, ""),
        Value::Text(text) => (1, 0, text),
        _ => (2, 0, ""),
    };
    order(pair.0).cmp(&order(pair.1))
}

impl Bolt for Top {
    type In = Values;
    type Out = Values;

    fn execute(&mut self, tuple: Input<Values>, _: &mut Output<Values>) -> Result {
        let value = tuple.field(self.by)?;
        let rank = match value {
            Value::Int(integer) => Some(integer as f64),
            Value::Float(float) => Some(float),
            // CSV has nothing but text.
            Value::Text(text) | Value::BigInt(text) => text.trim().parse().ok(),
            _ => None,
        };
        let Some(rank) = rank.filter(|it| !it.is_nan()) else {
            bail!("expected a number to rank by, not {value:?}");
        };
        self.ranked.push((rank, tuple.owned()));
        if self.ranked.len() / 2 > self.limit.max(64) {
            self.sort();
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Output<Values>) -> Result<Finish> {
        self.sort();
        self.leaving.extend(self.ranked.drain(..).rev().map(|entry| entry.1));
        Ok(super::emit_while_room(&mut self.leaving, out))
    }
}

#[derive(Deserialize)]
pub(super) struct Options {
    by: String,
    limit: Option<usize>,
}

pub(super) fn add(with: Options, mut setup: Setup) -> Result<Added> {
    ensure!(setup.tasks() == 1, "one task must see every tuple; remove its `parallelism:`");
    let fields = setup.input_fields()?.clone();
    let top = Top::by(fields.index(&with.by)?).limit(with.limit.unwrap_or(usize::MAX));
    setup.emits(fields);
    Ok(setup.bolt(move || top.clone()))
}
