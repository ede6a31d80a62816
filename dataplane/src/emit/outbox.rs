//! All that leaves one task: tuples, markers, acks and failures. It knows no tuple's type.

use std::ops::Range;
use std::time::Instant;
use std::{iter, mem};

use rkyv::ser::allocator::Arena;
use squall_acker::Letter;

use super::bundles::Bundles;
use super::held::{Anchors, Held, report_failure};
use super::lane::Lane;
use super::reports::Reports;
use super::runs::{RunId, Runs};
use crate::checkpoint::{Cause, Screen, Specimen};
use crate::post::{Blame, Envelope, Kind, Mailer, Packet, Partition, Receipt};
use crate::worker::Distance;
use crate::{Counters, Emit, Error, Supply, Task, TaskId, Tuple, anyhow};

/// A batch is full at this size, which stays in a core's cache while it is written and read.
const BATCH_BYTES: usize = 32 << 10;

/// The body of [`Kind::Watermark`].
#[derive(Clone, Copy, PartialEq, Tuple)]
pub(crate) struct Mark {
    /// No earlier tuple is to be expected. `i64::MIN` promises nothing.
    pub time: i64,
    /// Whether its sender has no tuples, and is not to be waited for.
    pub is_idle: bool,
}

impl Mark {
    pub fn known(self) -> Option<i64> {
        (self.time > i64::MIN).then_some(self.time)
    }
}

pub(crate) struct Outbox {
    pub task: Task,
    pub counters: Counters,
    /// See [`TaskMetrics::deliveries`](crate::TaskMetrics::deliveries).
    pub deliveries: Vec<u64>,
    /// For a spout's metrics: when the trees that completed were sent, and how many then.
    pub completions: Vec<(Instant, u64)>,
    pub runs: Runs,
    pub bundles: Bundles,
    pub reports: Reports,
    /// The packets that this slice has executed, and when each was queued. They go back after its
    /// tuples and acks have left, which are waited for.
    pub read: Vec<(Letter<Packet>, Instant)>,
    pub arena: Arena,
    pub max_tuple_bytes: usize,
    /// Why the component has asked to be made anew.
    pub restart: Option<String>,
    /// If any of its tuples are condemned.
    pub screen: Option<Box<Screen>>,
    /// How many tuples the last slice that had any emitted.
    pub burst: u64,
    emitted_by_last_flush: u64,
    /// For each stamp, the watermark that its tuples have allowed since it was last collected.
    pub stamped: Vec<Option<i64>>,
    /// The highest of those ever, which checkpoints keep: it counts once all sources are idle.
    pub latest: i64,
    /// The watermark that was sent last.
    pub watermark: Option<Mark>,
    /// Where the tuples being emitted come from.
    pub partition: Partition,
    batch_bytes: usize,
    lanes: Vec<Lane>,
    /// The lanes written to since the last flush.
    listed: Vec<usize>,
    full_lanes: usize,
    /// The marker that every lane has had since its last tuple.
    marker: Option<Kind>,
    mailer: Mailer,
}

impl Outbox {
    pub fn new(task: Task) -> Self {
        let max_tuple_bytes = task.max_tuple_bytes();
        Self {
            counters: Counters {
                is_checkpointed: task.is_checkpointed(),
                ..task.desk().metrics().counters
            },
            deliveries: Vec::new(),
            completions: Vec::new(),
            runs: Runs::new(),
            bundles: Bundles::new(&task),
            read: Vec::new(),
            arena: Arena::new(),
            max_tuple_bytes,
            restart: None,
            screen: None,
            burst: 0,
            emitted_by_last_flush: 0,
            stamped: Vec::new(),
            latest: task.restored_parts().iter().fold(i64::MIN, |max, part| part.latest.max(max)),
            watermark: None,
            partition: Partition::NONE,
            batch_bytes: BATCH_BYTES.min(max_tuple_bytes),
            lanes: Vec::new(),
            listed: Vec::new(),
            full_lanes: 0,
            marker: None,
            reports: Reports::default(),
            mailer: Mailer::default(),
            task,
        }
    }

