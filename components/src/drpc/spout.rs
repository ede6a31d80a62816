//! The spout of a function, which leads each call from its arrival to its one answer.
//!
//! A call is a series of trees, each emitted when the one before is complete. So the acker tells
//! when all of a call's parts are done, and no bolt has to count them.
//!
//! ```text
//! Begin, to every round's gatherers -> the arguments -> Complete, to round 1 -> to round 2 ...
//! ```

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use squall_dataplane::call::{Status, Terms};
use squall_dataplane::{
    Context, Failure, Next, Result, Retry, Spout, SpoutEmission, SpoutOutput, Task, Tuple, ensure,
};

use super::door::{Caller, Door};
use super::{Call, MOST_ROUNDS, NUMBER_BITS, Step, round_stream};

/// The tuples that calls travel as.
pub trait Form: Sized + Send + 'static {
    type Out: Tuple;
    type Notice: Tuple;

    fn call(
        &mut self,
        call: Call,
        text: String,
        to: SpoutEmission<CallSpout<Self>, Self::Out>,
    ) -> Result;
    fn notice(call: Call, step: Step) -> Self::Notice;
}

pub struct CallSpout<F> {
    form: F,
    door: Option<Door>,
    timeout: Duration,
    rounds: usize,
    /// In the order of their arrival, and so of their deadlines.
    open: BTreeMap<Call, Open>,
    /// The calls from this one on wait for room.
    first_waiting: Call,
    next_call: Call,
    /// Calls whose trees are complete, and calls that have ended before all rounds had them.
    ready: VecDeque<Call>,
    abandoned: Vec<(Call, usize)>,
    is_active: bool,
}

struct Open {
    caller: Caller,
    deadline: Instant,
    /// Until they are emitted.
    arguments: Option<Vec<u8>>,
    trees: usize,
    rounds_told: usize,
}

impl<F: Form> CallSpout<F> {
    pub fn new(form: F) -> Self {
        Self {
            form,
            door: None,
            timeout: Duration::ZERO,
            rounds: 0,
            open: BTreeMap::new(),
            first_waiting: 0,
            next_call: 0,
            ready: VecDeque::new(),
            abandoned: Vec::new(),
            is_active: false,
        }
    }

    fn answer(&mut self, call: Call, status: Status, body: &[u8]) {
        if let (Some(open), Some(door)) = (self.open.remove(&call), &mut self.door) {
            door.answer(open.caller, status, body);
            if call < self.first_waiting && open.rounds_told < self.rounds {
                self.abandoned.push((call, open.rounds_told));
            }
        }
    }

    fn receive(&mut self, now: Instant) {
        let deadline = now + self.timeout;
        let Some(door) = &mut self.door else { return };
        door.read(|caller, arguments| {
            let arguments = Some(arguments.into());
            self.open.insert(
                self.next_call,
                Open { caller, deadline, arguments, trees: 0, rounds_told: 0 },
            );
            self.next_call += 1;
        });
    }

    /// Only calls whose tuples are under way may go on, so that a drain waits for no others.
    fn turn_away(&mut self) {
        let idle = self.open.iter().filter(|(_, open)| open.trees == 0).map(|(call, _)| *call);
        for call in idle.collect::<Vec<_>>() {
            self.answer(call, Status::Unavailable, b"the topology is not active");
        }
    }

    fn waiting(&self) -> Option<Call> {
        self.open.range(self.first_waiting..).next().map(|(call, _)| *call)
    }

    /// Emits the call's next tree, if it has one.
    fn advance(&mut self, call: Call, out: &mut SpoutOutput<Self>) -> Result {
        let Some(open) = self.open.get_mut(&call) else { return Ok(()) };
        if let Some(arguments) = open.arguments.take() {
            let text = String::from_utf8(arguments).context("the arguments are not UTF-8")?;
            self.form.call(call, text, out.emission())?;
        } else if open.rounds_told < self.rounds {
            open.rounds_told += 1;
            out.side(round_stream::<F::Notice>(open.rounds_told))
                .emit(call, F::notice(call, Step::Complete));
        } else {
            return Ok(());
        }
        open.trees = 1;
        Ok(())
    }

