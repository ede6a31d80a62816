use super::runs::{RunId, Runs};
use super::window::Window;
use crate::TaskId;
use crate::batch::BatchWriter;
use crate::post::{Envelope, Kind};

/// The sending end of the channel to one input of one task.
pub(super) struct Lane {
    pub batch: BatchWriter,
    /// The run that wrote last; none while the batch is empty.
    pub run: RunId,
    /// Below this length a batch takes a tuple without further ado. It is 0 while the batch is
    /// empty, so that one comparison catches both its first tuple and its last.
    pub plain_tuples: usize,
    pub window: Window,
    /// The marker that followed the last tuple.
    pub marker: Option<Kind>,
    /// Whether the outbox has it on the list for the next flush.
    pub listed: bool,
    /// The batch's length when deliveries were last noted, less the tuples sent since.
    pub noted: usize,
    pub to: TaskId,
    /// Its place in the outbox's `deliveries`.
    pub edge: usize,
    input: u16,
}

impl Lane {
    pub fn new(to: TaskId, input: u16, edge: usize, capacity_bytes: usize) -> Self {
        let (batch, window) = (BatchWriter::default(), Window::new(capacity_bytes));
        Self {
            batch,
            run: RunId::NONE,
            plain_tuples: 0,
            window,
            marker: None,
            listed: false,
            noted: 0,
            to,
            edge,
            input,
        }
    }

    /// Makes the tuple just written a part of the current run.
    #[inline(always)]
    pub fn end_tuple(&mut self, runs: &mut Runs) {
        if self.run == runs.current {
            return self.batch.continue_run();
        }
        self.run = runs.current;
        self.batch.start_run(runs.branch_first());
        if runs.has_further() {
            self.add_further_anchors(runs);
        }
    }

    #[cold]
    fn add_further_anchors(&mut self, runs: &mut Runs) {
        runs.branch_further().for_each(|anchor| self.batch.add_to_run(anchor));
    }

    pub fn envelope(&self, kind: Kind, from: TaskId) -> Envelope {
        Envelope { input: self.input, ..Envelope::new(kind, from, self.to) }
    }
}
