//! A compacted topic that has, for each life of each task, the last checkpoint that it published.
//!
//! Unlike a group's offsets, they do not expire. And since no later life overwrites them, a task
//! that was cut off still finds its own when it comes back.

use std::thread;
use std::time::{Duration, Instant};

use rdkafka::admin::{NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset, TopicPartitionList};
use squall_dataplane::{Context, Result, ensure};

use super::limits::Limits;
use super::parcel::{Parcel, Record};
use crate::kafka::reporter::Reporter;

pub const TOPIC: &str = "squall-receipts";
const PAUSE: Duration = Duration::from_millis(50);

pub fn provide_topic(limits: &mut Limits) -> Result {
    let topic = NewTopic::new(TOPIC, 1, TopicReplication::Fixed(-1))
        .set("cleanup.policy", "compact")
        // A restore reads all that has not been compacted, transactions' markers included.
        .set("segment.bytes", "1048576")
        .set("delete.retention.ms", "600000");
    // A client that may not create topics is refused even if it is there.
    let created = limits.create(&topic);
    let topic = limits.of(TOPIC)?;
    if !topic.exists() {
        created.with_context(|| format!("cannot create the compacted Kafka topic {TOPIC}"))?;
    }
    ensure!(
        topic.cleanup_policy.as_ref().is_none_or(|it| it == "compact"),
        "the Kafka topic {TOPIC} would drop its records; give it cleanup.policy=compact"
    );
    Ok(())
}

pub fn receipt_for(parcel: &Parcel) -> Record {
    Record {
        topic: TOPIC.into(),
        partition: Some(0),
        key: Some(format!("{} {:016x}", parcel.sender, parcel.life).into()),
        value: Some(parcel.checkpoint.to_string().into()),
        ..Record::default()
    }
}

/// Whether the parcel's receipt, or a later one of its life, is among those before the offset `end`.
pub fn has_receipt(
    parcel: &Parcel,
    reader: &BaseConsumer<Reporter>,
    end: i64,
    patience: Duration,
) -> Result<bool> {
    let (key, began) = (receipt_for(parcel).key, Instant::now());
    // Another task's open transaction hides all that follows it.
    while reader.fetch_watermarks(TOPIC, 0, patience)?.1 < end {
        ensure!(began.elapsed() < patience, "a transaction in {TOPIC} stays open");
        thread::sleep(PAUSE);
    }
    let mut start = TopicPartitionList::new();
    start.add_partition_offset(TOPIC, 0, Offset::Beginning)?;
    reader.assign(&start)?;
    loop {
        let receipt = match reader.poll(patience).context("the brokers do not answer")? {
            Err(KafkaError::PartitionEOF(_)) => return Ok(false),
            receipt => receipt?,
        };
        let checkpoint = receipt.payload_view::<str>().and_then(|it| it.ok()?.parse().ok());
        if receipt.key() == key.as_deref() && checkpoint >= Some(parcel.checkpoint) {
            return Ok(true);
        }
    }
}
