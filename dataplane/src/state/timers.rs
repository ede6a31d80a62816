//! A timer for each key, kept in checkpoints.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{KeyedState, State};
use crate::{Emit, Output, Result, Tuple};

/// A wait is cut to this, so that a clock which was set is noticed.
const LONGEST_WAIT_MS: i64 = 60_000;

/// At most one timer for each key. They have [`Bolt::wake`](crate::Bolt::wake) called, which takes
/// those that are [`due`](Self::due). Times are milliseconds since 1970.
///
/// Show them to [`State::timers`]. Their keys must be those by which the bolt's input is grouped.
pub struct Timers<K> {
    is_event_time: bool,
    /// It never goes back, not even over a restore.
    now: i64,
    timers: KeyedState<K, Timer>,
    /// A timer that is put off or cancelled stays where it is filed, until that time comes.
    agenda: BTreeMap<i64, Vec<K>>,
}

#[derive(Clone, Tuple)]
struct Timer {
    due: Option<i64>,
    filed: i64,
}

impl<K: Tuple> Timers<K> {
    /// Timers that go by the [watermark](Output::watermark).
    pub fn by_event_time() -> Self {
        Self { is_event_time: true, ..Self::by_clock() }
    }

    /// Timers that go by the [clock](crate::Task::millis).
    pub fn by_clock() -> Self {
        let (timers, agenda) = Default::default();
        Self { is_event_time: false, now: i64::MIN, timers, agenda }
    }

    /// The time that they go by; `i64::MIN` before the first watermark.
    #[inline]
    pub fn now<T: Tuple>(&mut self, out: &Output<T>) -> i64 {
        let now = if self.is_event_time { out.watermark() } else { Some(out.task().millis()) };
        self.now = self.now.max(now.unwrap_or(i64::MIN));
        self.now
    }

    /// Sets the key's timer, in place of any that it has.
    pub fn set<T: Tuple>(&mut self, key: impl Emit<K>, time: i64, out: &mut Output<T>) {
        match self.timers.get_mut(&key) {
            Some(timer) if timer.filed <= time => timer.due = Some(time),
            _ => {
                self.file(K::owned(key.as_view()), time);
                self.ask_to_wake(time, out);
            }
        }
    }

    /// When the key's timer is due, if it has one.
    pub fn get(&self, key: impl Emit<K>) -> Option<i64> {
        self.timers.get(key)?.due
    }

    /// Removes the key's timer, if it has one.
    pub fn cancel(&mut self, key: impl Emit<K>) {
        self.timers.get_mut(key).into_iter().for_each(|timer| timer.due = None);
    }

    /// Takes the earliest timer whose time has come, unless the output is full. Call it in `wake`
    /// until it returns `None`, which arranges for the next `wake`.
    pub fn due<T: Tuple>(&mut self, out: &mut Output<T>) -> Option<(K, i64)> {
        let now = self.now(out);
        let due = if out.has_room() { self.take(now) } else { None };
        if let (None, Some((&next, _))) = (&due, self.agenda.first_key_value()) {
            self.ask_to_wake(next, out);
        }
        due
    }

    /// Takes the earliest timer, due or not: for `finish`.
    pub fn take_first(&mut self) -> Option<(K, i64)> {
        self.take(i64::MAX)
    }

    fn take(&mut self, until: i64) -> Option<(K, i64)> {
        loop {
            let mut first = self.agenda.first_entry().filter(|first| *first.key() <= until)?;
            let (filed, key) = (*first.key(), first.get_mut().pop()?);
            if first.get().is_empty() {
                first.remove();
            }
            match self.timers.get(&key).filter(|timer| timer.filed == filed).map(|it| it.due) {
                Some(Some(later)) if later > filed => self.file(key, later),
                Some(due) => {
                    self.timers.remove(&key);
                    if due.is_some() {
                        return Some((key, filed));
                    }
                }
                None => {}
            }
        }
    }

    fn file(&mut self, key: K, time: i64) {
        self.timers.insert(&key, Timer { due: Some(time), filed: time });
        self.agenda.entry(time).or_default().push(key);
    }

    /// An earlier call that is arranged stands, since a bolt may have other timers.
    fn ask_to_wake<T: Tuple>(&self, time: i64, out: &mut Output<T>) {
        let wait = match (time <= self.now, self.is_event_time) {
            (true, _) => 0,
            (_, true) => i64::MAX,
            _ => time.saturating_sub(out.task().millis()).clamp(0, LONGEST_WAIT_MS),
        };
        if self.is_event_time {
            out.wake_at_watermark(out.alarm.map_or(time, |other| other.min(time)));
        }
        if wait <= LONGEST_WAIT_MS {
            let then = out.now() + Duration::from_millis(wait as u64);
            out.wake_at(out.wake_at.map_or(then, |other| other.min(then)));
        }
    }
}

impl State<'_> {
    /// Keeps timers. When the number of tasks changes, each follows its key.
    pub fn timers<K: Tuple>(&mut self, name: &str, timers: &mut Timers<K>) -> Result {
        self.keyed(name, &mut timers.timers)?;
        let latest = |times: Vec<i64>| Ok(times.into_iter().fold(i64::MIN, i64::max));
        self.spread(&format!("{name}.now"), &mut timers.now, latest)?;
        if self.is_restoring() {
            for (key, timer) in timers.timers.iter() {
                timers.agenda.entry(timer.filed).or_default().push(key);
            }
            self.task.waker().wake();
        }
        Ok(())
    }
}
