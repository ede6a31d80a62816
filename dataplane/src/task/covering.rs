//! A spout's side of checkpoints, where a failure brings a dead letter or a rollback and no replay.

use std::collections::HashSet;
use std::sync::atomic::Ordering::SeqCst;

use super::replays::{Replays, dead_letter, give_up};
use crate::checkpoint::{Cause, Participant, Standing};
use crate::emit::Record;
use crate::post::Blame;
use crate::{DeadLetter, Failure, Result, Spout, SpoutOutput, State, Task};

pub(super) struct Covering<S: Spout> {
    pub participant: Participant,
    /// Whether the spout saves a position, or needs none. If not, its acks wait for the commit.
    pub rewinds: bool,
    /// Whether a panic has named a tree that had failed already.
    pub has_stray_panic: bool,
    /// The dead letters since the last commit, one of which that tree has become.
    buried: Vec<DeadLetter>,
    uncovered: Vec<S::Id>,
    in_snapshot: Vec<S::Id>,
    /// Equal records that fail in one life have had one try between them.
    struck: HashSet<Vec<u8>>,
    task: Task,
}

impl<S: Spout> Covering<S> {
    pub fn new(out: &mut SpoutOutput<S>) -> Option<Self> {
        let (participant, task) = (Participant::new(&out.output.outbox)?, out.task().clone());
        out.output.outbox.screen = participant.checkpoints().suspects.screen(task.id());
        Some(Self {
            participant,
            rewinds: true,
            has_stray_panic: false,
            buried: Vec::new(),
            uncovered: Vec::new(),
            in_snapshot: Vec::new(),
            struck: HashSet::new(),
            task,
        })
    }

    /// Returns whether its input had ended by the checkpoint.
    pub fn restore(&mut self, spout: &mut S, out: &mut SpoutOutput<S>) -> Result<bool> {
        let restored = State::restore(&self.task, |state| spout.state(state))?;
        let counters = &mut out.output.outbox.counters;
        self.rewinds = restored.keeps_state || S::EPHEMERAL;
        counters.cannot_rewind = !self.rewinds;
        self.participant.checkpoints().is_finite.fetch_or(spout.is_finite(), SeqCst);
        if !self.rewinds && self.task.index() == 0 && counters.rollbacks == 0 {
            tracing::warn!(
                "`{}` cannot rewind: its records are acked once a checkpoint covers them, and after \
                 a failure those that it does not deliver again are missing from the state",
                self.task.component()
            );
        }
        Ok(restored.was_finished)
    }

    /// Tells the spout of a commit, and holds back the acks that have to wait for the next.
    pub fn tell(&mut self, spout: &mut S, out: &mut SpoutOutput<S>, replays: &mut Replays<S>) {
        if !self.rewinds {
            self.uncovered.append(&mut out.ledger.completed);
        }
        let mut has_committed = false;
        self.participant.pass_on_commit(self.participant.due_since.is_some(), || {
            has_committed = true;
            self.buried.clear();
            self.in_snapshot.drain(..).for_each(|id| spout.ack(id));
            spout.committed()
        });
        let Some(screen) = &mut out.output.outbox.screen else { return };
        if has_committed {
            self.participant.checkpoints().suspects.pardon(self.task.id(), screen);
        }
        for (root, letter) in std::mem::take(&mut screen.caught) {
            let id = out.ledger.remove(root).and_then(|record| record.id);
            replays.bury(out, id, letter);
        }
    }

    pub fn fail(
        &mut self,
        (spout, out, replays): (&S, &mut SpoutOutput<S>, &mut Replays<S>),
        mut record: Record<S::Id>,
        why: &Failure,
        blame: Blame,
    ) {
        let (checkpoints, shared) = (self.participant.checkpoints(), self.task.shared());
        let can_bury = out.dead_letters().is_some_and(|side| record.side != Some(side));
        if blame == Blame::Record && can_bury && *why != Failure::Timeout {
            record.tries = 1;
            let letter = dead_letter(spout, out, &record, why);
            self.buried.push(letter.clone());
            return replays.bury(out, record.id, letter);
        }
        if blame != Blame::Shared && self.struck.insert(record.bytes.clone()) {
            record.tries = checkpoints.suspects.strike(self.task.id(), &record.bytes);
        }
        if record.tries >= self.task.tuning().max_tries {
            let letter = dead_letter(spout, out, &record, why);
            if can_bury {
                checkpoints.suspects.condemn(self.task.id(), letter);
            } else if spout.is_finite() {
                let error = give_up(out, &letter, 0);
                shared.fate.fail(error.context(format!("`{}`", self.task.component())));
            }
        }
        checkpoints.doom(Cause::Record);
    }

    /// Keeps a record that both errs and panics from the bolts after the rollback.
    pub fn condemn_if_stray(&mut self) {
        if self.has_stray_panic {
            let suspects = &self.participant.checkpoints().suspects;
            self.buried.drain(..).for_each(|letter| suspects.condemn(self.task.id(), letter));
        }
    }

    pub fn save(&mut self, spout: &mut S, out: &mut SpoutOutput<S>, standing: Standing) {
        self.in_snapshot.append(&mut self.uncovered);
        let is_one_off = spout.is_one_off() || !self.rewinds && spout.is_finite();
        self.participant.save(&mut out.output.outbox, standing, is_one_off, |it| spout.state(it));
    }
}
