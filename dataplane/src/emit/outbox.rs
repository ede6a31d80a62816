//! All that leaves one task: tuples, markers, acks and failures. It knows no tuple's type.

use std::mem;
use std::time::Instant;

use anyhow::ensure;
use fastrand::Rng;
use rkyv::ser::allocator::Arena;
use squall_acker::{Letter, Root};

use super::held::{Held, report_failure};
use super::lane::Lane;
use super::lineage::Lineage;
use super::reports::Reports;
use crate::batch::{Anchor, UNTRACKED};
use crate::post::{Envelope, Kind, Mailer, Packet, Receipt};
use crate::{Counters, Emit, Result, Task, TaskId, Tuple};

/// A batch is full at this size, which stays in a core's cache while it is written and read.
const BATCH_BYTES: usize = 32 << 10;
/// A channel to another worker has to cover a round trip as well.
const REMOTE_CAPACITY_FACTOR: usize = 4;

pub(crate) struct Outbox {
    pub task: Task,
    pub counters: Counters,
    /// For a spout's metrics: when the trees that completed were sent, and how many then.
    pub completions: Vec<(Instant, u64)>,
    /// What emits are anchored to.
    pub lineage: Lineage,
    pub arena: Arena,
    pub max_tuple_bytes: usize,
    batch_bytes: usize,
    lanes: Vec<Lane>,
    /// The lanes written to since the last flush.
    listed: Vec<usize>,
    full_lanes: usize,
    /// The marker that every lane has had since its last tuple.
    marker: Option<Kind>,
    last_lineage_id: u64,
    spare_anchors: Vec<Anchor>,
    rng: Rng,
    reports: Reports,
    mailer: Mailer,
}

impl Outbox {
    pub fn new(task: Task) -> Self {
        let max_tuple_bytes = task.max_tuple_bytes();
        Self {
            counters: Counters::default(),
            completions: Vec::new(),
            lineage: Lineage::new(UNTRACKED, 1),
            arena: Arena::new(),
            max_tuple_bytes,
            batch_bytes: BATCH_BYTES.min(max_tuple_bytes),
            lanes: Vec::new(),
            listed: Vec::new(),
            full_lanes: 0,
            marker: None,
            last_lineage_id: 1,
            spare_anchors: Vec::new(),
            rng: Rng::new(),
            reports: Reports::default(),
            mailer: Mailer::default(),
            task,
        }
    }

    pub fn add_lane(&mut self, to: TaskId, input: u16) -> usize {
        let factor = if self.task.shared().is_local(to) { 1 } else { REMOTE_CAPACITY_FACTOR };
        self.lanes.push(Lane::new(to, input, factor * self.task.tuning().channel_bytes));
        self.lanes.len() - 1
    }

    pub fn has_room(&self) -> bool {
        self.full_lanes == 0
    }

    /// Writes a tuple into a lane's batch.
    #[inline]
    pub fn push<T: Tuple>(&mut self, index: usize, value: &impl Emit<T>) {
        let lane = &mut self.lanes[index];
        value.write_to(&mut lane.batch.data, &mut self.arena);
        if lane.batch.data.len() < self.batch_bytes && lane.batch.len() + 1 < lane.batch_tuples {
            self.end_tuple(index);
        } else {
            self.end_batch(index);
        }
    }

    #[inline]
    fn end_tuple(&mut self, index: usize) {
        let lane = &mut self.lanes[index];
        if lane.run != self.lineage.id {
            lane.run = self.lineage.id;
            self.lineage.branch(&mut self.rng, |anchor| lane.batch.anchor(anchor));
            if !lane.listed {
                lane.listed = true;
                self.listed.push(index);
            }
        }
        lane.batch.end_tuple();
    }

    #[cold]
    fn end_batch(&mut self, index: usize) {
        let batch = &mut self.lanes[index].batch;
        let (bytes, limit) = (batch.data.len() - batch.start(), self.max_tuple_bytes);
        if bytes > limit {
            batch.data.truncate(batch.start());
            batch.data.shrink_to(BATCH_BYTES);
            let key = crate::keys::MAX_TUPLE_BYTES;
            return self
                .fail(&format!("a tuple of {bytes} bytes is over the limit of {limit} ({key})"));
        }
        self.end_tuple(index);
        self.send(index);
    }

    fn send(&mut self, index: usize) {
        let lane = &mut self.lanes[index];
        let (tuples, was_full) = (lane.batch.len(), lane.window.is_full());
        let envelope = lane.envelope(Kind::Tuples, self.task.id());
        let body = lane.batch.seal();
        let (load, awaited) = lane.window.take(index, tuples, body.len());
        let mut packet = self.mailer.pack(Envelope { awaited, ..envelope }, Some(load), body);
        packet.posted = Some(self.task.now());
        self.task.shared().post.post(packet);

        (lane.run, lane.marker, self.marker) = (0, None, None);
        self.counters.transferred += tuples as u64;
        self.note_room(index, was_full);
        if !self.has_room() {
            self.task.desk().pause();
        }
    }

