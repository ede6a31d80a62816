use rdkafka::error::RDKafkaErrorCode as Code;
use squall_dataplane::{Emit, Next, Result, Spout, SpoutOutput, Task, Tuple, ensure};

use super::member::{Membership, State};
use super::partitions::{Offsets, is_own};
use super::queue::Fetched;
use super::{Kafka, KafkaId, lock};

/// After these errors librdkafka skips records, or stops fetching.
const LOSSES: [Code; 4] =
    [Code::BadCompression, Code::BadMessage, Code::NotImplemented, Code::AutoOffsetReset];

/// A record as Kafka has it, but for its [headers](Decoded::headers).
#[derive(Clone, Debug, PartialEq, Eq, Tuple)]
pub struct KafkaRecord {
    /// Its topic.
    pub topic: String,
    /// Its partition.
    pub partition: i32,
    /// Its place in the partition.
    pub offset: i64,
    /// Its time in milliseconds since 1970, if it has one.
    pub timestamp_ms: Option<i64>,
    /// Its key, if it has one.
    pub key: Option<Vec<u8>>,
    /// Its value; `None` for a tombstone.
    pub value: Option<Vec<u8>>,
}

type Decoder<T> = Box<dyn FnMut(KafkaRecordRef, Decoded<T>) -> Result + Send>;

/// Emits the records of Kafka topics at least once: it commits an offset only when every record
/// before it is acked. Each task is a member of one consumer group.
///
/// In a topology that takes checkpoints, those have the offsets, and it rewinds to them.
///
/// ```no_run
/// # use squall_components::*;
/// # let mut topology = squall_dataplane::Topology::new("billing");
/// let kafka = Kafka::new("localhost:9092");
/// let orders = topology.spout("orders", move || KafkaSpout::new(&kafka, "orders")).tasks(2);
/// orders.sink("print", |order| Ok(println!("{}: {:?}", order.offset, order.value)));
/// ```
pub struct KafkaSpout<T: Tuple = KafkaRecord> {
    kafka: Kafka,
    topics: Vec<String>,
    decode: Decoder<T>,
    membership: Option<Membership>,
    /// What the last checkpoint has of this task's partitions.
    offsets: Offsets,
}

impl KafkaSpout {
    /// Reads a topic, or all that match a regular expression which starts with `^`.
    pub fn new(kafka: &Kafka, topic: impl Into<String>) -> Self {
        let decode: Decoder<_> = Box::new(|record, out| out.emit(record));
        Self {
            kafka: kafka.clone(),
            topics: vec![topic.into()],
            decode,
            membership: None,
            offsets: Offsets::new(),
        }
    }

    /// Emits tuples of your own instead: `|record, out| out.emit(parse(record.value)?)`.
    ///
    /// An error [rejects](SpoutOutput::reject) the record. One for which nothing is emitted is skipped.
    pub fn decode<T: Tuple>(
        self,
        decode: impl FnMut(KafkaRecordRef, Decoded<T>) -> Result + Send + 'static,
    ) -> KafkaSpout<T> {
        let Self { kafka, topics, membership, offsets, .. } = self;
        KafkaSpout { kafka, topics, decode: Box::new(decode), membership, offsets }
    }
}

impl<T: Tuple> KafkaSpout<T> {
    /// Reads a further topic.
    pub fn topic(mut self, topic: impl Into<String>) -> Self {
        self.topics.push(topic.into());
        self
    }

    /// Names the consumer group, which is otherwise `TOPOLOGY.COMPONENT`.
    pub fn group(self, group: impl ToString) -> Self {
        Self { kafka: self.kafka.set("group.id", group), ..self }
    }

    fn join(&mut self, restored: Option<Offsets>, task: &Task) -> Result {
        let config = self.kafka.consumer(&format!("{}.{}", task.topology(), task.component()))?;
        self.membership = Some(Membership::join(&config, &self.topics, restored, task)?);
        Ok(())
    }
}

/// Where a [decoder](KafkaSpout::decode) puts a record's tuple.
pub struct Decoded<'a, T: Tuple> {
    out: &'a mut SpoutOutput<KafkaSpout<T>>,
    id: &'a mut Option<KafkaId>,
    fetched: &'a Fetched,
}

