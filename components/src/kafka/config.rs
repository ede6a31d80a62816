//! A client's settings: the user's, on top of our defaults.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::str::FromStr;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use squall_dataplane::{Context, Result, anyhow, ensure};

/// A setting and its default, which applies unless the user sets it or any of the further names.
type Preset<'a> = (&'a str, &'a str, &'a [&'a str]);
/// A setting, the only value that it may have, and why.
type Fixed = (&'static str, &'static str, &'static str);

/// The way to a Kafka cluster: its brokers, and any of librdkafka's settings.
///
/// Values may be secrets, so neither `Debug` nor an error shows them.
#[derive(Clone)]
pub struct Kafka(BTreeMap<String, String>);

impl Kafka {
    /// Starts from `host:port`, or several of those with commas between them.
    pub fn new(brokers: impl ToString) -> Self {
        Self(BTreeMap::new()).set("bootstrap.servers", brokers)
    }

    /// Sets one of librdkafka's settings, such as `security.protocol`.
    pub fn set(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.0.insert(key.into(), value.to_string());
        self
    }

    pub(super) fn consumer(&self, group: &str) -> Result<ClientConfig> {
        let defaults: &[Preset] = &[
            ("group.id", group, &[]),
            ("auto.offset.reset", "earliest", &["topic.auto.offset.reset"]),
            ("auto.commit.interval.ms", "1000", &[]),
            // A dead worker's partitions rest this long. The newer protocol leaves it to brokers.
            ("session.timeout.ms", "10000", &["group.protocol"]),
            ("heartbeat.interval.ms", "1000", &["group.protocol"]),
            ("topic.metadata.refresh.interval.ms", "10000", &[]),
            // A full queue is empty again long before librdkafka's own second is over.
            ("fetch.queue.backoff.ms", "5", &[]),
            // Queries for the lag wait behind a fetch.
            ("fetch.wait.max.ms", "100", &[]),
        ];
        let fixed = [
            ("enable.auto.commit", "false", "the spout commits what is acked"),
            ("enable.partition.eof", "true", "the spout commits past transaction markers by it"),
        ];
        self.client(defaults, &fixed)
    }

    pub(super) fn producer(&self, message_timeout: Option<Duration>) -> Result<ClientConfig> {
        ensure!(
            !self.0.contains_key("transactional.id"),
            "the Kafka sink has transactions only if it commits with checkpoints; leave out \
             transactional.id"
        );
        self.any_producer(message_timeout)
    }

    pub(super) fn transactional_producer(&self, timeout: Option<Duration>) -> Result<ClientConfig> {
        let mut config = self.any_producer(timeout)?;
        if config.get("transaction.timeout.ms").is_none() {
            // librdkafka wants it no shorter than a record's, and Kafka at most 15 minutes.
            let time = number::<u32>(&config, "message.timeout.ms")?.clamp(10_000, 900_000);
            config.set("transaction.timeout.ms", time.to_string());
        }
        Ok(config)
    }

    fn any_producer(&self, message_timeout: Option<Duration>) -> Result<ClientConfig> {
        // A record is given up before its tuple is replayed, or copies would pile up in an outage.
        let timeout = message_timeout.map_or(300_000, |time| time.as_millis() * 4 / 5).to_string();
        let defaults: &[Preset] = &[
            ("enable.idempotence", "true", &["acks", "request.required.acks"]),
            ("linger.ms", "0", &["queue.buffering.max.ms"]),
            ("message.timeout.ms", &timeout, &["delivery.timeout.ms"]),
            // Equal keys meet those of Java's producers.
            ("partitioner", "murmur2_random", &[]),
            ("queue.buffering.max.kbytes", "65536", &[]),
            // A missing topic is named as such, before its records time out.
            ("topic.metadata.propagation.max.ms", "5000", &[]),
        ];
        self.client(defaults, &[("delivery.report.only.error", "false", "the sink acks by them")])
    }

    fn client(&self, defaults: &[Preset], fixed: &[Fixed]) -> Result<ClientConfig> {
        ensure!(!self.0["bootstrap.servers"].trim().is_empty(), "no Kafka broker is named");
        let mut config = ClientConfig::new();
        for (key, value, rivals) in defaults {
            if !rivals.iter().any(|rival| self.0.contains_key(*rival)) {
                config.set(*key, *value);
            }
        }
        config.extend(self.0.clone());
        for (key, value, why) in fixed {
            let is_kept = config.get(key).is_none_or(|own| own.eq_ignore_ascii_case(value));
            ensure!(is_kept, "the Kafka setting {key} must stay {value}: {why}");
            config.set(*key, *value);
        }
        if self.0.contains_key("debug") {
            config.set_log_level(RDKafkaLogLevel::Debug);
        }
        config.create_native_config().map_err(|error| match error {
            // The fourth field is the value.
            KafkaError::ClientConfig(_, why, key, _) => anyhow!("the Kafka setting {key}: {why}"),
            _ => anyhow!("a Kafka setting holds a NUL character"),
        })?;
        Ok(config)
    }
}

impl Debug for Kafka {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Kafka").field(&self.0.keys()).finish()
    }
}

/// A numeric setting as librdkafka will see it.
pub(super) fn number<T: FromStr>(config: &ClientConfig, key: &str) -> Result<T> {
    let value = config.create_native_config()?.get(key)?;
    value.parse().ok().with_context(|| format!("the Kafka setting {key} cannot be {value}"))
}
