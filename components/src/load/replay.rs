use std::path::Path;
use std::sync::Arc;

use squall_dataplane::testing::collect;
use squall_dataplane::{Emit, Result, Task, Topology, Tuple, ensure, keys};

use super::Records;
use crate::{Decode, FileSpout};

/// Records from memory, over and over. Clones share them, and each task starts at its own place.
pub struct Replay<T> {
    records: Arc<[T]>,
    /// The digest of the first 0, 1, 2... records.
    digests: Option<Arc<[u64]>>,
    first: usize,
    next: usize,
}

impl<T: Tuple + Sync> Replay<T> {
    /// Replays these, of which there must be some.
    pub fn new(records: impl IntoIterator<Item = T>) -> Result<Self> {
        let records: Arc<[T]> = records.into_iter().collect();
        ensure!(!records.is_empty(), "there are no records to replay");
        Ok(Self { records, digests: None, first: 0, next: 0 })
    }

    /// Reads all of a file or a glob, just as a [`FileSpout`] would.
    pub fn read(path: impl AsRef<Path>, format: impl Decode<Out = T> + Sync) -> Result<Self> {
        let (path, mut topology) = (path.as_ref(), Topology::new("replay"));
        let own = path.to_owned();
        let file = topology.spout("input", move || FileSpout::new(&own).format(format.clone()));
        let records = collect(&file, "records");
        topology.set(keys::EXECUTORS, 1);
        topology.run()?;
        let records = records.take();
        ensure!(!records.is_empty(), "{} has no records to replay", path.display());
        Self::new(records)
    }

    /// Says what each record adds to the sinks' digests.
    pub fn with_digest(self, digest: impl Fn(&T) -> u64) -> Self {
        let sums = self.records.iter().scan(0_u64, |sum, record| {
            *sum = sum.wrapping_add(digest(record));
            Some(*sum)
        });
        Self { digests: Some([0].into_iter().chain(sums).collect()), ..self }
    }
}

impl<T> Clone for Replay<T> {
    fn clone(&self) -> Self {
        Self { records: self.records.clone(), digests: self.digests.clone(), ..*self }
    }
}

impl<T: Tuple + Sync> Records for Replay<T> {
    type Out = T;

    fn open(&mut self, task: &Task) {
        self.first = self.records.len() * task.index() / task.peers().len();
        self.next = self.first;
    }

    #[inline]
    fn next(&mut self) -> impl Emit<T> {
        let record = &self.records[self.next];
        self.next = if self.next + 1 == self.records.len() { 0 } else { self.next + 1 };
        record
    }

    fn skip(&mut self, count: u64) {
        self.next = ((self.next as u64 + count) % self.records.len() as u64) as usize;
    }

    fn digest(&self, count: u64) -> u64 {
        let Some(digests) = &self.digests else { return 0 };
        let (length, end) = (self.records.len() as u64, self.first as u64 + count);
        let cycles = digests[self.records.len()].wrapping_mul(end / length);
        cycles.wrapping_add(digests[(end % length) as usize]).wrapping_sub(digests[self.first])
    }
}
