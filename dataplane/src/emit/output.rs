use std::any::{Any, type_name};
use std::fmt::Display;
use std::time::Instant;

use super::runs::Runs;
use super::{AnyRoutes, Held, Outbox, Routes, RunId};
use crate::batch::UNTRACKED;
use crate::{Emit, Side, Task, TaskId, Tuple};

/// Where a bolt emits.
pub struct Output<T: Tuple> {
    pub(crate) outbox: Outbox,
    pub(super) main: Routes<T>,
    /// The side streams that have subscribers.
    pub(super) sides: Vec<(&'static str, Box<dyn AnyRoutes>)>,
    pub(crate) is_input_paused: bool,
    pub(crate) is_full: bool,
    pub(crate) wake_at: Option<Instant>,
    /// The watermark of the input, and the one at which to wake the bolt.
    pub(crate) watermark: Option<i64>,
    pub(crate) alarm: Option<i64>,
    /// The sender of the batch being executed, and the number of the input that it came by.
    pub(crate) source: (TaskId, u16),
}

impl<T: Tuple> Output<T> {
    pub(crate) fn new(task: &Task) -> Self {
        let outbox = Outbox::new(task.clone());
        let mut output = Self {
            outbox,
            main: Routes::default(),
            sides: Vec::new(),
            is_input_paused: false,
            is_full: false,
            wake_at: None,
            watermark: None,
            alarm: None,
            source: (0, 0),
        };
        for (bolt, number, input) in task.shared().plan.readers_of(task.id()) {
            let routes: &mut dyn Any = match input.side {
                None => &mut output.main,
                Some(name) => {
                    let index = output.side_index(name).unwrap_or_else(|| {
                        output.sides.push((name, input.grouping.new_routes()));
                        output.sides.len() - 1
                    });
                    output.sides[index].1.as_mut()
                }
            };
            input.grouping.connect(routes, &mut output.outbox, bolt.tasks.clone(), number);
        }
        for event_time in &task.planned().component.event_times {
            let routes: &mut dyn Any = match event_time.side.map(|name| output.side_index(name)) {
                None => &mut output.main,
                Some(Some(index)) => output.sides[index].1.as_mut(),
                Some(None) => continue,
            };
            (event_time.attach)(routes, output.outbox.stamped.len());
            output.outbox.stamped.push(None);
        }
        output
    }

    /// Emits on the main stream, anchored to the input being executed, if there is one.
    ///
    /// A tuple that cannot be sent, such as one over the size limit, fails that input.
    #[inline(always)]
    pub fn emit(&mut self, value: impl Emit<T>) {
        self.main.send(&mut self.outbox, &value, None);
    }

    /// Emits on a further stream: `out.side(ERRORS).emit(...)`.
    pub fn side<U: Tuple>(&mut self, side: Side<U>) -> Emission<'_, U> {
        let routes = self.side_index(side.name).and_then(|index| {
            let routes = (self.sides[index].1.as_mut() as &mut dyn Any).downcast_mut();
            if routes.is_none() {
                self.outbox.fail(&misread(side));
            }
            routes
        });
        Emission { routes, outbox: &mut self.outbox, task: None, detour: None }
    }

