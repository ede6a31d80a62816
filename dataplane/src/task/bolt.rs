use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

use super::barriers::{Barriers, Queue};
use super::channels::Channels;
use super::handler::{Execution, Handler};
use super::outlet::Outlet;
use super::watermarks::Watermarks;
use super::{Role, Slice, Step};
use crate::batch::{Batch, FINAL, UNTRACKED};
use crate::checkpoint::{Participant, Specimen, Standing};
use crate::emit::{Mark, Outbox, RunId};
use crate::post::{Kind, Packet, Partition};
use crate::worker::Phase;
use crate::{Bolt, Finish, Output, Result, State, Task, TaskId, counted, keys};

/// After a batch this large, acks do not wait for the slice's end, so that the spout's table stays
/// in its cache.
const ACKS_WORTH_SENDING: usize = 128;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Executing,
    Finishing,
    Done,
}

pub(crate) struct BoltTask<B: Bolt> {
    task: Task,
    factory: Arc<dyn Fn() -> B + Send + Sync>,
    bolt: Option<B>,
    out: Output<B::Out>,
    /// By input, with the number by which the bolt knows it.
    handlers: Vec<(Arc<dyn Handler<B>>, u16)>,
    /// The wait for the task's turn, before a packet is queued, is not counted: no smaller window
    /// would shorten it.
    queue: Queue,
    channels: Channels,
    barriers: Barriers,
    participant: Option<Participant>,
    outlet: Option<Outlet<B>>,
    watermarks: Option<Watermarks>,
    /// How many tuples of the queue's first batch have been executed, and the run of the last.
    cursor: usize,
    run: RunId,
    /// The cursor when the batch now executing was taken up.
    executing_from: Option<usize>,
    /// Whether the sender of the last batch was short of credit, and so has more to come.
    is_pressed: bool,
    next_tick: Option<Instant>,
    stage: Stage,
}

impl<B: Bolt> BoltTask<B> {
    pub fn new(task: Task, factory: Arc<dyn Fn() -> B + Send + Sync>) -> Self {
        let handlers = task.planned().component.inputs.iter().zip(0..).map(|(input, number)| {
            let handler = input.handler.downcast_ref().expect("a bolt's handlers are its own");
            (Arc::clone(handler), input.copy_of.unwrap_or(number))
        });
        let (mut out, channels) = (Output::new(&task), Channels::new(&task));
        Self {
            factory,
            bolt: None,
            participant: Participant::new(&mut out.outbox),
            outlet: Outlet::new(&task),
            watermarks: Watermarks::new(&task, &out.outbox),
            out,
            handlers: handlers.collect(),
            queue: Queue::new(),
            barriers: Barriers::new(channels.count()),
            channels,
            cursor: 0,
            run: RunId::NONE,
            executing_from: None,
            is_pressed: false,
            next_tick: task.tuning().tick.map(|interval| task.now() + interval),
            stage: Stage::Executing,
            task,
        }
    }

    fn read_mail(&mut self, now: Instant) -> Result {
        let (post, outbox) = (&self.task.shared().post, &mut self.out.outbox);
        for packet in post.mailbox(self.task.id()).inbox.take() {
            match packet.envelope.kind {
                _ if packet.waited.is_some() => outbox.reclaim(packet),
                kind @ (Kind::Tuples
                | Kind::Drain
                | Kind::End
                | Kind::Barrier
                | Kind::Watermark
                | Kind::Notice) => {
                    if kind == Kind::Tuples {
                        let late =
                            "input came after `finish`, because a spout's worker started anew";
                        ensure!(self.stage == Stage::Executing, late);
                        outbox.counters.queued += batch(&packet).len() as u64;
                    }
                    let channel = self.channels.position(packet.envelope);
                    self.queue.extend(self.barriers.admit(channel, packet).map(|it| (it, now)));
                }
                kind => {
                    outbox.bundles.read(&packet, &mut outbox.reports);
                    self.participant.iter_mut().try_for_each(|it| it.read(&packet, now))?;
                    post.give_back(packet, Duration::ZERO);
                    if kind == Kind::Lost {
                        outbox.link_lost();
                        self.watermarks.iter_mut().for_each(|it| it.lose_track(outbox));
                    }
                }
            }
        }
        Ok(())
    }

    fn has_input(&self) -> bool {
        !self.queue.is_empty() && !self.out.is_input_paused
    }

