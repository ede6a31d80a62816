//! A bolt's dealings with one child: the tuples that it has, and what it says of them.

use std::collections::BTreeMap;
use std::mem;
use std::task::Waker;
use std::time::{Duration, Instant};

use squall_dataplane::{
    Context, Emission, Emit, Error, Finish, Held, InputDescription, KeyPart, Output, Result, State,
    Task, TaskId, Tuple, bail, keys,
};

use super::backlog::Backlog;
use crate::multilang::child::{Child, PULSE};
use crate::multilang::keeping::keep;
use crate::multilang::message::{Emitted, Message};
use crate::multilang::{FromRow, Script};
use crate::{Value, Values, ValuesRef};

const MOST_UNSENT_BYTES: usize = 256 << 10;
/// How often a busy script's output is read. pystorm writes each message by itself, and would spend
/// much of its time on waking us.
const NAP: Duration = Duration::from_millis(1);
/// How long a finishing bolt waits, beyond some ticks, for a script to release what it holds.
const LINGER: Duration = Duration::from_secs(5);
const TICKS_TO_LINGER: f64 = 4.0;

pub struct Session {
    child: Child,
    backlog: Backlog,
    inputs: Vec<InputDescription>,
    /// The tuples that it has, by id.
    pending: BTreeMap<u64, Pending>,
    /// The hash of the tuple that it failed last. pystorm exits next, after an exception.
    last_failed: Option<u64>,
    /// Tuples up to this id may have been given up on.
    expired: u64,
    /// The ids of ticks and heartbeats count down, and are not kept.
    last_system_id: i64,
    /// The tuples settled since latency was last reported, and when the child took up the first.
    settled: Option<(u64, Instant)>,
    last_settled: Instant,
    next_pulse: Instant,
    stage: Stage,
    waker: Waker,
    message: Values,
    receivers: Vec<TaskId>,
}

struct Pending {
    held: Held,
    sent: Instant,
    hash: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Executing,
    /// The input has ended, and the script may still be at work on untracked tuples.
    Emptying,
    /// The script has been told.
    Finishing,
}

impl Session {
    /// Returns once the script is ready for tuples, which may be long after its handshake.
    pub fn start(script: &Script, task: &Task) -> Result<Self> {
        let mut components = task.description().components.into_iter();
        let own = components.find(|component| component.name == task.component());
        let mut session = Self {
            child: Child::start(script, task)?,
            backlog: Backlog::new(task.message_timeout()),
            inputs: own.map(|component| component.inputs).unwrap_or_default(),
            pending: BTreeMap::new(),
            last_failed: None,
            expired: 0,
            last_system_id: 0,
            settled: None,
            last_settled: Instant::now(),
            next_pulse: Instant::now(),
            stage: Stage::Executing,
            waker: task.waker(),
            message: Values::new(),
            receivers: Vec::new(),
        };
        session.probe("__heartbeat", false)?;
        session.child.await_answer()?;
        Ok(session)
    }

    pub fn can_save(&self) -> bool {
        self.child.handles("save")
    }

    pub fn keep(&mut self, state: &mut State) -> Result {
        self.waker.wake_by_ref();
        keep(&mut self.child, state)
    }

    /// Returns the tuple's hash.
    pub fn send_tuple(&mut self, row: ValuesRef, (sender, input): (TaskId, usize)) -> Result<u64> {
        let InputDescription { source, stream, .. } = &self.inputs[input];
        let origin = (source.into(), stream.as_str(), sender.into());
        self.child.check(row.into())?;
        send(&mut self.child, &self.waker, self.backlog.next_id() as i64, origin, row.into())?;
        Ok(row.chain(0))
    }

    /// Keeps the tuple that was just sent.
    pub fn await_ack(&mut self, held: Held, hash: u64, is_suspect: bool) -> Result {
        self.pending.insert(self.backlog.next_id(), Pending { held, sent: Instant::now(), hash });
        match self.backlog.add_tuple() {
            _ if is_suspect => self.doubt(),
            true => self.probe("__heartbeat", false),
            false => Ok(()),
        }
    }

    pub fn tick(&mut self, task: &Task) -> Result {
        if self.backlog.has_unread_tick() {
            return Ok(());
        }
        let seconds = tick_seconds(task)?;
        let rate =
            if seconds.fract() == 0.0 { Value::from(seconds as u64) } else { seconds.into() };
        self.send_system("__system".into(), "__tick", &[rate])?;
        self.probe("__heartbeat", true)
    }

