//! Workloads that move opaque bytes, and so measure the engine alone.
//!
//! Tasks are dealt to executors and workers in turn, so the order of components decides which hops
//! cross.

use std::time::Duration;

use squall::prelude::*;
use squall::{Emit, Records, Stream, keys};

use super::{Bench, Digest, SINK};

const PAYLOAD_BYTES: usize = 100;

pub fn chain(bench: &mut Bench, depth: u8) {
    let sources = ["a", "b"].map(|name| (name, bench.source(name, Payloads::once()).clone()));
    crossing::<Numbers>(bench, sources, depth);
}

pub fn sized(bench: &mut Bench) {
    let payloads = Large { number: 0, payload: vec![b'x'; bench.args.bytes.unwrap_or(1024)] };
    let sources = ["a", "b"].map(|name| (name, bench.source(name, payloads.clone()).clone()));
    crossing::<BothEnds>(bench, sources, 0);
}

/// Two chains that change places at each step.
fn crossing<D: Digest<In = Vec<u8>>>(
    bench: &mut Bench,
    mut ends: [(&str, Stream<Vec<u8>>); 2],
    depth: u8,
) {
    for step in 1..=depth {
        ends.reverse();
        for (name, end) in &mut ends {
            *end = end.filter(&format!("pass-{name}{step}"), |_| true).clone();
        }
    }
    for (name, end) in ends.iter().rev() {
        bench.sink::<D>(&format!("{SINK}-{name}")).shuffle(end);
    }
}

pub fn diamond(bench: &mut Bench) {
    let top = bench.source("top", Payloads::once());
    let left = top.filter("left", |payload| number(payload).is_multiple_of(2)).tasks(2);
    let right = top.filter("right", |payload| !number(payload).is_multiple_of(2)).tasks(2);
    bench.sink::<Numbers>(SINK).shuffle(&left).shuffle(&right);
}

pub fn fanout(bench: &mut Bench) {
    let sinks = bench.tasks_or(8);
    let payloads = bench.source("payloads", Payloads { number: 0, copies: sinks as u64 }).tasks(2);
    bench.sink::<Numbers>(SINK).tasks(sinks).all(&payloads);
}

pub fn all_to_all(bench: &mut Bench) {
    let half = bench.tasks_or(500).div_ceil(2);
    let payloads = bench.source("payloads", Payloads::once()).tasks(half);
    let sink = bench.sink::<Numbers>(SINK).tasks(half);
    match bench.args.keyed {
        true => sink.fields(&payloads, |payload, key| key.of(number(payload))),
        false => sink.shuffle(&payloads),
    };
}

pub fn sleep(bench: &mut Bench) {
    bench.topology.set(keys::MESSAGE_TIMEOUT, 2);
    let (payloads, tasks) = (bench.source("payloads", Payloads::once()), bench.tasks_or(2));
    bench.sink::<Sleepy>(SINK).tasks(tasks).shuffle(&payloads);
}

/// Reads `--bytes`.
pub fn size(text: &str) -> Result<usize> {
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" | "kb" | "kib" => 1 << 10,
        "m" | "mb" | "mib" => 1 << 20,
        _ => bail!("expected a whole number of bytes, or one followed by K or M"),
    };
    let bytes = digits.parse::<usize>()?.saturating_mul(unit);
    ensure!((16..=1 << 20).contains(&bytes), "a payload has 16 bytes to 1M");
    Ok(bytes)
}

/// Payloads that start with their number, from 1.
#[derive(Clone)]
struct Payloads {
    number: u64,
    /// How many sinks get each.
    copies: u64,
}

impl Payloads {
    fn once() -> Self {
        Self { number: 0, copies: 1 }
    }
}

impl Records for Payloads {
    type Out = Vec<u8>;

    #[inline]
    fn next(&mut self) -> impl Emit<Vec<u8>> {
        self.number += 1;
        let mut payload = [b'x'; PAYLOAD_BYTES];
        payload[..8].copy_from_slice(&self.number.to_le_bytes());
        payload
    }

    fn digest(&self, count: u64) -> u64 {
        sum_up_to(count).wrapping_mul(self.copies)
    }

    fn bytes(&self) -> Option<usize> {
        Some(PAYLOAD_BYTES)
    }
}

/// Payloads of any size, with their number at both ends.
#[derive(Clone)]
struct Large {
    number: u64,
    payload: Vec<u8>,
}

impl Records for Large {
    type Out = Vec<u8>;

    #[inline]
    fn next(&mut self) -> impl Emit<Vec<u8>> {
        self.number += 1;
        let (number, tail) = (self.number.to_le_bytes(), self.payload.len() - 8);
        self.payload[..8].copy_from_slice(&number);
        self.payload[tail..].copy_from_slice(&number);
        &self.payload
    }

    fn digest(&self, count: u64) -> u64 {
        sum_up_to(count).wrapping_mul(2)
    }

    fn bytes(&self) -> Option<usize> {
        Some(self.payload.len())
    }
}

fn sum_up_to(count: u64) -> u64 {
    (u128::from(count) * u128::from(count + 1) / 2) as u64
}

fn number(payload: &[u8]) -> u64 {
    payload.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
}

#[derive(Default)]
struct Numbers(u64);

impl Digest for Numbers {
    type In = Vec<u8>;

    fn add(&mut self, payload: Input<Vec<u8>>) {
        self.0 = self.0.wrapping_add(number(&payload));
    }

    fn digest(&self) -> u64 {
        self.0
    }
}

#[derive(Default)]
struct BothEnds(u64);

impl Digest for BothEnds {
    type In = Vec<u8>;

    fn add(&mut self, payload: Input<Vec<u8>>) {
        let tail = payload.last_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
        self.0 = self.0.wrapping_add(number(&payload)).wrapping_add(tail);
    }

    fn digest(&self) -> u64 {
        self.0
    }
}

#[derive(Default)]
struct Sleepy(Numbers);

impl Digest for Sleepy {
    type In = Vec<u8>;

    fn add(&mut self, payload: Input<Vec<u8>>) {
        std::thread::sleep(Duration::from_millis(10));
        self.0.add(payload);
    }

    fn digest(&self) -> u64 {
        self.0.digest()
    }
}
