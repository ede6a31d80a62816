//! The runs that a task is working on, and the edges that each has gathered.
//!
//! A run's anchor starts as its own edge, and takes up its children's and its handles'. Once its
//! last tuple is executed, the anchor as it stands is its ack. So moving from run to run is an
//! addition, and a whole batch is acked by one copy.
//!
//! ```text
//! | 0: outside `execute` | 1..: the batch being executed | any that `open` added |
//! ```

use std::ops::Range;

use fastrand::Rng;
use squall_acker::Root;

use super::reports::Reports;
use crate::batch::{Anchor, AnchorBytes, Batch, UNTRACKED};

/// A run's index in the low half. The high half tells apart runs that had the same index.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct RunId(u64);

impl RunId {
    pub const NONE: Self = Self(u64::MAX);

    #[inline]
    fn index(self) -> usize {
        self.0 as u32 as usize
    }

    #[inline]
    pub fn plus(self, runs: u32) -> Self {
        Self(self.0 + u64::from(runs))
    }
}

pub(crate) struct Runs {
    /// What emits are anchored to.
    pub current: RunId,
    anchors: Vec<AnchorBytes>,
    /// The further anchors of runs that are in several trees, in the order of their runs.
    further: Vec<(usize, Anchor)>,
    /// The batch's runs before this one are acked.
    unacked: usize,
    serial: u32,
    rng: Rng,
}

impl Runs {
    pub fn new() -> Self {
        let anchors = vec![Anchor { root: UNTRACKED, edges: 0 }.to_bytes()];
        let (further, rng) = (Vec::new(), Rng::new());
        Self { current: RunId(0), anchors, further, unacked: 1, serial: 0, rng }
    }

    /// Starts a run that no input caused.
    #[inline]
    pub fn begin(&mut self, root: Root) {
        self.anchors[0] = Anchor { root, edges: 0 }.to_bytes();
        self.current = self.new_id(0);
    }

    /// Takes up a batch's runs. Returns the id that comes before the first.
    pub fn load(&mut self, batch: &Batch) -> RunId {
        self.anchors.truncate(1);
        self.anchors.extend_from_slice(batch.anchors);
        self.further.clear();
        self.further.extend(batch.further());
        self.unacked = 1;
        self.new_id(0)
    }

    /// Acks the batch's runs up to the current one, and that too unless it `goes_on`.
    pub fn settle(&mut self, goes_on: bool, reports: &mut Reports) {
        let runs = self.unacked..self.current.index() + usize::from(!goes_on);
        self.unacked = runs.end;
        self.report(runs, reports);
    }

    /// Adds a run of no tree beside the current one.
    pub fn open(&mut self) -> RunId {
        self.anchors.push(Anchor { root: UNTRACKED, edges: 0 }.to_bytes());
        self.new_id(self.anchors.len() - 1)
    }

    /// Makes the run that was opened last a child of `parent`. Since that run is acked by itself,
    /// the parent may be acked before or after it, from any thread.
    pub fn adopt(&mut self, opened: &mut RunId, parent: &mut Anchor) {
        let (run, child) = (opened.index(), branch(parent, &mut self.rng));
        if Anchor::from_bytes(&self.anchors[run]).root == UNTRACKED {
            self.anchors[run] = child.to_bytes();
        } else if child.root != UNTRACKED {
            self.further.push((run, child));
        }
        *opened = self.new_id(run);
    }

    /// Acks and removes the run that was opened last.
    pub fn close(&mut self, opened: RunId, reports: &mut Reports) {
        let run = opened.index();
        self.report(run..run + 1, reports);
        self.anchors.truncate(run);
        self.further.truncate(self.further_of(run..run + 1).start);
    }

    #[inline]
    pub fn first(&self) -> Anchor {
        Anchor::from_bytes(&self.anchors[self.current.index()])
    }

    /// Makes a fresh edge in the current run's first tree.
    #[inline]
    pub fn branch_first(&mut self) -> Anchor {
        let bytes = &mut self.anchors[self.current.index()];
        let mut anchor = Anchor::from_bytes(bytes);
        let child = branch(&mut anchor, &mut self.rng);
        bytes[1] = anchor.to_bytes()[1];
        child
    }

    #[inline]
    pub fn has_further(&self) -> bool {
        !self.further.is_empty()
    }

    /// Makes a fresh edge in each of its other trees.
    pub fn branch_further(&mut self) -> impl Iterator<Item = Anchor> {
        let further = self.further_of(self.current.index()..self.current.index() + 1);
        self.further[further].iter_mut().map(|(_, anchor)| branch(anchor, &mut self.rng))
    }

    fn report(&self, runs: Range<usize>, reports: &mut Reports) {
        reports.add(&self.anchors[runs.clone()]);
        for (_, anchor) in &self.further[self.further_of(runs)] {
            reports.add(&[anchor.to_bytes()]);
        }
    }

    fn further_of(&self, runs: Range<usize>) -> Range<usize> {
        let position = |run| self.further.partition_point(|(other, _)| *other < run);
        position(runs.start)..position(runs.end)
    }

    /// Lanes forget their run with each slice, long before a serial comes round again.
    #[inline]
    fn new_id(&mut self, index: usize) -> RunId {
        self.serial = self.serial.wrapping_add(1);
        RunId(u64::from(self.serial) << 32 | index as u64)
    }
}

/// The new edge keeps the tree pending until whoever gets the returned anchor reports it.
#[inline]
fn branch(parent: &mut Anchor, rng: &mut Rng) -> Anchor {
    let edge = rng.u64(..).max(1);
    parent.edges ^= edge;
    Anchor { root: parent.root, edges: edge }
}
