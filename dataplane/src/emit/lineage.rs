use fastrand::Rng;
use squall_acker::Root;

use crate::batch::{Anchor, UNTRACKED};

/// The trees that a run of input, or a handle, belongs to. Each anchor gathers its own edge, its
/// children's and its handles', and they are all reported in one step.
pub(crate) struct Lineage {
    /// Apart from the rest, since there is nearly always just one.
    pub first: Anchor,
    pub more: Vec<Anchor>,
    /// Tells a lane when a new run starts.
    pub id: u64,
}

impl Lineage {
    pub const fn new(root: Root, id: u64) -> Self {
        Self { first: Anchor { root, edges: 0 }, more: Vec::new(), id }
    }

    pub fn push(&mut self, anchor: Anchor) {
        if self.first.root == UNTRACKED {
            self.first = anchor;
        } else if anchor.root != UNTRACKED {
            self.more.push(anchor);
        }
    }

    #[inline]
    pub fn each(&self, mut visit: impl FnMut(Anchor)) {
        visit(self.first);
        self.more.iter().copied().for_each(visit);
    }

    /// Makes a fresh edge in each tree, which keeps it pending until `child` reports that edge.
    #[inline]
    pub fn branch(&mut self, rng: &mut Rng, mut child: impl FnMut(Anchor)) {
        let mut branch = |anchor: &mut Anchor| {
            let edge = rng.u64(..).max(1);
            anchor.edges ^= edge;
            child(Anchor { root: anchor.root, edges: edge });
        };
        branch(&mut self.first);
        self.more.iter_mut().for_each(branch);
    }
}
