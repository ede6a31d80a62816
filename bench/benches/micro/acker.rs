//! A tree's whole life in the table: planted, sent and acked.

use std::thread;
use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, Throughput};
use squall_acker::{Inbox, Letter, Root, Table};

const BATCH: usize = 1000;
const EDGE: u64 = 0x9e37_79b9_7f4a_7c15;

type Batch = Vec<(Root, u64)>;

pub fn benches(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("acker");
    for pending in [BATCH, 1_000_000] {
        group.throughput(Throughput::Elements(pending as u64));
        group.bench_function(BenchmarkId::new("alone", pending), |bencher| {
            let (mut table, mut roots) = (Table::new(1, 0), Vec::new());
            bencher.iter(|| {
                roots.extend((0..pending).map(|_| plant(&mut table)));
                assert!(roots.drain(..).all(|root| table.xor(root, EDGE)));
            });
        });
    }
    group.throughput(Throughput::Elements(BATCH as u64));
    for bolts in [1, 4] {
        group.bench_function(BenchmarkId::new("contended", bolts), |bencher| {
            bencher.iter_custom(|batches| contended(bolts, batches));
        });
    }
}

fn plant(table: &mut Table) -> Root {
    let root = table.plant(30_000);
    table.xor(root, EDGE);
    root
}

/// As in the engine, bolts on other threads post batches of acks to the table's one owner.
fn contended(bolts: usize, batches: u64) -> Duration {
    let acks = &Inbox::<Batch>::default();
    let inboxes: Vec<_> = (0..bolts).map(|_| Inbox::<Batch>::default()).collect();
    thread::scope(|scope| {
        for inbox in &inboxes {
            scope.spawn(move || acknowledge(inbox, acks));
        }
        let mut spare: Vec<_> = (0..4 * bolts).map(|_| Letter::new(Batch::new())).collect();
        let (mut table, mut sent, started) = (Table::new(1, 0), 0, Instant::now());
        while sent < batches || table.pending() > 0 {
            match spare.pop_if(|_| sent < batches) {
                Some(mut batch) => {
                    batch.extend((0..BATCH).map(|_| (plant(&mut table), 0)));
                    inboxes[sent as usize % bolts].post(batch);
                    sent += 1;
                }
                None => thread::yield_now(),
            }
            for mut batch in acks.take() {
                assert!(batch.drain(..).all(|(root, edges)| table.xor(root, edges)));
                spare.push(batch);
            }
        }
        let took = started.elapsed();
        inboxes.iter().for_each(|inbox| inbox.post(Letter::new(Batch::new())));
        took
    })
}

/// Ends with an empty batch.
fn acknowledge(inbox: &Inbox<Batch>, acks: &Inbox<Batch>) {
    loop {
        for mut batch in inbox.take() {
            if batch.is_empty() {
                return;
            }
            batch.iter_mut().for_each(|(_, edges)| *edges ^= EDGE);
            acks.post(batch);
        }
        thread::yield_now();
    }
}
