//! A topology's settings: Storm's flat map of dotted keys, and what the engine reads from it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Result;

/// The keys that the engine reads. Any other key is the user's.
#[allow(missing_docs)]
pub mod keys {
    pub const WORKERS: &str = "topology.workers";
    pub const EXECUTORS: &str = "topology.worker.executors";
    pub const ACKERS: &str = "topology.acker.executors";
    pub const MESSAGE_TIMEOUT: &str = "topology.message.timeout.secs";
    pub const ENABLE_TIMEOUTS: &str = "topology.enable.message.timeouts";
    pub const MAX_PENDING: &str = "topology.max.spout.pending";
    pub const TICK: &str = "topology.tick.tuple.freq.secs";
    pub const BLOCKING: &str = "topology.task.blocking";
    pub const STAYS_ON_HOST: &str = "topology.task.stays.on.host";
    pub const HOST: &str = "topology.task.host";
    pub const MAX_TUPLE_BYTES: &str = "topology.max.tuple.bytes";
    pub const CHANNEL_BYTES: &str = "topology.channel.bytes";
    pub const MAX_TRIES: &str = "topology.replay.max.tries";
    pub const BACKOFF: &str = "topology.replay.backoff.secs";
    pub const MAX_BACKOFF: &str = "topology.replay.max.backoff.secs";
    pub const REPLAYS_HARMLESS: &str = "topology.replay.harmless";
    pub const DRAIN_TIMEOUT: &str = "topology.drain.timeout.secs";
    pub const STATEFUL: &str = "topology.task.stateful";
    pub const CHECKPOINT_INTERVAL: &str = "topology.state.checkpoint.interval.ms";
    pub const HOLD_TIMEOUT: &str = "topology.state.hold.timeout.secs";
    pub const IDLE_TIMEOUT: &str = "topology.watermark.idle.timeout.secs";
    pub const STATE_DISCARD: &str = "topology.state.discard";
    pub const STATE_STORE: &str = "topology.state.store";
    pub const STATE_START: &str = "topology.state.start";
}

/// What a local run does with the checkpoints of an earlier one: [`keys::STATE_START`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    /// Resumes an interrupted run of the same job.
    #[default]
    Auto,
    /// Deletes them.
    Fresh,
    /// Resumes them even if the job's arguments have changed, and fails if there are none.
    Resume,
    /// Leaves them alone, and deletes its own at the end.
    Scratch,
}

/// Settings by key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Settings(BTreeMap<String, Value>);

impl Settings {
    /// Reads `KEY=VALUE`. As in Storm, the value is JSON if it can be and otherwise a string.
    pub fn parse_pair(pair: &str) -> Result<(String, Value)> {
        let (key, value) = pair.split_once('=').context("expected KEY=VALUE")?;
        Ok((key.into(), serde_json::from_str(value).unwrap_or_else(|_| value.into())))
    }

    /// Sets or replaces a value.
    pub fn set(&mut self, key: impl Into<String>, value: impl Into<Value>) {
        self.0.insert(key.into(), value.into());
    }

    /// The value as a `T`; `None` if it is absent or null.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let value = self.0.get(key).unwrap_or(&Value::Null);
        Option::deserialize(value).with_context(|| format!("the setting {key} cannot be {value}"))
    }

    /// Every key with its value, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    /// Checks the engine's keys, and says how long pending tuples may take under them.
    pub fn drain_limit(&self) -> Result<Duration> {
        let tuning = Tuning::read(self)?;
        Ok(if tuning.timeouts_enabled { tuning.message_timeout } else { tuning.drain_timeout })
    }

    /// Refuses a value that the engine cannot use, and a misspelling of one of its keys.
    pub fn check(&self) -> Result {
        Tuning::read(self).map(drop)
    }

    pub(crate) fn overridden_by(&self, other: &Self) -> Self {
        Self(self.0.clone().into_iter().chain(other.0.clone()).collect())
    }
}

/// The engine's settings, checked, with their defaults.
#[derive(Clone)]
pub(crate) struct Tuning {
    pub workers: usize,
    pub executors: Option<usize>,
    pub acking: bool,
    pub message_timeout: Duration,
    pub timeouts_enabled: bool,
    pub max_pending: Option<usize>,
    pub tick: Option<Duration>,
    pub blocking: bool,
    pub stays_on_host: Option<bool>,
    pub host: Option<String>,
    pub max_tuple_bytes: usize,
    pub channel_bytes: usize,
    pub max_tries: u32,
    pub backoff: Backoff,
    pub replays_harmless: bool,
    pub drain_timeout: Duration,
    pub stateful: Option<bool>,
    pub checkpoint_interval: Duration,
    pub hold_timeout: Duration,
    pub idle_timeout: Duration,
    pub discarded: Vec<String>,
    pub start: Start,
}

