use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{DeliveryResult, Message};
use rdkafka::producer::ProducerContext;
use squall_dataplane::{Error, Task, anyhow};

/// Sorts a client's trouble into what librdkafka will retry and what stops the run.
pub(super) struct Reporter {
    pub task: Task,
    has_worked: AtomicBool,
}

impl Reporter {
    pub fn new(task: &Task) -> Self {
        Self { task: task.clone(), has_worked: false.into() }
    }

    /// The cluster has let this client in. A later refusal may pass, as when certificates change.
    pub fn it_works(&self) {
        self.has_worked.store(true, Relaxed);
    }

    pub fn error(&self, code: Option<Code>, reason: &str) {
        let is_fatal = match code {
            // Each broker has had an error of its own, with the cause.
            Some(Code::AllBrokersDown) => return,
            // The reader of receipts asks for it.
            Some(Code::PartitionEOF) => return,
            Some(Code::Fatal) => true,
            Some(
                Code::Authentication
                | Code::SSL
                | Code::TopicAuthorizationFailed
                | Code::GroupAuthorizationFailed
                | Code::ClusterAuthorizationFailed
                | Code::InconsistentGroupProtocol
                | Code::InvalidSessionTimeout
                | Code::InvalidTopic,
            ) => !self.has_worked.load(Relaxed),
            _ => false,
        };
        match is_fatal {
            true => self.task.abort(anyhow!("Kafka: {reason}")),
            false => self.task.report_error(format_args!("Kafka: {reason}")),
        }
    }

    pub fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        match level {
            // Such lines come only if the `debug` setting asks for them.
            RDKafkaLogLevel::Debug => tracing::info!("`{}`: {message}", self.task.component()),
            RDKafkaLogLevel::Info | RDKafkaLogLevel::Notice => {}
            // A failure also comes as an error. The warning is of a setting for the other end.
            _ if ["FAIL", "CONFWARN"].contains(&facility) => {}
            _ => self.error(None, message),
        }
    }
}

impl ClientContext for Reporter {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        Self::log(self, level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        Self::error(self, error.rdkafka_error_code(), reason);
    }
}

impl ConsumerContext for Reporter {}

/// For records in a transaction, which fails as a whole and does not say why.
impl ProducerContext for Reporter {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        let Err((error, record)) = result else { return };
        let refusal = refusal(record.topic(), error.clone());
        match error.rdkafka_error_code() {
            Some(Code::PurgeQueue | Code::PurgeInflight) => {}
            // No rollback would help.
            Some(
                Code::MessageSizeTooLarge
                | Code::MessageBatchTooLarge
                | Code::InvalidRecord
                | Code::InvalidTimestamp,
            ) => self.task.abort(anyhow!(
                "{refusal}. The record is in a checkpoint: change the topic's settings so that it \
                 takes it, and resume"
            )),
            _ => self.task.report_error(refusal),
        }
    }
}

pub(super) fn refusal(topic: &str, error: KafkaError) -> Error {
    let why = error.rdkafka_error_code().map_or(error.to_string(), |code| code.to_string());
    Error::msg(format!("cannot write to the Kafka topic {topic}: {why}"))
}
