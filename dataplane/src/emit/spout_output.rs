use std::fmt::Display;
use std::mem;
use std::time::Instant;

use super::ledger::{Ledger, Record};
use super::output::misread;
use super::{AnyRoutes, Emission, Journal, Outbox, Output, Routes};
use crate::batch::UNTRACKED;
use crate::post::Partition;
use crate::task::Watermarks;
use crate::topology::DEAD_LETTERS;
use crate::{Emit, Side, Spout, Supply, Task, TaskId, Tuple, anyhow};

/// Input that a spout could not make a tuple of.
pub(crate) struct Rejected<Id> {
    pub id: Id,
    pub bytes: Vec<u8>,
    pub error: String,
}

/// Where a spout emits.
pub struct SpoutOutput<S: Spout> {
    pub(crate) output: Output<S::Out>,
    pub(crate) ledger: Ledger<S::Id>,
    /// For a spout that cannot rewind, in a topology that takes checkpoints.
    pub(crate) journal: Option<Journal<S::Id>>,
    pub(crate) rejected: Vec<Rejected<S::Id>>,
    pub(crate) watermarks: Option<Watermarks>,
    acking: bool,
}

impl<S: Spout> SpoutOutput<S> {
    pub(crate) fn new(task: &Task) -> Self {
        let (output, ledger) = (Output::new(task), Ledger::new(task));
        let watermarks = Watermarks::new(task, &output.outbox);
        Self {
            output,
            ledger,
            watermarks,
            journal: None,
            rejected: Vec::new(),
            acking: task.tuning().acking,
        }
    }

    /// Emits a record on the main stream and tracks it, until `Spout::ack` is called with `id`.
    #[inline]
    pub fn emit(&mut self, id: S::Id, value: impl Emit<S::Out>) {
        let Output { outbox, main, .. } = &mut self.output;
        if self.journal.is_some() {
            self.emission().emit_journaled(Some(id), value);
        } else if self.acking {
            track(&mut self.ledger, outbox, main, (None, None), |it| it.id = Some(id), value);
        } else {
            main.send(outbox, &value, None);
            self.ledger.completed.push(id);
        }
    }

    /// Emits a tuple that nobody waits for. It is not replayed, and the spout hears no more of it.
    pub fn emit_untracked(&mut self, value: impl Emit<S::Out>) {
        self.emission().emit_untracked(value);
    }

