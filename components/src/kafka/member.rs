//! A spout task's membership of its consumer group: rebalances, commits and lag.
//!
//! It has a thread of its own, because all three go on while the spout is held back or deactivated.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};
use squall_dataplane::{Result, Task};

use super::claims::{Claim, Claims};
use super::partitions::{Offsets, Topics};
use super::queue::Queue;
use super::reporter::Reporter;
use super::{config, lock};

/// How long a partition's pending records may hold up its hand-over. Later ones are read twice.
const HAND_OVER: Duration = Duration::from_secs(5);
/// Within the time that a worker gives its tasks to close.
const LEAVING: Duration = Duration::from_millis(1800);
const GROUP_PATIENCE: Duration = Duration::from_millis(1500);
const LAG_INTERVAL: Duration = Duration::from_secs(1);
/// A poll cannot be interrupted, so this is how soon the thread notices that its spout is gone.
const POLL: Duration = Duration::from_millis(100);

#[derive(PartialEq)]
enum Commit {
    Over,
    /// The group is in the middle of a rebalance.
    TooEarly,
}

/// What the spout and the thread share.
#[derive(Default)]
pub(super) struct State {
    pub records: Option<Queue>,
    pub claims: Claims,
    is_closed: bool,
}

pub(super) struct Member {
    pub state: Mutex<State>,
    /// Rung when a hand-over may be able to go on.
    pub settled: Condvar,
    pub reporter: Reporter,
}

/// How a task looks for its partitions without the group.
struct Search {
    topics: Topics,
    starts: Offsets,
    /// Where a partition starts of which neither they nor the group know.
    reset: Offset,
    every: Duration,
    /// When it last looked, and whether it found every topic.
    last: Option<(Instant, bool)>,
}

impl Search {
    /// Asks the group itself: left to librdkafka, a query that fails stalls its partitions for ever.
    fn starts_of(
        &self,
        partitions: BTreeSet<(String, i32)>,
        consumer: &BaseConsumer<Member>,
    ) -> KafkaResult<TopicPartitionList> {
        let (mut starts, mut unknown) = (TopicPartitionList::new(), TopicPartitionList::new());
        for key in partitions {
            match self.starts.get(&key) {
                Some(&start) => {
                    starts.add_partition_offset(&key.0, key.1, Offset::Offset(start))?
                }
                None => _ = unknown.add_partition(&key.0, key.1),
            }
        }
        if unknown.count() > 0 {
            for it in consumer.committed_offsets(unknown, GROUP_PATIENCE)?.elements() {
                it.error()?;
                let start =
                    if let Offset::Offset(_) = it.offset() { it.offset() } else { self.reset };
                starts.add_partition_offset(it.topic(), it.partition(), start)?;
            }
        }
        Ok(starts)
    }
}

/// The spout's end. Dropping it commits and leaves the group.
pub(super) struct Membership {
    pub member: Arc<Member>,
    thread_ended: Receiver<()>,
}

