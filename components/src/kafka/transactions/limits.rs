//! What the brokers would refuse, by each topic's partitions and settings.

use std::collections::HashMap;
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use futures_executor::block_on;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::RDKafkaErrorCode as Code;
use squall_dataplane::{Result, bail, ensure};

use super::parcel::Record;
use crate::kafka::config;

/// A topic's limit is on a batch, which has a header of this size.
const BATCH_OVERHEAD: usize = 61;
const PAUSE: Duration = Duration::from_millis(50);

pub struct Limits {
    admin: AdminClient<DefaultClientContext>,
    /// As they were when last asked for.
    topics: HashMap<String, Topic>,
    most_bytes: usize,
    patience: Duration,
    /// How long a topic may take to appear.
    propagation: Duration,
}

pub struct Topic {
    partitions: i32,
    /// Of all records in one batch.
    pub most_bytes: usize,
    /// `None` if the client has no right to know.
    pub cleanup_policy: Option<String>,
    /// How far a record's time may be behind the clock, and ahead of it.
    behind_ms: i64,
    ahead_ms: i64,
}

impl Limits {
    pub fn new(config: &ClientConfig) -> Result<Self> {
        let millis = |key| config::number(config, key).map(Duration::from_millis);
        let mut admin = config.clone();
        // The producer reports the same troubles.
        admin.remove("transactional.id").set_log_level(RDKafkaLogLevel::Emerg);
        Ok(Self {
            admin: admin.set("log_level", "0").set("enable.idempotence", "false").create()?,
            topics: HashMap::new(),
            most_bytes: config::number(config, "message.max.bytes")?,
            patience: millis("transaction.timeout.ms")?,
            propagation: millis("topic.metadata.propagation.max.ms")?,
        })
    }

    /// Asks anew before it refuses, since the topic may have changed.
    pub fn check(&mut self, record: &Record) -> Result {
        let bytes = record.bytes();
        ensure!(bytes <= self.most_bytes, "{bytes} bytes are over message.max.bytes");
        match self.topics.get(&record.topic) {
            Some(topic) if topic.check(record).is_ok() => Ok(()),
            _ => self.ask_for(&record.topic)?.check(record),
        }
    }

    pub fn of(&mut self, topic: &str) -> Result<&Topic> {
        if self.topics.contains_key(topic) { Ok(&self.topics[topic]) } else { self.ask_for(topic) }
    }

    /// Creates a topic unless it is there, and waits until the brokers know of it.
    pub fn create(&self, topic: &NewTopic) -> Result {
        match block_on(self.admin.create_topics([topic], &self.options()))?.pop() {
            Some(Err((_, code))) if code != Code::TopicAlreadyExists => bail!(code),
            _ => self.count_partitions(topic.name, self.patience).map(drop),
        }
    }

    fn ask_for(&mut self, name: &str) -> Result<&Topic> {
        let wait = if self.topics.contains_key(name) { Duration::ZERO } else { self.propagation };
        let partitions = self.count_partitions(name, wait)?;
        let names = [ResourceSpecifier::Topic(name)];
        let asked = self.admin.describe_configs(&names, &self.options());
        let entries = block_on(asked)?.into_iter().flatten().flat_map(|it| it.entries);
        let settings: HashMap<_, _> = entries.filter_map(|it| Some((it.name, it.value?))).collect();
        let number = |key: &str| settings.get(key)?.parse::<i64>().ok();
        let keeps_times =
            settings.get("message.timestamp.type").is_some_and(|it| it == "CreateTime");
        let leeway = |key| {
            let leeway =
                [key, "message.timestamp.difference.max.ms"].into_iter().filter_map(number);
            leeway.min().filter(|_| keeps_times).unwrap_or(i64::MAX)
        };
        let topic = Topic {
            partitions,
            most_bytes: number("max.message.bytes")
                .map_or(usize::MAX, |most| (most as usize).saturating_sub(BATCH_OVERHEAD)),
            cleanup_policy: settings.get("cleanup.policy").cloned(),
            behind_ms: leeway("message.timestamp.before.max.ms"),
            ahead_ms: leeway("message.timestamp.after.max.ms"),
        };
        Ok(self.topics.entry(name.into()).insert_entry(topic).into_mut())
    }

    fn count_partitions(&self, topic: &str, wait: Duration) -> Result<i32> {
        let began = Instant::now();
        loop {
            let metadata = self.admin.inner().fetch_metadata(Some(topic), self.patience)?;
            let count = metadata.topics().iter().map(|it| it.partitions().len() as i32).sum();
            // Brokers may be creating it.
            if count > 0 || began.elapsed() >= wait {
                return Ok(count);
            }
            thread::sleep(PAUSE);
        }
    }

    fn options(&self) -> AdminOptions {
        let patience = Some(self.patience);
        AdminOptions::new().request_timeout(patience).operation_timeout(patience)
    }
}

impl Topic {
    pub fn exists(&self) -> bool {
        self.partitions > 0
    }

    fn check(&self, record: &Record) -> Result {
        let (partition, bytes) = (record.partition.unwrap_or(0), record.bytes());
        ensure!(self.exists(), "there is no such topic, or no access to it");
        ensure!((0..self.partitions).contains(&partition), "it has no partition {partition}");
        ensure!(bytes <= self.most_bytes, "{bytes} bytes are over its max.message.bytes");
        ensure!(
            record.key.is_some()
                || !self.cleanup_policy.as_ref().is_some_and(|it| it.contains("compact")),
            "it is compacted, and the record has no key"
        );
        let Some(time) = record.timestamp_ms else { return Ok(()) };
        let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis() as i64;
        ensure!(
            (-self.behind_ms..=self.ahead_ms).contains(&time.saturating_sub(now)),
            "the time {time} is further from now than its message.timestamp settings allow"
        );
        Ok(())
    }
}
