//! A worker's copy of how far its topology's sources have come.
//!
//! One node holds them all, under the topology's name, so that a later build finds them. Sources
//! save to memory, and the agent writes what has changed before each beat.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use squall_dataplane::PositionStore;
use zookeeper_client::Error;

use crate::nodes::{decode, encode};
use crate::store::{POSITIONS, Store};

/// ZooKeeper drops the connection of whoever writes 1 MiB.
const MOST_BYTES: usize = 1_000_000;

/// `positions/<topology-name>`. It is empty until a source has saved.
#[derive(Default, Serialize, Deserialize)]
struct Node {
    positions: BTreeMap<String, Value>,
}

impl Node {
    fn of(bytes: &[u8]) -> Result<Self> {
        if bytes.is_empty() { Ok(Self::default()) } else { decode(bytes) }
    }
}

pub struct Positions {
    path: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The node as it was when the topology was first seen active.
    read: Option<Result<Node>>,
    waiting: Vec<Waker>,
    /// What the tasks here have saved, each with whether ZooKeeper has it.
    saved: BTreeMap<String, (Value, bool)>,
}

impl Positions {
    pub fn new(topology: &str) -> Self {
        Self { path: format!("{POSITIONS}/{topology}"), state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Once the topology is active, whatever it took over from has written its last.
    pub async fn read_once(&self, store: &Store) -> Result<()> {
        if self.state().read.is_none() {
            let bytes = store.read(&self.path).await?.unwrap_or_default();
            let mut state = self.state();
            state.read = Some(Node::of(&bytes));
            state.waiting.drain(..).for_each(Waker::wake);
        }
        Ok(())
    }

    /// The keys that ZooKeeper lacks the last value of.
    pub fn unwritten(&self) -> BTreeMap<String, Value> {
        let state = self.state();
        let unwritten = state.saved.iter().filter(|(_, (_, is_written))| !is_written);
        unwritten.map(|(key, (value, _))| (key.clone(), value.clone())).collect()
    }

    /// Other workers write their own keys to the same node.
    pub async fn write(&self, store: &Store, changes: &BTreeMap<String, Value>) -> Result<()> {
        loop {
            let (bytes, stat) = store.client.get_data(&self.path).await?;
            let mut node = Node::of(&bytes)?;
            node.positions.extend(changes.clone());
            let bytes = encode(&node);
            ensure!(
                bytes.len() <= MOST_BYTES,
                "the topology's positions take {} bytes, and the limit is {MOST_BYTES}",
                bytes.len()
            );
            match store.client.set_data(&self.path, &bytes, Some(stat.version)).await {
                Err(Error::BadVersion) => {}
                Err(error) => return Err(error).with_context(|| format!("writing {}", self.path)),
                Ok(_) => break,
            }
        }
        for (key, (value, is_written)) in &mut self.state().saved {
            *is_written |= changes.get(key) == Some(value);
        }
        Ok(())
    }
}

impl PositionStore for Positions {
    fn load(&self, key: &str, waker: &Waker) -> Poll<Result<Option<Value>>> {
        let mut state = self.state();
        match (state.saved.get(key), &state.read) {
            (Some((own, _)), _) => Poll::Ready(Ok(Some(own.clone()))),
            (_, Some(Ok(node))) => Poll::Ready(Ok(node.positions.get(key).cloned())),
            (_, Some(Err(error))) => Poll::Ready(Err(anyhow!("{}: {error:#}", self.path))),
            (_, None) => {
                state.waiting.retain(|other| !other.will_wake(waker));
                state.waiting.push(waker.clone());
                Poll::Pending
            }
        }
    }

    fn save(&self, key: &str, position: Value) {
        let mut state = self.state();
        if state.saved.get(key).is_none_or(|(last, _)| *last != position) {
            state.saved.insert(key.into(), (position, false));
        }
    }
}
