use squall_acker::Letter;

use super::{Envelope, Load, Packet, Receipt};

/// A body up to this size is copied, so that single tuples do not tie up whole buffers.
const SMALL_BYTES: usize = 1024;
/// A buffer up to this size is kept whatever it last held.
const KEPT_BYTES: usize = 256 << 10;
/// At low rates a lane has a few small packets on their way, and a task may have hundreds of lanes.
const SMALL_SPARES: usize = 1024;
/// Under load a lane has its capacity on the way, which is a few dozen batches.
const LARGE_SPARES: usize = 64;

/// One task's pool of packets.
#[derive(Default)]
pub(crate) struct Mailer {
    small: Vec<Letter<Packet>>,
    large: Vec<Letter<Packet>>,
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
        let is_small = body.len() <= SMALL_BYTES;
        let pool = if is_small { &mut self.small } else { &mut self.large };
        let mut packet = pool.pop().unwrap_or_else(Packet::empty);
        packet.address(envelope, Receipt::Sender(load));
        if is_small {
            packet.buffer.append(body);
        } else {
            std::mem::swap(&mut packet.buffer, body);
        }
        packet
    }

    pub fn reuse(&mut self, packet: Letter<Packet>) {
        let (pool, most) = match packet.buffer.len() {
            ..=SMALL_BYTES => (&mut self.small, SMALL_SPARES),
            _ => (&mut self.large, LARGE_SPARES),
        };
        if pool.len() < most {
            pool.push(packet);
        }
    }
}
