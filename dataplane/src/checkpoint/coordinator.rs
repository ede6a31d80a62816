//! Starts checkpoints, one at a time, and commits each once all its parts are written.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;

use super::{Checkpoint, Checkpoints, Manifest, Part, SavedComponent, Standing};
use crate::post::Kind;
use crate::worker::Shared;
use crate::{CheckpointMetrics, Result, TaskId, tuple};

pub(super) struct Coordinator<'a> {
    shared: &'a Shared,
    checkpoints: &'a Checkpoints,
    /// The checkpoint that began last, and when.
    id: u64,
    began: Instant,
    /// `None` while one is under way, and after the last.
    next: Option<Instant>,
    pace: Pace,
    parts: BTreeMap<TaskId, Part>,
    /// The spouts that have never said that they rest.
    restless: BTreeSet<TaskId>,
    is_hurried: bool,
    /// What the store has.
    committed: Vec<SavedComponent>,
}

impl<'a> Coordinator<'a> {
    pub fn new(shared: &'a Shared, checkpoints: &'a Checkpoints) -> Self {
        let (plan, began) = (&shared.plan, Instant::now());
        Self {
            shared,
            checkpoints,
            id: checkpoints.restored_id(),
            began,
            next: Some(began + plan.tuning.checkpoint_interval),
            pace: Pace::FIRST,
            parts: BTreeMap::new(),
            restless: plan.spout_tasks().collect(),
            is_hurried: false,
            committed: Vec::new(),
        }
    }

    /// Returns the time until the next is due, if it has not come.
    pub fn begin_if_due(&mut self) -> Option<Duration> {
        let left = self.next?.checked_duration_since(Instant::now()).filter(|_| !self.is_hurried);
        if left.is_none() {
            (self.id, self.began) = (self.id + 1, Instant::now());
            (self.next, self.is_hurried) = (None, false);
            self.tell_all(Kind::Due, false);
        }
        left
    }

    pub fn note_resting(&mut self, spout: TaskId) {
        self.restless.remove(&spout);
        self.is_hurried |= self.restless.is_empty();
    }

    pub fn hurry(&mut self, id: u64) {
        self.is_hurried |= id > self.id;
    }

    pub fn note_saved(&mut self, task: TaskId, part: Part) -> Result {
        let plan = &self.shared.plan;
        self.parts.insert(task, part);
        if self.parts.len() < plan.tasks().len() {
            return Ok(());
        }
        let have_ended = plan.spout_tasks().all(|it| self.parts[&it].standing != Standing::Running);
        let must_conclude = have_ended
            && self.parts.values().any(|part| part.standing == Standing::Stopped)
            && (self.checkpoints.are_temporary || self.parts.values().any(|part| part.is_one_off));
        let is_last = have_ended && !must_conclude;
        let mut parts = std::mem::take(&mut self.parts).into_values();
        let components = plan.components.iter().map(|planned| SavedComponent {
            name: planned.component.name.clone(),
            parts: parts.by_ref().take(planned.tasks.len()).collect(),
        });
        self.commit(Manifest { id: self.id, components: components.collect() })
            .context("cannot commit a checkpoint")?;
        self.tell_all(Kind::Committed, is_last);
        if must_conclude {
            self.tell_all(Kind::Conclude, false);
            self.is_hurried = true;
        }

        let period = plan.tuning.checkpoint_interval.max(self.pace.after(self.began.elapsed()));
        self.next = (!is_last).then(|| self.began + period);
        Ok(())
    }

    fn commit(&mut self, manifest: Manifest) -> Result {
        // So an idle topology leaves its store alone.
        if manifest.components != self.committed {
            let restored = self.checkpoints.restored.iter().filter(|_| self.committed.is_empty());
            let before = restored.flat_map(|it| &it.components).chain(&self.committed);
            let blobs = before.chain(&manifest.components).flat_map(SavedComponent::blobs);
            self.checkpoints.store.commit(Checkpoint {
                id: self.id,
                manifest: manifest.to_bytes(),
                objects: blobs.filter_map(|blob| blob.object.clone()).collect(),
                is_resumable: !manifest.parts().any(|part| part.is_one_off),
            })?;
        }
        self.shared.desk(self.shared.plan.first_spout()).report_checkpoint(CheckpointMetrics {
            id: self.id,
            bytes: manifest.blobs().map(|blob| blob.length).sum(),
            took: self.began.elapsed(),
            committed: SystemTime::now(),
        });
        self.committed = manifest.components;
        Ok(())
    }

    fn tell_all(&self, kind: Kind, is_last: bool) {
        let (plan, body) = (&self.shared.plan, tuple::encode::<(u64, bool)>((self.id, is_last)));
        plan.tasks()
            .for_each(|task| self.shared.post.notify(kind, plan.first_spout(), task, &body));
    }
}

/// However large the state, about half of the time goes to writing it at most.
struct Pace {
    last_took: Duration,
}

impl Pace {
    /// With zero, a life's second checkpoint would follow its first with no work between.
    const FIRST: Self = Self { last_took: Duration::from_secs(1) };

    /// The least time from the start of a checkpoint that `took` so long to that of the next. A
    /// single slow one has waited out a fault, and output must not wait as long again.
    fn after(&mut self, took: Duration) -> Duration {
        2 * took.min(std::mem::replace(&mut self.last_took, took))
    }
}

#[test]
fn slow_checkpoints_come_seldom_but_an_outage_delays_no_later_one() {
    let mut pace = Pace::FIRST;
    let periods =
        [1, 1, 60, 1, 5, 5, 5].map(|took| pace.after(Duration::from_secs(took)).as_secs());
    assert_eq!(periods, [2, 2, 2, 2, 2, 10, 10]);
}
