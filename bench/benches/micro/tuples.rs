//! Writing tuples into a batch, and validating one that came from another process.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use squall::{Arena, Tuple, Value, Values};

const BATCH: usize = 1000;

#[derive(Tuple)]
struct Order {
    id: u64,
    customer: String,
    items: Vec<u32>,
    note: Option<String>,
}

pub fn benches(criterion: &mut Criterion) {
    let order = Order { id: 7, customer: "customer-4711".into(), items: vec![1, 2, 3], note: None };
    let mut values = Values::new();
    [Value::from("squall"), Value::from(42_u64)].into_iter().for_each(|value| values.push(value));

    measure(criterion, "number", 42_u64);
    measure(criterion, "word", String::from("squall"));
    measure(criterion, "kilobyte", vec![7_u8; 1024]);
    measure(criterion, "struct", order);
    measure(criterion, "values", values);
}

fn measure<T: Tuple>(criterion: &mut Criterion, name: &str, tuple: T) {
    let (mut bytes, mut ends, mut arena) = (Vec::new(), Vec::new(), Arena::new());
    let mut encode = |bytes: &mut Vec<u8>, ends: &mut Vec<usize>| {
        bytes.clear();
        ends.clear();
        for _ in 0..BATCH {
            black_box(&tuple).write_to(bytes, &mut arena);
            ends.push(bytes.len());
        }
    };
    encode(&mut bytes, &mut ends);

    let mut group = criterion.benchmark_group(format!("tuples/{name}"));
    group.throughput(Throughput::Elements(BATCH as u64));
    group.bench_function("encode", |bencher| bencher.iter(|| encode(&mut bytes, &mut ends)));
    group.bench_function("validate", |bencher| {
        bencher.iter(|| T::check(black_box(&bytes), ends.iter().copied()).expect("it is valid"));
    });
}
