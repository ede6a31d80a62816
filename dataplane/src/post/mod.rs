//! How tasks reach each other. Everything between two tasks is a [`Packet`] posted to a mailbox.
//!
//! A packet that has been read is given back to its sender. That one step returns the buffer to
//! its pool, returns the channel's credit, and tells the sender how long its tuples waited. Tasks
//! of other workers share their worker's mailbox, which the link empties.

mod bell;
mod mailer;
mod packet;

use std::sync::Arc;
use std::time::Duration;

use crossbeam_queue::ArrayQueue;
use squall_acker::{Inbox, Letter};

pub(crate) use bell::{Bell, Doorbell};
pub(crate) use mailer::Mailer;
pub(crate) use packet::{
    Blame, Envelope, FailureReport, FailureReportRef, Kind, Load, Packet, Partition, Receipt,
};

use crate::TaskId;

/// Enough for the markers and the handles' acks that are on their way at one time.
const SPARE_PACKETS: usize = 1024;

/// A cache line to itself, so that one busy mailbox does not slow its neighbours.
#[repr(align(128))]
pub(crate) struct Mailbox {
    pub inbox: Inbox<Packet>,
    pub bell: Bell,
}

impl Mailbox {
    pub fn new(bell: Bell) -> Arc<Self> {
        Arc::new(Self { inbox: Inbox::default(), bell })
    }
}

pub(crate) struct PostOffice {
    /// By task id, less one.
    tasks: Vec<Arc<Mailbox>>,
    /// By worker index.
    peers: Vec<Arc<Mailbox>>,
    /// For senders that have no pool of their own.
    spare: ArrayQueue<Letter<Packet>>,
}

impl PostOffice {
    pub fn new(tasks: Vec<Arc<Mailbox>>, peers: Vec<Arc<Mailbox>>) -> Self {
        Self { tasks, peers, spare: ArrayQueue::new(SPARE_PACKETS) }
    }

    pub fn mailbox(&self, task: TaskId) -> &Mailbox {
        &self.tasks[usize::from(task) - 1]
    }

    pub fn peer(&self, worker: usize) -> &Mailbox {
        &self.peers[worker]
    }

    pub fn bell(&self, task: TaskId) -> &Bell {
        &self.mailbox(task).bell
    }

    pub fn post(&self, packet: Letter<Packet>) {
        // A root from another process may name anyone.
        if let Some(mailbox) = self.tasks.get(usize::from(packet.envelope.to).wrapping_sub(1)) {
            mailbox.inbox.post(packet);
            mailbox.bell.ring();
        }
    }

    /// An empty packet that any thread can post.
    pub fn loose_packet(&self, envelope: Envelope) -> Letter<Packet> {
        let mut packet = self.spare.pop().unwrap_or_else(Packet::empty);
        packet.address(envelope, Receipt::Loose);
        packet
    }

    /// Posts a small message from any thread.
    pub fn notify(&self, kind: Kind, from: TaskId, to: TaskId, body: &[u8]) {
        let mut packet = self.loose_packet(Envelope::new(kind, from, to));
        packet.buffer.extend_from_slice(body);
        self.post(packet);
    }

    /// Returns a packet that was read. Its sender is woken only if it may be short of credit.
    pub fn give_back(&self, mut packet: Letter<Packet>, waited: Duration) {
        let home = match packet.receipt {
            Receipt::Loose => return drop(self.spare.push(packet)),
            Receipt::Link { peer, .. } => self.peer(peer),
            Receipt::Sender(_) => self.mailbox(packet.envelope.from),
        };
        let awaited = packet.envelope.awaited;
        packet.waited = Some(waited);
        home.inbox.post(packet);
        if awaited {
            home.bell.ring();
        }
    }
}
