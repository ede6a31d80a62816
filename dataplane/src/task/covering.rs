//! A spout's side of checkpoints, where a failure brings a dead letter or a rollback and no replay.

use std::collections::HashSet;
use std::sync::atomic::Ordering::SeqCst;

use super::replays::{Replays, dead_letter, give_up};
use crate::checkpoint::{Cause, Participant, Standing};
use crate::emit::{Journal, Record};
use crate::post::Blame;
use crate::{DeadLetter, Failure, Result, Spout, SpoutOutput, State, Task};

pub(super) struct Covering {
    pub participant: Participant,
    /// Whether the spout saves a position, or needs none. If not, it has a journal.
    pub rewinds: bool,
    /// Whether a panic has named a tree that had failed already.
    pub has_stray_panic: bool,
    /// Whether somebody waits for the input's end, so that trying for ever makes no sense.
    pub will_end: bool,
    /// The dead letters since the last commit, one of which that tree has become.
    buried: Vec<DeadLetter>,
    /// Equal records that fail in one life have had one try between them.
    struck: HashSet<Vec<u8>>,
    task: Task,
}

impl Covering {
    pub fn new<S: Spout>(out: &mut SpoutOutput<S>) -> Option<Self> {
        Some(Self {
            participant: Participant::new(&mut out.output.outbox)?,
            rewinds: true,
            has_stray_panic: false,
            will_end: false,
            buried: Vec::new(),
            struck: HashSet::new(),
            task: out.task().clone(),
        })
    }

    /// Returns whether its input had ended by the checkpoint.
    pub fn restore<S: Spout>(&mut self, spout: &mut S, out: &mut SpoutOutput<S>) -> Result<bool> {
        let restored = State::restore(&self.task, |state| spout.state(state))?;
        let (checkpoints, counters) =
            (self.participant.checkpoints(), &mut out.output.outbox.counters);
        self.rewinds = restored.keeps_state || S::EPHEMERAL;
        self.will_end = spout.is_finite() || spout.is_one_off();
        counters.cannot_rewind = !self.rewinds;
        checkpoints.will_end.fetch_or(self.will_end, SeqCst);

        if let Some(journal) = &mut out.journal {
            // The life before may have ended without hearing of the commit.
            journal.commit(checkpoints.restored_id()).for_each(|id| spout.ack(id));
            journal.rewind();
        } else if !self.rewinds && self.task.desk().lasting.claim(self.task.shared()) {
            out.journal = Some(Journal::new());
        }
        if !self.rewinds && self.task.index() == 0 && counters.rollbacks == 0 {
            tracing::warn!(
                "`{}` cannot rewind: if its process dies, the records since the last checkpoint are \
                 lost, unless it delivers them again",
                self.task.component()
            );
        }
        Ok(restored.was_finished)
    }

    /// Tells the spout of a commit, and buries the condemned records that it has emitted.
    pub fn tell<S: Spout>(
        &mut self,
        spout: &mut S,
        out: &mut SpoutOutput<S>,
        replays: &mut Replays<S>,
    ) {
        let is_due = self.participant.due_since.is_some();
        self.participant.pass_on_commit(&mut out.output.outbox, is_due, |checkpoint| {
            self.buried.clear();
            if let Some(journal) = &mut out.journal {
                journal.commit(checkpoint).for_each(|id| spout.ack(id));
                self.task.waker().wake();
            }
            spout.committed()
        });
        if out.journal.as_ref().is_some_and(Journal::is_half_full) {
            self.participant.hurry();
        }
        let Some(screen) = &mut out.output.outbox.screen else { return };
        for (root, letter) in std::mem::take(&mut screen.caught) {
            let id = out.ledger.remove(root).and_then(|record| record.id);
            replays.bury(out, id, letter);
        }
    }

    pub fn fail<S: Spout>(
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
            record.tries = checkpoints.suspects.strike(&self.task, &record.bytes);
        }
        if record.tries >= self.task.tuning().max_tries {
            let letter = dead_letter(spout, out, &record, why);
            if can_bury {
                checkpoints.suspects.condemn(&self.task, letter);
            } else if self.will_end {
                let error = give_up(out, &letter, 0);
                shared.fate.fail(error.context(format!("`{}`", self.task.component())));
            }
        }
        checkpoints.doom(Cause::Tuple);
    }

    /// Keeps a record that both errs and panics from the bolts after the rollback.
    pub fn condemn_if_stray(&mut self) {
        if self.has_stray_panic {
            let suspects = &self.participant.checkpoints().suspects;
            self.buried.drain(..).for_each(|letter| suspects.condemn(&self.task, letter));
        }
    }

    pub fn save<S: Spout>(&mut self, spout: &mut S, out: &mut SpoutOutput<S>, standing: Standing) {
        let is_one_off = spout.is_one_off() || !self.rewinds && spout.is_finite();
        self.participant.save(&mut out.output.outbox, standing, is_one_off, |state| {
            out.journal.iter_mut().for_each(|journal| journal.save(state.checkpoint()));
            spout.state(state)
        });
    }
}
