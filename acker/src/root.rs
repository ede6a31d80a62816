const SLOT_BITS: u32 = 22;
const GENERATION_BITS: u32 = 26;

pub(crate) const SLOTS: usize = 1 << SLOT_BITS;
pub(crate) const GENERATION_MASK: u32 = (1 << GENERATION_BITS) - 1;

/// Names one tree: the task that owns it, its slot in that task's table, and which use of the slot.
///
/// ```text
/// | owner: 16 bits | generation: 26 bits | slot: 22 bits |
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Root(pub u64);

impl Root {
    #[inline]
    pub(crate) fn new(owner: u16, generation: u32, slot: u32) -> Self {
        let name = u64::from(owner) << GENERATION_BITS | u64::from(generation);
        Self(name << SLOT_BITS | u64::from(slot))
    }

    /// The task whose table holds this tree.
    #[inline]
    pub fn owner(self) -> u16 {
        (self.0 >> (GENERATION_BITS + SLOT_BITS)) as u16
    }

    /// A small index, unique among the owner's pending trees, under which to keep more about one.
    #[inline]
    pub fn slot(self) -> usize {
        self.0 as usize % SLOTS
    }

    #[inline]
    pub(crate) fn generation(self) -> u32 {
        (self.0 >> SLOT_BITS) as u32 & GENERATION_MASK
    }
}