    pub fn finish<Out: FromRow>(
        &mut self,
        script: &Script,
        out: &mut Output<Out>,
    ) -> Result<Finish> {
        if self.is_executing() {
            (self.stage, self.last_settled) = (Stage::Emptying, Instant::now());
            self.probe("__heartbeat", false)?;
        }
        self.converse(script, out)?;
        if self.backlog.owes_since().is_some() {
            return Ok(Finish::Later);
        }
        if self.stage == Stage::Emptying {
            let linger =
                LINGER + Duration::from_secs_f64(TICKS_TO_LINGER * tick_seconds(out.task())?);
            if !self.pending.is_empty() && self.last_settled.elapsed() < linger {
                return Ok(Finish::Later);
            }
            self.stage = Stage::Finishing;
            self.call("finish")?;
            return Ok(Finish::Again);
        }
        self.give_up(Duration::ZERO, out);
        Ok(Finish::Done)
    }

    /// The child has ended. Its tuples fail in one step, so that the error is reported once.
    pub fn fail_all<Out: Tuple>(&mut self, reason: &str, script: &Script, out: &mut Output<Out>) {
        script.suspects.add(self.pending.values().map(|it| it.hash).chain(self.last_failed));
        let held = Vec::from_iter(mem::take(&mut self.pending).into_values().map(|it| it.held));
        if !held.is_empty() {
            out.anchored_to(&held).fail(reason);
        }
        held.into_iter().for_each(|held| out.ack(held));
    }

    pub fn dismiss(self) {
        self.child.dismiss();
    }

    pub fn is_executing(&self) -> bool {
        self.stage == Stage::Executing
    }

    pub fn is_behind(&self) -> bool {
        self.backlog.is_full() || self.child.unsent_bytes() > MOST_UNSENT_BYTES
    }

    fn send_system(&mut self, component: Value, stream: &str, tuple: &[Value]) -> Result {
        self.last_system_id -= 1;
        let (origin, tuple) = ((component, stream, -1), Value::List(tuple.into()));
        send(&mut self.child, &self.waker, self.last_system_id, origin, tuple)
    }

    fn probe(&mut self, stream: &str, follows_tick: bool) -> Result {
        self.backlog.add_probe(Instant::now(), follows_tick);
        self.send_system(Value::Null, stream, &[])
    }

    /// Sends no more tuples until it has shown that it has survived those so far.
    fn doubt(&mut self) -> Result {
        self.backlog.doubt();
        self.probe("__heartbeat", false)
    }

    /// Has one of our own clients call a method, if the script has it.
    pub fn call(&mut self, method: &str) -> Result {
        if self.child.handles(method) { self.probe(&format!("__{method}"), false) } else { Ok(()) }
    }

    /// Hears what the child has to say, and writes what waits. An error is the child's end.
    pub fn converse<Out: FromRow>(&mut self, script: &Script, out: &mut Output<Out>) -> Result {
        let (has_more, mut buffer) = (self.child.fill()?, mem::take(&mut self.message));
        while out.has_room()
            && let Some(message) = self.child.receive(&mut buffer)?
        {
            self.obey(message, script, out)?;
        }
        self.message = buffer;

        let now = Instant::now();
        if let Some((tuples, began)) = self.settled.take() {
            out.task().report_latency((now - began) / tuples as u32, tuples);
            self.last_settled = now;
        }
        let is_all_read = !has_more && out.has_room();
        let naps = self.backlog.is_deep() && self.child.can_wait();
        self.child.set_watched(!naps)?;
        if !is_all_read && !naps {
            self.waker.wake_by_ref();
        }
        if now >= self.next_pulse {
            self.next_pulse = now + PULSE;
            if is_all_read {
                self.child.check_on(self.backlog.owes_since())?;
            }
            if self.backlog.owes_since().is_none() {
                self.probe("__heartbeat", false)?;
            }
            if let Some(timeout) = out.task().message_timeout() {
                self.give_up(2 * timeout, out);
            }
        }
        out.wake_at(if naps { now + NAP } else { self.next_pulse });
        self.child.flush();
        if self.is_behind() {
            out.pause_input()
        } else {
            out.resume_input()
        }
        Ok(())
    }