    /// Adds a lane to one input of each task, and returns their indices.
    pub fn add_lanes(&mut self, tasks: Range<TaskId>, input: u16) -> Range<usize> {
        let (first, bytes) = (self.lanes.len(), self.task.tuning().channel_bytes);
        let edge = self.deliveries.len();
        self.deliveries.push(self.task.desk().past_deliveries(edge));
        self.lanes.extend(tasks.map(|to| {
            let capacity = match self.task.shared().distance(self.task.id(), to) {
                // The two take turns, so a longer queue would only push its start out of the cache.
                Distance::SameExecutor => bytes / 4,
                Distance::SameWorker => bytes,
                // It has to cover a round trip as well.
                Distance::OtherWorker => bytes * 4,
            };
            Lane::new(to, input, edge, capacity)
        }));
        first..self.lanes.len()
    }

    pub fn has_room(&self) -> bool {
        self.full_lanes == 0
    }

    /// How many tuples that are spread evenly these lanes can take without waiting long.
    pub fn room_in(&self, lanes: Range<usize>) -> usize {
        let least = self.lanes[lanes.clone()].iter().map(|lane| lane.window.most_tuples()).min();
        least.unwrap_or(0).saturating_mul(lanes.len())
    }

    /// Writes a tuple into a lane's batch.
    #[inline(always)]
    pub fn push<T: Tuple>(&mut self, index: usize, value: &impl Emit<T>) {
        let lane = &mut self.lanes[index];
        value.write_to(&mut lane.batch.data, &mut self.arena);
        if lane.batch.data.len() < self.batch_bytes && lane.batch.len() < lane.plain_tuples {
            lane.end_tuple(&mut self.runs);
        } else {
            self.end_first_or_last(index);
        }
    }

    #[cold]
    fn end_first_or_last(&mut self, index: usize) {
        let batch = &mut self.lanes[index].batch;
        let (bytes, limit) = (batch.data.len() - batch.start(), self.max_tuple_bytes);
        if bytes > limit {
            batch.data.truncate(batch.start());
            batch.data.shrink_to(BATCH_BYTES);
            let key = crate::keys::MAX_TUPLE_BYTES;
            return self
                .fail(&format!("a tuple of {bytes} bytes is over the limit of {limit} ({key})"));
        }
        let lane = &mut self.lanes[index];
        lane.end_tuple(&mut self.runs);
        lane.plain_tuples = lane.window.batch_tuples() - 1;
        if lane.batch.data.len() >= self.batch_bytes || lane.batch.len() > lane.plain_tuples {
            self.send(index);
        } else if !mem::replace(&mut lane.listed, true) {
            self.listed.push(index);
        }
    }

    fn send(&mut self, index: usize) {
        let lane = &mut self.lanes[index];
        let (tuples, was_full) = (lane.batch.len(), lane.window.is_full());
        let envelope = lane.envelope(Kind::Tuples, self.task.id());
        let body = lane.batch.seal();
        self.task.desk().taps.offer(envelope, body);
        let (load, awaited) = lane.window.take(index, tuples, body.len(), || self.task.now());
        let envelope = Envelope { awaited, partition: self.partition, ..envelope };
        let packet = self.mailer.pack(envelope, Some(load), body);
        self.task.shared().post.post(packet);

        (lane.run, lane.plain_tuples, lane.marker, self.marker) = (RunId::NONE, 0, None, None);
        lane.noted = lane.noted.wrapping_sub(tuples);
        self.counters.transferred += tuples as u64;
        self.deliveries[lane.edge] += tuples as u64;
        self.note_room(index, was_full);
        if !self.has_room() {
            self.task.desk().pause();
        }
    }

    /// Sends one lane's batch, and gives its buffers to the next, so that idle lanes keep none.
    pub fn move_on(&mut self, from: usize, to: usize) {
        if self.lanes[from].batch.len() > 0 {
            self.send(from);
        }
        if let Ok([from, to]) = self.lanes.get_disjoint_mut([from, to])
            && to.batch.len() == 0
        {
            mem::swap(&mut from.batch, &mut to.batch);
        }
    }

    /// Takes back a packet that this task sent.
    pub fn reclaim(&mut self, packet: Letter<Packet>) {
        if let (Receipt::Sender(Some(load)), Some(waited)) = (packet.receipt, packet.waited) {
            let window = &mut self.lanes[load.lane].window;
            let was_full = window.is_full();
            window.give_back(load, waited, &self.task.shared().plan.queue_time, || self.task.now());
            self.note_room(load.lane, was_full);
        }
        self.mailer.reuse(packet);
    }

