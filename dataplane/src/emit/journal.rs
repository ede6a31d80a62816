//! What a spout that cannot rewind has emitted since the last commit, to be sent again after a
//! rollback. The records' ids wait here too, since only a commit acks them.

use std::time::Instant;

use super::Record;
use crate::TaskId;

/// With this much the spout is asked for no more.
const MOST_BYTES: usize = 64 << 20;

pub(crate) struct Journal<Id> {
    entries: Vec<Entry<Id>>,
    bytes: Vec<u8>,
    /// The number of the first entry. Numbers wrap.
    first: u32,
    /// How many of the last entries this life has yet to send.
    unsent: usize,
    /// The last checkpoint that it was saved for, and how many entries that covers.
    saved: Option<(u64, usize)>,
}

struct Entry<Id> {
    id: Option<Id>,
    end: usize,
    side: Option<u16>,
    task: Option<TaskId>,
    is_tracked: bool,
}

impl<Id> Journal<Id> {
    pub fn new() -> Self {
        Self { entries: Vec::new(), bytes: Vec::new(), first: 0, unsent: 0, saved: None }
    }

    /// Keeps the tuple that `write` appends, and returns its number.
    pub fn add(
        &mut self,
        id: Option<Id>,
        (side, task): (Option<u16>, Option<TaskId>),
        is_tracked: bool,
        write: impl FnOnce(&mut Vec<u8>),
    ) -> u32 {
        let index = self.entries.len();
        // A panic may have left half a tuple.
        self.bytes.truncate(self.start_of(index));
        write(&mut self.bytes);
        self.entries.push(Entry { id, end: self.bytes.len(), side, task, is_tracked });
        self.first.wrapping_add(index as u32)
    }

    pub fn id(&self, number: u32) -> Option<&Id> {
        self.entries.get(number.wrapping_sub(self.first) as usize)?.id.as_ref()
    }

    pub fn is_full(&self) -> bool {
        self.size() >= MOST_BYTES
    }

    /// A checkpoint that begins now has the other half to be committed in.
    pub fn is_half_full(&self) -> bool {
        self.size() >= MOST_BYTES / 2
    }

    /// Notes that a checkpoint covers all so far, if it comes to be committed.
    pub fn save(&mut self, checkpoint: u64) {
        self.saved = Some((checkpoint, self.entries.len()));
    }

    /// Forgets what a committed checkpoint covers, and returns the ids to ack.
    pub fn commit(&mut self, checkpoint: u64) -> impl Iterator<Item = Id> {
        let count = self.saved.take_if(|(id, _)| *id <= checkpoint).map_or(0, |(_, count)| count);
        let bytes = self.start_of(count);
        self.bytes.drain(..bytes);
        self.entries[count..].iter_mut().for_each(|entry| entry.end -= bytes);
        self.first = self.first.wrapping_add(count as u32);
        self.entries.drain(..count).filter_map(|entry| entry.id)
    }

    pub fn rewind(&mut self) {
        self.unsent = self.entries.len();
    }

    pub fn unsent(&self) -> usize {
        self.unsent
    }

    /// The next record to send again, and whether to track it.
    pub(super) fn take_unsent(&mut self, now: Instant) -> Option<(Record<Id>, bool)> {
        let index = self.entries.len() - self.unsent;
        let &Entry { end, side, task, is_tracked, .. } = self.entries.get(index)?;
        self.unsent -= 1;
        let mut record = Record::blank(now);
        (record.side, record.task) = (side, task);
        record.bytes = self.bytes[self.start_of(index)..end].to_vec();
        record.entry = self.first.wrapping_add(index as u32);
        Some((record, is_tracked))
    }

    /// A new spout must not hear of the old one's records.
    pub fn disown(&mut self) {
        self.entries.iter_mut().for_each(|entry| entry.id = None);
    }

    fn start_of(&self, index: usize) -> usize {
        self.entries[..index].last().map_or(0, |entry| entry.end)
    }

    fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.entries[..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(journal: &mut Journal<u8>, id: u8) -> u32 {
        journal.add(Some(id), (None, None), true, |bytes| bytes.extend(vec![id; id.into()]))
    }

    fn after_a_rollback(journal: &mut Journal<u8>) -> Vec<Vec<u8>> {
        journal.rewind();
        std::iter::from_fn(|| Some(journal.take_unsent(Instant::now())?.0.bytes)).collect()
    }

    /// A worker may start from checkpoint 4 just before a peer commits 5, and then roll back again.
    #[test]
    fn a_commit_that_is_heard_of_two_rollbacks_later_still_covers_its_records() {
        let mut journal = Journal::new();
        add(&mut journal, 1);
        journal.save(5);
        let second = add(&mut journal, 2);
        assert_eq!(journal.commit(4).count(), 0);
        assert_eq!(after_a_rollback(&mut journal), [vec![1], vec![2, 2]]);
        assert_eq!(Vec::from_iter(journal.commit(5)), [1]);
        assert_eq!(after_a_rollback(&mut journal), [[2, 2]]);
        assert_eq!(journal.id(second), Some(&2));
    }
}
