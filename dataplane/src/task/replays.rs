//! What becomes of a failed record: another try after a back-off, and at last a dead letter.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{anyhow, bail, ensure};

use crate::emit::{Record, Rejected};
use crate::{
    Backoff, DeadLetter, Error, Failure, Result, Retry, Spout, SpoutOutput, Task, Tuple, tuple,
};

/// With this much waiting the spout is asked for no more, so memory levels off when all fails.
const MOST_RECORDS: usize = 100_000;
const MOST_BYTES: usize = 64 << 20;
const ADVICE: &str = "To go on without such records, wire the spout's dead letters.";

/// The first input that could not be read and is left in its source, and how many are.
pub(super) type LeftBehind = Option<(DeadLetter, usize)>;

pub(super) struct Replays<S: Spout> {
    /// By when they are due, and then by when they came.
    waiting: BTreeMap<(Instant, u64), Record<S::Id>>,
    added: u64,
    bytes: usize,
    /// How many of the waiting have used up their tries, and the last record to do so.
    hopeless: usize,
    last_hopeless: Option<DeadLetter>,
    pub left_behind: LeftBehind,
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
            left_behind: None,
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
        spout: &mut S,
        out: &mut SpoutOutput<S>,
        rejected: Rejected<S::Id>,
        may_go_on: bool,
    ) -> Result {
        let Rejected { id, bytes, error } = rejected;
        let parts = bytes[..bytes.len().min(DeadLetter::TEXT_CHARS / 6)].utf8_chunks();
        let parts =
            parts.map(|it| format!("{}{}", it.valid().escape_debug(), it.invalid().escape_ascii()));
        let text = format!("\"{}\"", String::from_iter(parts));
        let letter =
            DeadLetter { origin: origin(spout, out, Some(&id)), text, bytes, error, tries: 0 };
        if let side @ Some(_) = out.dead_letters() {
            let mut id = Some(id);
            if let Some(journal) = &mut out.journal {
                let encoded = tuple::encode::<DeadLetter>(&letter);
                journal.add(id.take(), (side, None), true, |bytes| bytes.extend(encoded));
            }
            self.bury(out, id, letter);
            return Ok(());
        }
        ensure!(may_go_on, "{letter}");
        out.task().desk().count_error();
        if spout.fail(&id, &Failure::Unreadable) == Retry::No {
            out.task().report_error(letter);
            return Ok(());
        }
        out.task().report_error(format_args!(
            "{letter}\nIt is not acked, so no saved position will pass it. {ADVICE}"
        ));
        // Each takes memory in the spout, and so many mean that the format is wrong.
        let (_, count) = self.left_behind.get_or_insert((letter, 0));
        *count += 1;
        if *count < MOST_RECORDS { Ok(()) } else { self.check_all_read() }
    }

    /// An error, naming a record, if any could not be read.
    pub fn check_all_read(&self) -> Result {
        match &self.left_behind {
            None => Ok(()),
            Some((letter, 1)) => bail!("{letter}"),
            Some((letter, count)) => bail!("{letter} ({} more cannot be read)", count - 1),
        }
    }

    /// An error, naming a record, if all that are left have used up their tries.
    pub fn check_hope(&self, out: &SpoutOutput<S>) -> Result {
        let left = self.len() + out.ledger.pending();
        if let Some(letter) = &self.last_hopeless
            && left > 0
            && left == self.hopeless + out.ledger.hopeless
        {
            return Err(give_up(out, letter, left - 1));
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
    let (error, tries) = (why.to_string(), record.tries);
    if record.side.is_some()
        && record.side == out.dead_letters()
        && let Ok(letter) = tuple::decode::<DeadLetter>(&record.bytes)
    {
        let letter = DeadLetter::owned(letter);
        let error = format!("{error} (it is a dead letter because of {})", letter.error);
        return DeadLetter { error, tries, ..letter };
    }
    let origin = origin(spout, out, out.id_of(record));
    DeadLetter::new(origin, &out.debug(record), record.bytes.clone(), error, tries)
}

/// The error of a run that is left with a record that will never pass, and so many others.
pub(super) fn give_up<S: Spout>(out: &SpoutOutput<S>, letter: &DeadLetter, others: usize) -> Error {
    let others = if others > 0 { format!(" (as did {others} more)") } else { String::new() };
    let advice =
        out.dead_letters().map_or(ADVICE, |_| "What reads dead letters must take them all.");
    anyhow!("{letter}{others}\n{advice}")
}

fn origin<S: Spout>(spout: &S, out: &SpoutOutput<S>, id: Option<&S::Id>) -> String {
    id.and_then(|id| spout.origin(id)).unwrap_or_else(|| out.task().component().into())
}
