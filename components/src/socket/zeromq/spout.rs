use futures_util::FutureExt;
use squall_dataplane::{
    Failure, Next, Result, Retry, Spout, SpoutOutput, Task, Wire, anyhow, keys,
};
use tokio::sync::mpsc::{Receiver, Sender, channel};
use zeromq::{PullSocket, Socket, SocketRecv, SubSocket, ZmqMessage};

use super::endpoint::Opened;
use super::relay::{Door, relay};
use super::{Endpoint, Running, spawn};
use crate::format::{Decode, Text};
use crate::socket::retry;

/// Peers are held back once so many chunks wait, each of at most about this size.
const CHUNKS_AHEAD: usize = 4;
const CHUNK_BYTES: usize = 64 << 10;

/// Emits each message that comes to a PULL or a SUB socket.
///
/// A message is tracked and replayed from when it is emitted. ZeroMQ has no acks: what is on its
/// way when a connection breaks or the worker stops is lost. Each task of a PULL socket that
/// connects takes a share; otherwise only the first task reads.
pub struct ZeroMqSpout<F = Text> {
    endpoint: Endpoint,
    /// What a SUB socket subscribes to.
    topics: Option<Vec<String>>,
    format: F,
    inbox: Option<(Receiver<Vec<ZmqMessage>>, Running)>,
    chunk: std::vec::IntoIter<ZmqMessage>,
    count: u64,
}

impl ZeroMqSpout {
    /// A PULL socket, whose messages have one part.
    pub fn pull(endpoint: Endpoint) -> Self {
        let chunk = Default::default();
        Self { endpoint, topics: None, format: Text::new(), inbox: None, chunk, count: 0 }
    }

    /// A SUB socket for the messages that start with one of `topics`; `""` gives all. Of a message
    /// in two parts, the first is its topic and the second its record.
    pub fn subscribe(endpoint: Endpoint, topics: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { topics: Some(topics.into_iter().map(Into::into).collect()), ..Self::pull(endpoint) }
    }
}

impl<F> ZeroMqSpout<F> {
    /// Reads [`Json`](crate::Json), [`Bytes`](crate::Bytes) or a format of your own.
    pub fn format<G: Decode>(self, format: G) -> ZeroMqSpout<G> {
        let Self { endpoint, topics, inbox, chunk, count, .. } = self;
        ZeroMqSpout { endpoint, topics, format, inbox, chunk, count }
    }
}

impl<F: Decode> Spout for ZeroMqSpout<F> {
    type Out = F::Out;
    /// The message's number, from 1.
    type Id = u64;

    const STAYS_ON_HOST: bool = true;

    fn open(&mut self, task: &Task) -> Result {
        if task.index() > 0 && (self.endpoint.binds || self.topics.is_some()) {
            return Ok(());
        }
        let (opened, topics) = (self.endpoint.open(task)?, self.topics.clone());
        let (chunks, inbox) = channel(CHUNKS_AHEAD);
        let running = spawn(task, async move |task| {
            let Some(topics) = topics else {
                return receive(PullSocket::new(), opened, chunks, &task).await;
            };
            let mut socket = SubSocket::new();
            for topic in &topics {
                socket.subscribe(topic).await?;
            }
            receive(socket, opened, chunks, &task).await
        })?;
        self.inbox = Some((inbox, running));
        Ok(())
    }

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let Some(message) = self.chunk.next() else {
            let Some((inbox, _)) = &mut self.inbox else { return Ok(Next::End) };
            let Ok(chunk) = inbox.try_recv() else { return Ok(Next::Idle) };
            self.chunk = chunk.into_iter();
            return Ok(Next::More);
        };
        self.count += 1;
        let (id, parts, limit) = (self.count, message.len(), out.task().max_tuple_bytes());
        let record = message.get(parts - 1).map_or(&[][..], |part| part);
        if parts > 1 + usize::from(self.topics.is_some()) {
            let whole = message.into_vec().join(&b' ');
            out.reject(id, &whole, format_args!("the message has {parts} parts"));
            return Ok(Next::More);
        }
        let decoded = if record.len() > limit {
            Err(anyhow!(
                "the message is over the limit of {limit} bytes ({})",
                keys::MAX_TUPLE_BYTES
            ))
        } else {
            self.format.decode(record, |tuple| out.emit(id, tuple))
        };
        decoded.unwrap_or_else(|error| out.reject(id, record, error));
        Ok(Next::More)
    }

    fn fail(&mut self, _: &Self::Id, why: &Failure) -> Retry {
        retry(why)
    }

    fn origin(&self, number: &u64) -> Option<String> {
        Some(format!("{}, message {number}", self.endpoint.name()))
    }
}

async fn receive(
    mut socket: impl Socket + SocketRecv,
    opened: Opened,
    chunks: Sender<Vec<ZmqMessage>>,
    task: &Task,
) -> Result {
    let door = Door::to(&mut socket).await?;
    // One byte more than fits shows the spout that a frame was too long.
    let longest = task.max_tuple_bytes() + 1;
    let serve =
        async |mut peer: Box<dyn Wire>| relay(&mut *peer, door.enter().await?, longest, drop).await;
    let forward = async {
        loop {
            let (mut chunk, mut bytes, mut next) = (Vec::new(), 0, Some(socket.recv().await));
            while let Some(received) = next {
                match received {
                    Ok(message) => {
                        bytes += message.iter().map(|part| part.len() + 32).sum::<usize>();
                        chunk.push(message);
                    }
                    Err(error) => task.report_error(format_args!("a peer was dropped: {error}")),
                }
                next = (bytes < CHUNK_BYTES).then(|| socket.recv().now_or_never()).flatten();
            }
            if chunks.send(chunk).await.is_err() {
                return Ok(());
            }
            task.waker().wake();
        }
    };
    tokio::select! {
        ended = opened.serve(task, serve) => ended,
        ended = forward => ended,
    }
}
