use super::window::Window;
use crate::TaskId;
use crate::batch::BatchWriter;
use crate::post::{Envelope, Kind};

/// The sending end of the channel to one input of one task.
pub(super) struct Lane {
    pub batch: BatchWriter,
    /// The id of the lineage that wrote last; 0 while the batch is empty.
    pub run: u64,
    /// The window's `batch_tuples`, kept at hand.
    pub batch_tuples: usize,
    pub window: Window,
    /// The marker that followed the last tuple.
    pub marker: Option<Kind>,
    /// Whether the outbox has it on the list for the next flush.
    pub listed: bool,
    pub to: TaskId,
    input: u16,
}

impl Lane {
    pub fn new(to: TaskId, input: u16, capacity_bytes: usize) -> Self {
        let window = Window::new(capacity_bytes);
        let (batch, batch_tuples) = (BatchWriter::default(), window.batch_tuples());
        Self { batch, run: 0, batch_tuples, window, marker: None, listed: false, to, input }
    }

    pub fn envelope(&self, kind: Kind, from: TaskId) -> Envelope {
        Envelope { input: self.input, ..Envelope::new(kind, from, self.to) }
    }
}
