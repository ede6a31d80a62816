//! The options that say which windows a tuple of [`Values`] falls into.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use squall_dataplane::{Context, Result, Stream, anyhow, bail, ensure};

use crate::window::bolt::TimeOf;
use crate::window::shape::Kind;
use crate::{Fields, Value, Values, Window, format_time, parse_time};

/// `90s`, `1h 30m` or `100 tuples`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub enum Length {
    Time(Duration),
    Tuples(u64),
}

impl TryFrom<String> for Length {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let tuples = text.strip_suffix("tuples").or(text.strip_suffix("tuple"));
        let tuples = tuples.and_then(|count| count.trim().parse().ok()).map(Self::Tuples);
        let length = tuples.or(humantime::parse_duration(&text).ok().map(Self::Time));
        length
            .ok_or(format!("expected a length such as 500ms, 10s, 5m or 100 tuples, not `{text}`"))
    }
}

/// What a time that is a number counts since 1970.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    S,
    Ms,
    Us,
    Ns,
}

impl Unit {
    fn nanos(self) -> i128 {
        [1_000_000_000, 1_000_000, 1000, 1][self as usize]
    }
}

pub fn shape(size: Option<Length>, slide: Option<Length>, gap: Option<Length>) -> Result<Window> {
    use Length::*;
    let window = match (size, slide.or(size), gap) {
        (Some(Time(size)), Some(Time(slide)), None) => Window::sliding(size, slide),
        (Some(Tuples(size)), Some(Tuples(slide)), None) => Window::sliding_tuples(size, slide),
        (Some(_), _, None) => bail!("`size:` and `slide:` are both times, or both tuples"),
        (None, None, Some(Time(gap))) => Window::session(gap),
        _ => bail!("give `size:`, with `slide:` if windows overlap, or else a time as `gap:`"),
    };
    window.check().map(|()| window)
}

#[derive(Clone, Copy)]
pub struct Timing {
    pub window: Window,
    pub unit: Option<Unit>,
    pub lateness: Option<Length>,
}

impl Timing {
    /// Reads the time in an input's field, if one is named, and sees to its watermarks.
    pub fn time_of(
        self,
        name: Option<&str>,
        fields: &Fields,
        stream: &Stream<Values>,
    ) -> Result<Option<Arc<TimeOf<Values>>>> {
        let Some(name) = name else {
            ensure!(self.lateness.is_none(), "`lateness:` needs `time:`, the field with the time");
            return Ok(None);
        };
        ensure!(self.window.kind != Kind::Tuples, "windows of tuples go by no `time:`");
        let (index, name, unit) = (fields.index(name)?, name.to_owned(), self.unit);
        let time: Arc<TimeOf<Values>> = Arc::new(move |tuple| {
            millis(tuple.field(index)?, unit).with_context(|| format!("the field `{name}`"))
        });
        match (self.lateness, time.clone()) {
            (Some(Length::Time(lateness)), time) => {
                stream.event_time(lateness, move |tuple| time(tuple).ok());
            }
            (None, _) if stream.has_event_time() => {}
            _ => bail!("say how far out of order its input may be, as in `lateness: 5s`"),
        }
        Ok(Some(time))
    }

    /// Appends a window's start or end, in the form that the input's times have.
    pub fn push(self, bound: i64, row: &mut Values) {
        let nanos = i128::from(bound) * Unit::Ms.nanos();
        match self.unit.map(Unit::nanos) {
            _ if self.window.kind == Kind::Tuples => row.push(bound),
            None => row.push(&format_time(bound)),
            Some(unit) if nanos % unit == 0 => row.push(nanos / unit),
            Some(_) => row.push(bound as f64 / 1000.0),
        }
    }
}

fn millis(value: Value, unit: Option<Unit>) -> Result<i64> {
    let nanos = match (value.number(), unit.map(Unit::nanos)) {
        (Some(Value::Int(count)), Some(unit)) => count.saturating_mul(unit),
        // Rounded to microseconds, since a float of seconds since 1970 holds no more.
        (Some(Value::Float(count)), Some(unit)) => {
            ((count * (unit as f64 / 1000.0)).round() as i128).saturating_mul(1000)
        }
        (Some(_), _) => {
            bail!("{value} is a number; say what it counts with `unit:` s, ms, us or ns")
        }
        (None, _) => {
            return parse_time(value.as_str().ok_or_else(|| anyhow!("{value} is no time"))?);
        }
    };
    let millis = nanos.div_euclid(Unit::Ms.nanos()).try_into();
    millis.map_err(|_| anyhow!("the time {value} is out of range"))
}
