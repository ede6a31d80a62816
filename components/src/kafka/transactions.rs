//! A sink's records wait in a checkpoint, and are then written in one transaction.
//!
//! That transaction also commits a receipt: the checkpoint's number, as the offset of a consumer
//! group of the task's own. A restore aborts any open transaction and looks for the receipt.

use std::collections::HashMap;
use std::time::{Duration, Instant};
use std::{mem, thread};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use squall_dataplane::{Context, Result, State, Task, Tuple, ensure};

use super::reporter::Reporter;
use super::{Kafka, config};

/// What librdkafka adds to a record's size at most, and to each of its headers'.
const RECORD_OVERHEAD: usize = 36;
const HEADER_OVERHEAD: usize = 10;
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Tuple)]
struct Record {
    topic: String,
    partition: Option<i32>,
    timestamp_ms: Option<i64>,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<(String, Option<Vec<u8>>)>,
}

/// One task's records of one checkpoint.
#[derive(Tuple)]
struct Parcel {
    /// The transactional id, and the receipt's group.
    sender: String,
    checkpoint: u64,
    /// Tells it from the checkpoint of another run that has the same number.
    seal: u64,
    records: Vec<Record>,
}

pub(super) struct Transactions {
    task: Task,
    config: ClientConfig,
    sender: Sender,
    filling: Vec<Record>,
    unpublished: Vec<Parcel>,
    /// By topic, how many partitions it had when last asked.
    partitions: HashMap<String, i32>,
    most_bytes: usize,
    /// How long a topic may take to appear.
    propagation: Duration,
}

struct Sender {
    id: String,
    producer: BaseProducer<Reporter>,
    receipts: BaseConsumer<Reporter>,
    patience: Duration,
    has_begun: bool,
}

impl Transactions {
    pub fn new(kafka: &Kafka, task: &Task) -> Result<Self> {
        let config = kafka.transactional_producer(task.message_timeout())?;
        let usual = format!("{}.{}", task.topology(), task.component());
        let id = format!("{}.{}", config.get("transactional.id").unwrap_or(&usual), task.index());
        let propagation = config::number(&config, "topic.metadata.propagation.max.ms")?;
        Ok(Self {
            task: task.clone(),
            sender: Sender::new(&config, id, task)?,
            filling: Vec::new(),
            unpublished: Vec::new(),
            partitions: HashMap::new(),
            most_bytes: config::number(&config, "message.max.bytes")?,
            propagation: Duration::from_millis(propagation),
            config,
        })
    }

    /// Refuses what Kafka is known to, since a record in a checkpoint can no longer fail.
    pub fn add(&mut self, record: BaseRecord<[u8], [u8], usize>) -> Result {
        let headers = record.headers.iter().flat_map(Headers::iter);
        let record = Record {
            topic: record.topic.into(),
            partition: record.partition.filter(|it| *it != -1),
            timestamp_ms: record.timestamp,
            key: record.key.map(Vec::from),
            value: record.payload.map(Vec::from),
            headers: headers.map(|it| (it.key.into(), it.value.map(Vec::from))).collect(),
        };
        let (topic, bytes) = (&record.topic, record.bytes());
        let refusal = || format!("cannot write to the Kafka topic {topic}");
        ensure!(
            bytes <= self.most_bytes,
            "{}: {bytes} bytes are over message.max.bytes",
            refusal()
        );
        self.check_partition(topic, record.partition.unwrap_or(0)).with_context(refusal)?;
        self.filling.push(record);
        Ok(())
    }

    fn check_partition(&mut self, topic: &str, partition: i32) -> Result {
        let known = self.partitions.get(topic).copied();
        let (mut count, began) = (known.unwrap_or(0), Instant::now());
        while !(0..count).contains(&partition) {
            let metadata =
                self.sender.producer.client().fetch_metadata(Some(topic), self.sender.patience)?;
            count = metadata.topics().iter().map(|it| it.partitions().len() as i32).sum();
            self.partitions.insert(topic.into(), count);
            // Brokers may be creating it.
            if count > 0 || known.is_some() || began.elapsed() > self.propagation {
                break;
            }
            thread::sleep(PAUSE);
        }
        ensure!(count > 0, "there is no such topic, or no access to it");
        ensure!((0..count).contains(&partition), "it has no partition {partition}");
        Ok(())
    }

