use std::marker::PhantomData;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use rdkafka::message::{DeliveryResult, Header, Message};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer, ProducerContext};
use slab::Slab;
use squall_dataplane::{Bolt, Context, Finish, Held, Input, Output, Result, State, Task, Tuple};

use super::queue::Queue;
use super::reporter::{Reporter, refusal};
use super::transactions::Transactions;
use super::{Kafka, config, lock};

/// Writes a record for each tuple, at least once: a tuple is acked when the brokers have
/// confirmed its record, and fails if they refuse it.
///
/// In a topology that takes checkpoints, each checkpoint's records are written in a transaction once
/// it is committed, so that readers see each just once.
///
/// ```no_run
/// # use squall_components::*;
/// # let mut topology = squall_dataplane::Topology::new("billing");
/// # let totals = topology.spout("totals", || IterSpout::new([(String::new(), 1_u64)]));
/// let kafka = Kafka::new("localhost:9092");
/// let sink = move || {
///     KafkaSink::<(String, u64), _>::new(&kafka, "totals", |(customer, cents), record| {
///         record.key(customer).send(cents.to_string())
///     })
/// };
/// topology.bolt("publish", sink).shuffle(&totals);
/// ```
pub struct KafkaSink<T, F> {
    kafka: Kafka,
    topic: String,
    encode: F,
    wants_to_commit: bool,
    /// It has one or the other.
    writer: Option<Writer>,
    transactions: Option<Transactions>,
    input: PhantomData<fn(T)>,
}

struct Writer {
    producer: Arc<BaseProducer<Receipts>>,
    events: Queue,
    /// The tuples whose records are not confirmed, with those records' sizes.
    unconfirmed: Slab<(Held, usize)>,
    bytes: usize,
    /// Up to both limits, any record that Kafka would take fits into librdkafka's buffer.
    most_records: usize,
    most_bytes: usize,
}

impl<T: Tuple, F: FnMut(T::Ref<'_>, Outgoing) -> Result> KafkaSink<T, F> {
    /// Writes to `topic` what `encode` makes of each tuple. An error fails the tuple.
    pub fn new(kafka: &Kafka, topic: impl Into<String>, encode: F) -> Self {
        Self {
            kafka: kafka.clone(),
            topic: topic.into(),
            encode,
            wants_to_commit: true,
            writer: None,
            transactions: None,
            input: PhantomData,
        }
    }

    /// Writes each record at once, also in a topology that takes checkpoints. A rollback then
    /// repeats those since the last one.
    pub fn at_least_once(self) -> Self {
        Self { wants_to_commit: false, ..self }
    }
}

/// The record for one tuple. If it is not sent, the tuple is skipped.
#[must_use = "nothing is written until `send`"]
pub struct Outgoing<'a> {
    record: BaseRecord<'a, [u8], [u8], usize>,
    to: Way<'a>,
}

enum Way<'a> {
    /// With the place for the size of what was sent.
    AtOnce(&'a BaseProducer<Receipts>, &'a mut Option<usize>),
    WithCheckpoint(&'a mut Transactions),
}

impl<'a> Outgoing<'a> {
    /// Gives it a key, which chooses its partition as it would in Java's producer.
    pub fn key(self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { record: self.record.key(key.as_ref()), ..self }
    }

    /// Writes to another topic than the sink's.
    pub fn topic(self, topic: &'a str) -> Self {
        Self { record: self.record.topic(topic), ..self }
    }

    /// Chooses the partition, whatever the key.
    pub fn partition(self, partition: i32) -> Self {
        Self { record: self.record.partition(partition), ..self }
    }

    /// Gives it another time than now, in milliseconds since 1970.
    pub fn timestamp_ms(self, time: i64) -> Self {
        Self { record: self.record.timestamp(time), ..self }
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: Option<&[u8]>) -> Self {
        let headers = self.record.headers.unwrap_or_default();
        self.record.headers = Some(headers.insert(Header { key: name, value }));
        self
    }

    /// Sends it with this value.
    pub fn send(self, value: impl AsRef<[u8]>) -> Result {
        Outgoing { record: self.record.payload(value.as_ref()), ..self }.send_as_is()
    }

    /// Sends it without a value, which deletes its key from a compacted topic.
    pub fn send_tombstone(self) -> Result {
        self.send_as_is()
    }

