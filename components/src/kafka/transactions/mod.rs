//! A sink's records wait in a checkpoint, and are then written in one transaction.
//!
//! A record in a checkpoint can no longer fail, so it is first held against its topic's `limits`.
//! The `sender` adds one of the `receipts` to each transaction, for which a restore looks.

mod limits;
mod parcel;
mod receipts;
mod sender;

use std::mem;

use rdkafka::ClientConfig;
use rdkafka::producer::BaseRecord;
use squall_dataplane::{Context, Result, State, Task};

use self::limits::Limits;
use self::parcel::{Parcel, Record};
use self::sender::Sender;
use super::Kafka;
use crate::sink::MOST_UNCOMMITTED_BYTES;

pub(super) struct Transactions {
    task: Task,
    config: ClientConfig,
    sender: Sender,
    limits: Limits,
    life: u64,
    has_begun: bool,
    filling: Vec<Record>,
    filled_bytes: usize,
    unpublished: Vec<Parcel>,
}

impl Transactions {
    pub fn new(kafka: &Kafka, task: &Task) -> Result<Self> {
        let config = kafka.transactional_producer(task.message_timeout())?;
        let usual = format!("{}.{}", task.topology(), task.component());
        let id = format!("{}.{}", config.get("transactional.id").unwrap_or(&usual), task.index());
        Ok(Self {
            task: task.clone(),
            sender: Sender::new(&config, id, task)?,
            limits: Limits::new(&config)?,
            life: fastrand::u64(..),
            has_begun: false,
            filling: Vec::new(),
            filled_bytes: 0,
            unpublished: Vec::new(),
            config,
        })
    }

    pub fn add(&mut self, record: BaseRecord<[u8], [u8], usize>) -> Result {
        let record = Record::of(record);
        let checked = self.limits.check(&record);
        checked.with_context(|| format!("cannot write to the Kafka topic {}", record.topic))?;
        self.filled_bytes += size_of::<Record>() + record.bytes();
        self.filling.push(record);
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.filled_bytes >= MOST_UNCOMMITTED_BYTES
    }

    /// What was restored is published before the next checkpoint and not at the start, so that a
    /// broker which is away brings a rollback and does not end the run.
    pub fn state(&mut self, state: &mut State) -> Result {
        if !state.is_restoring() {
            self.publish()?;
            let parcel = Parcel {
                sender: self.sender.id.clone(),
                life: self.life,
                checkpoint: state.checkpoint(),
                records: mem::take(&mut self.filling),
            };
            self.filled_bytes = 0;
            self.unpublished.extend(Some(parcel).filter(|it| !it.records.is_empty()));
        }
        let (index, tasks) = (self.task.index(), self.task.peers().len());
        state.spread("unpublished", &mut self.unpublished, |saved| {
            Ok(saved.into_iter().skip(index).step_by(tasks).flatten().collect())
        })
    }

    pub fn publish(&mut self) -> Result {
        if !self.has_begun {
            self.sender.begin()?;
            receipts::provide_topic(&mut self.limits)?;
            self.has_begun = true;
        }
        for parcel in mem::take(&mut self.unpublished) {
            let other;
            let mut sender = &self.sender;
            if parcel.sender != sender.id {
                other = Sender::new(&self.config, parcel.sender.clone(), &self.task)?;
                other.begin()?;
                sender = &other;
            }
            if parcel.life == self.life || !sender.has_sent(&parcel)? {
                sender.send(&parcel, &mut self.limits).context("cannot publish to Kafka")?;
            }
        }
        Ok(())
    }
}
