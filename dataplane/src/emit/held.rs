use std::cell::{RefCell, RefMut};
use std::fmt::Display;

use smallvec::SmallVec;

use crate::batch::{Anchor, FINAL, UNTRACKED};
use crate::checkpoint::{Orphan, Specimen, roll_back_for_orphan};
use crate::post::{Blame, FailureReport, FailureReportRef, Kind};
use crate::{Task, anyhow, tuple};

/// One for each tree of a tuple, which is nearly always in just one.
pub(super) type Anchors = SmallVec<[Anchor; 1]>;

/// An input that stays pending after `execute` has returned. It can move to any thread, and
/// dropping it fails its tuple at once.
#[must_use = "dropping a handle fails its tuple"]
pub struct Held {
    /// Empty once it has been acked or failed.
    anchors: RefCell<Anchors>,
    /// Whether a snapshot or a drain waits for it.
    is_awaited: bool,
    /// For its dead letter, if no spout keeps a record of it.
    specimen: Option<Box<Specimen>>,
    task: Task,
}

impl Held {
    pub(super) fn new(anchors: Anchors, task: Task, copy: impl FnOnce() -> Specimen) -> Self {
        let is_ephemeral = |it: &Anchor| task.shared().plan.is_ephemeral(it.root.owner());
        let is_awaited = match task.is_checkpointed() {
            true => !anchors.iter().all(is_ephemeral),
            false => !task.shared().plan.tuning.acking || task.planned().knows_event_time(),
        };
        let needs_copy = is_awaited && anchors.iter().any(is_orphan) && task.desk().has_outlet;
        let specimen = needs_copy.then(|| Box::new(copy()));
        if is_awaited {
            task.desk().add_handle();
        }
        Self { anchors: anchors.into(), is_awaited, specimen, task }
    }

    /// Acks the tuple at once. Inside the bolt, [`Output::ack`](crate::Output::ack) is cheaper.
    pub fn ack(self) {
        self.tell_spouts(Kind::Acks);
        self.release();
    }

    /// Fails the tuple.
    pub fn fail(mut self, error: impl Display) {
        self.report(&format!("{error:#}"));
    }

    /// Gives the tuple's trees a whole message timeout from now.
    pub fn extend(&self) {
        self.tell_spouts(Kind::Extend);
    }

    /// Whether anyone waits for the tuple, so that failing it has an effect.
    pub fn is_tracked(&self) -> bool {
        self.anchors().iter().any(|anchor| anchor.root != UNTRACKED)
    }

    pub(super) fn anchors(&self) -> RefMut<'_, Anchors> {
        self.anchors.borrow_mut()
    }

    pub(super) fn release(self) -> Anchors {
        self.anchors.take()
    }

    fn report(&mut self, error: &str) {
        let specimen = self.specimen.take().map(|boxed| *boxed);
        report_failure(&self.task, &self.anchors.take(), error, Blame::Record, specimen);
    }

    fn tell_spouts(&self, kind: Kind) {
        tell_owners(&self.task, kind, self.anchors().iter().copied());
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if !self.anchors.get_mut().is_empty() {
            self.report("a held tuple was dropped without an ack");
        }
        // The task may be waiting for the last one.
        if self.is_awaited && self.task.desk().remove_handle() == 0 {
            self.task.shared().post.bell(self.task.id()).ring();
        }
    }
}

pub(super) fn tell_owners(task: &Task, kind: Kind, anchors: impl Iterator<Item = Anchor>) {
    for anchor in anchors {
        let (owner, body) = (anchor.root.owner(), anchor.to_bytes());
        task.shared().post.notify(kind, task.id(), owner, body.as_flattened());
    }
}

pub(super) fn report_failure(
    task: &Task,
    anchors: &[Anchor],
    error: &str,
    blame: Blame,
    tuple: Option<Specimen>,
) {
    let shared = task.shared();
    // Whatever else fails while a life ends is not the records' fault.
    if shared.is_doomed() && blame != Blame::Panic {
        return;
    }
    task.desk().count_error();
    shared.report_error(task.id(), error);
    let mut is_buried = false;
    if let Some(checkpoints) = shared.checkpoints.as_ref().filter(|_| anchors.iter().any(is_orphan))
    {
        is_buried = Orphan { error: error.into(), tuple }.bury(task, checkpoints, blame);
        if !is_buried && anchors.iter().any(|anchor| anchor.root == UNTRACKED) {
            return roll_back_for_orphan(task, checkpoints, error);
        }
    }
    let report = FailureReportRef { root: 0, culprit: task.id(), error, blame };
    fail_trees(task, anchors.iter().filter(|it| !(is_buried && is_orphan(it))).copied(), report);
}

fn is_orphan(anchor: &Anchor) -> bool {
    anchor.root == UNTRACKED || anchor.root == FINAL
}

pub(super) fn fail_trees(
    task: &Task,
    anchors: impl Iterator<Item = Anchor>,
    why: FailureReportRef,
) {
    for Anchor { root, .. } in anchors {
        if root == FINAL {
            task.abort(anyhow!(
                "it failed a final result, which cannot be replayed: {}",
                why.error
            ));
        }
        let report = tuple::encode::<FailureReport>(FailureReportRef { root: root.0, ..why });
        task.shared().post.notify(Kind::Fail, task.id(), root.owner(), &report);
    }
}
