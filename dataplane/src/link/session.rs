//! The traffic with one peer, through any number of connections.
//!
//! A packet that was sent stays here until the peer's task has read it, and then goes back to its
//! sender as if it had never left the worker. Each connection is an *epoch*: when it breaks, all
//! its packets go back, which resets their credit, and every task hears that they may be lost.

use std::convert::Infallible;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use slab::Slab;
use squall_acker::Letter;
use tokio::sync::{Notify, watch};
use tokio::time::sleep;
use zeromq::ZmqMessage;

use super::Peer;
use super::approach::Approach;
use super::connection::{Connection, Hello};
use super::frame::{self, Manifest};
use crate::checkpoint::Cause;
use crate::post::{Kind, Mailer, Packet, Receipt};
use crate::worker::Shared;
use crate::{Backoff, Result, tuple};

/// A message is read only when all of it has come, so it is cut at about this size.
const MESSAGE_BYTES: usize = 128 << 10;
/// Credit that nobody waits for travels with the next packet, or once there is this much.
const LAZY_CREDITS: usize = 64;
const RETRY: Backoff =
    Backoff { first: Duration::from_millis(2), most: Duration::from_millis(100) };

pub(super) struct Session {
    shared: Arc<Shared>,
    peer: usize,
    mail: Arc<Notify>,
    epoch: u64,
    /// By ticket.
    sent: Slab<Letter<Packet>>,
    manifest: Manifest,
    bodies: Vec<Bytes>,
    mailer: Mailer,
}

impl Session {
    pub fn new(shared: Arc<Shared>, peer: usize, mail: Arc<Notify>) -> Self {
        let (sent, manifest, bodies, mailer) = Default::default();
        Self { shared, peer, mail, epoch: 0, sent, manifest, bodies, mailer }
    }

    pub async fn run(mut self, mut approach: Approach, mut peers: watch::Receiver<Vec<Peer>>) {
        let (hello, peer, mut failures) = (Hello::new(&self.shared), self.peer, 0);
        loop {
            let (who, epoch) = (peers.borrow().get(peer).cloned().unwrap_or_default(), self.epoch);
            let talk = async {
                sleep(RETRY.after(failures)).await;
                let connection = approach.connect(&self.shared, &who).await?;
                tokio::select! {
                    biased;
                    ended = self.serve(connection, &hello) => ended,
                    () = approach.next_call() => bail!("it has called anew"),
                }
            };
            let has_moved = |peers: &Vec<Peer>| peers.get(peer).is_some_and(|now| *now != who);
            let error = tokio::select! {
                biased;
                Err(error) = talk => error,
                Ok(_) = peers.wait_for(has_moved) => anyhow!("it has moved"),
            };
            tracing::debug!("no link to worker {peer}: {error:#}");
            failures = if self.epoch == epoch { failures + 1 } else { 0 };
            if self.epoch != epoch {
                self.end_epoch();
            }
        }
    }

    async fn serve(&mut self, mut connection: Connection, hello: &Hello) -> Result<Infallible> {
        // With checkpoints a life has one epoch: the peer has gone back, so this worker must too.
        if self.epoch > 0 {
            self.shared.roll_back(Cause::Peer);
        }
        ensure!(!self.shared.is_doomed(), "this worker is rolling back");
        let theirs = connection.greet(hello).await?;
        if let Err(error) = hello.check(&theirs) {
            self.shared.fail(error.context(format!("cannot work with worker {}", self.peer)));
            // The connection stays, so that the peer gets our greeting and stops as well.
            std::future::pending::<()>().await;
        }
        if theirs.checkpoint > hello.checkpoint {
            self.shared.roll_back(Cause::Peer);
        }
        ensure!(theirs.checkpoint == hello.checkpoint, "it started from another checkpoint");

        self.epoch += 1;
        loop {
            self.send_mail(&mut connection).await?;
            tokio::select! {
                biased;
                () = self.mail.notified() => {}
                message = connection.receive() => self.deliver(message?).inspect_err(|error| {
                    tracing::error!("refused a damaged frame from worker {}: {error:#}", self.peer);
                })?,
            }
        }
    }