    /// Emits on a further stream: `out.side(ERRORS).emit(id, ...)`.
    pub fn side<U: Tuple>(&mut self, side: Side<U>) -> SpoutEmission<'_, S, U> {
        let index = self.untracked().side_index(side.name).map(|index| index as u16);
        let emission = self.output.side(side);
        if index.is_some() && emission.routes.is_none() {
            // The record could be neither delivered nor replayed.
            emission.outbox.task.abort(anyhow!(misread(side)));
        }
        let (ledger, journal) = (&mut self.ledger, self.journal.as_mut());
        SpoutEmission { emission, side: index, ledger, journal, acking: self.acking }
    }

    /// The main stream, as [`side`](Self::side) gives a further one.
    #[inline]
    pub fn emission(&mut self) -> SpoutEmission<'_, S, S::Out> {
        self.untracked();
        let emission = self.output.emission();
        let (ledger, journal) = (&mut self.ledger, self.journal.as_mut());
        SpoutEmission { emission, side: None, ledger, journal, acking: self.acking }
    }

    /// See [`Emission::to_task`].
    pub fn to_task(&mut self, task: TaskId) -> SpoutEmission<'_, S, S::Out> {
        self.emission().to_task(task)
    }

    /// Reports input that cannot become a tuple. It goes to the dead letters if they are wired.
    ///
    /// Otherwise it stops a finite spout's run. An endless spout goes on and never hears its `ack`,
    /// so that no saved position passes it. One that saves none answers [`Retry::No`](crate::Retry)
    /// to [`Failure::Unreadable`](crate::Failure), since only so many records may be left behind.
    pub fn reject(&mut self, id: S::Id, input: &[u8], error: impl Display) {
        self.rejected.push(Rejected { id, bytes: input.into(), error: format!("{error:#}") });
    }

    /// Says what is left to read of a partition: a part of the input whose event times are in an order
    /// of their own, such as a file. Watermarks then wait for the slowest one.
    ///
    /// Report all as [`Behind`](Supply::Behind) before emitting from any. The numbers are your own.
    pub fn report_partition(&mut self, number: u32, supply: Supply) {
        let (spout, outbox) = (self.task().id(), &mut self.output.outbox);
        let partition = Partition { spout, number };
        self.watermarks.iter_mut().for_each(|it| it.report(partition, supply, outbox));
    }

    /// Says which [partition](Self::report_partition) the records come from that this call of `next`
    /// goes on to emit.
    #[inline]
    pub fn read_from(&mut self, number: u32) {
        if self.watermarks.is_some() {
            self.turn_to(Partition { spout: self.task().id(), number });
        }
    }

    pub(crate) fn leave_partition(&mut self) {
        self.turn_to(Partition::NONE);
    }

    fn turn_to(&mut self, partition: Partition) {
        let outbox = &mut self.output.outbox;
        if let Some(watermarks) = self.watermarks.as_mut().filter(|_| outbox.partition != partition)
        {
            watermarks.turn_to(partition, Some(0), outbox);
        }
    }

    /// See [`Output::has_room`]. `next` is only called while there is room.
    pub fn has_room(&self) -> bool {
        self.output.has_room()
    }

    /// See [`Output::receivers_of`].
    pub fn receivers_of(&mut self, receivers: &mut Vec<TaskId>, emit: impl FnOnce(&mut Self)) {
        self.output.outbox.note_deliveries();
        emit(self);
        self.output.outbox.list_deliveries(receivers);
    }

    /// Whether the spout has never been made anew.
    pub fn is_first_life(&self) -> bool {
        self.output.outbox.counters.restarts == 0
    }

    /// See [`Output::restart`].
    pub fn restart(&mut self, error: impl Display) {
        self.output.restart(error);
    }

    /// The task that this output belongs to.
    pub fn task(&self) -> &Task {
        self.output.task()
    }

    /// See [`Task::now`].
    #[inline]
    pub fn now(&self) -> Instant {
        self.output.now()
    }

    /// Leaves the tree of the last record.
    #[inline]
    fn untracked(&mut self) -> &mut Output<S::Out> {
        if self.output.outbox.runs.first().root != UNTRACKED {
            self.output.outbox.runs.begin(UNTRACKED);
        }
        &mut self.output
    }

    /// The index of the dead letters among the side streams, if they are wired.
    pub(crate) fn dead_letters(&self) -> Option<u16> {
        self.output.side_index(DEAD_LETTERS.name).map(|index| index as u16)
    }

    /// Sends a kept record as a new tree.
    pub(crate) fn replay(&mut self, record: Record<S::Id>) {
        // A record that failed for its size must still fit into its dead letter.
        let is_dead = record.side.is_some() && record.side == self.dead_letters();
        let limit = if is_dead { usize::MAX } else { self.output.outbox.max_tuple_bytes };
        let (routes, outbox) = routes(&mut self.output, record.side);
        let limit = mem::replace(&mut outbox.max_tuple_bytes, limit);

        let (root, record) = self.ledger.replant(record);
        if !outbox.screen.as_mut().is_some_and(|screen| screen.catches(root, &record.bytes)) {
            outbox.runs.begin(root);
            // SAFETY: a record's bytes were written for the stream that it names.
            unsafe { routes.send_bytes(outbox, &record.bytes, record.task) };
            self.ledger.xor(root, outbox.runs.first().edges);
        }
        outbox.max_tuple_bytes = limit;
        self.untracked();
    }

    /// After a rollback, sends the journal's next record again. Returns whether there was one.
    pub(crate) fn resend(&mut self, now: Instant) -> bool {
        match self.journal.as_mut().and_then(|journal| journal.take_unsent(now)) {
            None => return false,
            Some((record, true)) => self.replay(record),
            Some((record, false)) => {
                let (routes, outbox) = routes(self.untracked(), record.side);
                // SAFETY: a record's bytes were written for the stream that it names.
                unsafe { routes.send_bytes(outbox, &record.bytes, record.task) };
            }
        }
        true
    }

    pub(crate) fn id_of<'a>(&'a self, record: &'a Record<S::Id>) -> Option<&'a S::Id> {
        record.id.as_ref().or_else(|| self.journal.as_ref()?.id(record.entry))
    }

    /// After a panic: whether it came while a tracked record was being sent.
    pub(crate) fn was_sending(&mut self) -> bool {
        self.ledger.is_bare(self.output.outbox.runs.first().root)
    }

    pub(crate) fn debug(&mut self, record: &Record<S::Id>) -> String {
        // SAFETY: a record's bytes were written for the stream that it names.
        unsafe { routes(&mut self.output, record.side).0.debug(&record.bytes) }
    }
}

