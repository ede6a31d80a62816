use std::collections::VecDeque;
use std::marker::PhantomData;
use std::mem;
use std::time::{Duration, Instant};

use squall_dataplane::{
    Backoff, Context, Emit, Failure, Next, Result, Retry, Spout, SpoutEmission, SpoutOutput, State,
    Task, TaskId, Tuple, anyhow, keys,
};

use super::child::{Child, PULSE};
use super::keeping::keep;
use super::message::{Emitted, Message};
use super::{FromRow, Script};
use crate::{Value, Values};

/// The protocol has no way for a script to say that it has tuples again.
const POLL: Backoff = Backoff { first: Duration::from_millis(1), most: Duration::from_millis(16) };
/// How many tuples one of our own clients may emit for one `next`.
const MOST_PER_NEXT: usize = 1024;

/// A spout that takes its tuples from a [`Script`], of which each task runs one.
///
/// As in Storm, the script hears of each ack and fail, and replays are up to it. If it exits, hangs
/// or breaks the protocol it is started anew, and the engine replays what it had pending.
pub struct ShellSpout<Out = Values> {
    script: Script,
    /// `None` before `open`, and after the child's end.
    child: Option<Child>,
    /// Commands that wait for the child to finish those before.
    queue: VecDeque<Command>,
    /// How many commands it has yet to answer with `sync`, and since when.
    owed: Option<(usize, Instant)>,
    /// Whether it has ever answered. Until then it is starting, which may take any time.
    is_ready: bool,
    /// Whether it is known to take commands while it is at work on one.
    takes_several: bool,
    /// Whether a `next` is queued or unanswered.
    is_asked: bool,
    /// How many `next` commands in a row brought nothing, and when the last was answered.
    idle: (u32, Instant),
    pending: usize,
    max_pending: usize,
    has_ended: bool,
    next_pulse: Instant,
    message: Values,
    receivers: Vec<TaskId>,
    emits: PhantomData<fn() -> Out>,
}

enum Command {
    Next,
    /// A name, and the id of an `ack` or a `fail`.
    Other(&'static str, Option<Values>),
}

impl<Out: FromRow> ShellSpout<Out> {
    /// A spout that will run the script.
    pub fn new(script: &Script) -> Self {
        Self {
            script: script.clone(),
            child: None,
            queue: VecDeque::new(),
            owed: None,
            is_ready: false,
            takes_several: false,
            is_asked: false,
            idle: (0, Instant::now()),
            pending: 0,
            max_pending: usize::MAX,
            has_ended: false,
            next_pulse: Instant::now(),
            message: Values::new(),
            receivers: Vec::new(),
            emits: PhantomData,
        }
    }

    /// Whether the script is to be told of acks, or of fails.
    fn hears(&self, command: &str) -> bool {
        self.child.as_ref().is_some_and(|child| child.hears(command))
    }

    /// Hears what the child has to say, and sends the next commands. An error is the child's end.
    fn converse(&mut self, child: &mut Child, out: &mut SpoutOutput<Self>) -> Result {
        let (has_more, mut buffer) = (child.fill()?, mem::take(&mut self.message));
        while out.has_room()
            && let Some(message) = child.receive(&mut buffer)?
        {
            match message {
                Message::Emit(emitted) => self.emit(&emitted, child, out)?,
                Message::Sync => self.note_answer(),
                Message::End => self.has_ended = true,
                Message::Log { .. } | Message::Error { .. } | Message::Metric { .. } => {}
                _ => return Err(child.blame(anyhow!("a spout has no such command"))),
            }
        }
        self.message = buffer;

        // Without room there is nothing to do, until a batch on its way back wakes the task.
        if out.has_room() && has_more {
            out.task().waker().wake();
        } else if out.has_room() && Instant::now() >= self.next_pulse {
            self.next_pulse = Instant::now() + PULSE;
            child.check_on(self.owed.filter(|_| self.is_ready).map(|(_, since)| since))?;
        }
        self.command(child)
    }

    /// Notes a `sync`. One too many is no fault: pystorm sends one after each error.
    fn note_answer(&mut self) {
        let Some((commands, since)) = self.owed else { return };
        (self.owed, self.is_ready) = ((commands > 1).then_some((commands - 1, since)), true);
        if self.owed.is_none() && !self.queue.iter().any(|it| matches!(it, Command::Next)) {
            (self.is_asked, self.idle.1) = (false, Instant::now());
        }
    }

    fn command(&mut self, child: &mut Child) -> Result {
        if self.owed.is_none() && !self.queue.is_empty() {
            self.send(child, if self.takes_several { self.queue.len() } else { 1 })?;
        }
        child.flush();
        Ok(())
    }

    fn send(&mut self, child: &mut Child, count: usize) -> Result {
        let most = self.max_pending.saturating_sub(self.pending).clamp(1, MOST_PER_NEXT);
        for command in self.queue.drain(..count) {
            let (name, id) = match &command {
                Command::Next => ("next", None),
                Command::Other(name, id) => (*name, id.as_ref().and_then(|it| it.view().get(0))),
            };
            let [name, id] = [("command", name.into()), ("id", id.unwrap_or("".into()))];
            match command {
                Command::Next if child.is_ours() => {
                    child.send([name, id, ("most", most.into())])?
                }
                _ => child.send([name, id])?,
            }
        }
        let (owed, since) = self.owed.unwrap_or((0, Instant::now()));
        self.owed = (owed + count > 0).then_some((owed + count, since));
        Ok(())
    }

