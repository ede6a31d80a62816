use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::RDKafkaErrorCode as Code;
use squall_dataplane::{Task, anyhow};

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