fn routes<T: Tuple>(
    output: &mut Output<T>,
    side: Option<u16>,
) -> (&mut dyn AnyRoutes, &mut Outbox) {
    match side {
        Some(index) => (output.sides[usize::from(index)].1.as_mut(), &mut output.outbox),
        None => (&mut output.main, &mut output.outbox),
    }
}

/// Keeps a record and sends it. Only this thread changes the table, so no ack can come between
/// planting the tree and adding its edges.
#[inline]
fn track<Id, T: Tuple>(
    ledger: &mut Ledger<Id>,
    outbox: &mut Outbox,
    routes: &mut Routes<T>,
    (side, task): (Option<u16>, Option<TaskId>),
    identify: impl FnOnce(&mut Record<Id>),
    value: impl Emit<T>,
) {
    let (root, record) = ledger.plant(|bytes| value.write_to(bytes, &mut outbox.arena));
    (record.side, record.task) = (side, task);
    identify(record);
    if outbox.screen.as_mut().is_some_and(|screen| screen.catches(root, &record.bytes)) {
        return;
    }
    outbox.runs.begin(root);
    routes.send(outbox, &value, task);
    ledger.xor(root, outbox.runs.first().edges);
}

/// A spout's emit with options, which can be combined.
#[must_use = "nothing is sent until `emit`"]
pub struct SpoutEmission<'a, S: Spout, T: Tuple> {
    emission: Emission<'a, T>,
    side: Option<u16>,
    ledger: &'a mut Ledger<S::Id>,
    journal: Option<&'a mut Journal<S::Id>>,
    acking: bool,
}

impl<S: Spout, T: Tuple> SpoutEmission<'_, S, T> {
    /// See [`Emission::to_task`].
    pub fn to_task(self, task: TaskId) -> Self {
        Self { emission: self.emission.to_task(task), ..self }
    }

    /// See [`SpoutOutput::emit`].
    pub fn emit(mut self, id: S::Id, value: impl Emit<T>) {
        let Emission { routes, outbox, task, .. } = &mut self.emission;
        match routes {
            Some(_) if self.journal.is_some() => self.emit_journaled(Some(id), value),
            Some(routes) if self.acking => {
                track(
                    self.ledger,
                    outbox,
                    routes,
                    (self.side, *task),
                    |it| it.id = Some(id),
                    value,
                );
            }
            // It is read as another type, and an ack would have the source forget it.
            None if self.side.is_some() => {}
            _ => {
                self.emission.emit(value);
                self.ledger.completed.push(id);
            }
        }
    }

    /// Counts and reports an error in place of a tuple that could not be made.
    pub fn fail(self, error: impl Display) {
        self.emission.fail(error);
    }

    /// See [`SpoutOutput::emit_untracked`].
    #[inline]
    pub fn emit_untracked(mut self, value: impl Emit<T>) {
        match self.journal {
            Some(_) => self.emit_journaled(None, value),
            None => self.emission.emit(value),
        }
    }

    #[inline(never)]
    fn emit_journaled(mut self, id: Option<S::Id>, value: impl Emit<T>) {
        let Emission { routes, outbox, task, .. } = &mut self.emission;
        let Some((routes, journal)) = routes.as_mut().zip(self.journal) else { return };
        let (address, is_tracked) = ((self.side, *task), self.acking && id.is_some());
        outbox.counters.acked += u64::from(!self.acking && id.is_some());
        let write = |bytes: &mut _| value.write_to(bytes, &mut outbox.arena);
        let entry = journal.add(id, address, is_tracked, write);
        if is_tracked {
            track(self.ledger, outbox, routes, address, |record| record.entry = entry, value);
        } else {
            routes.send(outbox, &value, *task);
        }
    }
}
