//! Tracks aggregates, each of which comes of thousands of trees.
//!
//! Anchoring every batch to all of those would cost more than combining saves. So the runs that were
//! combined form a *bundle*, which holds one edge of each, and its aggregates are a tree of their
//! own in this task's table. When that tree completes or fails, so do the edges.

use std::mem;
use std::time::{Duration, Instant};

use squall_acker::{Root, Table};

use super::held::{fail_trees, tell_owners};
use super::reports::Reports;
use super::runs::{RunId, Runs};
use crate::batch::{Anchor, AnchorBytes, FINAL, UNTRACKED};
use crate::post::{Blame, FailureReport, FailureReportRef, Kind, Packet};
use crate::{Failure, Task, lock, tuple};

/// How long a bundle stays open while input is pressing.
const GATHERING: Duration = Duration::from_millis(2);

pub(crate) struct Bundles {
    /// The open bundle must be sealed at the end of this slice.
    pub is_full: bool,
    /// The run that joined last; none while no bundle is open.
    member: RunId,
    open: Vec<AnchorBytes>,
    due: Option<Instant>,
    table: Table,
    /// The edges of each pending bundle, by its slot.
    sealed: Vec<Vec<AnchorBytes>>,
    /// After a failure nothing is bundled, until the replays have shown which record was at fault.
    apart_until: Option<Instant>,
    next_scan: Instant,
    epoch: Instant,
    task: Task,
}

impl Bundles {
    pub fn new(task: &Task) -> Self {
        Self {
            is_full: false,
            member: RunId::NONE,
            open: Vec::new(),
            due: None,
            // An odd life, where a spout's ledger has an even one.
            table: Table::new(task.id(), fastrand::u32(..) | 1),
            sealed: Vec::new(),
            apart_until: task
                .shared()
                .checkpoints
                .as_ref()
                .and_then(|it| *lock(&it.suspects.apart_until)),
            next_scan: task.now(),
            epoch: task.now(),
            task: task.clone(),
        }
    }

    /// Adds the current run to the open bundle, unless it has to be tracked by itself.
    #[inline(always)]
    pub fn join(&mut self, runs: &mut Runs) -> bool {
        self.member == runs.current || self.admit(runs)
    }

    fn admit(&mut self, runs: &mut Runs) -> bool {
        let root = runs.first().root;
        if root == FINAL || runs.has_further() || self.apart_until.is_some() {
            return false;
        }
        self.member = runs.current;
        if root != UNTRACKED {
            self.open.push(runs.branch_first().to_bytes());
        }
        true
    }

    /// When the open bundle has to be sealed, if it was left open.
    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    /// Called after each slice. Returns the root for the open bundle's aggregates, if they are due.
    pub fn seal(&mut self, now: Instant, may_gather: bool) -> Option<Root> {
        self.apart_until.take_if(|until| *until <= now);
        if self.member == RunId::NONE
            || may_gather && !self.is_full && now < *self.due.get_or_insert(now + GATHERING)
        {
            return None;
        }
        (self.member, self.due, self.is_full) = (RunId::NONE, None, false);
        if self.open.is_empty() {
            return Some(UNTRACKED);
        }
        self.forget_overdue(now);
        let root = self.table.plant(self.deadline_ms(now));
        self.sealed.resize_with(self.sealed.len().max(root.slot() + 1), Vec::new);
        mem::swap(&mut self.sealed[root.slot()], &mut self.open);
        self.open.clear();
        Some(root)
    }

    pub fn xor(&mut self, Anchor { root, edges }: Anchor, reports: &mut Reports) {
        if self.table.xor(root, edges) {
            reports.add(&self.sealed[root.slot()]);
        }
    }

    /// Takes from a packet what concerns this task's bundles.
    pub fn read(&mut self, packet: &Packet, reports: &mut Reports) {
        match packet.envelope.kind {
            _ if self.table.pending() == 0 => {}
            Kind::Acks => packet.anchors().for_each(|ack| self.xor(ack, reports)),
            Kind::Extend => packet.anchors().for_each(|anchor| self.extend(anchor.root)),
            Kind::Fail => {
                let report = tuple::decode::<FailureReport>(packet.body());
                if report.is_ok_and(|report| self.fail(report)) {
                    self.keep_apart(self.task.now());
                }
            }
            // A spout that heard of it first may have replays in these, so they cannot be forgotten.
            Kind::Lost => {
                let (culprit, error) = (self.task.id(), &Failure::WorkerLost.to_string());
                for (Root(root), _) in self.table.time_left(0).collect::<Vec<_>>() {
                    self.fail(FailureReportRef { root, culprit, error, blame: Blame::Shared });
                }
            }
            _ => {}
        }
    }

    fn extend(&mut self, root: Root) {
        if self.table.extend(root, self.deadline_ms(self.task.now())) {
            let edges = self.sealed[root.slot()].iter().map(Anchor::from_bytes);
            tell_owners(&self.task, Kind::Extend, edges);
        }
    }

    /// Returns whether the bundle was pending.
    fn fail(&mut self, report: FailureReportRef) -> bool {
        let root = Root(report.root);
        let was_pending = self.table.remove(root);
        if was_pending {
            let edges = self.sealed[root.slot()].iter().map(Anchor::from_bytes);
            fail_trees(&self.task, edges, FailureReportRef { blame: Blame::Shared, ..report });
        }
        was_pending
    }

    /// Their records time out at their spouts.
    fn forget_overdue(&mut self, now: Instant) {
        if self.task.tuning().timeouts_enabled && now >= self.next_scan {
            self.next_scan = now + self.task.tuning().message_timeout;
            let trees = self.table.time_left(self.millis(now));
            for (root, _) in trees.filter(|(_, left_ms)| *left_ms < 0).collect::<Vec<_>>() {
                self.table.remove(root);
                self.keep_apart(now);
            }
        }
    }

    fn keep_apart(&mut self, now: Instant) {
        let tuning = self.task.tuning();
        self.apart_until = Some(now + tuning.message_timeout + tuning.backoff.most);
        if let Some(checkpoints) = &self.task.shared().checkpoints {
            *lock(&checkpoints.suspects.apart_until) = self.apart_until;
        }
    }

    fn deadline_ms(&self, now: Instant) -> u32 {
        self.millis(now + self.task.tuning().message_timeout)
    }

    fn millis(&self, time: Instant) -> u32 {
        (time - self.epoch).as_millis() as u32
    }
}
