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
    /// The top of a stack of free slots, threaded through their checksums.
    next_free: u32,
    pending: usize,
}

struct Slot {
    checksum: u64,
    generation: u32,
    deadline_ms: u32,
}

const _: () = assert!(size_of::<Slot>() == 16);

impl Table {
    /// The most trees that can be pending at once.
    pub const CAPACITY: usize = SLOTS;

    /// A random `life` keeps reports meant for an earlier life of `owner` out of this table.
    pub fn new(owner: u16, life: u32) -> Self {
        let first_generation = life & GENERATION_MASK;
        Self { owner, first_generation, slots: Vec::new(), next_free: 0, pending: 0 }
    }

    /// How many trees are neither complete nor removed.
    #[inline]
    pub fn pending(&self) -> usize {
        self.pending
    }

    /// The slot that the next tree will get.
    #[inline]
    pub fn next_slot(&self) -> usize {
        self.next_free as usize
    }

    /// Starts a tree. XOR all of its first edges in, in one step, before any report about it.
    ///
    /// # Panics
    /// If [`Self::CAPACITY`] trees are pending.
    #[inline]
    pub fn plant(&mut self, deadline_ms: u32) -> Root {
        let index = self.next_free;
        if index as usize == self.slots.len() {
            self.grow();
        }
        let slot = &mut self.slots[index as usize];
        self.next_free = slot.checksum as u32;
        let generation = slot.generation.wrapping_add(1) & GENERATION_MASK;
        *slot = Slot { checksum: 0, generation, deadline_ms };
        self.pending += 1;
        Root::new(self.owner, generation, index)
    }

    /// XORs `edges` into a pending tree. Returns whether that completed it, which frees its slot.
    #[inline]
    pub fn xor(&mut self, root: Root, edges: u64) -> bool {
        let Some(slot) = self.slot(root) else { return false };
        slot.checksum ^= edges;
        slot.checksum == 0 && self.remove(root)
    }

    /// Gives up on a tree. Returns whether it was pending.
    #[inline]
    pub fn remove(&mut self, root: Root) -> bool {
        let next_free = self.next_free;
        let Some(slot) = self.slot(root) else { return false };
        slot.generation |= FREE;
        slot.checksum = next_free.into();
        self.next_free = root.slot() as u32;
        self.pending -= 1;
        true
    }

    /// Moves a pending tree's deadline.
    pub fn extend(&mut self, root: Root, deadline_ms: u32) {
        if let Some(slot) = self.slot(root) {
            slot.deadline_ms = deadline_ms;
        }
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
        assert!(self.slots.len() < SLOTS, "a spout task has {SLOTS} tuples pending");
        // A quarter more at a time holds the table to 20 bytes a tree.
        if self.slots.len() == self.slots.capacity() {
            self.slots.reserve_exact(self.slots.len() / 4 + 1);
        }
        let next_free = self.slots.len() as u64 + 1;
        let generation = self.first_generation | FREE;
        self.slots.push(Slot { checksum: next_free, generation, deadline_ms: 0 });
    }
}
