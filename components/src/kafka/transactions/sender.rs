//! The producer of one transactional id.

use std::collections::HashMap;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, Producer};
use squall_dataplane::{Context, Result, Task, ensure};

use super::limits::Limits;
use super::parcel::{Parcel, Record};
use super::receipts;
use crate::kafka::config;
use crate::kafka::reporter::Reporter;

const POLL: Duration = Duration::from_millis(1);
const ABORTING: Duration = Duration::from_secs(1);

pub struct Sender {
    pub id: String,
    config: ClientConfig,
    producer: BaseProducer<Reporter>,
    patience: Duration,
    batch_bytes: usize,
}

impl Sender {
    pub fn new(config: &ClientConfig, id: String, task: &Task) -> Result<Self> {
        let mut config = config.clone();
        // So the end of the receipts that it is told of lies past any open transaction.
        config.set("transactional.id", &id).set("isolation.level", "read_uncommitted");
        Ok(Self {
            id,
            producer: config.create_with_context(Reporter::new(task))?,
            patience: Duration::from_millis(config::number(&config, "transaction.timeout.ms")?),
            batch_bytes: config::number(&config, "batch.size")?,
            config,
        })
    }

    /// Shuts out any earlier life of the task, and ends its transaction.
    pub fn begin(&self) -> Result {
        let begun = self.producer.init_transactions(self.patience);
        // Any cause is among its events.
        self.producer.poll(Duration::ZERO);
        begun.context("cannot begin Kafka transactions")?;
        self.producer.context().it_works();
        Ok(())
    }

    pub fn has_sent(&self, parcel: &Parcel) -> Result<bool> {
        let mut config = self.config.clone();
        config.set("group.id", &self.id).set("isolation.level", "read_committed");
        config.set("enable.auto.commit", "false").set("enable.partition.eof", "true");
        config.set("fetch.wait.max.ms", "10");
        let reader: BaseConsumer<_> =
            config.create_with_context(Reporter::new(&self.producer.context().task))?;
        reader.context().it_works();
        let ends = self.producer.client().fetch_watermarks(receipts::TOPIC, 0, self.patience);
        let found = || receipts::has_receipt(parcel, &reader, ends?.1, self.patience);
        found().context("cannot read a receipt from Kafka")
    }

    pub fn send(&self, parcel: &Parcel, limits: &mut Limits) -> Result {
        self.producer.begin_transaction()?;
        let sent = self.send_records(&parcel.records, limits).and_then(|()| {
            self.send_record(&receipts::receipt_for(parcel))?;
            self.await_deliveries();
            Ok(self.producer.commit_transaction(self.patience)?)
        });
        // Readers need not wait for it to time out.
        sent.inspect_err(|_| _ = self.producer.abort_transaction(ABORTING))
    }

    /// A topic may take smaller batches than the producer makes, so it gets no more than one at a time.
    fn send_records(&self, records: &[Record], limits: &mut Limits) -> Result {
        let mut in_flight = HashMap::new();
        for record in records {
            let most_bytes = limits.of(&record.topic)?.most_bytes;
            if most_bytes < self.batch_bytes {
                let bytes = in_flight.entry(&record.topic).or_insert(0);
                if *bytes + record.bytes() > most_bytes {
                    self.await_deliveries();
                    *bytes = 0;
                }
                *bytes += record.bytes();
            }
            self.send_record(record)?;
        }
        Ok(())
    }

    fn send_record(&self, record: &Record) -> Result {
        while let Err((error, _)) = self.producer.send(record.outgoing()) {
            ensure!(error == KafkaError::MessageProduction(Code::QueueFull), error);
            self.producer.poll(POLL);
        }
        Ok(())
    }

    /// `flush` would wait in steps of 100 ms. Each record's own timeout ends this.
    fn await_deliveries(&self) {
        while self.producer.in_flight_count() > 0 {
            self.producer.poll(POLL);
        }
    }
}
