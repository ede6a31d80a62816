use crate::TaskId;
use crate::batch::{Anchor, AnchorBytes};

/// The acks that a task has gathered for each spout task.
#[derive(Default)]
pub(crate) struct Reports {
    by_owner: Vec<Vec<u8>>,
    owners: Vec<TaskId>,
}

impl Reports {
    pub fn add(&mut self, anchors: &[AnchorBytes]) {
        let owner = |anchor: &AnchorBytes| Anchor::from_bytes(anchor).root.owner();
        for anchors in anchors.chunk_by(|a, b| owner(a) == owner(b)) {
            let owner = owner(&anchors[0]);
            if owner != 0 {
                let index = usize::from(owner);
                self.by_owner.resize_with(self.by_owner.len().max(index + 1), Vec::new);
                if self.by_owner[index].is_empty() {
                    self.owners.push(owner);
                }
                self.by_owner[index].extend_from_slice(anchors.as_flattened().as_flattened());
            }
        }
    }

    /// Hands each owner's acks to `send`, which empties them.
    pub fn drain(&mut self, mut send: impl FnMut(TaskId, &mut Vec<u8>)) {
        for owner in self.owners.drain(..) {
            send(owner, &mut self.by_owner[usize::from(owner)]);
        }
    }
}
