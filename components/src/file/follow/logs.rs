//! Keeps the set of followed files in step with the disk.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fmt::{self, Display, Formatter};
use std::fs::{File, Metadata};
use std::mem;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use squall_dataplane::{Result, Task, ensure};

use super::folders::Folders;
use super::log::{Log, Position, State};
use super::mark::{Identity, Mark, modified};
use crate::file::pattern::Pattern;
use crate::format::Decode;

/// A file that was rotated or deleted is taken to be complete once it has been quiet for so long.
const GRACE: Duration = Duration::from_secs(5);
/// An open file can be read to its end after it is deleted, but a process may have only so many.
const MOST_OPEN: usize = 256;

pub struct Logs<F> {
    /// In the order of their numbers.
    pub all: Vec<Log<F>>,
    pub pattern: Pattern,
    pub follows: bool,
    format: F,
    longest: usize,
    is_checkpointed: bool,
    added: usize,
}

/// One look at the disk.
struct Scan {
    folders: Folders,
    known: HashSet<Identity>,
    now: Instant,
    losses: Vec<Loss>,
}

/// A file that may have held more than was read of it.
pub struct Loss {
    path: PathBuf,
    identity: Identity,
    lines: u64,
}

impl Display for Loss {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (name, lines) = (self.path.display(), self.lines);
        write!(f, "{name} was emptied or removed; any lines after line {lines} are gone")
    }
}

impl<F: Decode> Logs<F> {
    pub fn new(pattern: Pattern, follows: bool, format: F, task: &Task) -> Self {
        let (longest, is_checkpointed) = (task.max_tuple_bytes(), task.is_checkpointed());
        Self { all: Vec::new(), pattern, follows, format, longest, is_checkpointed, added: 0 }
    }

    pub fn add(&mut self, position: Position, now: Instant) -> &mut Log<F> {
        self.added += 1;
        self.all.push(Log::new(self.added, position, self.format.clone(), self.longest, now));
        self.all.last_mut().expect("it was just added")
    }

    #[inline]
    pub fn index_of(&self, number: usize) -> Option<usize> {
        self.all.binary_search_by_key(&number, |log| log.number).ok()
    }

    /// The first scan after a restore. It refuses a file that was written over, of which nobody
    /// knows what the state has had.
    pub fn scan_restored(&mut self, now: Instant) -> Result<Vec<Loss>> {
        let losses = self.scan(now)?;
        for Loss { path, identity, lines } in &losses {
            ensure!(
                !path.metadata().is_ok_and(|it| Identity::of(&it) == *identity),
                "{} has changed since the checkpoint, which has read {lines} lines of it; to read \
                 it from its start, replace it with a copy",
                path.display()
            );
        }
        Ok(losses)
    }

    pub fn scan(&mut self, now: Instant) -> Result<Vec<Loss>> {
        let mut matched = Vec::new();
        for name in self.pattern.files()? {
            matched.extend(name.metadata().map(|it| (Identity::of(&it), (name, it))));
        }
        let live: HashMap<_, _> =
            matched.iter().map(|(identity, file)| (*identity, file)).collect();
        let named = self.all.iter().filter(|log| log.state != State::Gone);
        let known = named.map(|log| log.position.identity).collect();
        let mut scan = Scan { folders: Folders::default(), known, now, losses: Vec::new() };

        // An empty file may have been filled, copied and truncated without a trace.
        let mut suspects = Vec::new();
        for index in 0..self.all.len() {
            let log = &mut self.all[index];
            let (was_empty, since) = (log.tail().mark.offset == 0, log.position.modified);
            let live = live.get(&log.position.identity).map(|&file| file.clone());
            self.check(index, live, &mut scan)?;
            if was_empty || self.all[index].state != State::Live {
                suspects.push((index, was_empty, since));
            }
        }
        let settled = self.all.iter().filter(|log| log.state == State::Live);
        let settled: HashSet<_> = settled.map(|log| log.position.name.clone()).collect();
        for (index, was_empty, since) in suspects {
            if was_empty || !settled.contains(&self.all[index].position.name) {
                self.add_missed_rotations(index, since, &live, &mut scan);
            }
        }
        for (identity, (name, metadata)) in &matched {
            if scan.known.insert(*identity) {
                let target = name.is_symlink().then(|| name.canonicalize().ok()).flatten();
                let log = self.add(Position::start_of(name.clone(), target, metadata), now);
                notice(log, metadata, now);
            }
        }
        self.tidy(now).map(|()| scan.losses)
    }

    /// Finds out what has become of a file.
    fn check(
        &mut self,
        index: usize,
        live: Option<(PathBuf, Metadata)>,
        scan: &mut Scan,
    ) -> Result {
        let log = &mut self.all[index];
        if log.state != State::Gone {
            log.state = if live.is_some() { State::Live } else { State::Rotated };
            if let Some((name, _)) = live.as_ref().filter(|live| live.0 != log.position.name) {
                (log.position.name, log.position.target) = (name.clone(), None);
                log.move_to(name.clone());
            }
            let live = live.map(|(_, metadata)| (log.position.home().clone(), metadata));
            match live.or_else(|| scan.folders.find(&log.path, log.position.identity)) {
                Some((path, metadata)) => {
                    if path != log.path {
                        log.move_to(path);
                    }
                    let is_suspect = notice(log, &metadata, scan.now) || log.tail().is_amiss;
                    if is_suspect && !log.is_intact()? {
                        return self.go_on_in_copy(index, scan);
                    }
                    if log.state == State::Live {
                        log.position.modified = modified(&metadata);
                    }
                    log.release();
                    return Ok(());
                }
                None if log.tail().file.is_none() => return self.go_on_in_copy(index, scan),
                None => log.state = State::Gone,
            }
        }
        if let Some(metadata) = log.tail().file.as_ref().map(File::metadata).transpose()? {
            notice(log, &metadata, scan.now);
        }
        Ok(())
    }

