//! A look at a few live tuples. Senders copy them out of whole batches, so `emit` knows nothing of it.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use anyhow::Context;

use super::Shared;
use crate::batch::Batch;
use crate::post::Envelope;
use crate::{Plan, Result, TaskId, lock};

const LONGEST_TEXT: usize = 2000;

/// Catches the next tuples of one stream, until it has enough or is dropped.
pub struct Peek {
    plan: Arc<Plan>,
    tap: Arc<Tap>,
}

/// Listens in on what goes to one input of one bolt.
struct Tap {
    receivers: Range<TaskId>,
    input: u16,
    wanted: usize,
    /// Tuples as they were written, each after its sender.
    caught: Mutex<Vec<(TaskId, Vec<u8>)>>,
}

impl Peek {
    pub(super) fn open(
        shared: &Shared,
        component: &str,
        stream: &str,
        count: usize,
    ) -> Result<Self> {
        let senders = shared.plan.tasks_of(component)?;
        let readers = shared.plan.readers_of(senders.start);
        let (bolt, input, subscription) = readers
            .filter(|(.., it)| it.side.unwrap_or("default") == stream)
            // These two may send something other than each tuple once.
            .min_by_key(|(.., it)| matches!(it.grouping.name(), "combine" | "custom"))
            .with_context(|| format!("no bolt reads a stream `{stream}` of `{component}`"))?;
        let receivers = match subscription.grouping.name() {
            "all" => bolt.tasks.start..bolt.tasks.start + 1,
            _ => bolt.tasks.clone(),
        };
        let tap = Arc::new(Tap { receivers, input, wanted: count, caught: Mutex::default() });
        for sender in senders.filter(|&task| shared.is_local(task)) {
            shared.desk(sender).taps.add(&tap);
        }
        Ok(Self { plan: shared.plan.clone(), tap })
    }

    /// Whether it has caught as many as were asked for.
    pub fn is_full(&self) -> bool {
        lock(&self.tap.caught).len() >= self.tap.wanted
    }

    /// The tuples so far, as `Debug` prints them and each after its sender. Long ones are cut.
    pub fn finish(self) -> Result<Vec<(TaskId, String)>> {
        let inputs = &self.plan.component_of(self.tap.receivers.start).component.inputs;
        let grouping = &inputs[usize::from(self.tap.input)].grouping;
        let caught = std::mem::take(&mut *lock(&self.tap.caught));
        let show = |(sender, bytes): (TaskId, Vec<u8>)| {
            let text = grouping.debug(&bytes)?;
            let more = if text.chars().nth(LONGEST_TEXT).is_some() { "…" } else { "" };
            Ok((sender, format!("{text:.LONGEST_TEXT$}{more}")))
        };
        caught.into_iter().map(show).collect()
    }
}

/// Those on one task's output.
#[derive(Default)]
pub(crate) struct Taps {
    are_any: AtomicBool,
    open: Mutex<Vec<Weak<Tap>>>,
}

impl Taps {
    fn add(&self, tap: &Arc<Tap>) {
        let mut open = lock(&self.open);
        // A task that sends nothing never clears them away itself.
        open.retain(|tap| tap.strong_count() > 0);
        open.push(Arc::downgrade(tap));
        self.are_any.store(true, Relaxed);
    }

    /// Shows them a batch that has just been sealed.
    #[inline]
    pub fn offer(&self, envelope: Envelope, batch: &[u8]) {
        if self.are_any.load(Relaxed) {
            self.copy_from(envelope, batch);
        }
    }

    #[cold]
    fn copy_from(&self, envelope: Envelope, batch: &[u8]) {
        let mut open = lock(&self.open);
        open.retain(|tap| {
            let Some(tap) = tap.upgrade() else { return false };
            let mut caught = lock(&tap.caught);
            if tap.receivers.contains(&envelope.to) && tap.input == envelope.input {
                let tuples = Batch::parse(batch).into_iter().flat_map(|it| it.tuples_from(0));
                let tuples = tuples.take(tap.wanted - caught.len());
                caught.extend(tuples.map(|(bytes, _)| (envelope.from, bytes.to_vec())));
            }
            caught.len() < tap.wanted
        });
        self.are_any.store(!open.is_empty(), Relaxed);
    }
}