impl<T: Tuple> Decoded<'_, T> {
    /// The record's headers, in order. librdkafka is slow to look, even where there are none.
    pub fn headers(&self) -> Vec<(String, Option<Vec<u8>>)> {
        self.fetched.headers()
    }

    /// Emits the tuple. The result is there to be the decoder's own.
    pub fn emit(self, value: impl Emit<T>) -> Result {
        self.out.emit(self.id.take().expect("a decoder can emit only once"), value);
        Ok(())
    }
}

impl<T: Tuple> Spout for KafkaSpout<T> {
    type Out = T;
    type Id = KafkaId;

    fn open(&mut self, task: &Task) -> Result {
        ensure!(self.topics.iter().all(|topic| !topic.is_empty()), "a topic's name is empty");
        if task.is_checkpointed() { Ok(()) } else { self.join(None, task) }
    }

    fn state(&mut self, state: &mut squall_dataplane::State) -> Result {
        if let Some(Membership { member, .. }) = &self.membership {
            for (topic, partition, claim) in lock(&member.state).claims.iter() {
                self.offsets.extend(claim.position().map(|it| ((topic.into(), partition), it)));
            }
        }
        let task = state.task().clone();
        state.spread("offsets", &mut self.offsets, |saved| {
            let all = saved.into_iter().flatten();
            Ok(all.filter(|((topic, partition), _)| is_own(topic, *partition, &task)).collect())
        })?;
        if state.is_restoring() { self.join(Some(self.offsets.clone()), &task) } else { Ok(()) }
    }

    fn committed(&mut self) -> Result {
        let Some(Membership { member, .. }) = &self.membership else { return Ok(()) };
        let claims = &mut lock(&member.state).claims;
        for ((topic, partition), &offset) in &self.offsets {
            claims.get(topic, *partition).into_iter().for_each(|it| it.checkpointed = Some(offset));
        }
        Ok(())
    }

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let Some(Membership { member, .. }) = &self.membership else { return Ok(Next::Idle) };
        let State { records: Some(records), claims, .. } = &mut *lock(&member.state) else {
            return Ok(Next::Idle);
        };
        let Some(fetched) = records.pop() else {
            claims.compare_with_ends(|topic, partition| records.end_of(topic, partition));
            claims.report(out);
            return Ok(Next::Idle);
        };
        let is_record = match fetched.code() {
            Code::NoError => true,
            Code::PartitionEOF => false,
            code => {
                let (topic, partition) = (fetched.topic().escape_ascii(), fetched.partition());
                let reason = format!("{topic}[{partition}]: {}", fetched.reason());
                ensure!(!LOSSES.contains(&code), "Kafka: {reason}");
                member.reporter.error(Some(code), &reason);
                return Ok(Next::More);
            }
        };
        let id = claims.read(fetched.topic(), fetched.partition(), fetched.offset(), is_record);
        claims.report(out);
        let Some(id) = id.filter(|_| is_record) else { return Ok(Next::More) };

        out.read_from(id.number);
        let mut unsent = Some(id);
        let record = KafkaRecordRef {
            topic: claims.topic(&id),
            partition: id.partition,
            offset: id.offset,
            timestamp_ms: fetched.timestamp_ms(),
            key: fetched.key(),
            value: fetched.value(),
        };
        match ((self.decode)(record, Decoded { out, id: &mut unsent, fetched }), unsent) {
            (Ok(()), None) => {}
            (Ok(()), Some(skipped)) => _ = claims.ack(skipped),
            (Err(error), Some(id)) => out.reject(id, fetched.value().unwrap_or_default(), error),
            (Err(error), None) => return Err(error),
        }
        Ok(Next::More)
    }

    fn ack(&mut self, id: KafkaId) {
        if let Some(Membership { member, .. }) = &self.membership
            && lock(&member.state).claims.ack(id)
        {
            member.settled.notify_all();
        }
    }

    fn origin(&self, id: &KafkaId) -> Option<String> {
        let claims = &lock(&self.membership.as_ref()?.member.state).claims;
        Some(format!("{}[{}]@{}", claims.topic(id), id.partition, id.offset))
    }
}