    fn obey<Out: FromRow>(
        &mut self,
        message: Message,
        script: &Script,
        out: &mut Output<Out>,
    ) -> Result {
        match message {
            Message::Emit(emitted) => self.emit(&emitted, script, out)?,
            Message::Ack { id } => {
                self.child.last_error = None;
                self.settle(id)?.into_iter().for_each(|it| out.ack(it.held));
            }
            Message::Fail { id, reason } => {
                if let Some(Pending { held, hash, .. }) = self.settle(id)? {
                    self.last_failed = Some(hash);
                    let reason = reason.or(self.child.last_error.as_deref());
                    held.fail(reason.map_or("the script failed it", str::trim_end));
                }
            }
            // pystorm is about to exit, unless it was told otherwise.
            Message::Error { .. } => self.doubt()?,
            Message::Sync => self.backlog.note_answer(Instant::now()),
            _ => {}
        }
        Ok(())
    }

    /// The key of a pending tuple; `None` for a tick, and for a tuple that was given up on.
    fn find(&self, id: Value) -> Result<Option<u64>> {
        match id.as_str().and_then(|id| id.parse::<i64>().ok()) {
            Some(key) if self.pending.contains_key(&(key as u64)) => Ok(Some(key as u64)),
            Some(key) if (self.last_system_id..=self.expired as i64).contains(&key) => Ok(None),
            _ => bail!(self.child.blame(Error::msg(format!("no pending tuple has the id {id:?}")))),
        }
    }

    fn settle(&mut self, id: Value) -> Result<Option<Pending>> {
        let entry = self.find(id)?.and_then(|key| self.pending.remove_entry(&key));
        Ok(entry.map(|(key, pending)| {
            self.backlog.note_read(key);
            self.settled.get_or_insert((0, pending.sent.max(self.last_settled))).0 += 1;
            pending
        }))
    }

    fn emit<Out: FromRow>(
        &mut self,
        emitted: &Emitted,
        script: &Script,
        out: &mut Output<Out>,
    ) -> Result {
        let mut parents = smallvec::SmallVec::<[&Held; 1]>::new();
        for id in emitted.anchors() {
            parents.extend(self.find(id)?.map(|key| &self.pending[&key].held));
        }
        let deliver = |out: &mut Output<Out>| {
            let (tuple, stream) = emitted.checked(script)?;
            match stream.side {
                Some(side) => deliver(out.side(side), &parents, emitted.task, tuple),
                None => {
                    let tuple = Out::from_row(tuple, &stream.fields)?;
                    deliver(out.emission(), &parents, emitted.task, tuple);
                }
            }
            Ok(())
        };
        let mut delivered: Result = Ok(());
        if emitted.wants_task_ids {
            self.receivers.clear();
            out.receivers_of(&mut self.receivers, |out| delivered = deliver(out));
            self.child.send_task_ids(&self.receivers)?;
        } else {
            delivered = deliver(out);
        }
        if let Err(error) = delivered.context("cannot emit the script's tuple") {
            anchor(out.emission(), &parents).fail(error);
        }
        Ok(())
    }

    /// Lets go of the tuples that the script has had for this long, or it would hold them for ever.
    fn give_up<Out: Tuple>(&mut self, age: Duration, out: &mut Output<Out>) {
        while let Some(oldest) =
            self.pending.first_entry().filter(|it| it.get().sent.elapsed() >= age)
        {
            let (key, Pending { held, .. }) = oldest.remove_entry();
            self.expired = key;
            if held.is_tracked() { held.fail("the script never acked it") } else { out.ack(held) }
        }
    }
}

/// Queues an input, given the component, stream and task that it comes from.
fn send(
    child: &mut Child,
    waker: &Waker,
    id: i64,
    origin: (Value, &str, i32),
    tuple: Value,
) -> Result {
    if child.unsent_bytes() == 0 {
        // It is written in the next slice, together with the rest of this one's.
        waker.wake_by_ref();
    }
    let (mut digits, (component, stream, task)) = (itoa::Buffer::new(), origin);
    child.send([
        ("id", digits.format(id).into()),
        ("comp", component),
        ("stream", stream.into()),
        ("task", task.into()),
        ("tuple", tuple),
    ])
}

fn deliver<T: Tuple>(
    emission: Emission<T>,
    parents: &[&Held],
    task: Option<TaskId>,
    tuple: impl Emit<T>,
) {
    let mut emission = anchor(emission, parents);
    match task {
        Some(task) => emission.to_task(task).emit(tuple),
        None => emission.emit(tuple),
    }
}

/// Without parents, an emit is in no tree, or in that of `finish`.
fn anchor<'a, T: Tuple>(emission: Emission<'a, T>, parents: &[&Held]) -> Emission<'a, T> {
    if parents.is_empty() { emission } else { emission.anchored_to(parents.iter().copied()) }
}

fn tick_seconds(task: &Task) -> Result<f64> {
    Ok(task.settings().get(keys::TICK)?.unwrap_or(0.0))
}
