//! Reads what the sink of `numbers` writes: a line of number, microseconds and build for each
//! tuple.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use crate::until;

/// Enough consecutive numbers to pass through every task, and a hundredth of a second's worth.
const A_FEW: u64 = 20;

/// The numbers that have reached the sink.
pub struct Arrivals {
    file: File,
    unread: String,
    /// Every number below this one has arrived.
    complete: u64,
    beyond: BTreeSet<u64>,
    last_us: Option<u64>,
    longest_pause_us: u64,
    builds: Vec<String>,
}

impl Arrivals {
    pub(crate) fn new(path: &Path) -> Self {
        let file = File::options().create(true).append(true).read(true).open(path).unwrap();
        Self {
            file,
            unread: String::new(),
            complete: 0,
            beyond: BTreeSet::new(),
            last_us: None,
            longest_pause_us: 0,
            builds: Vec::new(),
        }
    }

    fn read(&mut self) {
        self.file.read_to_string(&mut self.unread).unwrap();
        let whole = self.unread.rfind('\n').map_or(0, |last| last + 1);
        for line in self.unread[..whole].lines() {
            let [number, micros, build] = line.split_whitespace().collect::<Vec<_>>()[..] else {
                panic!("a torn line: {line:?}")
            };
            let (number, micros): (u64, u64) = (number.parse().unwrap(), micros.parse().unwrap());
            self.beyond.extend((number >= self.complete).then_some(number));
            while self.beyond.remove(&self.complete) {
                self.complete += 1;
            }
            self.longest_pause_us =
                self.longest_pause_us.max(micros.saturating_sub(self.last_us.unwrap_or(micros)));
            self.last_us = self.last_us.max(Some(micros));
            if self.builds.last().is_none_or(|last| last != build) {
                self.builds.push(build.into());
            }
        }
        self.unread.drain(..whole);
    }

    /// One more than the highest number that has arrived.
    pub fn reach(&mut self) -> u64 {
        self.read();
        self.beyond.last().map_or(self.complete, |highest| highest + 1)
    }

    /// Waits until every number so far has arrived, and a few new ones too.
    #[track_caller]
    pub fn flow(&mut self) {
        let goal = self.reach() + A_FEW;
        until(&format!("every number below {goal} arrives"), || {
            self.read();
            self.complete >= goal
        });
    }

    /// The longest time between two arrivals since this was last asked.
    pub fn longest_pause(&mut self) -> Duration {
        self.read();
        Duration::from_micros(std::mem::take(&mut self.longest_pause_us))
    }

    /// The builds that numbers came from, in order, without immediate repeats.
    pub fn builds(&mut self) -> &[String] {
        self.read();
        &self.builds
    }
}