    /// What was restored is published before the next checkpoint and not at the start, so that a
    /// broker which is away brings a rollback and does not end the run.
    pub fn state(&mut self, state: &mut State) -> Result {
        if !state.is_restoring() {
            self.publish()?;
            let (sender, records) = (self.sender.id.clone(), mem::take(&mut self.filling));
            let parcel =
                Parcel { sender, checkpoint: state.checkpoint(), seal: fastrand::u64(..), records };
            self.unpublished.extend(Some(parcel).filter(|it| !it.records.is_empty()));
        }
        let (index, tasks) = (self.task.index(), self.task.peers().len());
        state.spread("unpublished", &mut self.unpublished, |saved| {
            Ok(saved.into_iter().skip(index).step_by(tasks).flatten().collect())
        })
    }

    pub fn publish(&mut self) -> Result {
        let is_restored = !self.sender.has_begun;
        self.sender.begin()?;
        for parcel in mem::take(&mut self.unpublished) {
            let mut other;
            let mut sender = &mut self.sender;
            if parcel.sender != sender.id {
                other = Sender::new(&self.config, parcel.sender.clone(), &self.task)?;
                other.begin()?;
                sender = &mut other;
            }
            if !is_restored || !sender.has_sent(&parcel)? {
                // Readers need not wait for it to time out.
                let abort = |_: &_| _ = sender.producer.abort_transaction(PAUSE * 20);
                sender.send(&parcel).inspect_err(abort).context("cannot publish to Kafka")?;
            }
        }
        Ok(())
    }
}

impl Sender {
    fn new(config: &ClientConfig, id: String, task: &Task) -> Result<Self> {
        let mut config = config.clone();
        config.set("transactional.id", &id);
        let producer = config.create_with_context(Reporter::new(task))?;
        let patience = Duration::from_millis(config::number(&config, "transaction.timeout.ms")?);
        config.set("group.id", &id).set("isolation.level", "read_committed");
        let receipts = config.create_with_context(Reporter::new(task))?;
        Ok(Self { id, producer, receipts, patience, has_begun: false })
    }

    /// Shuts out any earlier life of the task, and ends its transaction.
    fn begin(&mut self) -> Result {
        if !self.has_begun {
            let begun = self.producer.init_transactions(self.patience);
            // Any cause is among its events.
            self.producer.poll(Duration::ZERO);
            begun.context("cannot begin Kafka transactions")?;
            self.producer.context().it_works();
            self.receipts.context().it_works();
            self.has_begun = true;
        }
        Ok(())
    }

    fn has_sent(&self, parcel: &Parcel) -> Result<bool> {
        let mut asked = TopicPartitionList::new();
        asked.add_partition(&parcel.records[0].topic, 0);
        let found = self.receipts.committed_offsets(asked, self.patience);
        let found = found.context("cannot read a receipt from Kafka")?;
        let (seal, receipts) = (parcel.seal.to_string(), found.elements());
        receipts.iter().try_for_each(|it| it.error())?;
        Ok(receipts.iter().any(|it| it.offset() == parcel.offset() && it.metadata() == seal))
    }

    fn send(&self, parcel: &Parcel) -> Result {
        self.producer.begin_transaction()?;
        for record in &parcel.records {
            while let Err((error, _)) = self.producer.send(record.outgoing()) {
                ensure!(error == KafkaError::MessageProduction(Code::QueueFull), error);
                self.producer.poll(Duration::from_millis(1));
            }
        }
        let mut receipt = TopicPartitionList::new();
        let mut entry = receipt.add_partition(&parcel.records[0].topic, 0);
        entry.set_offset(parcel.offset())?;
        entry.set_metadata(parcel.seal.to_string());
        let group = self.receipts.group_metadata().context("the receipts have no group")?;
        self.producer.send_offsets_to_transaction(&receipt, &group, self.patience)?;
        self.producer.commit_transaction(self.patience)?;
        // Its events would pile up.
        while self.receipts.poll(Duration::ZERO).is_some() {}
        Ok(())
    }
}

impl Parcel {
    fn offset(&self) -> Offset {
        Offset::Offset(self.checkpoint as i64)
    }
}

impl Record {
    fn bytes(&self) -> usize {
        let length = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
        let headers =
            self.headers.iter().map(|(name, value)| HEADER_OVERHEAD + name.len() + length(value));
        RECORD_OVERHEAD + length(&self.key) + length(&self.value) + headers.sum::<usize>()
    }

    fn outgoing(&self) -> BaseRecord<'_, [u8], [u8]> {
        let add = |headers: OwnedHeaders, (key, value): &(String, Option<Vec<u8>>)| {
            headers.insert(Header { key, value: value.as_deref() })
        };
        BaseRecord {
            topic: &self.topic,
            partition: self.partition,
            payload: self.value.as_deref(),
            key: self.key.as_deref(),
            timestamp: self.timestamp_ms,
            headers: (!self.headers.is_empty())
                .then(|| self.headers.iter().fold(OwnedHeaders::new(), add)),
            delivery_opaque: (),
        }
    }
}
