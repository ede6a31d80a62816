//! One ZeroMQ connection to a peer, and the greeting that shows both run the same topology.

use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use serde::{Deserialize, Serialize};
use tokio::io::copy_bidirectional_with_sizes;
use tokio::net::UnixStream;
use tokio::task::JoinSet;
use tokio::time::sleep;
use xxhash_rust::xxh3::xxh3_64;
use zeromq::{
    DealerSocket, Socket, SocketEvent, SocketOptions, SocketRecv, SocketSend, ZmqMessage,
};

use super::gate::Wire;
use crate::worker::Shared;
use crate::{Backoff, Result};

/// Raise it with any change to the bytes of frames, batches or tuples.
const PROTOCOL: u32 = 1;
const LOOK_AGAIN: Backoff =
    Backoff { first: Duration::from_millis(1), most: Duration::from_millis(50) };
/// Bounds the library's own retries, which back off to half a minute.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(300);
/// The library can keep a connection open for good, if its socket is dropped during the handshake.
const GREETING_TIMEOUT: Duration = Duration::from_secs(3);

const READ_BYTES: usize = 128 << 10;

/// A socket with one peer. Dropping it discards whatever was on its way, in both directions.
pub(super) struct Connection {
    socket: DealerSocket,
    events: BoxStream<'static, SocketEvent>,
    /// Carries the socket's bytes to another host, until it is dropped.
    _relay: JoinSet<()>,
}

impl Connection {
    fn new() -> Self {
        let mut options = SocketOptions::default();
        options.connect_timeout(CONNECT_TIMEOUT).read_buffer(4 << 10, READ_BYTES, 2);
        let mut socket = DealerSocket::with_options(options);
        Self { events: socket.monitor().boxed(), socket, _relay: JoinSet::new() }
    }

    /// Waits for one peer to connect to `path`. `once_bound` is called as soon as one can.
    pub async fn accept(path: &Path, once_bound: impl FnOnce() -> io::Result<()>) -> Result<Self> {
        let mut this = Self::new();
        // An earlier life of this worker may have left its socket behind.
        let _ = std::fs::remove_file(path);
        let endpoint = this.socket.bind(&endpoint(path)).await?;
        once_bound()?;
        loop {
            match this.events.next().await {
                Some(SocketEvent::Accepted(..)) => break,
                Some(SocketEvent::Listening(_)) => {}
                event => {
                    this.socket.unbind(endpoint).await?;
                    bail!("the handshake failed: {event:?}");
                }
            }
        }
        this.socket.unbind(endpoint).await?;
        Ok(this)
    }

    /// Talks to the socket at the other end of `wire`, by way of `path`.
    pub async fn over(mut wire: Box<dyn Wire>, path: &Path) -> Result<Self> {
        let mut relay = JoinSet::new();
        let start_relay = || {
            let socket = std::os::unix::net::UnixStream::connect(path)?;
            socket.set_nonblocking(true)?;
            let mut socket = UnixStream::from_std(socket)?;
            relay.spawn(async move {
                // However it ends, the socket sees its peer go.
                let _ =
                    copy_bidirectional_with_sizes(&mut wire, &mut socket, READ_BYTES, READ_BYTES)
                        .await;
            });
            Ok(())
        };
        let this = Self::accept(path, start_relay).await?;
        Ok(Self { _relay: relay, ..this })
    }

    pub async fn connect(path: &Path) -> Result<Self> {
        let mut looks = 0;
        while !path.exists() {
            looks += 1;
            sleep(LOOK_AGAIN.after(looks)).await;
        }
        let mut this = Self::new();
        this.socket.connect(&endpoint(path)).await?;
        Ok(this)
    }

    pub async fn send(&mut self, message: ZmqMessage) -> Result {
        // The library's own error would print the whole message.
        self.socket.send(message).await.ok().context("the peer has gone")
    }

    pub async fn receive(&mut self) -> Result<ZmqMessage> {
        loop {
            tokio::select! {
                biased;
                event = self.events.next() => match event {
                    Some(SocketEvent::Disconnected(_)) | None => bail!("the peer has gone"),
                    Some(SocketEvent::Accepted(..)) => bail!("a second peer has connected"),
                    Some(_) => {}
                },
                message = self.socket.recv() => return Ok(message?),
            }
        }
    }

    pub async fn greet(&mut self, ours: &Hello) -> Result<Hello> {
        self.send(serde_json::to_vec(ours)?.into()).await?;
        let reply = tokio::time::timeout(GREETING_TIMEOUT, self.receive()).await;
        let reply = reply.context("it does not greet")??;
        Ok(serde_json::from_slice(reply.get(0).context("an empty greeting")?)?)
    }
}

fn endpoint(path: &Path) -> String {
    format!("ipc://{}", path.display())
}

/// The first message, in JSON so that any version can read it.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Hello {
    protocol: u32,
    graph: String,
    /// A hash of each component's task count and each task's worker.
    layout: u64,
    /// The checkpoint that this life started from.
    #[serde(default)]
    pub checkpoint: u64,
}

impl Hello {
    pub fn new(shared: &Shared) -> Self {
        let counts: Vec<_> = shared.plan.components.iter().map(|it| it.tasks.len()).collect();
        let workers: Vec<_> = shared.plan.tasks().map(|task| shared.worker_of(task)).collect();
        let layout = xxh3_64(format!("{counts:?}{workers:?}").as_bytes());
        let checkpoint = shared.checkpoints.as_ref().map_or(0, |it| it.restored_id());
        Self {
            protocol: PROTOCOL,
            graph: shared.plan.description().fingerprint,
            layout,
            checkpoint,
        }
    }

    /// An error if the two can never work together.
    pub fn check(&self, theirs: &Self) -> Result {
        let (ours, version) = (self.protocol, theirs.protocol);
        ensure!(
            version == ours,
            "it speaks version {version} of the protocol, and this one {ours}"
        );
        ensure!(theirs.graph == self.graph, "it built a different graph from the same job");
        ensure!(theirs.layout == self.layout, "it has other task counts or another assignment");
        Ok(())
    }
}
