use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{Message, OwnedMessage};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Offset, TopicPartitionList};
pub use squall::prelude::*;
pub use squall::{Kafka, KafkaRecord, KafkaSink, KafkaSpout, Worker, keys};
pub use squall_broker::Broker;

pub use crate::common::*;

static BROKER: LazyLock<RwLock<Broker>> = LazyLock::new(|| {
    tracing_subscriber::fmt().with_writer(|| Logger).init();
    Broker::start(&["-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]).into()
});

pub fn broker() -> RwLockReadGuard<'static, Broker> {
    BROKER.read().unwrap_or_else(PoisonError::into_inner)
}

pub fn broker_alone() -> RwLockWriteGuard<'static, Broker> {
    BROKER.write().unwrap_or_else(PoisonError::into_inner)
}

/// Sends numbers as text, dealt out over the partitions.
pub fn send_numbers(producer: &BaseProducer, topic: &str, partitions: i32, numbers: Range<i32>) {
    for number in numbers {
        let text = number.to_string();
        let record = BaseRecord::<(), _>::to(topic).partition(number % partitions).payload(&text);
        producer.send(record).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

pub fn producer(broker: &Broker) -> BaseProducer {
    broker.client().set("enable.idempotence", "true").create().unwrap()
}

/// Creates a topic with so many numbers in it.
pub fn numbers(broker: &Broker, topic: &str, partitions: i32, count: i32) -> Kafka {
    broker.topic(topic, partitions, &[]);
    send_numbers(&producer(broker), topic, partitions, 0..count);
    Kafka::new(&broker.plain)
}

pub fn number(bytes: Option<&[u8]>) -> Result<i32> {
    Ok(str::from_utf8(bytes.context("no value")?)?.parse()?)
}

/// Every record of a topic, as an outside consumer finds them.
pub fn contents(broker: &Broker, topic: &str, partitions: i32) -> Vec<OwnedMessage> {
    await_markers(broker, topic, partitions);
    let mut config = broker.client();
    config.set("group.id", "outside").set("enable.auto.commit", "false");
    config.set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10");
    let (consumer, mut list) =
        (config.create::<BaseConsumer>().unwrap(), TopicPartitionList::new());
    list.add_partition_range(topic, 0, partitions - 1);
    list.set_all_offsets(Offset::Beginning).unwrap();
    consumer.assign(&list).unwrap();
    let (mut records, mut ended, began) = (Vec::new(), BTreeSet::new(), Instant::now());
    while ended.len() < partitions as usize {
        assert!(began.elapsed() < PATIENCE, "{topic} cannot be read");
        match consumer.poll(Duration::from_millis(100)) {
            Some(Ok(record)) => records.push(record.detach()),
            Some(Err(KafkaError::PartitionEOF(partition))) => _ = ended.insert(partition),
            _ => {}
        }
    }
    records
}

/// A commit returns before its markers are written, and until then its records are hidden.
fn await_markers(broker: &Broker, topic: &str, partitions: i32) {
    let [all, decided] = ["read_uncommitted", "read_committed"].map(|level| {
        broker.client().set("isolation.level", level).create::<BaseConsumer>().unwrap()
    });
    for partition in 0..partitions {
        let end = |it: &BaseConsumer| Some(it.fetch_watermarks(topic, partition, PATIENCE).ok()?.1);
        let written = end(&all);
        wait_until(|| end(&decided) >= written);
    }
}

pub fn numbers_in(broker: &Broker, topic: &str, partitions: i32) -> Vec<i32> {
    contents(broker, topic, partitions).iter().map(|it| number(it.payload()).unwrap()).collect()
}

/// The sum of a group's committed offsets.
pub fn committed(broker: &Broker, group: &str, topic: &str, partitions: i32) -> i64 {
    let consumer: BaseConsumer = broker.client().set("group.id", group).create().unwrap();
    let mut list = TopicPartitionList::new();
    list.add_partition_range(topic, 0, partitions - 1);
    let mut offsets = None;
    // The group's coordinator may still be loading.
    wait_until(|| {
        offsets = consumer.committed_offsets(list.clone(), PATIENCE).ok();
        offsets.is_some()
    });
    offsets.unwrap().elements().iter().map(|it| it.offset().to_raw().unwrap().max(0)).sum()
}

/// A topology whose group is `TOPIC.in`.
pub fn reading(kafka: &Kafka, topic: &'static str) -> (Topology, squall::SpoutNode<KafkaRecord>) {
    let (mut topology, kafka) = (Topology::new(topic), kafka.clone());
    topology.set(keys::DRAIN_TIMEOUT, PATIENCE.as_secs());
    let records = topology.spout("in", move || KafkaSpout::new(&kafka, topic));
    (topology, records)
}

pub fn write_numbers(topology: &mut Topology, from: &squall::Stream<i32>, to: &Kafka, topic: &str) {
    let (kafka, topic) = (to.clone(), topic.to_owned());
    let sink = move || KafkaSink::<i32, _>::new(&kafka, &topic, |n, it| it.send(n.to_string()));
    topology.bolt("out", sink).shuffle(from);
}

/// A topology that writes so many numbers.
pub fn writing(kafka: &Kafka, topic: &str, count: i32) -> Topology {
    let mut topology = Topology::new("writing");
    let numbers = topology.spout("numbers", move || IterSpout::new(0..count));
    write_numbers(&mut topology, &numbers, kafka, topic);
    topology
}

/// The numbers that have come out of a spout.
#[derive(Clone, Default)]
pub struct Seen(Arc<Mutex<Vec<i32>>>);

impl Seen {
    pub fn start(&self, kafka: &Kafka, topic: &'static str, tasks: usize) -> Worker {
        let ((topology, records), seen) = (reading(kafka, topic), self.0.clone());
        records.tasks(tasks).sink("note", move |record| {
            seen.lock().unwrap().push(number(record.value)?);
            Ok(())
        });
        topology.start().unwrap()
    }

    #[track_caller]
    pub fn are_once(&self, expected: impl IntoIterator<Item = i32>) {
        let expected = Vec::from_iter(expected);
        wait_until(|| self.0.lock().unwrap().len() >= expected.len());
        let mut seen = self.0.lock().unwrap().clone();
        seen.sort();
        let (found, wanted) = (seen.len(), expected.len());
        let first = seen.iter().zip(&expected).position(|(seen, expected)| seen != expected);
        assert!(seen == expected, "{found} records for {wanted}, the first wrong at {first:?}");
    }
}

/// Records that a bolt holds until the test acks them, by offset.
#[derive(Clone, Default)]
pub struct Holds(Arc<Mutex<BTreeMap<i64, Held>>>);

impl Holds {
    pub fn start(&self, kafka: &Kafka, topic: &'static str) -> Worker {
        let (mut topology, records) =
            reading(&kafka.clone().set("auto.commit.interval.ms", 50), topic);
        let holds = self.0.clone();
        let hold = move |record: Input<KafkaRecord>, out: &mut Output<()>| {
            holds.lock().unwrap().insert(record.offset, record.hold(out));
            Ok(())
        };
        topology.bolt("hold", move || bolt_fn(hold.clone())).shuffle(&records);
        topology.set(keys::ENABLE_TIMEOUTS, false);
        topology.start().unwrap()
    }

    pub fn offsets(&self) -> Vec<i64> {
        self.0.lock().unwrap().keys().copied().collect()
    }

    pub fn ack(&self, offset: i64) {
        self.0.lock().unwrap().remove(&offset).unwrap().ack();
    }
}

pub fn lag(worker: &Worker) -> u64 {
    worker.metrics().of("in").lag
}

pub fn error_of(topology: Topology) -> String {
    let worker = topology.start().unwrap();
    wait_until(|| worker.is_over());
    format!("{:#}", worker.close().unwrap_err())
}

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

/// All that any test has logged.
pub fn log() -> String {
    String::from_utf8_lossy(&LOG.lock().unwrap()).into()
}

struct Logger;

impl std::io::Write for Logger {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        // The test's own output is shown when it fails.
        eprint!("{}", String::from_utf8_lossy(bytes));
        LOG.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
