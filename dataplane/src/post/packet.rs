use std::time::Duration;

use bytes::Bytes;
use squall_acker::Letter;

use crate::batch::Anchor;
use crate::{TaskId, Tuple};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Tuple)]
pub(crate) enum Kind {
    // These six keep their order on a channel, and wait their turn at a bolt.
    /// A batch.
    Tuples,
    /// No more tuples for now.
    Drain,
    /// No more tuples.
    End,
    /// What came before is in the checkpoint, and what follows is not.
    Barrier,
    /// A [`Mark`](crate::emit::Mark): how far event time has come.
    Watermark,
    /// A [`Partition`] and its [`Supply`](crate::Supply).
    Notice,
    // These go to a spout, and never wait behind tuples.
    /// Anchors, to be XORed into their trees.
    Acks,
    /// Anchors, whose trees get a new deadline.
    Extend,
    /// A [`FailureReport`].
    Fail,
    /// To any task: a link broke, and what was on it is gone.
    Lost,
    /// To every spout, with a checkpoint's id: a bolt has no room for more until that is taken.
    Full,
    // These go from the coordinator to any task, with the checkpoint's id and whether it is the last.
    Due,
    Committed,
    /// No later run could resume this stop, so it ends the input and `finish` is committed too.
    Conclude,
    // These go to the first spout, which hands them to the coordinator.
    /// A task's part of a checkpoint.
    Saved,
    /// A spout has nothing more to send.
    Resting,
    /// A spout is short of room for what it must keep until a commit.
    Hurry,
    /// The text of an error that no record can be blamed for.
    RollBack,
    /// To an ephemeral spout: bytes of the sender's choosing.
    Reply,
}

#[derive(Clone, Copy, Debug, PartialEq, Tuple)]
pub(crate) struct Envelope {
    pub kind: Kind,
    pub from: TaskId,
    pub to: TaskId,
    /// Which of the receiving bolt's inputs.
    pub input: u16,
    /// The sender is running out of credit, and is to be woken when this packet comes back.
    pub awaited: bool,
    /// Where a batch's tuples come from.
    pub partition: Partition,
}

/// A part of one spout task's input that is in an order of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Tuple)]
pub(crate) struct Partition {
    pub spout: TaskId,
    pub number: u32,
}

impl Partition {
    /// For all tuples of which none is known. No task has id 0.
    pub const NONE: Self = Self { spout: 0, number: 0 };
}

impl Envelope {
    pub fn new(kind: Kind, from: TaskId, to: TaskId) -> Self {
        Self { kind, from, to, input: 0, awaited: false, partition: Partition::NONE }
    }
}

#[derive(Tuple)]
pub(crate) struct FailureReport {
    pub root: u64,
    pub culprit: TaskId,
    pub error: String,
    pub blame: Blame,
}

#[derive(Clone, Copy, Debug, PartialEq, Tuple)]
pub(crate) enum Blame {
    /// It counts against the record.
    Record,
    /// The same, and a task has lost its memory over it.
    Panic,
    /// Many trees failed together, and this one may have had no part in it.
    Shared,
}

/// Who gets a packet back.
#[derive(Clone, Copy)]
pub(crate) enum Receipt {
    /// Nobody: the post office keeps it.
    Loose,
    /// The task that sent it, with the credit that it took if it holds tuples.
    Sender(Option<Load>),
    /// The link that it arrived by, which tells the sender's worker.
    Link { peer: usize, epoch: u64, ticket: u32 },
}

/// What one batch added to a channel.
#[derive(Clone, Copy)]
pub(crate) struct Load {
    pub lane: usize,
    pub tuples: usize,
    pub bytes: usize,
    /// The channel's tuples up to and including this batch.
    pub backlog: usize,
}

pub(crate) struct Packet {
    pub envelope: Envelope,
    pub receipt: Receipt,
    /// The body, unless it is shared with a ZeroMQ socket as `frame`.
    pub buffer: Vec<u8>,
    pub frame: Option<Bytes>,
    /// Set on the way back: the time from entering the bolt's queue to the last tuple's end.
    pub waited: Option<Duration>,
}

impl Packet {
    pub fn empty() -> Letter<Self> {
        Letter::new(Self {
            envelope: Envelope::new(Kind::Lost, 0, 0),
            receipt: Receipt::Loose,
            buffer: Vec::new(),
            frame: None,
            waited: None,
        })
    }

    /// Readies a used packet for another trip.
    pub fn address(&mut self, envelope: Envelope, receipt: Receipt) {
        (self.envelope, self.receipt, self.waited) = (envelope, receipt, None);
        self.buffer.clear();
    }

    pub fn body(&self) -> &[u8] {
        self.frame.as_deref().unwrap_or(&self.buffer)
    }

    /// The body of [`Kind::Acks`] or [`Kind::Extend`].
    #[inline]
    pub fn anchors(&self) -> impl Iterator<Item = Anchor> {
        Anchor::list(self.body()).iter().map(Anchor::from_bytes)
    }
}
