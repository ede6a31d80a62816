//! A spout task's pending records: the XOR table, and beside each slot what a replay needs.

use std::mem;
use std::time::{Duration, Instant};

use squall_acker::{Root, Table};

use crate::{Task, TaskId};

/// A slot keeps a buffer of this size even when its records are much smaller.
const KEPT_BYTES: usize = 1024;

/// A tracked tuple.
pub(crate) struct Record<Id> {
    /// `None` if the spout that emitted it has panicked since.
    pub id: Option<Id>,
    pub bytes: Vec<u8>,
    /// An index among the side streams, or `None` for the main one.
    pub side: Option<u16>,
    pub task: Option<TaskId>,
    /// The tries that failed.
    pub tries: u32,
    /// Its number in the journal, which then has its id.
    pub entry: u32,
    /// When the slice that sent it began.
    sent: Instant,
}

impl<Id> Record<Id> {
    pub fn blank(now: Instant) -> Self {
        Self { id: None, bytes: Vec::new(), side: None, task: None, tries: 0, entry: 0, sent: now }
    }
}

pub(crate) struct Ledger<Id> {
    /// Records of which the spout has yet to hear.
    pub completed: Vec<Id>,
    /// When completed records were sent, and how many were sent then.
    pub completions: Vec<(Instant, u64)>,
    /// How many pending records have used up their tries.
    pub hopeless: usize,
    table: Table,
    records: Vec<Record<Id>>,
    max_tries: u32,
    timeout: Duration,
    epoch: Instant,
    now: Instant,
    deadline_ms: u32,
}

impl<Id> Ledger<Id> {
    pub fn new(task: &Task) -> Self {
        Self {
            completed: Vec::new(),
            completions: Vec::new(),
            hopeless: 0,
            table: Table::new(task.id(), fastrand::u32(..) & !1),
            records: Vec::new(),
            max_tries: task.tuning().max_tries,
            timeout: task.tuning().message_timeout,
            epoch: task.now(),
            now: task.now(),
            deadline_ms: 0,
        }
    }

    /// Reads the clock once for a whole slice.
    pub fn set_time(&mut self, now: Instant) {
        self.now = now;
        self.deadline_ms = self.millis(now + self.timeout).wrapping_add(1);
    }

    #[inline]
    pub fn pending(&self) -> usize {
        self.table.pending()
    }

    /// Starts a tree for the tuple that `write` appends. The caller fills in the rest of its record.
    #[inline]
    pub fn plant(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> (Root, &mut Record<Id>) {
        // The tree is planted last, so that a panic in `write` leaves no record of half a tuple.
        let slot = self.table.next_slot();
        if slot >= self.records.len() {
            self.records.resize_with(slot + 1, || Record::blank(self.now));
        }
        let record = &mut self.records[slot];
        record.bytes.clear();
        write(&mut record.bytes);
        if record.bytes.capacity() > KEPT_BYTES.max(4 * record.bytes.len()) {
            record.bytes.shrink_to_fit();
        }
        (record.tries, record.sent) = (0, self.now);
        (self.table.plant(self.deadline_ms), record)
    }

    /// Starts a new tree for a record that failed.
    pub fn replant(&mut self, again: Record<Id>) -> (Root, &mut Record<Id>) {
        self.hopeless += usize::from(again.tries >= self.max_tries);
        let (root, record) = self.plant(|_| ());
        *record = Record { sent: record.sent, ..again };
        (root, record)
    }

    #[inline(always)]
    pub fn xor(&mut self, root: Root, edges: u64) {
        if self.table.xor(root, edges) {
            let record = &mut self.records[root.slot()];
            if let Some(id) = record.id.take() {
                self.completed.push(id);
            }
            self.hopeless -= usize::from(record.tries >= self.max_tries);
            match self.completions.last_mut() {
                Some((sent, count)) if *sent == record.sent => *count += 1,
                _ => self.completions.push((record.sent, 1)),
            }
        }
    }

    /// Gives up on a tree, if it is pending.
    pub fn remove(&mut self, root: Root) -> Option<Record<Id>> {
        self.table.remove(root).then(|| {
            let record = mem::replace(&mut self.records[root.slot()], Record::blank(self.now));
            self.hopeless -= usize::from(record.tries >= self.max_tries);
            record
        })
    }

    /// Whether the tree is planted, and its first edges are still to be added.
    pub fn is_bare(&mut self, root: Root) -> bool {
        self.table.is_bare(root)
    }

    pub fn extend(&mut self, root: Root) {
        self.table.extend(root, self.deadline_ms);
    }

    /// Each pending tree with the time that it has left.
    pub fn time_left(&self) -> impl Iterator<Item = (Root, Duration)> {
        let trees = self.table.time_left(self.millis(self.now));
        trees.map(|(root, left_ms)| (root, Duration::from_millis(left_ms.max(0) as u64)))
    }

    /// After a slice that waited inside the spout: its tuples leave only now, so their time starts now.
    pub fn restart_clocks(&mut self, now: Instant) {
        let began = self.now;
        self.set_time(now);
        let roots = self.time_left().map(|(root, _)| root);
        for root in roots.filter(|root| self.records[root.slot()].sent == began).collect::<Vec<_>>()
        {
            self.records[root.slot()].sent = now;
            self.extend(root);
        }
    }

    /// A new spout must not hear of the old one's records.
    pub fn disown(&mut self) {
        self.completed.clear();
        self.records.iter_mut().for_each(|record| record.id = None);
    }

    fn millis(&self, time: Instant) -> u32 {
        (time - self.epoch).as_millis() as u32
    }
}
