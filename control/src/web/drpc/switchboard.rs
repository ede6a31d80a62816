//! Which tasks take each function's calls, and the lines to them.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::join_all;
use squall_dataplane::call::FUNCTION_PREFIX;
use tokio::time::{sleep, timeout};

use super::line::Line;
use super::unavailable;
use crate::http::Refusal;
use crate::web::{Outcome, Site, Standing};

/// How often a function's tasks are looked up: while it has a line, and while it has none.
const REVIEW_EVERY: Duration = Duration::from_millis(500);
const RETRY_EVERY: Duration = Duration::from_millis(50);
/// How long a call waits for a task that is starting, and how often it looks.
const PATIENCE: Duration = Duration::from_secs(3);
const LOOK_EVERY: Duration = Duration::from_millis(5);

pub struct Switchboard<S> {
    site: Arc<S>,
    /// Those that have been called, and still exist. Each has a task that `tend`s it.
    functions: Mutex<HashMap<String, Function>>,
}

#[derive(Default)]
struct Function {
    lines: BTreeMap<Taker, Arc<Line>>,
    /// Why the last line could not be opened.
    trouble: Option<String>,
}

/// A spout task, in one place.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Taker {
    topology: String,
    worker: usize,
    incarnation: u64,
    spout: String,
    nth: usize,
}

impl<S: Site> Switchboard<S> {
    pub fn new(site: Arc<S>) -> Self {
        Self { site, functions: Mutex::default() }
    }

    /// The function's least busy line. While one is open, no call waits for the site.
    pub async fn line(self: &Arc<Self>, name: &str) -> Outcome<Arc<Line>> {
        let began = Instant::now();
        loop {
            if let Some(line) = self.open_line(name) {
                return Ok(line);
            }
            if !self.functions().contains_key(name) {
                self.takers(name).await?;
                self.functions().entry(name.into()).or_insert_with(|| {
                    tokio::spawn(self.clone().tend(name.into()));
                    Function::default()
                });
            }
            if began.elapsed() > PATIENCE {
                let trouble = self.with(name, |it| it.trouble.clone()).flatten();
                let trouble = trouble.unwrap_or("it is not running".into());
                return Err(unavailable(format!("no task takes calls of {name:?}: {trouble}")));
            }
            sleep(LOOK_EVERY).await;
        }
    }

    fn open_line(&self, name: &str) -> Option<Arc<Line>> {
        let functions = self.functions();
        let open = functions.get(name)?.lines.values().filter(|line| line.is_open());
        open.max_by_key(|line| line.room()).cloned()
    }

    /// Keeps a line to each of the function's tasks. Once none has been reached for a while, it
    /// leaves further tries to the next caller.
    async fn tend(self: Arc<Self>, name: String) {
        let mut reached_at = Instant::now();
        while reached_at.elapsed() < 2 * PATIENCE {
            match self.takers(&name).await {
                Ok(takers) => self.connect(&name, takers).await,
                // Calls go on without ZooKeeper, as tuples do.
                Err(it) if it.status.is_server_error() && self.open_line(&name).is_some() => {}
                Err(_) => break,
            }
            let began = Instant::now();
            sleep(RETRY_EVERY).await;
            while self.open_line(&name).is_some() {
                reached_at = Instant::now();
                if reached_at - began > REVIEW_EVERY {
                    break;
                }
                sleep(RETRY_EVERY).await;
            }
        }
        self.functions().remove(&name);
    }

    async fn connect(&self, name: &str, mut takers: Vec<Taker>) {
        self.with(name, |Function { lines, .. }| {
            lines.retain(|taker, line| line.is_open() && takers.contains(taker));
            takers.retain(|taker| !lines.contains_key(taker));
        });
        let connect = async |taker: Taker| {
            let line = timeout(PATIENCE, self.dial(&taker)).await;
            self.with(name, |function| {
                match line.ok().context("its worker does not answer").flatten() {
                    Ok(line) => drop(function.lines.insert(taker, Arc::new(line))),
                    Err(error) => function.trouble = Some(format!("{error:#}")),
                }
            });
        };
        join_all(takers.into_iter().map(connect)).await;
    }

    async fn dial(&self, Taker { topology, worker, spout, nth, .. }: &Taker) -> Result<Line> {
        Line::open(self.site.tunnel(topology, *worker).await?, spout.clone(), *nth).await
    }

    /// Active topologies share the calls. If there is none, the others can say why.
    async fn takers(&self, name: &str) -> Outcome<Vec<Taker>> {
        let mut topologies = self.site.topologies().await?;
        topologies.retain(|topology| spouts(topology, name).next().is_some());
        if topologies.is_empty() {
            return Err(Refusal::not_found(format!("no topology has the function {name:?}")));
        }
        if topologies.iter().any(|it| it.status == "ACTIVE") {
            topologies.retain(|it| it.status == "ACTIVE");
        }
        let mut takers = Vec::new();
        for topology in &topologies {
            for worker in &topology.workers {
                for spout in spouts(topology, name) {
                    let tasks = worker.component_num_tasks.get(spout).copied().unwrap_or(0);
                    takers.extend((0..tasks).map(|nth| Taker {
                        topology: topology.id.clone(),
                        worker: worker.index,
                        incarnation: worker.incarnation,
                        spout: spout.into(),
                        nth,
                    }));
                }
            }
        }
        Ok(takers)
    }

    fn with<T>(&self, name: &str, change: impl FnOnce(&mut Function) -> T) -> Option<T> {
        self.functions().get_mut(name).map(change)
    }

    fn functions(&self) -> MutexGuard<'_, HashMap<String, Function>> {
        self.functions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn spouts<'a>(topology: &'a Standing, function: &'a str) -> impl Iterator<Item = &'a str> {
    let naming = topology.settings.iter().filter(move |(_, value)| *value == function);
    naming.filter_map(|(key, _)| key.strip_prefix(FUNCTION_PREFIX))
}