    fn emit(
        &mut self,
        emitted: &Emitted,
        child: &mut Child,
        out: &mut SpoutOutput<Self>,
    ) -> Result {
        self.idle.0 = 0;
        // A client that waits for task ids might take a command for them. This one is like pystorm.
        self.takes_several |= !emitted.wants_task_ids && emitted.task.is_none();
        let id = || (emitted.id != Value::Null).then(|| Values::from([emitted.id]));
        let deliver = |out: &mut SpoutOutput<Self>| {
            let (tuple, stream) = emitted.checked(&self.script)?;
            match stream.side {
                Some(side) => deliver(out.side(side), id(), emitted.task, tuple),
                None => {
                    let tuple = Out::from_row(tuple, &stream.fields)?;
                    deliver(out.emission(), id(), emitted.task, tuple);
                }
            }
            Ok(())
        };
        let mut delivered: Result = Ok(());
        if emitted.wants_task_ids {
            self.receivers.clear();
            out.receivers_of(&mut self.receivers, |out| delivered = deliver(out));
            child.send_task_ids(&self.receivers)?;
        } else {
            delivered = deliver(out);
        }

        let Err(error) = delivered.context("cannot emit the script's tuple") else {
            self.pending += usize::from(emitted.id != Value::Null);
            return Ok(());
        };
        match id() {
            Some(id) if !child.hears("fail") => {
                self.pending += 1;
                out.reject(id, child.last_message(), error);
            }
            id => {
                self.queue.extend(id.map(|id| Command::Other("fail", Some(id))));
                out.emission().fail(error);
            }
        }
        Ok(())
    }
}

impl<Out: FromRow> Spout for ShellSpout<Out> {
    type Out = Out;
    /// The script's id for a tuple, as the only value.
    type Id = Values;

    fn open(&mut self, task: &Task) -> Result {
        let max_pending = task.settings().get(keys::MAX_PENDING)?.filter(|&max| max > 0);
        self.max_pending = max_pending.unwrap_or(usize::MAX);
        self.takes_several = self.child.insert(Child::start(&self.script, task)?).is_ours();
        Ok(())
    }

    fn state(&mut self, state: &mut State) -> Result {
        let Some(mut child) = self.child.take_if(|child| child.handles("save")) else {
            return Ok(());
        };
        // It has to hear of its acks first.
        self.send(&mut child, self.queue.len())?;
        keep(self.child.insert(child), state).map(|()| state.task().waker().wake())
    }

    fn committed(&mut self) -> Result {
        if self.child.as_ref().is_some_and(|child| child.handles("committed")) {
            self.queue.push_back(Command::Other("committed", None));
        }
        Ok(())
    }

    fn next(&mut self, _: &mut SpoutOutput<Self>) -> Result<Next> {
        if self.has_ended {
            return Ok(Next::End);
        }
        let due = self.idle.1 + POLL.after(self.idle.0);
        if !self.is_asked {
            if self.queue.is_empty() && due > Instant::now() {
                return Ok(Next::At(due));
            }
            self.queue.push_back(Command::Next);
            (self.is_asked, self.idle.0) = (true, self.idle.0.saturating_add(1));
        }
        Ok(Next::Idle)
    }

    fn attend(&mut self, out: &mut SpoutOutput<Self>) -> Result<Option<Instant>> {
        let Some(mut child) = self.child.take() else { return Ok(None) };
        let was_asked = self.is_asked;
        match self.converse(&mut child, out) {
            Ok(()) => self.child = Some(child),
            // A script that cannot start will not do better the next time.
            Err(error) if !self.is_ready && out.is_first_life() => return Err(error),
            Err(error) => out.restart(error),
        }
        if was_asked && !self.is_asked {
            out.task().waker().wake();
        }
        Ok(self.owed.map(|_| if out.has_room() { self.next_pulse } else { Instant::now() + PULSE }))
    }

    fn ack(&mut self, id: Values) {
        self.pending -= 1;
        if self.hears("ack") {
            self.queue.push_back(Command::Other("ack", Some(id)));
        }
    }

    fn fail(&mut self, id: &Values, _: &Failure) -> Retry {
        if !self.hears("fail") {
            return Retry::Yes;
        }
        self.pending -= 1;
        self.queue.push_back(Command::Other("fail", Some(id.clone())));
        Retry::No
    }

    fn activate(&mut self) {
        self.queue.push_back(Command::Other("activate", None));
    }

    fn deactivate(&mut self) {
        self.queue.push_back(Command::Other("deactivate", None));
    }

    fn close(&mut self) -> Result {
        self.child.take().into_iter().for_each(Child::dismiss);
        Ok(())
    }

    fn origin(&self, id: &Values) -> Option<String> {
        id.view().get(0).map(|id| format!("`{}`, id {id:?}", self.script.name()))
    }
}

fn deliver<S: Spout, T: Tuple>(
    emission: SpoutEmission<S, T>,
    id: Option<S::Id>,
    task: Option<TaskId>,
    tuple: impl Emit<T>,
) {
    let emission = task.into_iter().fold(emission, SpoutEmission::to_task);
    match id {
        Some(id) => emission.emit(id, tuple),
        None => emission.emit_untracked(tuple),
    }
}