impl Tuning {
    pub fn read(settings: &Settings) -> Result<Self> {
        use keys::*;
        let mut read = Reader { settings, known: Vec::new() };
        let tuning = Self {
            workers: read.count(WORKERS, 1..=1024)?.unwrap_or(1),
            executors: read.count(EXECUTORS, 1..=1024)?,
            acking: read.get::<u32>(ACKERS)? != Some(0),
            message_timeout: read.seconds(MESSAGE_TIMEOUT)?.unwrap_or(Duration::from_secs(30)),
            timeouts_enabled: read.get(ENABLE_TIMEOUTS)?.unwrap_or(true),
            max_pending: read.get(MAX_PENDING)?.filter(|&max| max > 0),
            tick: read.seconds(TICK)?,
            blocking: read.get(BLOCKING)?.unwrap_or(false),
            stays_on_host: read.get(STAYS_ON_HOST)?,
            host: read.get(HOST)?,
            // rkyv's strings end at 1 GiB, and a batch's offsets at 4.
            max_tuple_bytes: read.count(MAX_TUPLE_BYTES, 1..=1 << 29)?.unwrap_or(16 << 20),
            channel_bytes: read.count(CHANNEL_BYTES, 1..=1 << 30)?.unwrap_or(256 << 10),
            max_tries: read.count(MAX_TRIES, 1..=1 << 30)?.unwrap_or(8) as u32,
            backoff: Backoff {
                first: read.seconds(BACKOFF)?.unwrap_or(Duration::from_millis(10)),
                most: read.seconds(MAX_BACKOFF)?.unwrap_or(Duration::from_secs(10)),
            },
            replays_harmless: read.get(REPLAYS_HARMLESS)?.unwrap_or(false),
            drain_timeout: read.seconds(DRAIN_TIMEOUT)?.unwrap_or(Duration::from_secs(10)),
            stateful: read.get(STATEFUL)?,
            checkpoint_interval: Duration::from_millis(
                read.count(CHECKPOINT_INTERVAL, 1..=1 << 31)?.unwrap_or(1000) as u64,
            ),
            hold_timeout: read.seconds(HOLD_TIMEOUT)?.unwrap_or(Duration::from_secs(20)),
            idle_timeout: read.seconds(IDLE_TIMEOUT)?.unwrap_or(Duration::from_secs(30)),
            start: read.get(STATE_START)?.unwrap_or_default(),
            discarded: read.get(STATE_DISCARD)?.unwrap_or_default(),
        };
        read.get::<String>(STATE_STORE)?;
        read.refuse_typos()?;
        Ok(tuning)
    }
}

struct Reader<'a> {
    settings: &'a Settings,
    known: Vec<&'static str>,
}

impl Reader<'_> {
    fn get<T: DeserializeOwned>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.known.push(key);
        self.settings.get(key)
    }

    fn count(&mut self, key: &'static str, range: RangeInclusive<usize>) -> Result<Option<usize>> {
        let Some(count) = self.get(key)? else { return Ok(None) };
        let (least, most) = (range.start(), range.end());
        ensure!(range.contains(&count), "the setting {key} is {least} to {most}, not {count}");
        Ok(Some(count))
    }

    fn seconds(&mut self, key: &'static str) -> Result<Option<Duration>> {
        let Some(seconds) = self.get::<f64>(key)? else { return Ok(None) };
        // The acker's clock reaches 24 days ahead.
        let fits = (0.001..=2e6).contains(&seconds);
        ensure!(fits, "the setting {key} is 0.001 to 2000000 seconds, not {seconds}");
        Ok(Some(Duration::from_secs_f64(seconds)))
    }

    fn refuse_typos(&self) -> Result {
        for (key, _) in self.settings.iter().filter(|(key, _)| !self.known.contains(key)) {
            let is_near = |known: &&&str| strsim::osa_distance(known, &key.to_lowercase()) <= 2;
            if let Some(meant) = self.known.iter().find(is_near) {
                bail!("there is no setting {key}; did you mean {meant}?");
            }
        }
        Ok(())
    }
}

/// Waits that double with each failure in a row.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    /// The wait after one failure.
    pub first: Duration,
    /// The longest wait.
    pub most: Duration,
}

impl Backoff {
    /// The wait after so many failures; none after none.
    pub fn after(self, failures: u32) -> Duration {
        let factor = failures.checked_sub(1).map_or(0, |doublings| 2_u32.saturating_pow(doublings));
        self.first.saturating_mul(factor).min(self.most)
    }
}
