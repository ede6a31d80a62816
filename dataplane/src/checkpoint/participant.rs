//! What spouts and bolts have in common in a checkpoint.

use std::mem;
use std::time::Instant;

use super::{Cause, Checkpoints, Mail, Part, Standing};
use crate::emit::Outbox;
use crate::post::{Kind, Packet};
use crate::{Counters, Result, State, Task, Tuple, tuple};

pub(crate) struct Participant {
    task: Task,
    /// The last checkpoint that it saved its state for, and the last that it knows to be committed.
    saved: u64,
    committed: u64,
    /// The last that a full bolt has the spouts wait for.
    awaited: u64,
    /// Since when it knows that the next is due.
    pub due_since: Option<Instant>,
    /// Whether its component has yet to hear of a commit.
    has_news: bool,
    /// Whether the last checkpoint of the run is committed.
    is_over: bool,
    /// The tuples that it had emitted and executed at its last snapshot, and at the last commit's.
    saved_work: u64,
    covered_work: u64,
    resting: Option<Standing>,
    /// Whether it has asked for a checkpoint since the last commit.
    has_hurried: bool,
    /// Whether a stop counts as the end of the input.
    pub must_conclude: bool,
}

impl Participant {
    /// `None` in a topology that takes no checkpoints.
    pub fn new(outbox: &mut Outbox) -> Option<Self> {
        let checkpoints = outbox.task.shared().checkpoints.as_ref()?;
        let id = checkpoints.restored_id();
        outbox.screen = checkpoints.suspects.screen(&outbox.task);
        Some(Self {
            task: outbox.task.clone(),
            saved: id,
            committed: id,
            awaited: id,
            due_since: None,
            has_news: false,
            is_over: false,
            saved_work: work(&outbox.counters),
            covered_work: work(&outbox.counters),
            resting: None,
            has_hurried: false,
            must_conclude: false,
        })
    }

    /// Takes from a packet what concerns checkpoints.
    pub fn read(&mut self, packet: &Packet, now: Instant) -> Result {
        let (from, body) = (packet.envelope.from, packet.body());
        match packet.envelope.kind {
            // A barrier may have overtaken either of these.
            Kind::Due if tuple::decode::<(u64, bool)>(body)?.0 > self.saved => {
                self.due_since = Some(now);
            }
            Kind::Committed => {
                let (id, is_last) = tuple::decode::<(u64, bool)>(body)?;
                self.note_commit(id);
                self.is_over |= is_last;
            }
            Kind::Full => {
                self.awaited = self.awaited.max(tuple::decode::<u64>(body)?);
                if self.task.id() == self.task.shared().plan.first_spout() {
                    self.tell(Mail::Hurry(self.awaited));
                }
            }
            Kind::Conclude => self.must_conclude = true,
            Kind::Saved => self.tell(Mail::Saved(from, Part::owned(tuple::decode::<Part>(body)?))),
            Kind::Resting => self.tell(Mail::Resting(from)),
            Kind::Hurry => self.tell(Mail::Hurry(u64::MAX)),
            Kind::RollBack => {
                let error = tuple::decode::<String>(body)?.into();
                self.task.shared().roll_back(Cause::Error(error));
            }
            _ => {}
        }
        Ok(())
    }

    /// Calls `committed` with the checkpoint's id, if that is due. Before a snapshot it always is, since the next checkpoint
    /// begins only after the commit.
    pub fn pass_on_commit(
        &mut self,
        outbox: &mut Outbox,
        is_saving: bool,
        committed: impl FnOnce(u64) -> Result,
    ) {
        if is_saving {
            self.note_commit(self.saved);
        }
        if !mem::take(&mut self.has_news) {
            return;
        }
        let suspects = &self.checkpoints().suspects;
        outbox.screen.iter_mut().for_each(|screen| suspects.pardon(&self.task, screen));
        if self.saved_work > self.covered_work {
            suspects.forgive(&self.task);
        }
        self.has_hurried = false;
        match committed(self.committed) {
            Ok(()) => self.covered_work = self.saved_work,
            Err(error) => self.fail(&format!("`committed` failed: {error:#}")),
        }
    }

    /// Takes the snapshot, and sends the barrier.
    pub fn save(
        &mut self,
        outbox: &mut Outbox,
        standing: Standing,
        is_one_off: bool,
        visit: impl FnOnce(&mut State) -> Result,
    ) {
        (self.saved, self.due_since) = (self.saved + 1, None);
        self.saved_work = work(&outbox.counters);
        match State::save(&self.task, self.saved, visit) {
            Err(error) => self.fail(&format!("cannot save its state: {error:#}")),
            Ok(_) if self.task.shared().is_doomed() => {}
            Ok(drafts) => {
                outbox.send_barrier();
                let part =
                    Part { standing, is_one_off, latest: outbox.latest, sections: Vec::new() };
                self.tell(Mail::Snapshot(self.task.id(), part, drafts));
            }
        }
    }

    /// Has a spout that comes to rest, or stops while it rests, ask for a checkpoint at once.
    pub fn set_resting(&mut self, standing: Option<Standing>) {
        if mem::replace(&mut self.resting, standing) != standing && standing.is_some() {
            self.tell_coordinator(Kind::Resting);
        }
    }

    /// Asks for a checkpoint at once, unless one is under way.
    pub fn hurry(&mut self) {
        let is_under_way = self.due_since.is_some() || self.awaits_commit();
        if !is_under_way && !mem::replace(&mut self.has_hurried, true) {
            self.tell_coordinator(Kind::Hurry);
        }
    }

    pub fn awaits_commit(&self) -> bool {
        self.saved > self.committed
    }

    /// Asks for the next checkpoint, and has the spouts wait for it. Were the bolt to pause its input
    /// instead, their trees could not complete and that checkpoint would never come.
    pub fn hold_spouts(&mut self) {
        if mem::replace(&mut self.awaited, self.saved + 1) <= self.saved {
            let (shared, body) = (self.task.shared(), tuple::encode::<u64>(self.awaited));
            for spout in shared.plan.spout_tasks() {
                shared.post.notify(Kind::Full, self.task.id(), spout, &body);
            }
        }
    }

    /// Whether a spout may emit no more before its next snapshot.
    pub fn must_wait(&self) -> bool {
        self.due_since.is_some() || self.awaited > self.saved
    }

    pub fn is_over(&self) -> bool {
        self.is_over && !self.has_news
    }

    pub fn publish(&self, counters: &mut Counters) {
        counters.uncommitted = if self.is_over() { 0 } else { work(counters) - self.covered_work };
        if !self.has_news && !self.task.shared().is_doomed() {
            counters.checkpoint = self.committed;
        }
    }

    pub fn checkpoints(&self) -> &Checkpoints {
        self.task.shared().checkpoints.as_ref().expect("a participant's topology takes them")
    }

    fn note_commit(&mut self, id: u64) {
        self.has_news |= id > self.committed;
        self.committed = self.committed.max(id);
    }

    fn fail(&self, error: &str) {
        self.task.shared().roll_back_for(self.task.id(), error);
    }

    fn tell_coordinator(&self, kind: Kind) {
        let shared = self.task.shared();
        shared.post.notify(kind, self.task.id(), shared.plan.first_spout(), &[]);
    }

    fn tell(&self, mail: Mail) {
        self.checkpoints().tell(mail);
    }
}

fn work(counters: &Counters) -> u64 {
    counters.emitted + counters.executed
}
