//! Numbered payloads, each of which crosses to the other worker where its number is read.

use crate::cluster::WORKERS;
use crate::column::Column;
use crate::driver::Workload;

const PAYLOAD_BYTES: usize = 100;

pub struct Null {
    destination: usize,
    emitted: u64,
    received_sum: u64,
}

impl Null {
    pub fn new(worker: usize) -> Null {
        Null { destination: (worker + 1) % WORKERS, emitted: 0, received_sum: 0 }
    }
}

impl Workload for Null {
    type Batch = Column;

    fn emit(&mut self, count: usize) -> [Column; WORKERS] {
        let mut batch = Column::with_capacity(count, count * PAYLOAD_BYTES);
        for _ in 0..count {
            self.emitted += 1;
            let mut payload = [b'x'; PAYLOAD_BYTES];
            payload[..8].copy_from_slice(&self.emitted.to_le_bytes());
            batch.push(&payload);
        }
        let mut batches = <[Column; WORKERS]>::default();
        batches[self.destination] = batch;
        batches
    }

    fn receive(&mut self, batch: &Column) {
        let numbers = batch.iter().filter_map(|payload| payload.first_chunk().copied());
        self.received_sum =
            numbers.map(u64::from_le_bytes).fold(self.received_sum, u64::wrapping_add);
    }

    fn emitted(&self) -> u64 {
        self.emitted
    }

    fn emitted_digest(&self) -> u64 {
        let last = u128::from(self.emitted);
        (last * (last + 1) / 2) as u64
    }

    fn received_digest(&self) -> u64 {
        self.received_sum
    }
}