    /// Calls a method that has no input to fail.
    fn call(&mut self, method: fn(&mut B, &mut Output<B::Out>) -> Result) {
        if let Some(Err(error)) = self.bolt.as_mut().map(|bolt| method(bolt, &mut self.out)) {
            self.out.outbox.fail_call(&format!("{error:#}"));
        }
        self.send_dead_letters();
    }

    fn send_dead_letters(&mut self) {
        let is_last = self.stage == Stage::Done;
        self.outlet.iter().for_each(|outlet| outlet.send(&mut self.out, is_last, || None));
    }

    fn wake_and_tick(&mut self, now: Instant) {
        if self.stage == Stage::Executing && self.out.has_room() {
            let is_due =
                self.out.wake_at.take_if(|time| *time <= now).is_some() | self.take_alarm();
            if self.task.shared().post.bell(self.task.id()).take_woken() || is_due {
                self.call(B::wake);
            }
            self.tick_if_due(now);
        }
    }

    fn tick_if_due(&mut self, now: Instant) {
        if let (Some(due), Some(interval)) = (self.next_tick, self.task.tuning().tick)
            && due <= now
        {
            let late = (now - due).as_nanos() % interval.as_nanos();
            self.next_tick = Some(now + interval - Duration::from_nanos(late as u64));
            self.call(B::tick);
        }
    }

    fn execute(&mut self, slice: &mut Slice) {
        while self.has_input() && self.out.has_room() {
            if self.take_up_packet(slice)
                && let Some(packet) = self.queue.pop_front()
            {
                self.out.outbox.read.push(packet);
                if mem::take(&mut self.cursor) >= ACKS_WORTH_SENDING {
                    self.out.outbox.flush_acks();
                    self.out.outbox.give_back_read(self.task.now());
                }
            }
            if slice.calls >= slice.quota || self.task.desk().is_paused() {
                break;
            }
        }
    }

    /// Works on the first packet of the queue. Returns whether it got to its end.
    fn take_up_packet(&mut self, slice: &mut Slice) -> bool {
        let envelope = self.queue[0].0.envelope;
        if !matches!(envelope.kind, Kind::Watermark | Kind::Notice) {
            self.is_pressed = envelope.awaited;
        }
        if self.watermarks.is_some() {
            self.note_time();
        }
        if self.channels.note(envelope) && self.stage == Stage::Executing {
            self.call(B::drain);
        }
        let (Kind::Tuples, Some(bolt)) = (envelope.kind, &mut self.bolt) else { return true };

        let (batch, desk) = (batch(&self.queue[0].0), self.task.desk());
        let runs = &mut self.out.outbox.runs;
        runs.current = if self.cursor == 0 { runs.load(&batch) } else { self.run };
        self.executing_from = Some(self.cursor);
        let (handler, input) = &self.handlers[usize::from(envelope.input)];
        let source = (envelope.from, *input);
        self.out.source = source;
        let (out, cursor, mut quota) = (&mut self.out, &mut self.cursor, slice.quota - slice.calls);
        let skip = self.outlet.as_ref().and_then(|it| it.screen(out, (batch, *cursor), &mut quota));
        let execution = Execution { bolt, out, cursor, desk, quota };
        // SAFETY: the sender's routes had this input's type, or the link checked the batch by it.
        // `skip` takes any bytes.
        unsafe { skip.unwrap_or(&**handler).execute(batch, execution) };
        let is_through = self.cursor == batch.len();
        slice.calls += self.stop_executing();
        if let Some(outlet) = &self.outlet {
            // An orphan that fails pauses the task, so it is the last that was executed.
            outlet.send(&mut self.out, false, || last_executed(&self.queue, self.cursor, source));
        }
        if let Some(watermarks) = &mut self.watermarks {
            watermarks.collect(Some(self.channels.position(envelope)), &mut self.out.outbox);
        }
        is_through
    }

    /// Takes what the first packet of the queue says of event time.
    fn note_time(&mut self) {
        let (Some(watermarks), packet) = (&mut self.watermarks, &self.queue[0].0) else { return };
        let channel = self.channels.position(packet.envelope);
        let Some(time) = watermarks.read(channel, packet, &mut self.out.outbox) else { return };
        self.out.watermark = self.out.watermark.max(Some(time));
        if self.stage == Stage::Executing && self.take_alarm() {
            self.call(B::wake);
        }
    }

    fn take_alarm(&mut self) -> bool {
        self.out.overdue_alarm().and_then(|_| self.out.alarm.take()).is_some()
    }

