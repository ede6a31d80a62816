//! The inbox through which batches, acks and credits reach a task.

use std::thread;
use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, Throughput};
use squall_acker::{Inbox, Letter};

pub fn benches(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("queues");
    for count in [1, 64] {
        group.throughput(Throughput::Elements(count));
        group.bench_function(BenchmarkId::new("post-and-take", count), |bencher| {
            let inbox = Inbox::default();
            (0..count).for_each(|number| inbox.post(Letter::new(number)));
            bencher.iter(|| inbox.take().for_each(|letter| inbox.post(letter)));
        });
    }
    for (senders, window) in [(1, 1), (1, 64), (4, 64)] {
        group.throughput(Throughput::Elements(senders as u64));
        let id = BenchmarkId::new("round-trips", format!("{senders}-senders-{window}-under-way"));
        group.bench_function(id, |bencher| {
            bencher.iter_custom(|trips| round_trips(senders, window, trips));
        });
    }
}

/// Each sender makes so many trips to one reader, which returns the letters as a task does buffers.
fn round_trips(senders: usize, window: usize, trips: u64) -> Duration {
    let reader = &Inbox::default();
    let homes: Vec<_> = (0..senders).map(|_| Inbox::default()).collect();
    let started = Instant::now();
    thread::scope(|scope| {
        for (sender, home) in homes.iter().enumerate() {
            (0..window).for_each(|_| home.post(Letter::new(sender)));
            scope.spawn(move || pass_on(home, trips, |letter| reader.post(letter)));
        }
        pass_on(reader, trips * senders as u64, |letter| homes[*letter].post(letter));
    });
    started.elapsed()
}

fn pass_on(inbox: &Inbox<usize>, count: u64, post: impl Fn(Letter<usize>)) {
    let arrivals = std::iter::repeat_with(|| {
        while inbox.is_empty() {
            thread::yield_now();
        }
        inbox.take()
    });
    arrivals.flatten().take(count as usize).for_each(post);
}
