//! Coming by a connection to one peer, wherever it runs. Of two workers, the higher calls the lower.

use anyhow::Context;
use tokio::sync::mpsc;

use super::connection::Connection;
use super::gate::Wire;
use super::{Network, Peer};
use crate::Result;
use crate::worker::Shared;

pub(super) struct Approach {
    network: Network,
    peer: usize,
    /// The peer's calls to our gate, each with its incarnation.
    calls: mpsc::Receiver<(u64, Box<dyn Wire>)>,
    call: Option<(u64, Box<dyn Wire>)>,
}

impl Approach {
    pub fn new(network: Network, peer: usize, calls: mpsc::Receiver<(u64, Box<dyn Wire>)>) -> Self {
        Self { network, peer, calls, call: None }
    }

    pub async fn connect(&mut self, shared: &Shared, peer: &Peer) -> Result<Connection> {
        let me = (shared.worker, self.network.peers[shared.worker].incarnation);
        let other = (self.peer, peer.incarnation);
        // A worker that was replaced waits at a path that nobody comes to.
        let path = |(a, a_life), (b, b_life)| format!("{a}.{a_life}-{b}.{b_life}");
        let ours = self.network.directory.join(path(me, other));

        let address = match &peer.address {
            None if me < other => return Connection::accept(&ours, || Ok(())).await,
            None => {
                return Connection::connect(&self.network.directory.join(path(other, me))).await;
            }
            Some(address) => address,
        };
        let gate = self.network.gate.clone().context("this worker has no gate")?;
        if me > other {
            return Connection::over(gate.dial(shared, address, me, other).await?, &ours).await;
        }
        loop {
            match self.call.take() {
                Some((incarnation, wire)) if incarnation == peer.incarnation => {
                    return Connection::over(wire, &ours).await;
                }
                _ => tokio::select! {
                    () = self.next_call() => {}
                    () = gate.ask_if_replaced(shared, address, me, other.0) => {}
                },
            }
        }
    }

    /// A peer calls again only if its end of the last connection is gone.
    pub async fn next_call(&mut self) {
        match self.calls.recv().await {
            Some(call) => self.call = Some(call),
            None => std::future::pending().await,
        }
    }
}