    /// Passes the watermark on. Returns when to look again at the latest.
    fn send_watermark(&mut self, now: Instant) -> Option<Instant> {
        // What `finish` emits is not late, so its task holds time back until its own end.
        let watermarks = self.watermarks.as_mut().filter(|_| !self.channels.have_ended())?;
        let is_listening = self.out.has_room()
            && !self.out.is_input_paused
            && !self.barriers.has_any_come()
            && self.task.shared().phase() == Phase::Active;
        let idle_at = watermarks.listen(self.queue.front().map_or(now, |it| it.1), is_listening);

        // It must not overtake tuples that are held or being combined.
        let is_clear = self.task.desk().handles() == 0 && self.out.outbox.bundles.due().is_none();
        let overdue = self.out.overdue_alarm();
        let send_at = is_clear.then(|| watermarks.send(&mut self.out.outbox, overdue, now));
        idle_at.into_iter().chain(send_at.flatten()).min()
    }

    /// Acks the runs that are through. Returns how many tuples were executed.
    fn stop_executing(&mut self) -> usize {
        let Some(from) = self.executing_from.take() else { return 0 };
        let (outbox, executed) = (&mut self.out.outbox, self.cursor - from);
        self.run = outbox.runs.current;
        outbox.runs.settle(batch(&self.queue[0].0).continues_run(self.cursor), &mut outbox.reports);
        outbox.runs.begin(UNTRACKED);
        outbox.counters.executed += executed as u64;
        outbox.counters.queued -= executed as u64;
        executed
    }

    /// Saves the state if that is due and can be done. Returns when to look again at the latest.
    fn checkpoint(&mut self, now: Instant) -> Option<Instant> {
        let (participant, bolt) = self.participant.as_mut().zip(self.bolt.as_mut())?;
        // All of a component's tasks finish before the same checkpoint, or else after it.
        let is_aligned = self.barriers.have_all_come()
            && self.queue.is_empty()
            && (self.stage == Stage::Done || !self.channels.have_ended());
        if mem::take(&mut self.out.is_full) {
            participant.hold_spouts();
        }
        let handles = self.task.desk().handles();
        let may_save = is_aligned
            && handles == 0
            && self.task.desk().orphans.is_empty()
            && self.out.outbox.restart.is_none();
        participant.pass_on_commit(&mut self.out.outbox, may_save, |_| bolt.committed());
        if may_save {
            let standing =
                if self.stage == Stage::Done { Standing::Finished } else { Standing::Running };
            participant.save(&mut self.out.outbox, standing, false, |state| bolt.state(state));
            self.barriers.lift(&mut self.queue, now);
        }
        participant.publish(&mut self.out.outbox.counters);

        let patience = self.task.tuning().hold_timeout;
        let deadline = participant.due_since.filter(|_| handles > 0)? + patience;
        if deadline <= now {
            let (tuples, key) = (counted(handles, "tuple"), keys::HOLD_TIMEOUT);
            let error = format!(
                "it still holds {tuples}, and a checkpoint has waited {patience:?} ({key})"
            );
            self.task.shared().roll_back_for(self.task.id(), &error);
        }
        Some(deadline)
    }

    fn send_marker(&mut self) {
        // With acking off, only the markers tell that held tuples are through.
        let is_dry = self.channels.are_dry()
            && (self.participant.is_some() || self.task.desk().handles() == 0);
        self.out.outbox.counters.flowing = !is_dry || self.out.outbox.counters.queued > 0;
        if self.stage == Stage::Done {
            self.out.outbox.mark(Kind::End);
        } else if is_dry {
            self.out.outbox.mark(Kind::Drain);
        }
    }

    fn step(&self, deadline: Option<Instant>) -> Step {
        match self.stage {
            // A batch on its way back rings the bell.
            _ if !self.out.has_room() => Step::Idle(deadline),
            _ if self.has_input() => Step::Busy,
            Stage::Executing if self.out.overdue_alarm().is_some() => Step::Busy,
            Stage::Executing => {
                let times =
                    [self.next_tick, self.out.wake_at, self.out.outbox.bundles.due(), deadline];
                Step::Idle(times.into_iter().flatten().min())
            }
            Stage::Finishing => Step::Busy,
            Stage::Done => Step::Idle(None),
        }
    }

