//! What becomes of a failed record: another try after a back-off, and at last a dead letter.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{bail, ensure};

use crate::emit::{Record, Rejected};
use crate::{Backoff, DeadLetter, Failure, Result, Spout, SpoutOutput, Task, tuple};

/// With this much waiting the spout is asked for no more, so memory levels off when all fails.
const MOST_RECORDS: usize = 100_000;
const MOST_BYTES: usize = 64 << 20;
const TEXT_CHARS: usize = 1000;

pub(super) struct Replays<S: Spout> {
    /// By when they are due, and then by when they came.
    waiting: BTreeMap<(Instant, u64), Record<S::Id>>,
    added: u64,
    bytes: usize,
    /// How many of the waiting have used up their tries, and the last record to do so.
    hopeless: usize,
    last_hopeless: Option<DeadLetter>,
    max_tries: u32,
    backoff: Backoff,
}

impl<S: Spout> Replays<S> {
    pub fn new(task: &Task) -> Self {
        Self {
            waiting: BTreeMap::new(),
            added: 0,
            bytes: 0,
            hopeless: 0,
            last_hopeless: None,
            max_tries: task.tuning().max_tries,
            backoff: task.tuning().backoff,
        }
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    pub fn is_full(&self) -> bool {
        self.len() >= MOST_RECORDS || self.bytes >= MOST_BYTES
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.waiting.first_key_value().map(|((due, _), _)| *due)
    }

    pub fn take_due(&mut self, now: Instant) -> Option<Record<S::Id>> {
        let record = self.waiting.first_entry().filter(|first| first.key().0 <= now)?.remove();
        self.bytes -= record.bytes.len();
        self.hopeless -= usize::from(record.tries >= self.max_tries);
        Some(record)
    }

    pub fn retry(
        &mut self,
        spout: &S,
        out: &mut SpoutOutput<S>,
        mut record: Record<S::Id>,
        why: &Failure,
    ) {
        record.tries = record.tries.saturating_add(1);
        if record.tries >= self.max_tries {
            let letter = dead_letter(spout, out, &record, why);
            if out.dead_letters().is_some_and(|side| record.side != Some(side)) {
                return self.bury(out, record.id, letter);
            }
            self.last_hopeless = Some(letter);
        }
        self.add(out.now() + self.backoff.after(record.tries), record);
    }

    pub fn reject(
        &mut self,
        spout: &S,
        out: &mut SpoutOutput<S>,
        rejected: Rejected<S::Id>,
    ) -> Result {
        let Rejected { id, bytes, error } = rejected;
        let text = format!("\"{}\"", bytes[..bytes.len().min(TEXT_CHARS / 4)].escape_ascii());
        let letter =
            DeadLetter { origin: origin(spout, out, Some(&id)), text, bytes, error, tries: 0 };
        ensure!(out.dead_letters().is_some(), "{letter}");
        self.bury(out, Some(id), letter);
        Ok(())
    }

    /// An error, naming a record, if all that are left have used up their tries.
    pub fn check_hope(&self, out: &SpoutOutput<S>) -> Result {
        let left = self.len() + out.ledger.pending();
        if let Some(letter) = &self.last_hopeless
            && left > 0
            && left == self.hopeless + out.ledger.hopeless
        {
            let others =
                if left > 1 { format!(" (as did {} more)", left - 1) } else { String::new() };
            bail!(
                "{letter}{others}\nTo go on without such records, wire the spout's dead letters."
            );
        }
        Ok(())
    }

    /// A new spout must not hear of the old one's records.
    pub fn disown(&mut self) {
        self.waiting.values_mut().for_each(|record| record.id = None);
    }

    /// A dead letter is tracked in its record's place, so the spout's ack waits until it is safe.
    pub fn bury(&mut self, out: &mut SpoutOutput<S>, id: Option<S::Id>, letter: DeadLetter) {
        let mut record = Record::blank(out.now());
        (record.id, record.side, record.bytes) = (id, out.dead_letters(), tuple::encode(letter));
        out.output.outbox.counters.dead_letters += 1;
        self.add(out.now(), record);
    }

    pub fn add(&mut self, due: Instant, record: Record<S::Id>) {
        self.added += 1;
        self.bytes += record.bytes.len();
        self.hopeless += usize::from(record.tries >= self.max_tries);
        self.waiting.insert((due, self.added), record);
    }
}

pub(super) fn dead_letter<S: Spout>(
    spout: &S,
    out: &mut SpoutOutput<S>,
    record: &Record<S::Id>,
    why: &Failure,
) -> DeadLetter {
    DeadLetter {
        origin: origin(spout, out, record.id.as_ref()),
        text: out.debug(record).chars().take(TEXT_CHARS).collect(),
        bytes: record.bytes.clone(),
        error: why.to_string(),
        tries: record.tries,
    }
}

fn origin<S: Spout>(spout: &S, out: &SpoutOutput<S>, id: Option<&S::Id>) -> String {
    id.and_then(|id| spout.origin(id)).unwrap_or_else(|| out.task().component().into())
}
