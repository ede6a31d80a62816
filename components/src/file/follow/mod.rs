//! Reads files from where it last was, and on as they grow.
//!
//! `logs` knows which files there are, `log` reads one, and `mark` tells whether a file is still
//! the one that was read.

mod changes;
mod folders;
mod log;
mod logs;
mod mark;

use std::collections::VecDeque;
use std::task::Poll;
use std::time::{Duration, Instant};

use squall_dataplane::{Next, Result, Spout, SpoutOutput, Supply, Task, ensure};

use self::changes::{Changes, LOOK_EVERY};
use self::log::{Log, Position, State};
use self::logs::Logs;
use super::RecordId;
use super::pattern::Pattern;
use crate::SavedPosition;
use crate::format::Decode;

/// Of a saved list of [`Position`]s.
const VERSION: u32 = 1;
const SAVE_EVERY: Duration = Duration::from_secs(1);
/// A file's turn, so that a busy one does not starve the others.
const LINES_IN_TURN: usize = 10_000;
/// However often folders change, scans take at most one part in this many of the time.
const SCAN_SHARE: u32 = 10;

pub struct Follower<F> {
    pub is_active: bool,
    task: Task,
    logs: Logs<F>,
    changes: Changes,
    /// The highest number of a log that is watched.
    watched: usize,
    /// The index of the log that is being read, and how many more lines it may give.
    turn: (usize, usize),
    /// The indices of the logs whose turns come next.
    round: VecDeque<usize>,
    has_ended: bool,
    /// The earliest and the latest time of the next scan. `None` until the position is loaded.
    next_scan: Option<(Instant, Instant)>,
    wants_scan: bool,
    store: Option<SavedPosition>,
    saved: Vec<Position>,
    /// What the last checkpoint has, which counts for more than what the store has.
    checkpointed: Option<Vec<Position>>,
    is_unsaved: bool,
    next_save: Instant,
}

impl<F: Decode> Follower<F> {
    pub fn new(
        pattern: Pattern,
        format: F,
        follows: bool,
        store: Option<SavedPosition>,
        task: &Task,
    ) -> Result<Self> {
        if let Err(error) = pattern.some_files() {
            ensure!(follows, error);
            tracing::warn!("`{}`: {error:#}; waiting for it", task.component());
        }
        Ok(Self {
            is_active: false,
            task: task.clone(),
            logs: Logs::new(pattern, follows, format, task),
            changes: Changes::new(task),
            watched: 0,
            turn: (0, 0),
            round: VecDeque::new(),
            has_ended: false,
            next_scan: None,
            wants_scan: true,
            store,
            saved: Vec::new(),
            checkpointed: None,
            is_unsaved: false,
            next_save: task.now(),
        })
    }

    #[inline]
    pub fn next<S>(&mut self, out: &mut SpoutOutput<S>) -> Result<Next>
    where
        S: Spout<Out = F::Out, Id = RecordId>,
    {
        if self.turn.1 == 0 && !self.begin_turn(out)? {
            self.has_ended = !self.logs.follows && !self.wants_scan;
            return Ok(if self.has_ended { Next::End } else { Next::Idle });
        }
        let log = &mut self.logs.all[self.turn.0];
        self.turn.1 -= 1;
        out.read_from(log.number as u32);
        if !log.next(out)? {
            let supply = if log.tail().ends { Supply::Ended } else { Supply::CaughtUp };
            out.report_partition(log.number as u32, supply);
            self.wants_scan |= log.tail().is_amiss && log.state != State::Gone;
            (log.is_ready, self.turn.1) = (false, 0);
        }
        if self.turn.1 == 0 {
            log.release();
        }
        Ok(Next::More)
    }

    /// What was rotated is older, and goes first. Files that do not grow are read in order.
    fn begin_turn<S: Spout>(&mut self, out: &mut SpoutOutput<S>) -> Result<bool> {
        let Logs { all: logs, follows, .. } = &mut self.logs;
        loop {
            if self.round.is_empty() {
                let first = if *follows { self.turn.0 + 1 } else { 0 };
                let in_turn = (0..logs.len()).map(|index| (first + index) % logs.len());
                let rotated = (0..logs.len()).filter(|&it| logs[it].state != State::Live);
                self.round.extend(rotated.chain(in_turn).filter(|&it| logs[it].is_ready));
                for &index in &self.round {
                    out.report_partition(logs[index].number as u32, Supply::Behind);
                }
            }
            let Some(&index) = self.round.front() else { return Ok(false) };
            if !logs[index].is_ready || *follows && logs[index].state == State::Live {
                self.round.pop_front();
            }
            if !logs[index].is_ready {
                continue;
            }
            if logs[index].begin_turn()? {
                self.turn = (index, LINES_IN_TURN);
                return Ok(true);
            }
            out.report_partition(logs[index].number as u32, Supply::CaughtUp);
            (logs[index].is_ready, logs[index].seen, self.wants_scan) = (false, None, true);
        }
    }

    #[inline]
    pub fn ack(&mut self, id: RecordId) {
        if let Some(index) = self.logs.index_of(id.source) {
            self.logs.all[index].prefix.ack(id.start);
            self.is_unsaved = true;
        }
    }

    pub fn origin(&self, id: &RecordId) -> Option<String> {
        let log = &self.logs.all[self.logs.index_of(id.source)?];
        Some(format!("{}:{}", log.label(), id.start.lines + 1))
    }

