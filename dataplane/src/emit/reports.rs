use crate::TaskId;
use crate::batch::Anchor;

/// The acks that a task has gathered for each spout task.
#[derive(Default)]
pub(super) struct Reports {
    by_owner: Vec<Vec<u8>>,
    owners: Vec<TaskId>,
}

impl Reports {
    #[inline]
    pub fn add(&mut self, anchor: Anchor) {
        let owner = anchor.root.owner();
        match self.by_owner.get_mut(usize::from(owner)) {
            Some(acks) if !acks.is_empty() => {
                let last = acks.last_chunk_mut().expect("acks are whole anchors");
                match Anchor::from_bytes(*last) {
                    Anchor { root, edges } if root == anchor.root => {
                        *last = Anchor { root, edges: edges ^ anchor.edges }.to_bytes();
                    }
                    _ => acks.extend_from_slice(&anchor.to_bytes()),
                }
            }
            _ if owner == 0 => {}
            _ => self.add_first(owner, anchor),
        }
    }

    #[cold]
    fn add_first(&mut self, owner: TaskId, anchor: Anchor) {
        let index = usize::from(owner);
        self.by_owner.resize_with(self.by_owner.len().max(index + 1), Vec::new);
        self.by_owner[index].extend_from_slice(&anchor.to_bytes());
        self.owners.push(owner);
    }

    /// Hands each owner's acks to `send`, which empties them.
    pub fn drain(&mut self, mut send: impl FnMut(TaskId, &mut Vec<u8>)) {
        for owner in self.owners.drain(..) {
            send(owner, &mut self.by_owner[usize::from(owner)]);
        }
    }
}
