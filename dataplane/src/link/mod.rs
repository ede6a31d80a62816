//! The ZeroMQ sockets between workers.
//!
//! Each pair of workers has one DEALER-to-DEALER connection at a time. The sockets need tokio, and
//! its runtime is a part of the first executor's loop: a thread of its own would cost a wake-up at
//! each hand-over, and would have to take its core from an executor.

mod approach;
mod connection;
mod frame;
mod gate;
mod session;

use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::io::{Interest, unix::AsyncFd};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::yield_now;

use crate::worker::Shared;
use approach::Approach;
use gate::Porter;
pub use gate::{Gate, Guard, Wire};
use session::Session;

/// How a topology's workers reach each other.
#[derive(Clone)]
pub struct Network {
    /// Where those on this host keep their sockets. Nobody else may be able to enter it, since
    /// ZeroMQ trusts its peers, and its path must be under 80 bytes.
    pub directory: PathBuf,
    /// Every worker by its index, this one included.
    pub peers: Vec<Peer>,
    /// The way to and from other hosts, if the topology may have workers there.
    pub gate: Option<Gate>,
}

/// A worker, as its peers know it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    /// Rises when the worker is replaced. Only the latest incarnation is spoken to.
    pub incarnation: u64,
    /// `host:port` of its gate; `None` on this host.
    pub address: Option<String>,
}

pub(crate) type Peers = watch::Sender<Vec<Peer>>;

pub(crate) struct Link {
    shared: Arc<Shared>,
    /// For each peer, the way to tell its session of mail.
    sessions: Vec<(usize, Arc<Notify>)>,
    /// Readable when the executor's own poll has an event.
    executor: AsyncFd<OwnedFd>,
    runtime: Runtime,
}

impl Link {
    pub fn start(
        shared: &Arc<Shared>,
        network: Network,
        peers: &Peers,
        poll: &mio::Poll,
    ) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let entered = runtime.enter();
        let executor = poll.registry().as_fd().try_clone_to_owned()?;
        // SAFETY: an `OwnedFd` stays open, and the same, for as long as the `AsyncFd` owns it.
        let executor = unsafe { AsyncFd::register_with_interest(executor, Interest::READABLE) }?;

        let (mut sessions, mut lines) = (Vec::new(), Vec::new());
        for peer in 0..network.peers.len() {
            let (line, calls) = mpsc::channel(1);
            lines.push(line);
            if peer != shared.worker {
                let mail = Arc::new(Notify::new());
                let session = Session::new(shared.clone(), peer, mail.clone());
                runtime.spawn(
                    session.run(Approach::new(network.clone(), peer, calls), peers.subscribe()),
                );
                sessions.push((peer, mail));
            }
        }
        if let Some(gate) = network.gate {
            let listener = std::net::TcpListener::bind(&gate.listen)
                .with_context(|| format!("cannot listen on {}", gate.listen))?;
            listener.set_nonblocking(true)?;
            let me = (shared.worker, network.peers[shared.worker].incarnation);
            let porter = Porter { gate, me, peers: peers.subscribe(), sessions: lines };
            runtime.spawn(porter.run(listener.try_into()?));
        }
        drop(entered);
        Ok(Self { shared: shared.clone(), sessions, executor, runtime })
    }

    /// Sends and receives what can be without waiting.
    pub fn turn(&self) {
        for (peer, mail) in &self.sessions {
            if !self.shared.post.peer(*peer).inbox.is_empty() {
                mail.notify_one();
            }
        }
        // The first yield asks the kernel about the sockets, and the second acts on the answer.
        self.runtime.block_on(async {
            yield_now().await;
            yield_now().await;
        });
    }

    /// Runs the sockets until the executor's poll has an event.
    pub fn run_until_polled(&self, timeout: Option<Duration>) {
        self.runtime.block_on(async {
            let timeout = timeout.unwrap_or(Duration::MAX);
            if let Ok(Ok(mut ready)) = tokio::time::timeout(timeout, self.executor.readable()).await
            {
                ready.clear_ready();
            }
        });
    }
}