impl Membership {
    /// With the offsets of a checkpoint it takes its own partitions, and only commits to the group.
    pub fn join(
        config: &ClientConfig,
        topics: &[String],
        restored: Option<Offsets>,
        task: &Task,
    ) -> Result<Self> {
        let interval = Duration::from_millis(config::number(config, "auto.commit.interval.ms")?);
        let (state, settled) = Default::default();
        let context = Member { state, settled, reporter: Reporter::new(task) };
        let consumer: Arc<BaseConsumer<_>> = Arc::new(config.create_with_context(context)?);
        let refresh = config::number::<i64>(config, "topic.metadata.refresh.interval.ms")?;
        let every = u64::try_from(refresh).map_or(Duration::MAX, Duration::from_millis);
        let search = match restored {
            Some(starts) => {
                let reset =
                    config.get("auto.offset.reset").or(config.get("topic.auto.offset.reset"));
                let reset = match reset.unwrap_or_default().to_lowercase().as_str() {
                    "smallest" | "earliest" | "beginning" => Offset::Beginning,
                    "largest" | "latest" | "end" => Offset::End,
                    _ => Offset::Stored,
                };
                Some(Search { topics: Topics::new(topics)?, starts, reset, every, last: None })
            }
            None => consumer
                .subscribe(&Vec::from_iter(topics.iter().map(String::as_str)))
                .map(|()| None)?,
        };

        let (member, (ending, thread_ended)) = (consumer.context().clone(), mpsc::channel());
        thread::Builder::new().name("kafka-member".into()).spawn(move || {
            let member = consumer.context().clone();
            let records = Queue::for_records(&consumer, member.reporter.task.waker());
            lock(&member.state).records = Some(records);
            member.serve(&consumer, interval, search);
            lock(&member.state).records = None;
            // Closing the consumer revokes its partitions, which commits them.
            drop((consumer, ending));
        })?;
        Ok(Self { member, thread_ended })
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        lock(&self.member.state).is_closed = true;
        self.member.settled.notify_all();
        if self.thread_ended.recv_timeout(LEAVING) == Err(mpsc::RecvTimeoutError::Timeout) {
            let name = self.member.reporter.task.component();
            tracing::warn!("`{name}`: Kafka does not answer; the last records may be read again");
        }
    }
}

impl Member {
    fn serve(
        &self,
        consumer: &BaseConsumer<Self>,
        commit_interval: Duration,
        mut search: Option<Search>,
    ) {
        let (mut committed, mut measured) = (Instant::now(), Instant::now());
        while !lock(&self.state).is_closed {
            search.iter_mut().for_each(|search| self.take_own(consumer, search));
            // Records go to their own queue, and errors have been through `error` below.
            consumer.poll(POLL);
            if committed.elapsed() >= commit_interval {
                self.commit(consumer);
                committed = Instant::now();
            }
            if measured.elapsed() >= LAG_INTERVAL {
                // While a broker is away the last figure stands.
                if let Ok(lag) = self.lag(consumer) {
                    self.reporter.task.report_lag(lag);
                }
                measured = Instant::now();
            }
        }
        self.commit_finally(consumer, || _ = consumer.poll(POLL));
    }

    fn take_own(&self, consumer: &BaseConsumer<Self>, search: &mut Search) {
        let pause = |is_complete| if is_complete { search.every } else { LAG_INTERVAL };
        if search.last.is_some_and(|(time, is_complete)| time.elapsed() < pause(is_complete)) {
            return;
        }
        let (own, is_complete) = search.topics.find(consumer, &self.reporter);
        search.last = Some((Instant::now(), is_complete));
        let is_new = |key: &(String, i32)| lock(&self.state).claims.get(&key.0, key.1).is_none();
        let new = match search.starts_of(own.into_iter().filter(is_new).collect(), consumer) {
            Ok(new) => new,
            Err(error) => {
                search.last = Some((Instant::now(), false));
                return self.reporter.error(error.rdkafka_error_code(), &error.to_string());
            }
        };
        if new.count() > 0 {
            self.take_over(&new);
            if let Err(error) = consumer.incremental_assign(&new) {
                self.reporter.error(Some(Code::Fatal), &error.to_string());
            }
        }
    }

    /// Commits what no later commit will cover, although the group may be changing just now.
    fn commit_finally(&self, consumer: &BaseConsumer<Self>, wait: impl Fn()) {
        let began = Instant::now();
        while self.commit(consumer) == Commit::TooEarly {
            if began.elapsed() > LEAVING {
                let why = "the group refused a commit; some records are read again";
                return self.reporter.error(None, why);
            }
            wait();
        }
    }

