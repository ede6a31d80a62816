//! Collecting the parts of a call.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use squall_dataplane::{Bolt, Context, Input, Output, Result, Tuple};

use super::Call;

const SWEEP_EVERY: Duration = Duration::from_secs(10);

/// What is known of one call while its parts come in. An error fails the call.
pub trait Gather: Default + Send + 'static {
    /// What is collected.
    type Part: Tuple;
    /// What comes of it.
    type Whole: Tuple;

    /// Takes one part. They come in any order.
    fn add(&mut self, part: <Self::Part as Tuple>::Ref<'_>) -> Result;

    /// All parts are in.
    fn finish(self) -> Result<Self::Whole>;
}

/// What a spout tells gatherers of a call.
#[derive(Clone, Copy, Debug, Tuple)]
pub enum Step {
    /// No part is out yet, and the call will be over within so many seconds. A gatherer that is
    /// rebuilt later has not heard this, and so never passes off some parts as all.
    Begin(u64),
    Complete,
    Abandon,
}

/// The calls that a task is gathering, and when each is over at the latest.
#[derive(Default)]
pub struct Gathering<G> {
    open: HashMap<Call, (G, Instant)>,
    swept_at: Option<Instant>,
}

impl<G: Default> Gathering<G> {
    /// `None` for a late part of a call that is over.
    pub fn of(&mut self, call: Call) -> Option<&mut G> {
        self.open.get_mut(&call).map(|open| &mut open.0)
    }

    /// Returns what was gathered, once the call is complete.
    pub fn step(&mut self, call: Call, step: Step, now: Instant) -> Result<Option<G>> {
        // A spout that was lost abandons nothing.
        if self.swept_at.is_none_or(|then| now - then > SWEEP_EVERY) {
            self.open.retain(|_, (_, over_at)| *over_at > now);
            self.swept_at = Some(now);
        }
        match step {
            Step::Begin(seconds) => {
                self.open.insert(call, (G::default(), now + Duration::from_secs(seconds)));
                Ok(None)
            }
            Step::Complete => {
                let open = self
                    .open
                    .remove(&call)
                    .context("it was restarted, and lost the call's parts")?;
                Ok(Some(open.0))
            }
            Step::Abandon => Ok(self.open.remove(&call).and(None)),
        }
    }
}

/// The bolt that [`Function::gather`](super::Function::gather) adds.
#[derive(Default)]
pub struct Gatherer<G>(Gathering<G>);

impl<G: Gather> Gatherer<G> {
    pub(super) fn step(
        &mut self,
        notice: Input<(Call, Step)>,
        out: &mut Output<(Call, G::Whole)>,
    ) -> Result {
        let (call, step) = notice.owned();
        if let Some(gathered) = self.0.step(call, step, out.now())? {
            out.emit((call, gathered.finish()?));
        }
        Ok(())
    }
}

impl<G: Gather> Bolt for Gatherer<G> {
    type In = (Call, G::Part);
    type Out = (Call, G::Whole);

    fn execute(&mut self, input: Input<Self::In>, _: &mut Output<Self::Out>) -> Result {
        let (call, part) = *input;
        self.0.of(call).map_or(Ok(()), |gathered| gathered.add(part))
    }
}
