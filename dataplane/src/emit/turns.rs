//! A shuffle: every task gets an equal share.
//!
//! A tuple to each task in turn would spread a slice's output over as many thin batches as there
//! are tasks. So under load a turn lasts for up to a batch, and later turns even out the shares.

use super::Outbox;

const LONGEST_TURN: u64 = 1024;
/// Turns stay so short that a share is never off by much more than one part in so many.
const EVENNESS: u64 = 128;
/// From this length on, a turn's tuples leave as a batch of their own. So do those of a shorter
/// one, if no other is likely to join them in this slice.
const WORTH_A_BATCH: u64 = 32;

pub(super) struct Turns {
    /// Each lane, and how many tuples its turns have had.
    shares: Vec<(usize, u64)>,
    turn: usize,
    lane: usize,
    left: u64,
    /// The usual length of a turn, and the share that each should have after its next.
    length: u64,
    goal: u64,
    senders: u64,
}

impl Turns {
    /// Senders start at different tasks, so that the first few tuples spread too.
    pub fn new(mut lanes: Vec<usize>, sender: usize, senders: usize) -> Self {
        let (count, senders) = (lanes.len(), senders as u64);
        lanes.rotate_left((sender + 1) % count);
        let (lane, shares) = (lanes[0], lanes.into_iter().map(|lane| (lane, 0)).collect());
        Self { shares, turn: count - 1, lane, left: 0, length: 1, goal: 0, senders }
    }

    /// The lane for the next tuple.
    #[inline]
    pub fn lane(&mut self, outbox: &mut Outbox) -> usize {
        if self.left > 2 * outbox.burst {
            // The load has dropped, and one task must not get all of the trickle.
            self.shares[self.turn].1 -= std::mem::take(&mut self.left);
        }
        if self.left == 0 {
            self.pass_on(outbox);
        }
        self.left -= 1;
        self.lane
    }

    #[inline(never)]
    fn pass_on(&mut self, outbox: &mut Outbox) {
        let count = self.shares.len() as u64;
        self.turn += 1;
        if self.turn == self.shares.len() {
            let mean = self.shares.iter().map(|it| it.1).sum::<u64>() / count;
            self.length = (mean * self.senders / EVENNESS).min(outbox.burst).clamp(1, LONGEST_TURN);
            (self.turn, self.goal) = (0, mean + self.length);
        }
        let (lane, share) = &mut self.shares[self.turn];
        // More than half a window would have the sender wait for one task while the others idle.
        let room = outbox.room_in(*lane..*lane + 1) as u64 / 2;
        let longest = (2 * self.length.min(outbox.burst)).min(room).max(1);
        self.left = self.goal.saturating_sub(*share).max(self.length / 2).clamp(1, longest);
        *share += self.left;
        if self.left >= WORTH_A_BATCH || self.left * count >= outbox.burst {
            outbox.move_on(self.lane, *lane);
        }
        self.lane = *lane;
    }
}
