use std::cell::Cell;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::join_all;
use squall_dataplane::{Context, Result, Task, Wire, ensure};
use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{sleep, timeout};
use zeromq::{PubSocket, PushSocket, Socket, SocketEvent, SocketSend, ZmqMessage};

use super::endpoint::Opened;
use super::relay::{Door, relay};
use super::{Endpoint, Running, spawn};
use crate::format::Encode;
use crate::sink::{Batch, Destination, Sink};

/// Well below the usual message timeout, so that tuples fail with the reason.
const WAIT_FOR_A_PEER: Duration = Duration::from_secs(10);
/// A publisher is through once nothing has left for so long.
const LINGER: Duration = Duration::from_millis(100);
/// What a peer may send: a handshake or a subscription.
const LONGEST_FROM_PEER: usize = 4096;

/// Sends each tuple as a message, from a PUSH or a PUB socket.
pub type ZeroMqSink<E> = Sink<E, Sender>;

impl<E: Encode> ZeroMqSink<E> {
    /// A PUSH socket, which deals messages out to its peers and waits for slow ones.
    ///
    /// A tuple is acked once its message is written to a peer's connection. ZeroMQ has no acks, so
    /// one that the peer has not read when it stops is lost.
    pub fn push(endpoint: Endpoint, format: E) -> Self {
        Self::to(Sender { endpoint, topic: None, outbox: None }, format)
    }

    /// A PUB socket. Unless `topic` is empty, it goes before each record as a part of its own.
    ///
    /// A tuple is acked whether or not anyone gets it: a subscriber that is absent, or 100,000
    /// messages behind, misses it.
    pub fn publish(endpoint: Endpoint, topic: impl Into<String>, format: E) -> Self {
        Self::to(Sender { endpoint, topic: Some(topic.into().into()), outbox: None }, format)
    }
}

/// Messages to send, and who waits for that. None at all asks for the last to have left.
type Parcel = (Vec<Bytes>, oneshot::Sender<Result>);

pub struct Sender {
    endpoint: Endpoint,
    topic: Option<Bytes>,
    outbox: Option<(mpsc::Sender<Parcel>, Running)>,
}

impl Sender {
    fn send(&self, messages: Vec<Bytes>) -> Result {
        let ((outbox, _), (done, sent)) =
            (self.outbox.as_ref().expect("it was opened"), oneshot::channel());
        let sent =
            outbox.blocking_send((messages, done)).ok().and_then(|()| sent.blocking_recv().ok());
        let sent = sent.context("the socket is closed").flatten();
        sent.with_context(|| format!("cannot send to {}", self.endpoint.name()))
    }
}

impl Destination for Sender {
    const IS_LINES: bool = false;

    fn open(&mut self, task: &Task) -> Result {
        let (name, is_alone) = (self.endpoint.name(), task.peers().len() == 1);
        ensure!(is_alone || !self.endpoint.binds, "only one task can listen on {name}");
        let (opened, topic) = (self.endpoint.open(task)?, self.topic.clone());
        let (outbox, parcels) = mpsc::channel(1);
        let running = spawn(task, async move |task| match topic {
            Some(topic) => publish(opened, topic, parcels, &task).await,
            None => push(opened, parcels, &task).await,
        })?;
        self.outbox = Some((outbox, running));
        Ok(())
    }

    fn write(&mut self, batch: &Batch, _: &Task) -> Result {
        let bytes = Bytes::copy_from_slice(&batch.bytes);
        self.send(batch.records().map(|record| bytes.slice(record)).collect())
    }

    fn finish(&mut self) -> Result {
        let sent = self.send(Vec::new());
        self.outbox = None;
        sent
    }
}

/// Each has a socket to itself, so that it is known whose messages have left.
struct Peer {
    socket: PushSocket,
    queued: u64,
    written: watch::Receiver<u64>,
}

impl Peer {
    /// Returns false if the peer has gone.
    async fn send(&mut self, messages: &[Bytes]) -> bool {
        for message in messages {
            if self.socket.send(message.clone().into()).await.is_err() {
                return false;
            }
        }
        self.queued += messages.len() as u64;
        self.written.wait_for(|written| *written >= self.queued).await.is_ok()
    }
}

