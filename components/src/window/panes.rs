//! One key's open windows, as the aggregates of the pieces that they share.
//!
//! A tuple is folded into one pane, however many windows overlap there. Nor does a window cost a
//! merge for each of its panes: those that are complete are turned, once, into the aggregates of
//! their suffixes, and the ones since then are merged into a running `rest`.
//!
//! ```text
//! | a+b+c | b+c | c |  d  |  e  |  f  |        the window b to e is (b+c) + rest
//!                   ^turned     ^closed        rest = d+e
//! ```

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

use squall_dataplane::{Result, Tuple};

use super::Aggregate;

pub(super) type Merge<A> = dyn Fn(&mut A, &A) + Send + Sync;

#[derive(Clone, Tuple)]
pub(super) struct Panes<A> {
    /// By its start, each pane with the position of its latest tuple. A session is one pane.
    panes: BTreeMap<i64, (i64, A)>,
    turned: i64,
    closed: i64,
    rest: Option<A>,
    /// How many tuples the key has had, if windows go by that.
    pub tuples: i64,
}

impl<A> Default for Panes<A> {
    fn default() -> Self {
        Self { panes: BTreeMap::new(), turned: i64::MIN, closed: i64::MIN, rest: None, tuples: 0 }
    }
}

impl<A: Aggregate> Panes<A> {
    /// Folds a tuple into the pane that starts here. Returns whether that is new.
    #[inline]
    pub fn add(
        &mut self,
        start: i64,
        at: i64,
        fold: impl FnOnce(&mut A) -> Result,
    ) -> Result<bool> {
        match self.panes.entry(start) {
            Entry::Occupied(pane) => {
                let (latest, aggregate) = pane.into_mut();
                fold(aggregate)?;
                *latest = at.max(*latest);
                Ok(false)
            }
            Entry::Vacant(place) => {
                let mut aggregate = A::default();
                fold(&mut aggregate)?;
                place.insert((at, aggregate));
                Ok(true)
            }
        }
    }

    /// Folds a tuple into its session, which it may join to the next. Returns whether it began one.
    pub fn add_to_session(
        &mut self,
        (time, gap): (i64, i64),
        fold: impl FnOnce(&mut A) -> Result,
        merge: &Merge<A>,
    ) -> Result<bool> {
        let before = self.panes.range(..=time).next_back();
        let start = before.filter(|(_, pane)| time < pane.0 + gap).map_or(time, |it| *it.0);
        let is_new = self.add(start, time, fold)?;
        let next = self.panes.range(time + 1..time + gap).next().map(|it| *it.0);
        if let Some((latest, later)) = next.and_then(|next| self.panes.remove(&next)) {
            self.add(start, latest, |aggregate| {
                merge(aggregate, &later);
                Ok(())
            })?;
        }
        Ok(is_new)
    }

    /// The positions of the first pane's start and of its latest tuple.
    pub fn first(&self) -> Option<(i64, i64)> {
        self.panes.first_key_value().map(|(start, pane)| (*start, pane.0))
    }

    /// Takes out the first pane's aggregate.
    pub fn take_first(&mut self) -> Option<A> {
        self.panes.pop_first().map(|(_, pane)| pane.1)
    }

    /// The aggregate of a window, which ends later than any before. Forgets the panes before `next`,
    /// where the next window starts.
    pub fn close(&mut self, window: Range<i64>, next: i64, merge: &Merge<A>) -> Option<A> {
        if next == window.end {
            return self.take_first();
        }
        if window.start >= self.turned {
            let mut later = None;
            for (_, (_, aggregate)) in self.panes.range_mut(window.clone()).rev() {
                later.into_iter().for_each(|later| merge(aggregate, later));
                later = Some(&*aggregate);
            }
            (self.turned, self.closed, self.rest) = (window.end, window.end, None);
        }
        for (_, (_, aggregate)) in self.panes.range(self.closed..window.end) {
            extend(&mut self.rest, aggregate, merge);
        }
        self.closed = window.end;

        let mut whole = self.panes.range(window.start..self.turned).next().map(|it| it.1.1.clone());
        self.rest.iter().for_each(|rest| extend(&mut whole, rest, merge));
        while self.first().is_some_and(|(start, _)| start < next) {
            self.panes.pop_first();
        }
        whole
    }
}

fn extend<A: Clone>(sum: &mut Option<A>, later: &A, merge: &Merge<A>) {
    match sum {
        Some(sum) => merge(sum, later),
        None => *sum = Some(later.clone()),
    }
}