    async fn send_mail(&mut self, connection: &mut Connection) -> Result {
        // All is packed before anything is sent, so that a broken connection strands no packet.
        let (mut messages, mut bytes, mut is_awaited) = (Vec::new(), 0, false);
        for mut packet in self.shared.post.peer(self.peer).inbox.take() {
            if let (Receipt::Link { epoch, ticket, .. }, Some(waited)) =
                (packet.receipt, packet.waited)
            {
                if epoch == self.epoch {
                    let waited_us = waited.as_micros().try_into().unwrap_or(u32::MAX);
                    self.manifest.credits.push((ticket, waited_us));
                    is_awaited |= packet.envelope.awaited;
                }
                self.mailer.reuse(packet);
                continue;
            }
            let body = Bytes::from(mem::take(&mut packet.buffer));
            bytes += body.len();
            self.bodies.push(packet.frame.insert(body).clone());
            self.manifest.packets.push((packet.envelope, self.sent.insert(packet) as u32));
            if bytes >= MESSAGE_BYTES {
                messages.push(self.take_message());
                bytes = 0;
            }
        }
        let credits = self.manifest.credits.len();
        if !self.bodies.is_empty() || is_awaited && credits > 0 || credits >= LAZY_CREDITS {
            messages.push(self.take_message());
        }
        for message in messages {
            connection.send(message).await?;
        }
        Ok(())
    }

    fn take_message(&mut self) -> ZmqMessage {
        let mut message = ZmqMessage::from(tuple::encode::<Manifest>(&self.manifest));
        self.bodies.drain(..).for_each(|body| message.push_back(body));
        self.manifest.packets.clear();
        self.manifest.credits.clear();
        message
    }

    fn deliver(&mut self, message: ZmqMessage) -> Result {
        let mut frames = message.into_vecdeque();
        let manifest = frames.pop_front().context("the message is empty")?;
        let manifest = tuple::decode::<Manifest>(&manifest)?;
        ensure!(frames.len() == manifest.packets.len(), "the frames do not match their manifest");

        for (ticket, waited_us) in manifest.credits.iter() {
            let Some(packet) = self.sent.try_remove(ticket as usize) else {
                bail!("credit came for a packet that was not sent");
            };
            self.give_back(packet, Duration::from_micros(waited_us.into()));
        }
        for ((envelope, ticket), body) in manifest.packets.iter().zip(frames) {
            let envelope = crate::Tuple::owned(envelope);
            frame::check(&self.shared, self.peer, envelope, &body)?;
            let receipt = Receipt::Link { peer: self.peer, epoch: self.epoch, ticket };
            self.shared.post.post(self.mailer.unpack(envelope, receipt, body));
        }
        Ok(())
    }

    fn give_back(&self, mut packet: Letter<Packet>, waited: Duration) {
        // The socket has let go of the body by now, so this is the sender's own buffer again.
        packet.buffer = packet.frame.take().unwrap_or_default().into();
        self.shared.post.give_back(packet, waited);
    }

    fn end_epoch(&mut self) {
        self.epoch += 1;
        if self.shared.checkpoints.is_some() {
            // Once the run is over, peers close one by one. One that crashed then will call again.
            if !self.shared.fate.is_over() {
                self.shared.roll_back(Cause::Peer);
            }
            return;
        }
        self.manifest.credits.clear();
        for (_, packet) in mem::take(&mut self.sent) {
            // Just the time allowed, which leaves the sender's window as it is.
            self.give_back(packet, *self.shared.plan.queue_time.start());
        }
        // The peer sees the break for itself, but other workers' spouts would not.
        for task in
            self.shared.plan.tasks().filter(|&task| self.shared.worker_of(task) != self.peer)
        {
            self.shared.post.notify(Kind::Lost, task, task, &[]);
        }
    }
}