    /// Takes back a packet that this task sent.
    pub fn reclaim(&mut self, packet: Letter<Packet>) {
        if let (Receipt::Sender(Some(load)), Some(waited)) = (packet.receipt, packet.waited) {
            let window = &mut self.lanes[load.lane].window;
            let was_full = window.is_full();
            window.give_back(
                load,
                packet.envelope.awaited,
                waited,
                self.task.shared().plan.queue_time,
            );
            self.note_room(load.lane, was_full);
        }
        self.mailer.reuse(packet);
    }

    fn note_room(&mut self, index: usize, was_full: bool) {
        let lane = &mut self.lanes[index];
        lane.batch_tuples = lane.window.batch_tuples();
        self.full_lanes += usize::from(lane.window.is_full());
        self.full_lanes -= usize::from(was_full);
    }

    /// Sends everything written so far.
    pub fn flush(&mut self) {
        for position in 0..self.listed.len() {
            let index = self.listed[position];
            self.lanes[index].listed = false;
            if self.lanes[index].batch.len() > 0 {
                self.send(index);
            }
        }
        self.listed.clear();
        self.flush_acks();
    }

    pub fn flush_acks(&mut self) {
        self.reports.drain(|owner, acks| {
            let envelope = Envelope::new(Kind::Acks, self.task.id(), owner);
            self.task.shared().post.post(self.mailer.pack(envelope, None, acks));
        });
    }

    /// Sees to it that the last thing on every lane is this marker.
    pub fn mark(&mut self, marker: Kind) {
        self.flush();
        if self.marker.replace(marker) != Some(marker) {
            let post = &self.task.shared().post;
            for lane in &mut self.lanes {
                if lane.marker.replace(marker) != Some(marker) {
                    post.post(post.loose_packet(lane.envelope(marker, self.task.id())));
                }
            }
        }
    }

    /// What was on a broken link is gone: markers are sent again, and `finish` cannot be.
    pub fn link_lost(&mut self) -> Result {
        let is_lost = self.task.shared().has_final_output();
        ensure!(!is_lost, "a worker was lost with the output of `finish` on its way");
        self.counters.broken_links += 1;
        self.marker = None;
        let remote = self.lanes.iter_mut().filter(|lane| !self.task.shared().is_local(lane.to));
        remote.for_each(|lane| lane.marker = None);
        Ok(())
    }

    /// Anchors what follows to a new run.
    #[inline]
    pub fn begin(&mut self, anchor: Anchor) {
        self.last_lineage_id += 1;
        self.lineage.id = self.last_lineage_id;
        self.lineage.first = anchor;
        self.lineage.more.clear();
    }

    #[inline]
    pub fn begin_at(&mut self, root: Root) {
        self.begin(Anchor { root, edges: 0 });
    }

    /// Acks the current run.
    #[inline]
    pub fn settle(&mut self) {
        self.lineage.each(|anchor| self.reports.add(anchor));
    }

    /// Fails the current run. An edge that nobody has keeps its trees from ever completing.
    #[cold]
    pub fn fail(&mut self, error: &str) {
        self.lineage.branch(&mut self.rng, drop);
        report_failure(&self.task, &self.lineage, error);
    }

    pub fn hold(&mut self) -> Held {
        let mut held = Lineage::new(UNTRACKED, 0);
        self.lineage.branch(&mut self.rng, |anchor| held.push(anchor));
        Held::new(held, self.task.clone())
    }

    pub fn ack(&mut self, held: Held) {
        held.release().each(|anchor| self.reports.add(anchor));
    }

    /// Starts a run of no tree inside the current one, which it returns.
    pub fn enter(&mut self) -> Lineage {
        let inner =
            Lineage { more: mem::take(&mut self.spare_anchors), ..Lineage::new(UNTRACKED, 0) };
        let outer = mem::replace(&mut self.lineage, inner);
        self.begin_at(UNTRACKED);
        outer
    }

    /// Makes the run that was entered a child of a handle. Since it is acked by itself, the handle
    /// may be acked before or after it, from any thread.
    pub fn adopt(&mut self, parent: &Held) {
        parent.lineage().branch(&mut self.rng, |anchor| self.lineage.push(anchor));
        self.last_lineage_id += 1;
        self.lineage.id = self.last_lineage_id;
    }

    pub fn leave(&mut self, outer: Lineage) {
        self.settle();
        self.spare_anchors = mem::replace(&mut self.lineage, outer).more;
    }

    /// A panic may have left half a tuple in a batch.
    pub fn discard_unfinished(&mut self) {
        self.lanes.iter_mut().for_each(|lane| lane.batch.data.truncate(lane.batch.start()));
    }
}
