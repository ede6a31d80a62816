//! Each contender adds up the lengths of a topic's values, timed from the first record to the last.

use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use squall::prelude::*;
use squall::{Kafka, KafkaSpout, Registry, Values};

use crate::{Bench, Contender, PARTITIONS, new_name};

const TOPIC: &str = "full";

#[derive(clap::Args)]
pub struct Args {
    /// The records in the topic
    #[arg(long, default_value_t = 2_000_000)]
    records: usize,
    /// The size of each value
    #[arg(long, default_value_t = 100)]
    bytes: usize,
}

pub fn run(bench: &Bench, args: &Args) -> Result {
    fill(bench, args)?;
    bench.compare(["records/s"], |contender| {
        let (done, took) = channel();
        let mut tally = Tally { bytes_left: args.records * args.bytes, began: None, done };
        let worker = match contender {
            Contender::Loop => {
                let consumer: BaseConsumer = bench.consumer().create()?;
                consumer.subscribe(&[TOPIC])?;
                while tally.bytes_left > 0 {
                    if let Some(record) = consumer.poll(Duration::from_millis(100)) {
                        tally.add(record?.payload().context("no value")?)?;
                    }
                }
                None
            }
            Contender::Rust => Some(bench.start(in_rust(bench, tally))?),
            Contender::Yaml => Some(bench.start(in_yaml(bench, tally)?)?),
        };
        let took = took.recv()?;
        if let Some(worker) = worker {
            ensure!(worker.stop()?.of("in").acked == args.records as u64, "acks are missing");
        }
        Ok([args.records as f64 / took.as_secs_f64()])
    })
}

fn in_rust(bench: &Bench, mut tally: Tally) -> Topology {
    let (mut topology, kafka) = (Topology::new(new_name()), Kafka::new(&bench.broker.plain));
    let records = topology.spout("in", move || KafkaSpout::new(&kafka, TOPIC));
    records.sink("tally", move |record| tally.add(record.value.context("no value")?));
    topology
}

fn in_yaml(bench: &Bench, tally: Tally) -> Result<Topology> {
    let mut registry = Registry::stock();
    registry.bolt("tally", move |(), setup| {
        let (tally, value) = (tally.clone(), setup.input_fields()?.index("value")?);
        Ok(setup.bolt(move || {
            let mut tally = tally.clone();
            bolt_fn(move |tuple: Input<Values>, _: &mut Output<()>| {
                tally.add(tuple.field(value)?.text()?.as_bytes())
            })
        }))
    });
    let (name, broker) = (new_name(), &bench.broker.plain);
    let yaml = format!(
        "name: {name}
spouts: [{{id: in, use: kafka, with: {{brokers: '{broker}', topic: {TOPIC}}}}}]
bolts: [{{id: tally, use: tally}}]
streams: [{{from: in, to: tally, grouping: {{type: SHUFFLE}}}}]"
    );
    registry.load_str(&yaml, ".")
}

fn fill(bench: &Bench, args: &Args) -> Result {
    bench.broker.topic(TOPIC, PARTITIONS, &[]);
    let producer: BaseProducer = bench.producer().set("linger.ms", "20").create()?;
    let text: String =
        std::iter::repeat_with(fastrand::alphanumeric).take(2 * args.bytes).collect();
    for number in 0..args.records {
        let (key, value) = (number.to_string(), &text[number % args.bytes..][..args.bytes]);
        producer.send(BaseRecord::to(TOPIC).key(&key).payload(value)).map_err(|it| it.0)?;
        while producer.in_flight_count() > 50_000 {
            producer.poll(Duration::from_millis(1));
        }
    }
    Ok(producer.flush(None)?)
}

#[derive(Clone)]
struct Tally {
    bytes_left: usize,
    began: Option<Instant>,
    done: Sender<Duration>,
}

impl Tally {
    fn add(&mut self, value: &[u8]) -> Result {
        let began = self.began.get_or_insert_with(Instant::now);
        self.bytes_left -= value.len();
        if self.bytes_left == 0 {
            self.done.send(began.elapsed())?;
        }
        Ok(())
    }
}
