//! The aggregates that `window` computes.

use serde::Deserialize;
use smallvec::SmallVec;
use squall_dataplane::{Result, Tuple, bail};

use crate::window::typed::{Ranking, rank};
use crate::{Fields, Value, Values, ValuesRef};

#[derive(Clone, Copy, PartialEq)]
pub enum Statistic {
    Sum,
    Min,
    Max,
    Mean,
}

#[derive(Deserialize)]
pub struct Top {
    pub by: String,
    pub limit: usize,
}

/// What to compute, and of which fields.
pub struct Summary {
    pub fields: Fields,
    pub columns: Vec<(Statistic, usize)>,
    /// The field to rank by, and the limit.
    pub top: Option<(usize, usize)>,
}

#[derive(Clone, Default, Tuple)]
pub struct Totals {
    count: u64,
    columns: Vec<Figure>,
    top: Ranking<Values>,
}

/// A column's number so far, and of how many values it is.
type Figure = Option<(Number, u64)>;

/// Sums of integers stay exact.
#[derive(Clone, Copy, Tuple)]
pub enum Number {
    Int(i128),
    Float(f64),
}

impl Summary {
    pub fn add(&self, totals: &mut Totals, tuple: ValuesRef) -> Result {
        let figure = |it: &(Statistic, usize)| Ok(self.number(tuple, it.1)?.map(|it| (it, 1)));
        let figures = self.columns.iter().map(figure).collect::<Result<SmallVec<[Figure; 8]>>>()?;
        if let Some((by, limit)) = self.top
            && let Some(score) = self.number(tuple, by)?
        {
            rank(&mut totals.top, limit, score.float(), tuple);
        }
        self.add_figures(totals, 1, &figures);
        Ok(())
    }

    pub fn merge(&self, totals: &mut Totals, later: &Totals) {
        self.add_figures(totals, later.count, &later.columns);
        for ((score, tuple), (_, limit)) in later.top.iter().zip(self.top.iter().cycle()) {
            rank(&mut totals.top, *limit, *score, tuple.view());
        }
    }

    /// Appends the count, each column, and the top if it is wanted.
    pub fn push(&self, totals: &Totals, row: &mut Values) {
        row.push(totals.count);
        for (figure, (statistic, _)) in totals.columns.iter().zip(&self.columns) {
            row.push(figure.map(|(number, count)| match (statistic, number) {
                (Statistic::Mean, _) => Value::Float(number.float() / count as f64),
                (_, Number::Int(integer)) => Value::Int(integer),
                (_, Number::Float(float)) => Value::Float(float),
            }));
        }
        if self.top.is_some() {
            row.push_list(|list| {
                for (_, tuple) in &totals.top {
                    let entries = self.fields.iter().zip(tuple.view().iter());
                    list.push_map(|map| map.extend(entries.flat_map(|it| [it.0.into(), it.1])));
                }
            });
        }
    }

    fn add_figures(&self, totals: &mut Totals, count: u64, figures: &[Figure]) {
        totals.count += count;
        totals.columns.resize(figures.len(), None);
        for ((own, more), column) in totals.columns.iter_mut().zip(figures).zip(&self.columns) {
            let both = own.zip(*more).map(|((a, m), (b, n))| (a.with(b, column.0), m + n));
            *own = both.or(*own).or(*more);
        }
    }

    /// As in SQL, a missing value is left out.
    fn number(&self, tuple: ValuesRef, index: usize) -> Result<Option<Number>> {
        let value = tuple.field(index)?;
        Ok(match (value.number(), value) {
            (Some(Value::Int(integer)), _) => Some(Number::Int(integer)),
            (Some(Value::Float(float)), _) => Some(Number::Float(float)),
            (_, Value::Null) => None,
            (_, Value::Text(text)) if text.trim().is_empty() => None,
            _ => bail!("the field `{}` is {value:?}, not a number", self.fields[index]),
        })
    }
}

impl Number {
    fn float(self) -> f64 {
        match self {
            Self::Int(integer) => integer as f64,
            Self::Float(float) => float,
        }
    }

    fn with(self, other: Self, statistic: Statistic) -> Self {
        let (is_less, exact_sum) = match (self, other) {
            (Self::Int(a), Self::Int(b)) => (a < b, a.checked_add(b)),
            _ => (self.float() < other.float(), None),
        };
        match statistic {
            Statistic::Sum | Statistic::Mean => {
                exact_sum.map_or(Self::Float(self.float() + other.float()), Self::Int)
            }
            _ if is_less == (statistic == Statistic::Min) => self,
            _ => other,
        }
    }
}
