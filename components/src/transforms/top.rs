use serde::Deserialize;
use squall_dataplane::{Bolt, Context, Finish, Input, Output, Result, State, Task, ensure};

use super::number::{Number, number};
use super::reminder::Reminder;
use crate::{Added, Setup, Values};

/// When the input ends, emits its tuples by a number in them, largest first. Ties go by the other
/// fields. Until then the ranking is kept in checkpoints.
#[derive(Clone)]
pub struct Top {
    by: usize,
    limit: usize,
    ranked: Vec<(Number, Values)>,
    leaving: Vec<Values>,
    reminder: Reminder,
}

impl Top {
    /// Ranks by the field at this index.
    pub fn by(field: usize) -> Self {
        let (ranked, leaving, reminder) = Default::default();
        Self { by: field, limit: usize::MAX, ranked, leaving, reminder }
    }

    /// Keeps only so many.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Most comparisons are settled by a tuple's `lead`, without a trip to its own memory.
    fn sort(&mut self) {
        let entries = std::mem::take(&mut self.ranked).into_iter();
        let mut entries = Vec::from_iter(entries.map(|it| (lead(&it.1, self.by), it)));
        entries.sort_by(|(x, (m, a)), (y, (n, b))| {
            let in_full = || tie_breakers(a, self.by).cmp(tie_breakers(b, self.by));
            n.cmp(m).then(x.cmp(y)).then_with(in_full)
        });
        self.ranked = entries.into_iter().take(self.limit).map(|entry| entry.1).collect();
    }
}

fn tie_breakers(tuple: &Values, by: usize) -> impl Iterator<Item = Result<&str, Option<Number>>> {
    let others = tuple.view().iter().enumerate().filter(move |(index, _)| *index != by);
    others.map(|(_, value)| value.as_str().ok_or_else(|| number(value)))
}

/// The start of the first tie breaker. Where two of these differ, they sort as the whole ones do.
fn lead(tuple: &Values, by: usize) -> u128 {
    const AFTER_TEXTS: u128 = 0xff << 120;
    match tie_breakers(tuple, by).next() {
        None => 0,
        Some(Ok(text)) => {
            let mut bytes = [0; 16];
            bytes.iter_mut().zip(text.bytes()).for_each(|(place, byte)| *place = byte);
            u128::from_be_bytes(bytes)
        }
        Some(Err(None)) => AFTER_TEXTS,
        Some(Err(Some((float, _)))) => AFTER_TEXTS + u128::from(float.abs_diff(i64::MIN)),
    }
}

impl Bolt for Top {
    type In = Values;
    type Out = Values;

    const STATEFUL: bool = true;

    fn prepare(&mut self, task: &Task) -> Result {
        self.reminder = Reminder::new(task);
        Ok(())
    }

    fn state(&mut self, state: &mut State) -> Result {
        state.value("ranking", &mut self.ranked)
    }

    fn wake(&mut self, out: &mut Output<Values>) -> Result {
        self.reminder.wake("rank within windows", out);
        Ok(())
    }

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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Value;

    fn tuple() -> impl Strategy<Value = Values> {
        let row = |other: Value| Values::from([1.into(), other]);
        prop_oneof![
            "(a{14})?[\\x00a\\u{10ffff}]{0,4}".prop_map(move |text| row(Value::Text(&text))),
            any::<i64>().prop_map(move |integer| row(integer.into())),
            prop::num::f64::ANY.prop_map(move |float| row(float.into())),
            Just(row(Value::Null)),
            Just(Values::from([1])),
        ]
    }

    proptest! {
        #[test]
        fn leads_never_contradict_the_whole_fields(a in tuple(), b in tuple()) {
            let in_full = tie_breakers(&a, 0).cmp(tie_breakers(&b, 0));
            prop_assert_eq!(lead(&a, 0).cmp(&lead(&b, 0)).then(in_full), in_full);
        }
    }
}