    fn note_room(&mut self, index: usize, was_full: bool) {
        self.full_lanes += usize::from(self.lanes[index].window.is_full());
        self.full_lanes -= usize::from(was_full);
    }

    pub fn note_deliveries(&mut self) {
        self.lanes.iter_mut().for_each(|lane| lane.noted = lane.batch.len());
    }

    /// Lists the task of each delivery since `note_deliveries`.
    pub fn list_deliveries(&self, tasks: &mut Vec<TaskId>) {
        for lane in &self.lanes {
            tasks.extend(iter::repeat_n(lane.to, lane.batch.len().wrapping_sub(lane.noted)));
        }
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
        let emitted = self.counters.emitted;
        if let burst @ 1.. = emitted - mem::replace(&mut self.emitted_by_last_flush, emitted) {
            self.burst = burst;
        }
        self.flush_acks();
    }

    pub fn flush_acks(&mut self) {
        self.reports.drain(|owner, acks| {
            let envelope = Envelope::new(Kind::Acks, self.task.id(), owner);
            self.task.shared().post.post(self.mailer.pack(envelope, None, acks));
        });
    }

    pub fn give_back_read(&mut self, now: Instant) {
        for (packet, queued) in self.read.drain(..) {
            self.task.shared().post.give_back(packet, now - queued);
        }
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

    pub fn send_barrier(&mut self) {
        self.flush();
        let post = &self.task.shared().post;
        for lane in &self.lanes {
            post.post(post.loose_packet(lane.envelope(Kind::Barrier, self.task.id())));
        }
    }

    pub fn send_watermark(&mut self, mark: Mark) {
        self.watermark = Some(mark);
        let mark = Mark { is_idle: mark.is_idle || self.marker == Some(Kind::End), ..mark };
        self.send_to_all::<Mark>(Kind::Watermark, mark);
    }

    pub fn send_notice(&mut self, partition: Partition, supply: Supply) {
        self.send_to_all::<(Partition, Supply)>(Kind::Notice, (partition, supply));
    }

    fn send_to_all<T: Tuple>(&mut self, kind: Kind, body: impl Emit<T>) {
        self.flush();
        let post = &self.task.shared().post;
        for lane in &self.lanes {
            let mut packet = post.loose_packet(lane.envelope(kind, self.task.id()));
            body.write_to(&mut packet.buffer, &mut self.arena);
            post.post(packet);
        }
    }

    /// What was on a broken link is gone: markers are sent again, and `finish` cannot be.
    pub fn link_lost(&mut self) {
        if self.task.shared().has_final_output() {
            let error = anyhow!("a worker was lost with the output of `finish` on its way");
            return self.task.shared().fail(error);
        }
        self.counters.broken_links += 1;
        (self.marker, self.watermark) = (None, None);
        let remote = self.lanes.iter_mut().filter(|lane| !self.task.shared().is_local(lane.to));
        remote.for_each(|lane| lane.marker = None);
    }

    /// Fails the current run. An edge that nobody has keeps its trees from ever completing.
    #[cold]
    pub fn fail(&mut self, error: &str) {
        let anchors = self.branch();
        report_failure(&self.task, &anchors, error, Blame::Record, None);
    }

    /// Fails the run that a panic has interrupted. With checkpoints, that rolls every task back.
    pub fn fail_by_panic(&mut self, panic: &str, tuple: Option<Specimen>) {
        let anchors = self.branch();
        report_failure(&self.task, &anchors, panic, Blame::Panic, tuple);
        self.task.shared().roll_back(Cause::Tuple);
    }

    /// Fails a call that has no input. What it has left undone cannot become a dead letter.
    pub fn fail_call(&mut self, error: &str) {
        let anchors = self.branch();
        report_failure(&self.task, &anchors, error, Blame::Shared, None);
    }

    #[cold]
    pub fn fail_with(&mut self, error: Error) {
        self.fail(&format!("{error:#}"));
    }

    pub fn hold(&mut self, copy: impl FnOnce() -> Specimen) -> Held {
        Held::new(self.branch(), self.task.clone(), copy)
    }

    fn branch(&mut self) -> Anchors {
        [self.runs.branch_first()].into_iter().chain(self.runs.branch_further()).collect()
    }

    /// A panic may have left half a tuple in a batch.
    pub fn discard_unfinished(&mut self) {
        self.lanes.iter_mut().for_each(|lane| lane.batch.data.truncate(lane.batch.start()));
    }
}