    /// See [`Emission::to_task`].
    pub fn to_task(&mut self, task: TaskId) -> Emission<'_, T> {
        self.emission().to_task(task)
    }

    /// See [`Emission::anchored_to`].
    pub fn anchored_to<'h>(
        &mut self,
        parents: impl IntoIterator<Item = &'h Held>,
    ) -> Emission<'_, T> {
        self.emission().anchored_to(parents)
    }

    /// See [`Emission::unanchored`].
    pub fn unanchored(&mut self) -> Emission<'_, T> {
        self.emission().unanchored()
    }

    /// Acks a held tuple together with this task's other acks.
    pub fn ack(&mut self, held: Held) {
        held.release().iter().for_each(|anchor| self.outbox.reports.add(&[anchor.to_bytes()]));
    }

    /// False once a destination is full. Emits still succeed, but a large `finish` should stop.
    pub fn has_room(&self) -> bool {
        self.outbox.has_room()
    }

    /// Stops calls of `execute` and `drain` until [`resume_input`](Self::resume_input), which holds
    /// back the senders. Ticks and wakes go on.
    pub fn pause_input(&mut self) {
        self.is_input_paused = true;
        self.task().desk().pause();
    }

    /// Ends a pause, if there is one.
    pub fn resume_input(&mut self) {
        self.is_input_paused = false;
    }

    /// For a bolt that keeps its output until a checkpoint, and has no room for more: has the next
    /// one taken as soon as can be, and the spouts wait until then. What is on its way still comes.
    pub fn hurry_checkpoint(&mut self) {
        self.is_full = true;
    }

    /// Has [`Bolt::wake`](crate::Bolt::wake) called at this time, in place of any time given before.
    pub fn wake_at(&mut self, time: Instant) {
        self.wake_at = Some(time);
    }

    /// The event time before which no more input is to be expected, once one is known. See
    /// [`Stream::event_time`](crate::Stream::event_time).
    #[inline]
    pub fn watermark(&self) -> Option<i64> {
        self.watermark
    }

    /// Has [`Bolt::wake`](crate::Bolt::wake) called once the watermark reaches this time, in place of
    /// any time given before. Bolts downstream see that watermark only after the call.
    pub fn wake_at_watermark(&mut self, time: i64) {
        self.alarm = Some(time);
    }

    /// For a bolt that started from a checkpoint without what it may have had in memory then. That
    /// makes the run inexact.
    pub fn report_forgotten(&mut self) {
        self.outbox.counters.has_forgotten = true;
    }

    /// Sets [`Counters::late`](crate::Counters::late) to the tuples emitted on these streams in all.
    /// Those that nobody subscribes to count as dropped, which makes the run inexact.
    pub fn report_late<'a>(&mut self, streams: impl IntoIterator<Item = (&'a str, u64)>) {
        let (mut late, mut dropped) = (0, 0);
        for (name, tuples) in streams {
            late += tuples;
            dropped += self.side_index(name).map_or(tuples, |_| 0);
        }
        (self.outbox.counters.late, self.outbox.counters.late_dropped) = (late, dropped);
    }

    /// The time given to `wake_at_watermark`, if it has come.
    pub(crate) fn overdue_alarm(&self) -> Option<i64> {
        self.alarm.filter(|_| self.alarm <= self.watermark)
    }

    /// In `execute`: the task that sent the input, and which of the bolt's inputs it came by,
    /// counted in the order in which they were wired.
    pub fn source(&self) -> (TaskId, usize) {
        (self.source.0, self.source.1.into())
    }

    /// Lists the task of each delivery that `emit` causes.
    pub fn receivers_of(&mut self, receivers: &mut Vec<TaskId>, emit: impl FnOnce(&mut Self)) {
        self.outbox.note_deliveries();
        emit(self);
        self.outbox.list_deliveries(receivers);
    }

    /// Says that the component has lost its memory, or is beyond repair. Once the call has
    /// returned it is dropped and made anew, as after a panic.
    pub fn restart(&mut self, error: impl Display) {
        self.outbox.restart.get_or_insert_with(|| format!("{error:#}"));
        self.pause_input();
    }

    /// The task that this output belongs to.
    pub fn task(&self) -> &Task {
        &self.outbox.task
    }

    /// See [`Task::now`].
    #[inline]
    pub fn now(&self) -> Instant {
        self.task().now()
    }

    /// Sends what combiners have gathered, unless they may go on because the task `has_more`.
    pub(crate) fn release_aggregates(&mut self, now: Instant, has_more: bool) {
        let outbox = &mut self.outbox;
        if let Some(root) = outbox.bundles.seal(now, has_more) {
            outbox.runs.begin(root);
            self.main.release(outbox);
            self.sides.iter_mut().for_each(|(_, routes)| routes.release(outbox));
            outbox.bundles.xor(outbox.runs.first(), &mut outbox.reports);
            outbox.runs.begin(UNTRACKED);
        }
    }

    /// The main stream, as [`side`](Self::side) gives a further one.
    pub fn emission(&mut self) -> Emission<'_, T> {
        Emission {
            routes: Some(&mut self.main),
            outbox: &mut self.outbox,
            task: None,
            detour: None,
        }
    }

    pub(super) fn side_index(&self, name: &str) -> Option<usize> {
        self.sides.iter().position(|(other, _)| *other == name)
    }
}

pub(super) fn misread<U>(side: Side<U>) -> String {
    format!("the stream `{}` is not read as {}", side.name, type_name::<U>())
}

/// An emit with options, which can be combined.
#[must_use = "nothing is sent until `emit`"]
pub struct Emission<'a, T: Tuple> {
    /// `None` if nobody subscribes.
    pub(super) routes: Option<&'a mut Routes<T>>,
    pub(super) outbox: &'a mut Outbox,
    pub(super) task: Option<TaskId>,
    detour: Option<Detour>,
}

/// A run that takes the place of the input's. It is current only inside `emit`, so that an emission
/// which is leaked cannot have the wrong runs acked.
struct Detour {
    own: RunId,
    input: RunId,
}

impl Detour {
    fn open(runs: &mut Runs) -> Self {
        Self { own: runs.open(), input: runs.current }
    }
}

impl<T: Tuple> Emission<'_, T> {
    /// Names the receiver, on a stream with a direct grouping. See [`Task::tasks_of`].
    pub fn to_task(mut self, task: TaskId) -> Self {
        self.task = Some(task);
        self
    }

    /// Anchors to held tuples instead of the input. A failure downstream fails all of them.
    pub fn anchored_to<'h>(mut self, parents: impl IntoIterator<Item = &'h Held>) -> Self {
        let runs = &mut self.outbox.runs;
        let detour = self.detour.get_or_insert_with(|| Detour::open(runs));
        for parent in parents {
            parent.anchors().iter_mut().for_each(|anchor| runs.adopt(&mut detour.own, anchor));
        }
        self
    }

    /// Leaves the tuple out of any tree: nobody waits for it, and it is not replayed.
    pub fn unanchored(self) -> Self {
        self.anchored_to([])
    }

    /// Says that the tuple could not be made, which fails what it would have been anchored to.
    pub fn fail(self, error: impl Display) {
        if let Some(detour) = &self.detour {
            self.outbox.runs.current = detour.own;
        }
        self.outbox.fail(&format!("{error:#}"));
    }

    /// Emits a tuple. It can be called again for more.
    pub fn emit(&mut self, value: impl Emit<T>) {
        if let Some(routes) = &mut self.routes {
            let input = self.outbox.runs.current;
            self.outbox.runs.current = self.detour.as_ref().map_or(input, |detour| detour.own);
            routes.send(self.outbox, &value, self.task);
            self.outbox.runs.current = input;
        }
    }
}

impl<T: Tuple> Drop for Emission<'_, T> {
    fn drop(&mut self) {
        if let Some(Detour { own, input }) = self.detour {
            // A panic may have cut `emit` short.
            self.outbox.runs.current = input;
            self.outbox.runs.close(own, &mut self.outbox.reports);
        }
    }
}
