use std::cell::RefCell;

use bytes::Bytes;
use squall_acker::Letter;

use super::{Envelope, Load, Packet, Receipt};

/// A body up to this size is copied, so that single tuples do not tie up whole buffers.
const SMALL_BYTES: usize = 1024;
/// A buffer up to this size is kept whatever it last held.
const KEPT_BYTES: usize = 256 << 10;
/// At low rates a lane has a few small packets on their way, and a task may have hundreds of lanes.
const SMALL_SPARES: usize = 1024;
/// Under load a lane has its capacity on the way, which is a few dozen batches.
const LARGE_SPARES: usize = 256;

thread_local! {
    /// An executor's tasks share these, so that the next buffer is one that its core has just used.
    static LARGE: RefCell<Vec<Letter<Packet>>> = const { RefCell::new(Vec::new()) };
}

/// The pool of packets of one task or link.
#[derive(Default)]
pub(crate) struct Mailer {
    small: Vec<Letter<Packet>>,
}

impl Mailer {
    /// Moves `body` into a packet, and leaves an empty buffer in its place.
    pub fn pack(
        &mut self,
        envelope: Envelope,
        load: Option<Load>,
        body: &mut Vec<u8>,
    ) -> Letter<Packet> {
        if body.capacity() > KEPT_BYTES.max(4 * body.len()) {
            body.shrink_to_fit();
        }
        let mut packet = self.packet_for(body.len());
        if (SMALL_BYTES..KEPT_BYTES).contains(&packet.buffer.len()) {
            // The reader's core still shares these cache lines. One fill claims them all at once,
            // where each small write would wait for its own: it doubles the rate of plain tuples.
            packet.buffer.fill(0);
        }
        packet.address(envelope, Receipt::Sender(load));
        if body.len() <= SMALL_BYTES {
            packet.buffer.append(body);
        } else {
            std::mem::swap(&mut packet.buffer, body);
        }
        packet
    }

    /// Makes a packet of a frame that has arrived.
    ///
    /// A frame keeps the socket's whole read buffer alive, and makes it fault in a new one. So
    /// unless the frame is large, a copy is both smaller and faster.
    pub fn unpack(&mut self, envelope: Envelope, receipt: Receipt, frame: Bytes) -> Letter<Packet> {
        let is_copied = frame.len() <= KEPT_BYTES;
        let mut packet = self.packet_for(if is_copied { frame.len() } else { 0 });
        packet.address(envelope, receipt);
        if is_copied {
            packet.buffer.extend_from_slice(&frame);
        } else {
            packet.frame = Some(frame);
        }
        packet
    }

    fn packet_for(&mut self, bytes: usize) -> Letter<Packet> {
        let spare =
            if bytes <= SMALL_BYTES { self.small.pop() } else { LARGE.with_borrow_mut(Vec::pop) };
        spare.unwrap_or_else(Packet::empty)
    }

    pub fn reuse(&mut self, mut packet: Letter<Packet>) {
        packet.frame = None;
        match packet.buffer.len() {
            ..=SMALL_BYTES => keep(packet, &mut self.small, SMALL_SPARES),
            _ => LARGE.with_borrow_mut(|large| keep(packet, large, LARGE_SPARES)),
        }
    }
}

fn keep(packet: Letter<Packet>, pool: &mut Vec<Letter<Packet>>, most: usize) {
    if pool.len() < most {
        pool.push(packet);
    }
}
