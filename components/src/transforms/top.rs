use serde::Deserialize;
use squall_dataplane::{Bolt, Context, Finish, Input, Output, Result, ensure};

use crate::{Added, Setup, Value, Values};

/// When the input ends, emits its tuples by a number in them, largest first. Ties go by the other
/// fields. The tuples are in memory until then, so a restarted task has lost them.
#[derive(Clone)]
pub struct Top {
    by: usize,
    limit: usize,
    ranked: Vec<(Number, Values)>,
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
            let [a, b] = [a, b].map(|tuple| tuple.view().iter().map(tie_breaker));
            n.cmp(m).then_with(|| a.cmp(b))
        });
        self.ranked.truncate(self.limit);
    }
}

/// A float's bits, turned to sort as it does, and then the integer, which may have more digits.
type Number = (i64, i128);

fn number(value: Value) -> Option<Number> {
    let (float, integer) = match value.number()? {
        Value::Int(integer) => (integer as f64, integer),
        Value::Float(float) => (float + 0.0, float as i128),
        _ => return None,
    };
    let bits = float.to_bits() as i64;
    Some((if bits < 0 { bits ^ i64::MAX } else { bits }, integer))
}

fn tie_breaker(value: Value<'_>) -> Result<&str, Option<Number>> {
    value.as_str().ok_or_else(|| number(value))
}

impl Bolt for Top {
    type In = Values;
    type Out = Values;

    fn execute(&mut self, tuple: Input<Values>, _: &mut Output<Values>) -> Result {
        let value = tuple.field(self.by)?;
        let rank =
            number(value).with_context(|| format!("cannot rank by {value:?}, not a number"))?;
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
