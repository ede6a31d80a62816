//! Feeds `tally` at a steady rate, and checks each line that it publishes.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use super::{RATE, patiently};
use crate::tally::{batch, event, set_limit};

const FEEDS_A_SECOND: u32 = 20;
/// Enough to last through a round, and not too much for a busy machine to catch up with.
const MOST_AHEAD: u64 = 15 * RATE;
/// Enough events to pass through every task.
const A_FEW: u64 = 20;

#[derive(Default)]
struct Progress {
    fed: AtomicU64,
    /// Every event below this one is counted.
    complete: AtomicU64,
}

pub struct Counts {
    seed: u64,
    folder: PathBuf,
    progress: Arc<Progress>,
    feeder: Option<(Sender<()>, JoinHandle<()>)>,
    output: File,
    /// Is there while the sink may yet cut off the end of the output.
    append_note: PathBuf,
    /// The number of events that `totals` and `awaited` cover.
    events: u64,
    totals: HashMap<u64, u64>,
    /// Each count that has yet to appear, with the number of its event.
    awaited: HashMap<String, u64>,
    /// The windows and totals that have appeared.
    results: HashSet<String>,
}

impl Counts {
    pub fn start(seed: u64, folder: &Path, out: &Path) -> Self {
        let ((stop, stopped), progress) = (channel(), Arc::<Progress>::default());
        let (shared, input) = (progress.clone(), folder.to_owned());
        set_limit(folder, 0, false);
        let feeder = std::thread::spawn(move || {
            let pause = Duration::from_secs(1) / FEEDS_A_SECOND;
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                if shared.fed.load(SeqCst) < shared.complete.load(SeqCst) + MOST_AHEAD {
                    shared.fed.fetch_add(RATE / u64::from(FEEDS_A_SECOND), SeqCst);
                    set_limit(&input, shared.fed.load(SeqCst), false);
                }
            }
        });
        Self {
            seed,
            folder: folder.into(),
            progress,
            feeder: Some((stop, feeder)),
            output: File::create_new(out).unwrap(),
            append_note: out.with_file_name(".out.writing"),
            events: 0,
            totals: HashMap::new(),
            awaited: HashMap::new(),
            results: HashSet::new(),
        }
    }

    /// Waits until the oldest few events that lack their counts have them.
    pub fn flow(&mut self) {
        self.read();
        self.await_counts(self.progress.complete.load(SeqCst) + A_FEW);
    }

    /// Ends the input, checks the whole output against a batch computation, and returns the number
    /// of events.
    pub fn end(&mut self) -> u64 {
        self.stop_feeding();
        let events = self.progress.fed.load(SeqCst);
        set_limit(&self.folder, events, true);
        self.await_counts(events);
        let mut expected = HashSet::from_iter(batch(self.seed, events, true));
        expected.retain(|line| !line.starts_with("count"));
        self.await_none("windows and totals", |this| {
            expected.len().saturating_sub(this.results.len())
        });
        assert_eq!(self.results.symmetric_difference(&expected).next(), None, "a wrong result");
        events
    }

    fn await_counts(&mut self, goal: u64) {
        self.await_none(&format!("counts of events below {goal}"), |this| {
            let unfed = goal.saturating_sub(this.events) as usize;
            unfed + this.awaited.values().filter(|&&number| number < goal).count()
        });
    }

    /// Starved of CPU the job crawls, so this gives up only when nothing more comes.
    fn await_none(&mut self, what: &str, missing: impl Fn(&Self) -> usize) {
        while let before @ 1.. = missing(self) {
            patiently(&format!("any of {before} missing {what} appears"), || {
                self.read();
                missing(self) < before
            });
        }
    }

    fn stop_feeding(&mut self) {
        if let Some((stop, feeder)) = self.feeder.take() {
            drop(stop);
            feeder.join().unwrap();
        }
    }

    fn read(&mut self) {
        let mut text = String::new();
        if self.output.try_lock().is_ok() {
            if !self.append_note.exists() {
                self.output.read_to_string(&mut text).unwrap();
            }
            self.output.unlock().unwrap();
        }
        for number in self.events..self.progress.fed.load(SeqCst) {
            let (key, _) = event(self.seed, number);
            let total = self.totals.entry(key).or_default();
            *total += 1;
            self.awaited.insert(format!("count {key} {total}"), number);
            self.events += 1;
        }
        for line in text.lines() {
            let is_new = match line.starts_with("count") {
                true => self.awaited.remove(line).is_some(),
                false => self.results.insert(line.into()),
            };
            assert!(is_new, "{line:?} is wrong, or is there twice");
        }
        let oldest = self.awaited.values().min().unwrap_or(&self.events);
        self.progress.complete.store(*oldest, SeqCst);
    }
}

impl Drop for Counts {
    fn drop(&mut self) {
        self.stop_feeding();
    }
}
