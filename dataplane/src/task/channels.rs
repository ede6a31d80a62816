use crate::Task;
use crate::post::{Envelope, Kind};

/// The last thing that came on each of a bolt's channels, which is how markers are aligned.
pub(super) struct Channels {
    /// For each input, its first sender and the position of that sender's channel.
    inputs: Vec<(usize, usize)>,
    last: Vec<Kind>,
    flowing: usize,
    ended: usize,
}

impl Channels {
    pub fn new(task: &Task) -> Self {
        let (mut inputs, mut count) = (Vec::new(), 0);
        for input in &task.planned().component.inputs {
            let senders = task.shared().plan.senders(input);
            inputs.push((senders.start.into(), count));
            count += senders.len();
        }
        Self { inputs, last: vec![Kind::Tuples; count], flowing: count, ended: 0 }
    }

    pub fn count(&self) -> usize {
        self.last.len()
    }

    pub fn position(&self, envelope: Envelope) -> usize {
        let (first_sender, position) = self.inputs[usize::from(envelope.input)];
        position + usize::from(envelope.from) - first_sender
    }

    /// Returns whether this was the last flowing channel to run dry.
    pub fn note(&mut self, envelope: Envelope) -> bool {
        if matches!(envelope.kind, Kind::Barrier | Kind::Watermark | Kind::Notice) {
            return false;
        }
        let position = self.position(envelope);
        let last = &mut self.last[position];
        let (before, now) = (std::mem::replace(last, envelope.kind), envelope.kind);
        self.flowing =
            self.flowing + usize::from(now == Kind::Tuples) - usize::from(before == Kind::Tuples);
        self.ended = self.ended + usize::from(now == Kind::End) - usize::from(before == Kind::End);
        before == Kind::Tuples && self.are_dry()
    }

    pub fn are_dry(&self) -> bool {
        self.flowing == 0
    }

    pub fn have_ended(&self) -> bool {
        self.ended == self.last.len()
    }
}
