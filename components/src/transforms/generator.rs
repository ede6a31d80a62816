use std::marker::PhantomData;
use std::time::{Duration, Instant};

use serde::Deserialize;
use squall_dataplane::{Emit, Next, Result, Spout, SpoutOutput, State, Task, Tuple, ensure};

use crate::share::Share;
use crate::{Added, Fields, Setup, Value, Values};

/// How much lost time is made up for, so that a pause is not followed by a flood.
const CATCH_UP: Duration = Duration::from_millis(100);
/// The rates at which no wait is too long for a clock.
const RATES: std::ops::RangeFrom<f64> = 1e-6..;

/// Emits what a function makes of 0, 1, 2 and so on, each tracked and replayed until it is acked.
///
/// Its tasks share the numbers and the rate. A restarted task goes on from the last checkpoint, or
/// without one starts its numbers again.
pub struct Generator<T, F> {
    make: F,
    per_second: Option<f64>,
    count: Option<u64>,
    share: Share,
    /// A number, and when it is due.
    schedule: Option<(u64, Instant)>,
    /// Those before this number are due, so the clock is not read for them.
    due_before: u64,
    emits: PhantomData<fn() -> T>,
}

impl<T: Tuple, F: FnMut(u64) -> T> Generator<T, F> {
    /// An endless generator, as fast as the topology takes it.
    pub fn new(make: F) -> Self {
        Self::emitting(make)
    }
}

impl<T, F> Generator<T, F> {
    fn emitting(make: F) -> Self {
        let (per_second, count, schedule, emits) = Default::default();
        Self { make, per_second, count, share: Share::WHOLE, schedule, due_before: 0, emits }
    }

    /// Emits no more than this many tuples a second, over all tasks.
    pub fn rate(self, per_second: f64) -> Self {
        Self { per_second: Some(per_second), ..self }
    }

    /// Ends after this many tuples, over all tasks.
    pub fn count(self, count: u64) -> Self {
        Self { count: Some(count), ..self }
    }

    /// The time at which the next number is due, unless that has come.
    fn wait(&mut self, rate: f64, now: Instant) -> Option<Instant> {
        let Share { next, tasks, .. } = self.share;
        let (number, time) = *self.schedule.get_or_insert((next - next % tasks, now));
        let mut due = time + Duration::from_secs_f64((next - number) as f64 / rate);
        if now.saturating_duration_since(due) > CATCH_UP {
            due = now - CATCH_UP;
            self.schedule = Some((next, due));
        }
        let Some(late) = now.checked_duration_since(due) else { return Some(due) };
        self.due_before = next.saturating_add((late.as_secs_f64() * rate) as u64).saturating_add(1);
        None
    }
}

impl<T: Tuple, E: Emit<T>, F: FnMut(u64) -> E + Send + 'static> Spout for Generator<T, F> {
    type Out = T;
    type Id = ();

    fn open(&mut self, task: &Task) -> Result {
        self.share = Share::of(task);
        check(self.per_second)
    }

    fn state(&mut self, state: &mut State) -> Result {
        self.share.state(state)
    }

    #[inline]
    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        if self.count.is_some_and(|count| self.share.next >= count) {
            return Ok(Next::End);
        }
        let rate = self.per_second.filter(|_| self.share.next >= self.due_before);
        if let Some(due) = rate.and_then(|rate| self.wait(rate, out.now())) {
            return Ok(Next::At(due));
        }
        if let Some(number) = self.share.take() {
            out.emit((), (self.make)(number));
        }
        Ok(Next::More)
    }

    fn is_finite(&self) -> bool {
        self.count.is_some()
    }
}

fn check(rate: Option<f64>) -> Result {
    ensure!(rate.is_none_or(|it| RATES.contains(&it)), "the rate must be at least {}", RATES.start);
    Ok(())
}

#[derive(Deserialize)]
pub(super) struct Options {
    rate: Option<f64>,
    count: Option<u64>,
    values: Option<Vec<serde_json::Value>>,
    fields: Option<Fields>,
}

pub(super) fn add(with: Options, mut setup: Setup) -> Result<Added> {
    check(with.rate)?;
    let fields = with.fields.unwrap_or([if with.values.is_some() { "value" } else { "n" }].into());
    setup.emits(fields.clone());
    let (per_second, count) = (with.rate, with.count);
    let Some(values) = with.values else {
        ensure!(fields.len() == 1, "without `values:` it emits one field, the number");
        let numbers = || Generator::emitting(|n| [Value::from(n)]);
        return Ok(setup.spout(move || Generator { per_second, count, ..numbers() }));
    };
    ensure!(!values.is_empty(), "`values:` is empty");
    let row = |value: &serde_json::Value| {
        let items = value.as_array().filter(|_| fields.len() != 1);
        let items = items.map_or(std::slice::from_ref(value), Vec::as_slice);
        ensure!(items.len() == fields.len(), "{value} does not fit [{}]", fields.join(", "));
        let mut row = Values::new();
        items.iter().try_for_each(|item| row.push_serialized(item)).map(|()| row)
    };
    // Emitted by reference, for as long as the process lives.
    let rows: &[Values] = values.iter().map(row).collect::<Result<Vec<_>>>()?.leak();
    let cycle = move || Generator::emitting(move |n| &rows[(n % rows.len() as u64) as usize]);
    Ok(setup.spout(move || Generator { per_second, count, ..cycle() }))
}