    fn advance_or_fail(&mut self, call: Call, out: &mut SpoutOutput<Self>) {
        if let Err(error) = self.advance(call, out) {
            self.answer(call, Status::Failed, format!("{error:#}").as_bytes());
        }
    }

    fn time_out(&mut self, now: Instant) {
        while let Some((&call, open)) = self.open.first_key_value()
            && open.deadline <= now
        {
            let why = match (call < self.first_waiting, open.trees) {
                (false, _) => "the topology had no room for it",
                (true, 0) => "all its tuples were acked, but none was returned",
                (true, _) => "its tuples are still pending",
            };
            let error = format!("the call has no result after {:?}: {why}", self.timeout);
            self.answer(call, Status::TimedOut, error.as_bytes());
        }
    }
}

impl<F: Form> Spout for CallSpout<F> {
    type Out = F::Out;
    type Id = Call;

    const EPHEMERAL: bool = true;

    fn open(&mut self, task: &Task) -> Result {
        let terms = Terms::read(task.settings())?;
        let inputs = task.description().components.into_iter().flat_map(|it| it.inputs);
        let read: Vec<_> = inputs.filter(|it| it.source == task.component()).collect();
        let is_read =
            |round: &usize| read.iter().any(|it| it.stream == round_stream::<()>(*round).name());
        self.rounds = (1..=MOST_ROUNDS).rev().find(is_read).unwrap_or(0);
        ensure!(!read.is_empty(), "no bolt reads its calls");
        // At random, so that a late result for an earlier life of the task answers no call of this one.
        self.next_call =
            Call::from(task.id()) << NUMBER_BITS | fastrand::u64(..1 << (NUMBER_BITS - 1));
        (self.first_waiting, self.timeout) = (self.next_call, terms.timeout);
        self.door = Some(Door::open(task, terms));
        Ok(())
    }

    fn next(&mut self, _: &mut SpoutOutput<Self>) -> Result<Next> {
        // `attend` does the work, since callers must be answered also when there is no room.
        Ok(Next::Idle)
    }

    fn attend(&mut self, out: &mut SpoutOutput<Self>) -> Result<Option<Instant>> {
        let now = out.now();
        self.receive(now);
        // Even without room: an open call has a pending tree at all times, by which it hears of a loss.
        while let Some(call) = self.ready.pop_front() {
            self.advance_or_fail(call, out);
        }
        if !self.is_active {
            self.turn_away();
        }
        self.time_out(now);
        while out.has_room()
            && let Some(call) = self.waiting()
        {
            self.first_waiting = call + 1;
            let begin = Step::Begin(self.timeout.as_secs() + 1);
            for round in 1..=self.rounds {
                out.side(round_stream::<F::Notice>(round)).emit(call, F::notice(call, begin));
            }
            match self.open.get_mut(&call) {
                Some(open) if self.rounds > 0 => open.trees = self.rounds,
                _ => self.advance_or_fail(call, out),
            }
        }
        for (call, told) in self.abandoned.drain(..) {
            for round in told + 1..=self.rounds {
                out.side(round_stream::<F::Notice>(round))
                    .emit(call, F::notice(call, Step::Abandon));
            }
        }
        let is_flushed = self.door.as_mut().is_none_or(Door::flush);
        let deadline = self.open.first_key_value().map(|(_, open)| open.deadline);
        Ok(deadline.or((!is_flushed).then(|| now + self.timeout)))
    }

    fn hear(&mut self, reply: &[u8]) {
        if let Some((call, result)) = reply.split_first_chunk() {
            self.answer(Call::from_le_bytes(*call), Status::Ok, result);
        }
    }

    fn ack(&mut self, call: Call) {
        if let Some(open) = self.open.get_mut(&call) {
            open.trees -= 1;
            self.ready.extend((open.trees == 0).then_some(call));
        }
    }

    fn fail(&mut self, call: &Call, why: &Failure) -> Retry {
        let status = match why {
            Failure::Timeout => Status::TimedOut,
            Failure::WorkerLost => Status::Unavailable,
            _ => Status::Failed,
        };
        self.answer(*call, status, why.to_string().as_bytes());
        Retry::No
    }

    fn activate(&mut self) {
        self.is_active = true;
    }

    fn deactivate(&mut self) {
        self.is_active = false;
    }
}