async fn push(opened: Opened, mut parcels: mpsc::Receiver<Parcel>, task: &Task) -> Result {
    let (joining, mut joined) = mpsc::unbounded_channel();
    let has_ended = watch::Sender::new(false);
    let serve = async |mut wire: Box<dyn Wire>| {
        let mut end = has_ended.subscribe();
        let (mut socket, (count, written)) = (PushSocket::new(), watch::channel(0));
        let mut events = socket.monitor();
        let inside = Door::to(&mut socket).await?.enter().await?;
        let join = async {
            while !matches!(events.next().await, Some(SocketEvent::Accepted(..)) | None) {}
            let _ = joining.send(Peer { socket, queued: 0, written });
            std::future::pending().await
        };
        let count = |messages| count.send_modify(|written| *written += messages);
        tokio::select! {
            ended = relay(&mut *wire, inside, LONGEST_FROM_PEER, count) => return ended,
            never = join => return never,
            _ = end.wait_for(|has_ended| *has_ended) => {}
        }
        // The peer hangs up first: libzmq drops what it has not read from a closed Unix socket.
        wire.shutdown().await?;
        Ok(tokio::io::copy(&mut wire, &mut tokio::io::sink()).await.map(drop)?)
    };
    let deliver = async {
        let mut peers = Vec::new();
        loop {
            tokio::select! {
                Some(peer) = joined.recv() => peers.push(peer),
                parcel = parcels.recv() => {
                    let Some((messages, done)) = parcel else { return Ok(()) };
                    if messages.is_empty() {
                        has_ended.send_replace(true);
                        has_ended.closed().await;
                    }
                    let _ = done.send(deal(messages, &mut peers, &mut joined).await);
                }
            }
            peers.retain(|peer| peer.written.has_changed().is_ok());
        }
    };
    tokio::select! {
        ended = opened.serve(task, serve) => ended,
        ended = deliver => ended,
    }
}

/// The share of a peer that goes away is sent again, to the others.
async fn deal(
    mut messages: Vec<Bytes>,
    peers: &mut Vec<Peer>,
    joined: &mut mpsc::UnboundedReceiver<Peer>,
) -> Result {
    while !messages.is_empty() {
        if peers.is_empty() {
            let peer = timeout(WAIT_FOR_A_PEER, joined.recv()).await.ok().flatten();
            peers.push(peer.context("no peer is connected")?);
        }
        let shares = messages.chunks(messages.len().div_ceil(peers.len()));
        let sending = peers.drain(..shares.len()).zip(shares);
        let sent =
            join_all(sending.map(async |(mut peer, share)| (peer.send(share).await, peer, share)));
        let mut unsent = Vec::new();
        for (is_sent, peer, share) in sent.await {
            if is_sent { peers.push(peer) } else { unsent.extend_from_slice(share) }
        }
        messages = unsent;
    }
    Ok(())
}

async fn publish(
    opened: Opened,
    topic: Bytes,
    mut parcels: mpsc::Receiver<Parcel>,
    task: &Task,
) -> Result {
    let (mut socket, is_moving) = (PubSocket::new(), Cell::new(false));
    let door = Door::to(&mut socket).await?;
    let serve = async |mut peer: Box<dyn Wire>| {
        relay(&mut *peer, door.enter().await?, LONGEST_FROM_PEER, |_| is_moving.set(true)).await
    };
    let deliver = async {
        while let Some((messages, done)) = parcels.recv().await {
            is_moving.set(true);
            while messages.is_empty() && is_moving.replace(false) {
                sleep(LINGER).await;
            }
            for record in messages {
                let mut message = ZmqMessage::from(record);
                if !topic.is_empty() {
                    message.push_front(topic.clone());
                }
                socket.send(message).await?;
                // Its queues drop what they cannot hold, so let them empty.
                tokio::task::consume_budget().await;
            }
            let _ = done.send(Ok(()));
        }
        Ok(())
    };
    tokio::select! {
        ended = opened.serve(task, serve) => ended,
        ended = deliver => ended,
    }
}