    /// What a file held is no longer in it. Rotation by copying has kept it under another name.
    fn go_on_in_copy(&mut self, index: usize, scan: &mut Scan) -> Result {
        let log = &mut self.all[index];
        scan.known.remove(&log.position.identity);
        let (mark, own) = (log.tail().mark, log.position.identity);
        let mut shorter = None;
        for (path, metadata) in scan.folders.rotations(log.position.home(), &log.path) {
            let identity = Identity::of(&metadata);
            let is_other = mark.offset > 0 && identity != own && !scan.known.contains(&identity);
            let Some(copy) = File::open(&path).ok().filter(|_| is_other) else { continue };
            if mark.fits(&copy)? && modified(&metadata) >= log.position.modified {
                scan.known.insert(identity);
                (log.position.identity, log.state, log.is_ready) = (identity, State::Rotated, true);
                log.tail().file = Some(copy);
                log.move_to(path);
                return Ok(());
            } else if metadata.len() <= mark.offset && mark.starts_like(&copy)? {
                shorter = Some((path, metadata, copy));
            }
        }

        let unread = log.seen.map(|(length, _)| length > mark.offset);
        if shorter.is_none() && (self.follows || self.is_checkpointed) && unread != Some(false) {
            let lines = log.prefix.position().lines;
            scan.losses.push(Loss { path: log.path.clone(), identity: own, lines });
        }
        (log.state, log.is_ready, log.tail().file) = (State::Gone, true, None);
        // It was copied before the last lines were written, so all of the copy has been read.
        if let Some((path, metadata, copy)) = shorter {
            let acked = log.prefix.position();
            // With checkpoints nothing may be read twice.
            let done = if self.is_checkpointed { mark.offset } else { acked.offset };
            let mark = Mark::at(&copy, done.min(metadata.len()))?.unwrap_or_default();
            let identity = Identity::of(&metadata);
            let position = Position { identity, mark, lines: acked.lines, ..log.position.clone() };
            scan.known.insert(identity);
            self.add_rotated(position, path, &metadata, scan.now);
        }
        Ok(())
    }

    /// Adds the files that had a log's name at `since` or later, and were rotated unseen.
    fn add_missed_rotations<T>(
        &mut self,
        index: usize,
        since: u64,
        live: &HashMap<Identity, T>,
        scan: &mut Scan,
    ) {
        let (old, example) = (self.all[index].position.clone(), self.all[index].path.clone());
        for (path, metadata) in scan.folders.rotations(old.home(), &example) {
            let identity = Identity::of(&metadata);
            let is_later = modified(&metadata) >= since && !live.contains_key(&identity);
            if is_later && scan.known.insert(identity) {
                let position = Position::start_of(old.name.clone(), old.target.clone(), &metadata);
                self.add_rotated(position, path, &metadata, scan.now);
            }
        }
    }

    fn add_rotated(
        &mut self,
        position: Position,
        path: PathBuf,
        metadata: &Metadata,
        now: Instant,
    ) {
        let log = self.add(position, now);
        log.move_to(path);
        log.state = State::Rotated;
        notice(log, metadata, now);
    }

    /// Ends the files that are complete, forgets those that are gone, and keeps the busiest open.
    fn tidy(&mut self, now: Instant) -> Result {
        for log in &mut self.all {
            let is_lost = log.state == State::Gone && log.tail().file.is_none();
            let is_complete = log.state != State::Live && now - log.quiet_since >= GRACE;
            let ends = !self.follows || is_lost || is_complete;
            // Its last line need not wait for a line end any longer.
            log.is_ready |= !mem::replace(&mut log.tail().ends, ends) && ends;
            // A record that is never acked must not keep a deleted file on the disk.
            if log.state == State::Gone && ends && !log.is_ready {
                log.tail().file = None;
            }
        }
        self.all.retain_mut(|log| {
            log.state != State::Gone || !log.tail().ends || log.is_ready || log.prefix.pending() > 0
        });
        let mut logs = Vec::from_iter(&mut self.all);
        logs.sort_by_key(|log| Reverse(log.quiet_since));
        let mut open = 0;
        for log in logs {
            log.keeps_open = open < MOST_OPEN && !log.tail().ends;
            if log.keeps_open {
                open += usize::from(log.file()?.is_some());
            } else if !log.is_ready {
                log.release();
            }
        }
        Ok(())
    }
}

/// Returns whether the file has changed.
fn notice<F>(log: &mut Log<F>, metadata: &Metadata, now: Instant) -> bool {
    let seen = Some((metadata.len(), modified(metadata)));
    let has_changed = mem::replace(&mut log.seen, seen) != seen;
    if has_changed {
        (log.is_ready, log.quiet_since) = (true, now);
    }
    has_changed
}