    /// Looks and saves, also while the output is full. Says when to call again.
    pub fn attend(&mut self, now: Instant) -> Result<Option<Instant>> {
        let is_reading = self.is_active && !self.has_ended;
        let next_look = if is_reading { self.look(now)? } else { None };
        if self.task.is_checkpointed() {
            return Ok(next_look);
        }
        let has_drained = || self.logs.all.iter().all(|log| log.prefix.pending() == 0);
        if self.is_unsaved && (now >= self.next_save || !is_reading && has_drained()) {
            self.next_save = now + SAVE_EVERY;
            // A full disk must not stop the tuples. `close` tries again, and does fail.
            self.save().unwrap_or_else(|error| self.task.report_error(error));
        }
        Ok(next_look.into_iter().chain(self.is_unsaved.then_some(self.next_save)).min())
    }

    fn look(&mut self, now: Instant) -> Result<Option<Instant>> {
        if self.next_scan.is_none() && self.load(now)?.is_pending() {
            return Ok(None);
        }
        let (logs, mut has_news) = (&mut self.logs, false);
        self.wants_scan |= self.changes.take(|number| {
            logs.index_of(number).into_iter().for_each(|index| logs.all[index].is_ready = true);
            has_news = true;
        }) && logs.follows;
        if self.scan_due(now).is_some_and(|due| due <= now) {
            self.scan(now)?;
            has_news = true;
        }
        if has_news {
            self.task.waker().wake();
        }
        Ok(self.scan_due(now))
    }

    fn scan_due(&self, now: Instant) -> Option<Instant> {
        let (earliest, latest) = self.next_scan.unwrap_or((now, now));
        if self.wants_scan { Some(earliest) } else { self.logs.follows.then_some(latest) }
    }

    fn load(&mut self, now: Instant) -> Result<Poll<()>> {
        let store = self.store.as_ref().filter(|_| self.checkpointed.is_none());
        match store.map(|store| store.load::<Vec<Position>>(VERSION)) {
            Some(Poll::Pending) => return Ok(Poll::Pending),
            Some(Poll::Ready(saved)) => self.saved = saved?.unwrap_or_default(),
            None => {}
        }
        for position in self.checkpointed.as_ref().unwrap_or(&self.saved) {
            if self.logs.pattern.matches(&position.name) {
                self.logs.add(position.clone(), now);
            }
        }
        if self.checkpointed.is_some() {
            self.logs.scan_restored(now)?.into_iter().for_each(|loss| self.task.report_error(loss));
        }
        Ok(Poll::Ready(()))
    }

    fn scan(&mut self, now: Instant) -> Result {
        let began = Instant::now();
        let Pattern { path, base, .. } = &self.logs.pattern;
        self.changes.watch_folder(path.parent().filter(|it| it.is_dir()).unwrap_or(base));
        self.logs.scan(now)?.iter().for_each(|loss| tracing::warn!("{loss}"));
        for log in self.logs.all.iter().filter(|log| self.logs.follows && log.number > self.watched)
        {
            self.changes.watch_folder(&log.path.with_file_name(""));
            self.changes.watch_log(&log.path, log.number);
        }
        self.watched = self.logs.all.last().map_or(self.watched, |log| log.number);
        let earliest = now + began.elapsed() * SCAN_SHARE;
        self.next_scan = Some((earliest, earliest.max(now + LOOK_EVERY)));
        // Indices have shifted, and a file may have been closed.
        self.round.clear();
        (self.turn.1, self.wants_scan, self.is_unsaved) = (0, false, true);
        Ok(())
    }

    /// Moves each position up to the records that are not acked. Returns whether all got there.
    fn advance(&mut self) -> Result<bool> {
        let mut have_arrived = true;
        for log in self.logs.all.iter_mut().filter(|log| log.state != State::Gone) {
            have_arrived &= log.advance_position()?;
        }
        // The file being read may have been closed.
        self.turn.1 = 0;
        Ok(have_arrived)
    }

    fn positions(&self) -> Vec<Position> {
        let named = self.logs.all.iter().filter(|log| log.state != State::Gone);
        named.map(|log| log.position.clone()).collect()
    }

    fn save(&mut self) -> Result {
        self.is_unsaved = false;
        if self.store.is_some() && self.next_scan.is_some() {
            self.advance()?;
            self.store(self.positions())?;
        }
        Ok(())
    }

    fn store(&mut self, positions: Vec<Position>) -> Result {
        if let Some(store) = self.store.as_ref().filter(|_| positions != self.saved) {
            store.save(VERSION, &positions)?;
            self.saved = positions;
        }
        Ok(())
    }

    pub fn state(&mut self, state: &mut squall_dataplane::State) -> Result {
        if self.next_scan.is_some() {
            // A file that has just been copied and truncated goes on in its copy.
            if !self.advance()? {
                self.scan(self.task.now())?;
                self.task.waker().wake();
                ensure!(self.advance()?, "a file keeps changing under its position");
            }
            let unread =
                self.logs.all.iter().filter(|log| log.state == State::Gone && log.is_ready);
            let positions = self.positions().into_iter().chain(unread.map(Log::lost_position));
            self.checkpointed = Some(positions.collect());
        }
        keep(state, &mut self.checkpointed)
    }

    pub fn committed(&mut self) {
        if let Some(Err(error)) = self.checkpointed.clone().map(|positions| self.store(positions)) {
            self.task.report_error(error);
        }
    }

    pub fn close(&mut self) -> Result {
        if self.task.is_checkpointed() { Ok(()) } else { self.save() }
    }
}

/// Keeps the first task's positions in checkpoints. The other tasks have none.
pub fn keep(state: &mut squall_dataplane::State, own: &mut Option<Vec<Position>>) -> Result {
    let (mut json, is_first) = (serde_json::to_string(own)?, state.task().index() == 0);
    state.spread("positions", &mut json, |mut saved| Ok(saved.swap_remove(0)))?;
    if state.is_restoring() && is_first {
        *own = serde_json::from_str(&json)?;
    }
    Ok(())
}
