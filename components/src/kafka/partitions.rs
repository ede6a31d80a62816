//! Which partitions a task reads in a topology that takes checkpoints.
//!
//! A group could move a partition between two tasks' snapshots, so there they are dealt out by rule.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::RDKafkaErrorCode as Code;
use regex_lite::Regex;
use squall_dataplane::{Context, KeyWriter, Result, Task};

use super::reporter::Reporter;

const PATIENCE: Duration = Duration::from_secs(1);

/// By topic and partition, the next offset to read.
pub(super) type Offsets = BTreeMap<(String, i32), i64>;

pub(super) fn is_own(topic: &str, partition: i32, task: &Task) -> bool {
    let tasks = task.peers().len();
    (KeyWriter.of(topic).task(tasks) + partition as usize) % tasks == task.index()
}

pub(super) struct Topics {
    names: Vec<String>,
    patterns: Vec<Regex>,
}

impl Topics {
    pub fn new(topics: &[String]) -> Result<Self> {
        let (patterns, names): (Vec<_>, _) =
            topics.iter().cloned().partition(|it| it.starts_with('^'));
        let compile = |it: &String| Regex::new(it).with_context(|| format!("the topic {it}"));
        Ok(Self { names, patterns: patterns.iter().map(compile).collect::<Result<_>>()? })
    }

    /// The task's partitions, and whether the brokers have told of every topic.
    pub fn find<C: ConsumerContext>(
        &self,
        consumer: &BaseConsumer<C>,
        reporter: &Reporter,
    ) -> (Vec<(String, i32)>, bool) {
        let (mut own, mut is_complete) = (Vec::new(), true);
        let all = (!self.patterns.is_empty()).then_some(None);
        for name in self.names.iter().map(|name| Some(name.as_str())).chain(all) {
            // A broker that is away is reported by the client.
            let Ok(metadata) = consumer.fetch_metadata(name, PATIENCE) else { return (own, false) };
            let is_wanted =
                |topic| name.is_some() || self.patterns.iter().any(|it| it.is_match(topic));
            for topic in metadata.topics().iter().filter(|topic| is_wanted(topic.name())) {
                if let Some(code) = topic.error().map(Code::from) {
                    reporter.error(Some(code), &format!("{}: {code}", topic.name()));
                    is_complete = false;
                }
                let partitions =
                    topic.partitions().iter().map(|it| (topic.name().to_owned(), it.id()));
                own.extend(partitions.filter(|(topic, id)| is_own(topic, *id, &reporter.task)));
            }
        }
        (own, is_complete)
    }
}
