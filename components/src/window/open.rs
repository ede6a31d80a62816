//! A task's open windows, and when each of them closes.

use std::ops::Range;
use std::sync::Arc;

use squall_dataplane::{Finish, KeyedState, Output, Result, State, Timers, Tuple, ensure};

use super::panes::{Merge, Panes};
use super::shape::{FURTHEST, Kind};
use super::{Aggregate, Window};

/// Emits what a key's window has come to.
pub(super) type Report<K, A, O> =
    dyn Fn(<K as Tuple>::Ref<'_>, Range<i64>, A, &mut Output<O>) + Send + Sync;

pub(super) struct Open<K: Tuple, A, O: Tuple> {
    window: Window,
    merge: Arc<Merge<A>>,
    report: Arc<Report<K, A, O>>,
    keys: KeyedState<K, Panes<A>>,
    /// None is later than the end of its key's next window.
    timers: Timers<K>,
    /// At the end of the input, the keys that wait for room.
    leaving: Vec<(K, Panes<A>)>,
}

impl<K: Tuple, A: Aggregate, O: Tuple> Open<K, A, O> {
    pub fn new(
        window: Window,
        is_event_time: bool,
        merge: Arc<Merge<A>>,
        report: Arc<Report<K, A, O>>,
    ) -> Self {
        let timers = if is_event_time { Timers::by_event_time() } else { Timers::by_clock() };
        let (keys, leaving) = Default::default();
        Self { window, merge, report, keys, timers, leaving }
    }

    pub fn state(&mut self, state: &mut State) -> Result {
        state.keyed("windows", &mut self.keys)?;
        state.timers("ends", &mut self.timers)
    }

    /// Folds in a tuple, which has a `time` if windows go by event time. Returns false if it is late.
    #[inline]
    pub fn add(
        &mut self,
        key: K::Ref<'_>,
        time: Option<i64>,
        fold: impl FnOnce(&mut A) -> Result,
        out: &mut Output<O>,
    ) -> Result<bool> {
        let window = self.window;
        if window.kind == Kind::Tuples {
            return self.add_next(key, fold, out).map(|()| true);
        }
        let now = self.timers.now(out);
        let time = time.unwrap_or(now);
        ensure!((-FURTHEST..=FURTHEST).contains(&time), "the time {time} is out of range");
        if window.is_late(time, now) {
            return Ok(false);
        }

        let panes = self.keys.of(key);
        let is_new = match window.kind {
            Kind::Session => panes.add_to_session((time, window.size), fold, &*self.merge),
            _ => panes.add(window.pane_of(time), time, fold),
        };
        if is_new.is_err() && panes.first().is_none() {
            self.keys.remove(key);
        }
        if is_new? {
            let is_session = window.kind == Kind::Session;
            let end = if is_session { time + window.size } else { window.first_end(time) };
            if self.timers.get(key).is_none_or(|other| end < other) {
                self.timers.set(key, end, out);
            }
        }
        Ok(true)
    }

    fn add_next(
        &mut self,
        key: K::Ref<'_>,
        fold: impl FnOnce(&mut A) -> Result,
        out: &mut Output<O>,
    ) -> Result {
        let (Window { size, slide, .. }, panes) = (self.window, self.keys.of(key));
        panes.add(self.window.pane_of(panes.tuples), panes.tuples, fold)?;
        panes.tuples += 1;
        let end = panes.tuples;
        if end % slide == 0
            && let Some(aggregate) = panes.close(end - size..end, end - size + slide, &*self.merge)
        {
            (self.report)(key, (end - size).max(0)..end, aggregate, out);
        }
        Ok(())
    }

    /// Closes the windows whose time has come, while there is room.
    pub fn close_due(&mut self, out: &mut Output<O>) {
        while let Some((key, time)) = self.timers.due(out) {
            self.close(key, time, out);
        }
    }

    /// Closes all windows, while there is room.
    pub fn close_all(&mut self, out: &mut Output<O>) -> Finish {
        if self.window.kind == Kind::Tuples {
            let slide = self.window.slide;
            self.leaving.extend(self.keys.drain().filter(|(_, it)| it.tuples % slide != 0));
        }
        while out.has_room() {
            if let Some((key, time)) = self.timers.take_first() {
                self.close(key, time, out);
            } else if let Some((key, panes)) = self.leaving.pop() {
                self.close_short(key, panes, out);
            } else {
                return Finish::Done;
            }
        }
        Finish::Again
    }

    /// Closes the key's window that ends at this time, and sets the timer for its next.
    fn close(&mut self, key: K, end: i64, out: &mut Output<O>) {
        let Some(panes) = self.keys.get_mut(&key) else { return };
        let Window { size, slide, kind, .. } = self.window;
        let (start, aggregate) = match (kind, panes.first()) {
            // The session may have grown since the timer was set.
            (Kind::Session, Some((start, latest))) => {
                (start, if latest + size <= end { panes.take_first() } else { None })
            }
            _ => (end - size, panes.close(end - size..end, end - size + slide, &*self.merge)),
        };
        match (kind, panes.first()) {
            (_, None) => drop(self.keys.remove(&key)),
            (Kind::Session, Some((_, latest))) => self.timers.set(&key, latest + size, out),
            (_, Some((start, _))) => {
                self.timers.set(&key, self.window.first_end(start.max(end)), out);
            }
        }
        if let Some(aggregate) = aggregate {
            (self.report)(key.as_view(), start..end, aggregate, out);
        }
    }

    /// Closes the window that a key's last tuples have not filled.
    fn close_short(&self, key: K, mut panes: Panes<A>, out: &mut Output<O>) {
        let (Window { size, slide, .. }, end) = (self.window, self.window.first_end(panes.tuples));
        if let Some(aggregate) = panes.close(end - size..end, end - size + slide, &*self.merge) {
            (self.report)(key.as_view(), (end - size).max(0)..panes.tuples, aggregate, out);
        }
    }
}
