use std::cell::{RefCell, RefMut};
use std::fmt::Display;

use super::Lineage;
use crate::batch::FINAL;
use crate::post::{FailureReport, Kind};
use crate::{Task, anyhow, tuple};

/// An input that stays pending after `execute` has returned. It can move to any thread, and
/// dropping it fails its tuple at once.
#[must_use = "dropping a handle fails its tuple"]
pub struct Held {
    /// `None` once it has been acked or failed.
    lineage: RefCell<Option<Lineage>>,
    task: Task,
}

impl Held {
    pub(super) fn new(lineage: Lineage, task: Task) -> Self {
        Self { lineage: Some(lineage).into(), task }
    }

    /// Acks the tuple at once. Inside the bolt, [`Output::ack`](crate::Output::ack) is cheaper.
    pub fn ack(self) {
        self.tell_spouts(Kind::Acks);
        self.release();
    }

    /// Fails the tuple.
    pub fn fail(self, error: impl Display) {
        report_failure(&self.task, &self.lineage(), &format!("{error:#}"));
        self.release();
    }

    /// Gives the tuple's trees a whole message timeout from now.
    pub fn extend(&self) {
        self.tell_spouts(Kind::Extend);
    }

    pub(super) fn lineage(&self) -> RefMut<'_, Lineage> {
        RefMut::map(self.lineage.borrow_mut(), |it| it.as_mut().expect("a handle is used once"))
    }

    pub(super) fn release(self) -> Lineage {
        self.lineage.take().expect("a handle is used once")
    }

    fn tell_spouts(&self, kind: Kind) {
        let (post, from) = (&self.task.shared().post, self.task.id());
        self.lineage().each(|it| post.notify(kind, from, it.root.owner(), &it.to_bytes()));
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some(lineage) = self.lineage.take() {
            report_failure(&self.task, &lineage, "a held tuple was dropped without an ack");
        }
    }
}

pub(super) fn report_failure(task: &Task, lineage: &Lineage, error: &str) {
    let shared = task.shared();
    task.desk().count_error();
    shared.report_error(task.id(), error);
    lineage.each(|anchor| {
        if anchor.root == FINAL {
            shared.abort(task.id(), anyhow!("the output of `finish` was lost: {error}"));
        }
        let report = FailureReport { root: anchor.root.0, error: error.into() };
        shared.post.notify(Kind::Fail, task.id(), anchor.root.owner(), &tuple::encode(report));
    });
}
