use crate::TaskId;
use crate::batch::{Anchor, AnchorBytes};

/// The acks that a task has gathered for each spout task.
#[derive(Default)]
pub(crate) struct Reports {
    /// Those that have any, in the order of `lists`.
    owners: Vec<TaskId>,
    /// Only as many as were needed at one time, however many spouts there are.
    lists: Vec<Vec<u8>>,
    /// By owner, where it was in `owners` last.
    places: Vec<u16>,
}

impl Reports {
    pub fn add(&mut self, anchors: &[AnchorBytes]) {
        let owner = |anchor: &AnchorBytes| Anchor::from_bytes(anchor).root.owner();
        for anchors in anchors.chunk_by(|a, b| owner(a) == owner(b)) {
            if let owner @ 1.. = owner(&anchors[0]) {
                self.list_of(owner).extend_from_slice(anchors.as_flattened().as_flattened());
            }
        }
    }

    fn list_of(&mut self, owner: TaskId) -> &mut Vec<u8> {
        self.places.resize(self.places.len().max(usize::from(owner) + 1), 0);
        let place = &mut self.places[usize::from(owner)];
        if self.owners.get(usize::from(*place)) != Some(&owner) {
            *place = self.owners.len() as u16;
            self.owners.push(owner);
            self.lists.resize_with(self.lists.len().max(self.owners.len()), Vec::new);
        }
        &mut self.lists[usize::from(*place)]
    }

    /// Hands each owner's acks to `send`, which empties them.
    pub fn drain(&mut self, mut send: impl FnMut(TaskId, &mut Vec<u8>)) {
        self.owners.drain(..).zip(&mut self.lists).for_each(|(owner, list)| send(owner, list));
    }
}