    fn may_finish(&self) -> bool {
        self.queue.is_empty()
            && self.channels.have_ended()
            && self.stage != Stage::Done
            && self.out.has_room()
            && self.out.outbox.restart.is_none()
            // An end that follows a commit can overtake the news of it.
            && !self.participant.as_ref().is_some_and(Participant::awaits_commit)
            && !self.task.shared().is_doomed()
    }

    fn finish(&mut self) -> Result {
        self.stage = Stage::Finishing;
        let emitted = self.out.outbox.counters.emitted;
        self.out.outbox.runs.begin(FINAL);
        let finish = self.bolt.as_mut().map(|bolt| bolt.finish(&mut self.out));
        if self.out.outbox.counters.emitted > emitted {
            self.task.shared().note_final_output();
        }
        match finish.transpose().context("`finish` failed")? {
            Some(Finish::Again) => {}
            Some(Finish::Later) => {
                self.stage = Stage::Executing;
                self.out.outbox.runs.begin(UNTRACKED);
            }
            Some(Finish::Done) | None => self.stage = Stage::Done,
        }
        Ok(())
    }
}

impl<B: Bolt> Role for BoltTask<B> {
    fn outbox(&mut self) -> &mut Outbox {
        &mut self.out.outbox
    }

    fn start(&mut self) -> Result {
        let mut bolt = (self.factory)();
        bolt.prepare(&self.task)?;
        let restored = State::restore(&self.task, |state| bolt.state(state))?;
        let is_declared = B::STATEFUL || self.task.tuning().stateful.is_some();
        ensure!(
            is_declared || self.task.is_checkpointed() || !restored.keeps_state,
            "it keeps state, so it has to declare `const STATEFUL: bool = true`"
        );
        if restored.was_finished {
            self.stage = Stage::Done;
        }
        self.bolt = Some(bolt);
        Ok(())
    }

    fn work(&mut self, slice: &mut Slice) -> Result<Step> {
        self.read_mail(slice.began)?;
        if self.task.shared().is_doomed() {
            return Ok(Step::Idle(None));
        }
        // Ahead of the `finish` that the same mail may allow.
        if let Some((participant, bolt)) = self.participant.as_mut().zip(self.bolt.as_mut()) {
            participant.pass_on_commit(&mut self.out.outbox, false, |_| bolt.committed());
        }
        self.wake_and_tick(slice.began);
        self.execute(slice);
        if let Some(watermarks) = &mut self.watermarks {
            watermarks.turn_to(Partition::NONE, None, &mut self.out.outbox);
        }
        if self.may_finish() {
            // A run that has failed must not go on to present its totals.
            self.task.shared().fate.outcome()?;
            self.finish()?;
        }
        if let Some(watermarks) = &mut self.watermarks {
            watermarks.collect(None, &mut self.out.outbox);
        }
        self.send_dead_letters();
        let has_more = (self.is_pressed || self.has_input()) && !self.channels.are_dry();
        self.out.release_aggregates(slice.began, has_more);
        self.send_marker();
        let deadline = self.checkpoint(slice.began);
        let deadline = deadline.into_iter().chain(self.send_watermark(slice.began)).min();
        if self.watermarks.is_some() {
            let sent = self.out.outbox.watermark.and_then(Mark::known);
            self.task.desk().report_watermark(self.out.watermark.or(sent));
        }

        Ok(self.step(deadline))
    }

    fn abandon(&mut self, panic: &str) -> Result {
        ensure!(self.stage == Stage::Executing, "`finish` {panic}");
        let executing = |_| last_executed(&self.queue, self.cursor, self.out.source);
        self.out.outbox.fail_by_panic(panic, self.executing_from.and_then(executing));
        self.stop_executing();
        (self.out.is_input_paused, self.out.wake_at, self.out.alarm) = (false, None, None);
        drop(self.bolt.take());
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.stage == Stage::Done && self.participant.as_ref().is_none_or(Participant::is_over)
    }

    fn close(&mut self) -> Result {
        self.bolt.take().map_or(Ok(()), |mut bolt| bolt.cleanup().context("`cleanup` failed"))
    }
}

fn last_executed(queue: &Queue, cursor: usize, source: (TaskId, u16)) -> Option<Specimen> {
    let (bytes, _) = batch(&queue[0].0).tuples_from(cursor.checked_sub(1)?).next()?;
    Some(Specimen { source, bytes: bytes.into() })
}

fn batch(packet: &Packet) -> Batch<'_> {
    Batch::parse(packet.body()).expect("a batch was sealed here or checked by the link")
}