    fn commit(&self, consumer: &BaseConsumer<Self>) -> Commit {
        let offsets = self.list(|claim| {
            let is_checkpointed = self.reporter.task.is_checkpointed();
            let position = if is_checkpointed { claim.checkpointed } else { claim.position() };
            position.filter(|_| position != claim.committed).map(Offset::Offset)
        });
        if offsets.count() == 0 {
            return Commit::Over;
        }
        if let Err(error) = consumer.commit(&offsets, CommitMode::Sync) {
            let code = error.rdkafka_error_code();
            if let Some(
                Code::RebalanceInProgress | Code::IllegalGeneration | Code::StaleMemberEpoch,
            ) = code
            {
                return Commit::TooEarly;
            }
            self.reporter.error(code, &error.to_string());
            return Commit::Over;
        }
        let claims = &mut lock(&self.state).claims;
        for it in offsets.elements() {
            if let Some(claim) = claims.get(it.topic(), it.partition()) {
                claim.committed = it.offset().to_raw();
            }
        }
        Commit::Over
    }

    /// Asks the brokers for the ends, since fetches stop telling them once the queue is full.
    fn lag(&self, consumer: &BaseConsumer<Self>) -> KafkaResult<u64> {
        let look_up = |list: TopicPartitionList| match list.count() {
            0 => Ok(list),
            _ => consumer.offsets_for_times(list, LAG_INTERVAL),
        };
        // Lists that say where partitions stand; the first to know a partition counts.
        let mut starts = vec![self.list(|claim| claim.position().map(Offset::Offset))];
        let unread = self.list(|claim| claim.position().is_none().then_some(Offset::Beginning));
        if unread.count() > 0 {
            starts.push(consumer.committed_offsets(unread.clone(), LAG_INTERVAL)?);
            starts.push(look_up(unread)?);
        }
        let starts: Vec<_> = starts.iter().map(TopicPartitionList::to_topic_map).collect();
        let known = |offset: &Offset| offset.to_raw().filter(|offset| *offset >= 0);
        let ends = look_up(self.list(|_| Some(Offset::End)))?.to_topic_map();
        let lags = ends.iter().filter_map(|(partition, end)| {
            let start = starts.iter().find_map(|starts| known(starts.get(partition)?))?;
            u64::try_from(known(end)? - start).ok()
        });
        Ok(lags.sum())
    }

    /// The claims for which `offset` has one.
    fn list(&self, offset: impl Fn(&Claim) -> Option<Offset>) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for (topic, partition, claim) in lock(&self.state).claims.iter() {
            if let Some(offset) = offset(claim) {
                list.add_partition_offset(topic, partition, offset).expect("it is not negative");
            }
        }
        list
    }

    fn take_over(&self, partitions: &TopicPartitionList) {
        self.reporter.it_works();
        let State { records: Some(records), claims, .. } = &mut *lock(&self.state) else { return };
        for it in partitions.elements() {
            claims.add(it.topic(), it.partition());
            records.receive(it.topic(), it.partition());
        }
    }

    fn hand_over(&self, consumer: &BaseConsumer<Self>, partitions: &TopicPartitionList) {
        // A member that the group has given up on may not commit.
        let is_lost = consumer.assignment_lost();
        let mut state = lock(&self.state);
        for it in partitions.elements() {
            if let Some(claim) = state.claims.get(it.topic(), it.partition()) {
                claim.is_leaving = true;
            }
        }
        drop(self.settled.wait_timeout_while(state, HAND_OVER, |state| {
            let is_awaited =
                |(_, _, claim): (_, _, &Claim)| claim.is_leaving && claim.pending() > 0;
            !is_lost && !state.is_closed && state.claims.iter().any(is_awaited)
        }));
        if !is_lost {
            self.commit_finally(consumer, || thread::sleep(POLL));
        } else {
            self.reporter.error(None, "the group dropped this task; some records are read again");
        }
        lock(&self.state).claims.remove_leaving();
    }
}

impl ConsumerContext for Member {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        match rebalance {
            Rebalance::Assign(partitions) => self.take_over(partitions),
            Rebalance::Revoke(partitions) => self.hand_over(consumer, partitions),
            Rebalance::Error(error) => self.reporter.error(None, &error.to_string()),
        }
    }
}

impl ClientContext for Member {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.reporter.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.reporter.error(error.rdkafka_error_code(), reason);
    }
}
