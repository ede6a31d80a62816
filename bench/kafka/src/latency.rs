//! Each contender copies one topic to another in upper case. A record is timed from when it was due
//! to be sent to the first until a consumer has it from the second.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use squall::prelude::*;
use squall::{Kafka, KafkaSink, KafkaSpout, Registry, Values};

use crate::{Bench, Contender, PARTITIONS, new_name, sorted};

const POLL: Duration = Duration::from_millis(100);
/// Records of this first stretch are not counted.
const SETTLING: Duration = Duration::from_millis(500);
/// A value starts with the microsecond at which it was due, in so many digits.
const DIGITS: usize = 12;

#[derive(clap::Args)]
pub struct Args {
    /// Records a second
    #[arg(long, default_value_t = 10_000)]
    rate: u32,
    /// The length of each measurement
    #[arg(long, default_value_t = 3)]
    seconds: u32,
    /// The size of each value
    #[arg(long, default_value_t = 100)]
    bytes: usize,
}

pub fn run(bench: &Bench, args: &Args) -> Result {
    bench.compare(["us p50", "us p99"], |contender| {
        let topics = [new_name(), new_name()];
        topics.iter().for_each(|topic| bench.broker.topic(topic, PARTITIONS, &[]));
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            let (_worker, copier) = match contender {
                Contender::Loop => (None, Some(scope.spawn(|| by_hand(bench, &topics, &is_over)))),
                Contender::Rust => (Some(bench.start(in_rust(bench, topics.clone()))?), None),
                Contender::Yaml => (Some(bench.start(in_yaml(bench, &topics)?)?), None),
            };
            let times = measure(bench, args, &topics);
            is_over.store(true, Relaxed);
            copier.map(|copier| copier.join().expect("it does not panic")).transpose()?;
            times.map(|times| [times[times.len() / 2], times[times.len() * 99 / 100]])
        })
    })
}

fn by_hand(bench: &Bench, [from, to]: &[String; 2], is_over: &AtomicBool) -> Result {
    let consumer: BaseConsumer = bench.consumer().create()?;
    let producer: BaseProducer = bench.producer().create()?;
    consumer.subscribe(&[from])?;
    while !is_over.load(Relaxed) {
        if let Some(record) = consumer.poll(POLL) {
            let value = record?.payload().context("no value")?.to_ascii_uppercase();
            producer.send(BaseRecord::<(), _>::to(to).payload(&value)).map_err(|it| it.0)?;
        }
        producer.poll(Duration::ZERO);
    }
    Ok(())
}

fn in_rust(bench: &Bench, [from, to]: [String; 2]) -> Topology {
    let (mut topology, kafka) = (Topology::new(new_name()), Kafka::new(&bench.broker.plain));
    let source = kafka.clone();
    let records = topology.spout("in", move || KafkaSpout::new(&source, &from));
    let values = records.map("upper", |record| record.value.unwrap_or(b"").to_ascii_uppercase());
    let sink =
        move || KafkaSink::<Vec<u8>, _>::new(&kafka, &to, |value, record| record.send(value));
    topology.bolt("out", sink).shuffle(&values);
    topology
}

fn in_yaml(bench: &Bench, [from, to]: &[String; 2]) -> Result<Topology> {
    let mut registry = Registry::stock();
    registry.bolt("upper", |(), mut setup| {
        let value = setup.input_fields()?.index("value")?;
        setup.emits(["value"]);
        let upper = move |tuple: Input<Values>, out: &mut Output<Values>| {
            out.emit(tuple.field(value)?.text()?.to_ascii_uppercase().as_str());
            Ok(())
        };
        Ok(setup.bolt(move || bolt_fn(upper)))
    });
    let (name, broker) = (new_name(), &bench.broker.plain);
    let yaml = format!(
        "name: {name}
spouts: [{{id: in, use: kafka, with: {{brokers: '{broker}', topic: {from}}}}}]
bolts: [{{id: upper, use: upper}}, {{id: out, use: kafka, with: {{brokers: '{broker}', topic: {to}}}}}]
streams:
- {{from: in, to: upper, grouping: {{type: SHUFFLE}}}}
- {{from: upper, to: out, grouping: {{type: SHUFFLE}}}}"
    );
    registry.load_str(&yaml, ".")
}

/// Each record's microseconds, in order.
fn measure(bench: &Bench, args: &Args, [from, to]: &[String; 2]) -> Result<Vec<f64>> {
    let (producer, consumer): (BaseProducer, BaseConsumer) =
        (bench.producer().create()?, bench.consumer().create()?);
    consumer.subscribe(&[to])?;
    let send = |due: Duration| {
        let value = format!("{:x<1$}", format!("{:0DIGITS$}", due.as_micros()), args.bytes);
        let sent = producer.send(BaseRecord::<(), _>::to(from).payload(&value)).map_err(|it| it.0);
        producer.poll(Duration::ZERO);
        sent
    };
    let receive = || {
        let record = consumer.poll(Duration::from_secs(60));
        let due = |record: &[u8]| str::from_utf8(&record[..DIGITS]).ok()?.parse().ok();
        record.map(|it| it.map(|record| record.payload().and_then(due).map(Duration::from_micros)))
    };
    let receive = || -> Result<Duration> {
        // A poll also returns for a rebalance or a commit.
        (0..3).find_map(|_| receive()).context("no record came")??.context("a record is garbled")
    };
    // Once one record is through, everyone has joined their groups.
    send(Duration::ZERO)?;
    receive()?;

    let (began, gap) = (Instant::now(), Duration::from_secs(1) / args.rate);
    let count = args.rate * args.seconds + SETTLING.div_duration_f64(gap) as u32;
    thread::scope(|scope| {
        let load = scope.spawn(|| {
            for due in (0..count).map(|number| gap * number) {
                thread::sleep(due.saturating_sub(began.elapsed()));
                send(due)?;
            }
            producer.flush(None)
        });
        let mut times = Vec::new();
        for _ in 0..count {
            let due = receive()?;
            times.extend((due >= SETTLING).then(|| (began.elapsed() - due).as_secs_f64() * 1e6));
        }
        load.join().expect("it does not panic")?;
        Ok(sorted(times.into_iter()))
    })
}
