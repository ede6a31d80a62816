//! A process's log: on standard error, as text or JSON, at levels that can change while it runs.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, fmt, reload};

use crate::nodes::unix_now;

/// Storm's name for the logger that all others default to.
const ROOT: &str = "ROOT";
const TAIL_BYTES: usize = 256 << 10;

/// The filter that the process started with, and the way to replace it.
static FILTER: OnceLock<(Targets, reload::Handle<Targets, Registry>)> = OnceLock::new();
static LEVELS: Mutex<Levels> = Mutex::new(Levels { revision: 0, loggers: BTreeMap::new() });
static TAIL: Mutex<Tail> = Mutex::new(Tail { bytes: VecDeque::new(), end: 0 });

/// Levels that override those a topology started with. Its workers and whoever watches them each
/// keep the latest revision they have seen, so that it outlasts a restart of either.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Levels {
    pub(crate) revision: u64,
    pub(crate) loggers: BTreeMap<String, Level>,
}

/// One logger's, with Storm's names.
#[derive(Clone, Serialize, Deserialize)]
pub struct Level {
    /// Such as `DEBUG`.
    pub target_level: String,
    /// For how many seconds it was set; 0 is for ever.
    pub timeout: u64,
    /// When it ends, in milliseconds since 1970, or 0.
    pub timeout_epoch: u64,
}

impl Level {
    pub(crate) fn has_ended(&self) -> bool {
        (1..=unix_now() * 1000).contains(&self.timeout_epoch)
    }
}

/// Lines of a worker's log.
#[derive(Serialize, Deserialize)]
pub struct LogPiece {
    /// The lines.
    pub text: String,
    /// Where the next piece starts.
    pub offset: u64,
}

/// Starts the log, unless the program has one already. `RUST_LOG` filters it, or else `usual` does,
/// which has the same form.
pub fn start(usual: &str) {
    let asked = std::env::var("RUST_LOG").ok().and_then(|it| it.parse().ok());
    let filter: Targets = asked.or_else(|| usual.parse().ok()).unwrap_or_default();
    let (reloadable, handle) = reload::Layer::new(filter.clone());
    let lines = fmt::layer().with_writer(|| Tee).log_internal_errors(false);
    let lines = match std::env::var("SQUALL_LOG_FORMAT") {
        Ok(format) if format.eq_ignore_ascii_case("json") => {
            lines.json().flatten_event(true).boxed()
        }
        _ => lines.with_target(false).boxed(),
    };
    if tracing_subscriber::registry().with(reloadable).with(lines).try_init().is_ok() {
        FILTER.get_or_init(|| (filter, handle));
    }
}

pub(crate) fn levels() -> Levels {
    lock(&LEVELS).clone()
}

/// Logs at these levels from now on, each until its time is up.
pub fn set_levels(levels: Levels) -> Result<()> {
    let mut current = lock(&LEVELS);
    let was_timed = current.loggers.values().any(|it| it.timeout_epoch > 0);
    apply(&levels)?;
    *current = levels;
    if !was_timed {
        thread::Builder::new().name("log-levels".into()).spawn(expire)?;
    }
    Ok(())
}

/// Runs for as long as any level has an end.
fn expire() -> Result<()> {
    loop {
        let mut levels = lock(&LEVELS);
        if levels.loggers.extract_if(.., |_, level| level.has_ended()).count() > 0 {
            apply(&levels)?;
        }
        if levels.loggers.values().all(|it| it.timeout_epoch == 0) {
            return Ok(());
        }
        drop(levels);
        thread::sleep(Duration::from_secs(1));
    }
}

fn apply(levels: &Levels) -> Result<()> {
    let (initial, handle) = FILTER.get().context("the job has set up logging itself")?;
    let mut filter = initial.clone();
    for (logger, level) in &levels.loggers {
        let level: LevelFilter = level.target_level.parse()?;
        filter = match &logger[..] {
            ROOT => filter.with_default(level),
            module => filter.with_target(module, level),
        };
    }
    Ok(handle.reload(filter)?)
}

/// What this process has logged from `offset` on, as far as it remembers.
pub fn tail(offset: Option<u64>) -> LogPiece {
    let tail = lock(&TAIL);
    let start = tail.end - tail.bytes.len() as u64;
    // An offset beyond the end is of an earlier process.
    let skipped = offset.filter(|&it| it <= tail.end).map_or(0, |it| it.saturating_sub(start));
    let bytes: Vec<u8> = tail.bytes.range(skipped as usize..).copied().collect();
    LogPiece { text: String::from_utf8_lossy(&bytes).into(), offset: tail.end }
}

/// The end of the log, in whole lines. A local run has no file to read it from.
struct Tail {
    bytes: VecDeque<u8>,
    end: u64,
}

struct Tee;

impl Write for Tee {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut tail = lock(&TAIL);
        tail.bytes.extend(line);
        tail.end += line.len() as u64;
        if let Some(excess) = tail.bytes.len().checked_sub(TAIL_BYTES) {
            let rest = tail.bytes.range(excess..).position(|&byte| byte == b'\n');
            tail.bytes.drain(..excess + rest.map_or(0, |rest| rest + 1));
        }
        drop(tail);
        io::stderr().write_all(line).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
