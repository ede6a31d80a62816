use crate::root::{GENERATION_MASK, Root, SLOTS};

/// Set in a free slot's generation, where no root can match it.
const FREE: u32 = 1 << 31;

/// The pending trees of one spout task.
///
/// Times are milliseconds on a wrapping clock of the caller's, at most 24 days apart.
pub struct Table {
    owner: u16,
    first_generation: u32,
    slots: Vec<Slot>,
    /// A bit for each slot, set if it is free. Taking the lowest keeps the table dense and walks
    /// it in order, which a cache follows well.
    free: Vec<u64>,
    /// No word of `free` before this one has a bit set.
    first_free: usize,
    pending: usize,
}

#[derive(Clone)]
struct Slot {
    checksum: u64,
    generation: u32,
    deadline_ms: u32,
}

const _: () = assert!(size_of::<Slot>() == 16);

impl Table {
    /// The most trees that can be pending at once.
    pub const CAPACITY: usize = SLOTS;

    /// A random `life` keeps reports meant for an earlier life of `owner` out of this table. An
    /// owner can have two tables, one with an even life and one with an odd, whose roots never meet.
    pub fn new(owner: u16, life: u32) -> Self {
        let (first_generation, slots, free) = (life & GENERATION_MASK, Vec::new(), Vec::new());
        Self { owner, first_generation, slots, free, first_free: 0, pending: 0 }
    }

    /// How many trees are neither complete nor removed.
    #[inline]
    pub fn pending(&self) -> usize {
        self.pending
    }

    /// The slot that the next tree will get.
    ///
    /// # Panics
    /// If [`Self::CAPACITY`] trees are pending.
    #[inline]
    pub fn next_slot(&mut self) -> usize {
        loop {
            match self.free.get(self.first_free) {
                Some(0) => self.first_free += 1,
                Some(bits) => return self.first_free * 64 + bits.trailing_zeros() as usize,
                None => self.grow(),
            }
        }
    }

    /// Starts a tree. XOR all of its first edges in, in one step, before any report about it.
    #[inline]
    pub fn plant(&mut self, deadline_ms: u32) -> Root {
        let index = self.next_slot();
        let bits = &mut self.free[self.first_free];
        *bits &= *bits - 1;
        let slot = &mut self.slots[index];
        let generation = slot.generation.wrapping_add(2) & GENERATION_MASK;
        *slot = Slot { checksum: 0, generation, deadline_ms };
        self.pending += 1;
        Root::new(self.owner, generation, index as u32)
    }

    /// XORs `edges` into a pending tree. Returns whether that completed it, which frees its slot.
    #[inline]
    pub fn xor(&mut self, root: Root, edges: u64) -> bool {
        let Some(slot) = self.slot(root) else { return false };
        slot.checksum ^= edges;
        slot.checksum == 0 && self.remove(root)
    }

    /// Whether a tree is pending without any edge, as it is right after `plant`.
    pub fn is_bare(&mut self, root: Root) -> bool {
        self.slot(root).is_some_and(|slot| slot.checksum == 0)
    }

    /// Gives up on a tree. Returns whether it was pending.
    #[inline]
    pub fn remove(&mut self, root: Root) -> bool {
        let Some(slot) = self.slot(root) else { return false };
        slot.generation |= FREE;
        self.free[root.slot() / 64] |= 1 << (root.slot() % 64);
        self.first_free = self.first_free.min(root.slot() / 64);
        self.pending -= 1;
        true
    }

    /// Moves a tree's deadline. Returns whether it was pending.
    pub fn extend(&mut self, root: Root, deadline_ms: u32) -> bool {
        self.slot(root).map(|slot| slot.deadline_ms = deadline_ms).is_some()
    }

    /// Each pending tree with the milliseconds that it has left, which are negative once overdue.
    pub fn time_left(&self, now_ms: u32) -> impl Iterator<Item = (Root, i32)> {
        let pending = (0..).zip(&self.slots).filter(|(_, slot)| slot.generation & FREE == 0);
        pending.map(move |(index, slot)| {
            let root = Root::new(self.owner, slot.generation, index);
            (root, slot.deadline_ms.wrapping_sub(now_ms) as i32)
        })
    }

    #[inline]
    fn slot(&mut self, root: Root) -> Option<&mut Slot> {
        self.slots.get_mut(root.slot()).filter(|slot| slot.generation == root.generation())
    }

    #[cold]
    fn grow(&mut self) {
        let slots = self.slots.len();
        assert!(slots < SLOTS, "a spout task has {SLOTS} tuples pending");
        // A fifth more at a time holds the table to 20 bytes a tree.
        if slots + 64 > self.slots.capacity() {
            self.slots.reserve_exact((slots / 5).max(64));
        }
        let generation = self.first_generation | FREE;
        self.slots.resize(slots + 64, Slot { checksum: 0, generation, deadline_ms: 0 });
        self.free.push(u64::MAX);
    }
}
