//! Connections to workers on other hosts.
//!
//! ZeroMQ trusts whatever it reads, so it never listens on the network. The gate does, and only a
//! connection that its guard has let through is relayed to a socket in the private directory.

use std::sync::Arc;
use std::time::Duration;
use std::{future, io};

use anyhow::{Context, bail};
use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use xxhash_rust::xxh3::xxh3_64;

use super::Peer;
use crate::worker::Shared;
use crate::{Event, Result, os};

/// A connection that has been silent for this long, though asked, is broken.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long a worker waits for a call before it wonders why none comes.
const UNCALLED: Duration = Duration::from_secs(2);
/// Keeps strangers from using up the worker's descriptors.
const MOST_HANDSHAKES: usize = 256;

const WELCOME: u8 = 0;
const REPLACED: u8 = 1;
/// One of the two has yet to hear of a change.
const UNEXPECTED: u8 = 2;

/// A worker's port for peers on other hosts.
#[derive(Clone)]
pub struct Gate {
    /// The address to listen on.
    pub listen: String,
    /// Tells this run of the topology from any other that may use the port.
    pub realm: String,
    /// Secures each connection. `None` is plain TCP, for networks where every host is trusted.
    pub guard: Option<Arc<dyn Guard>>,
}

/// Proves both ends of a connection to each other and encrypts it, as mutual TLS does.
pub trait Guard: Send + Sync {
    /// Secures a connection that came in, or refuses it.
    fn accept(&self, stream: TcpStream) -> BoxFuture<'_, io::Result<Box<dyn Wire>>>;
    /// Secures a connection that this worker made, or refuses it.
    fn connect(&self, stream: TcpStream) -> BoxFuture<'_, io::Result<Box<dyn Wire>>>;
}

/// A stream of bytes to another host.
pub trait Wire: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Wire for T {}

/// A worker's index and incarnation.
pub(super) type Who = (usize, u64);

impl Gate {
    /// Calls a peer's gate.
    pub(super) async fn dial(
        &self,
        shared: &Shared,
        address: &str,
        from: Who,
        to: Who,
    ) -> Result<Box<dyn Wire>> {
        let call = async {
            let stream = tune(TcpStream::connect(address).await?)?;
            let mut wire = match &self.guard {
                Some(guard) => guard.connect(stream).await?,
                None => Box::new(stream),
            };
            let greeting = [self.realm(), from.0 as u64, from.1, to.0 as u64, to.1];
            wire.write_all(greeting.map(u64::to_be_bytes).as_flattened()).await?;
            wire.flush().await?;
            io::Result::Ok((wire.read_u8().await?, wire))
        };
        match timeout(PATIENCE, call).await?.with_context(|| format!("calling {address}"))? {
            (WELCOME, wire) => Ok(wire),
            (REPLACED, _) => {
                shared.fate.tell(Event::Replaced);
                future::pending().await
            }
            _ => bail!("{address} does not expect this worker"),
        }
    }

    /// Waits a while, and then asks a peer that does not call whether it knows a later `me`.
    pub(super) async fn ask_if_replaced(
        &self,
        shared: &Shared,
        address: &str,
        me: Who,
        peer: usize,
    ) {
        sleep(UNCALLED).await;
        // Nobody has this incarnation, so the call is never taken for a link.
        let _ = self.dial(shared, address, me, (peer, u64::MAX)).await;
    }

    fn realm(&self) -> u64 {
        xxh3_64(self.realm.as_bytes())
    }
}

/// Hands each call to the session of the peer that made it.
pub(super) struct Porter {
    pub gate: Gate,
    pub me: Who,
    pub peers: watch::Receiver<Vec<Peer>>,
    /// By worker index. A call comes with the caller's incarnation.
    pub sessions: Vec<mpsc::Sender<(u64, Box<dyn Wire>)>>,
}

impl Porter {
    pub async fn run(self, listener: TcpListener) {
        let (this, mut handshakes) = (Arc::new(self), JoinSet::new());
        loop {
            let Ok((stream, caller)) = listener.accept().await else {
                // Out of descriptors, most likely.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            while handshakes.try_join_next().is_some() {}
            if handshakes.len() < MOST_HANDSHAKES {
                let this = this.clone();
                handshakes.spawn(timeout(PATIENCE, async move {
                    if let Err(error) = this.admit(stream).await {
                        tracing::debug!("refused {caller}: {error:#}");
                    }
                }));
            }
        }
    }

    async fn admit(&self, stream: TcpStream) -> Result {
        let mut wire = match &self.gate.guard {
            Some(guard) => guard.accept(tune(stream)?).await?,
            None => Box::new(tune(stream)?),
        };
        let mut greeting = [[0; 8]; 5];
        wire.read_exact(greeting.as_flattened_mut()).await?;
        let [realm, from, incarnation, to, my_incarnation] = greeting.map(u64::from_be_bytes);

        let known = self.peers.borrow().get(from as usize).map(|peer| peer.incarnation);
        let answer = match known.filter(|_| realm == self.gate.realm()) {
            Some(known) if incarnation < known => REPLACED,
            Some(known) if incarnation == known && (to as usize, my_incarnation) == self.me => {
                WELCOME
            }
            _ => UNEXPECTED,
        };
        wire.write_u8(answer).await?;
        wire.flush().await?;
        if let (WELCOME, Some(session)) = (answer, self.sessions.get(from as usize)) {
            session.send((incarnation, wire)).await.ok().context("no such peer")?;
        }
        Ok(())
    }
}

fn tune(stream: TcpStream) -> io::Result<TcpStream> {
    stream.set_nodelay(true)?;
    os::break_when_silent(&stream, PATIENCE)?;
    Ok(stream)
}