    fn send_as_is(self) -> Result {
        let (producer, sent_bytes) = match self.to {
            Way::AtOnce(producer, sent_bytes) => (producer, sent_bytes),
            Way::WithCheckpoint(transactions) => return transactions.add(self.record),
        };
        let bytes = self.record.payload.map_or(0, <[u8]>::len);
        producer.send(self.record).map_err(|(error, record)| refusal(record.topic, error))?;
        *sent_bytes = Some(bytes);
        Ok(())
    }
}

impl<T, F> Bolt for KafkaSink<T, F>
where
    T: Tuple,
    F: FnMut(T::Ref<'_>, Outgoing) -> Result + Send + 'static,
{
    type In = T;
    type Out = ();

    fn prepare(&mut self, task: &Task) -> Result {
        if self.wants_to_commit && task.is_checkpointed() {
            self.transactions = Some(Transactions::new(&self.kafka, task)?);
            return Ok(());
        }
        let config = self.kafka.producer(task.message_timeout())?;
        let number = |key| config::number::<usize>(&config, key);
        let receipts = Receipts { list: Mutex::default(), reporter: Reporter::new(task) };
        let producer = Arc::new(config.create_with_context(receipts)?);
        self.writer = Some(Writer {
            events: Queue::of_producer(&producer, task.waker()),
            producer,
            unconfirmed: Slab::new(),
            bytes: 0,
            // To librdkafka 0 means no limit.
            most_records: number("queue.buffering.max.messages")?.wrapping_sub(1),
            most_bytes: (number("queue.buffering.max.kbytes")? << 10)
                .saturating_sub(number("message.max.bytes")?),
        });
        // An event that is already there would keep later ones from waking the task.
        task.waker().wake();
        Ok(())
    }

    fn state(&mut self, state: &mut State) -> Result {
        self.transactions.as_mut().map_or(Ok(()), |transactions| transactions.state(state))
    }

    fn committed(&mut self) -> Result {
        self.transactions.as_mut().map_or(Ok(()), Transactions::publish)
    }

    fn execute(&mut self, input: Input<T>, out: &mut Output<()>) -> Result {
        if let Some(transactions) = &mut self.transactions {
            let record = BaseRecord::with_opaque_to(&self.topic, 0);
            let outgoing = Outgoing { record, to: Way::WithCheckpoint(transactions) };
            let encoded = (self.encode)(*input, outgoing);
            if transactions.is_full() {
                out.hurry_checkpoint();
            }
            return encoded;
        }
        let writer = self.writer.as_mut().context("the sink is not prepared")?;
        let record = BaseRecord::with_opaque_to(&self.topic, writer.unconfirmed.vacant_key());
        let mut sent_bytes = None;
        let outgoing = Outgoing { record, to: Way::AtOnce(&writer.producer, &mut sent_bytes) };
        let encoded = (self.encode)(*input, outgoing);
        if let Some(bytes) = sent_bytes {
            writer.unconfirmed.insert((input.hold(out), bytes));
            writer.bytes += bytes;
            if writer.is_full() {
                out.pause_input();
            }
        }
        encoded
    }

    fn wake(&mut self, out: &mut Output<()>) -> Result {
        let Some(writer) = &mut self.writer else { return Ok(()) };
        while !writer.events.is_empty() {
            writer.producer.poll(Duration::ZERO);
        }
        let Receipts { list, reporter } = &**writer.producer.context();
        for (key, result) in lock(list).drain(..) {
            let (held, bytes) = writer.unconfirmed.remove(key);
            writer.bytes -= bytes;
            match result {
                Ok(()) => {
                    reporter.it_works();
                    out.ack(held);
                }
                Err(error) => held.fail(error),
            }
        }
        if !writer.is_full() {
            out.resume_input();
        }
        Ok(())
    }

    /// Tuples that nobody tracks can still be on their way.
    fn finish(&mut self, _: &mut Output<()>) -> Result<Finish> {
        let is_waiting = self.writer.as_ref().is_some_and(|it| !it.unconfirmed.is_empty());
        Ok(if is_waiting { Finish::Later } else { Finish::Done })
    }
}

impl Writer {
    fn is_full(&self) -> bool {
        self.unconfirmed.len() > self.most_records || self.bytes > self.most_bytes
    }
}

/// Gathers what a poll learns of each record.
struct Receipts {
    list: Mutex<Vec<(usize, Result)>>,
    reporter: Reporter,
}

impl ProducerContext for Receipts {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, key: usize) {
        let result = match result {
            Ok(_) => Ok(()),
            Err((error, record)) => Err(refusal(record.topic(), error.clone())),
        };
        lock(&self.list).push((key, result));
    }
}

impl ClientContext for Receipts {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.reporter.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.reporter.error(error.rdkafka_error_code(), reason);
    }
}
