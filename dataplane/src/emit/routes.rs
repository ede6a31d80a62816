//! The groupings at work: which lanes each tuple of a stream goes to.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use super::Outbox;
use super::combiner::Combine;
use super::stamp::Stamp;
use super::turns::Turns;
use crate::{Emit, Grouping, Input, Key, KeyWriter, TaskId, Tuple};

pub(crate) type KeyFn<T> = Arc<dyn Fn(<T as Tuple>::Ref<'_>, KeyWriter) -> Key + Send + Sync>;
pub(crate) type ChooseFn<T> = Box<dyn FnMut(<T as Tuple>::Ref<'_>, &mut Targets) + Send>;

/// The tasks of a bolt, for a custom grouping to choose from.
pub struct Targets {
    count: usize,
    chosen: Vec<usize>,
}

impl Targets {
    /// How many tasks the bolt has.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Sends the tuple to the task with this index, from 0.
    ///
    /// # Panics
    /// If there is no such task.
    pub fn choose(&mut self, index: usize) {
        assert!(index < self.count, "a grouping chose task {index} of {}", self.count);
        self.chosen.push(index);
    }
}

/// One route for each subscriber of a stream.
pub(crate) struct Routes<T: Tuple>(Vec<Route<T>>);

struct Route<T: Tuple> {
    /// One for each task of the bolt.
    lanes: Range<usize>,
    picker: Picker<T>,
}

/// Picks tasks by their index.
enum Picker<T: Tuple> {
    One(usize),
    InTurn(Turns),
    Fields(KeyFn<T>),
    PartialKey { key: KeyFn<T>, sent: Vec<u64> },
    All,
    Direct(Range<TaskId>),
    Custom(ChooseFn<T>, Targets),
    Combine(Box<dyn Combine<T>>),
    Stamp(Stamp<T>),
}

impl<T: Tuple> Default for Routes<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Tuple> Routes<T> {
    pub fn add(
        &mut self,
        grouping: &Grouping<T>,
        outbox: &mut Outbox,
        tasks: Range<TaskId>,
        input: u16,
    ) {
        let lanes = outbox.add_lanes(tasks.clone(), input);
        let (sender, count) = (&outbox.task, tasks.len());

        let distance = |task| sender.shared().distance(sender.id(), task);
        // The nearest tasks, where all within `near_enough` count as equally near.
        let nearest = |near_enough| {
            let distance = |task| distance(task).max(near_enough);
            let least = tasks.clone().map(distance).min();
            let all = tasks.clone().enumerate();
            all.filter(|it| Some(distance(it.1)) == least).map(|it| it.0).collect::<Vec<_>>()
        };
        let in_turn = |among: Vec<usize>| match among[..] {
            [only] => Picker::One(only),
            _ => {
                let lanes = among.iter().map(|index| lanes.start + index).collect();
                Picker::InTurn(Turns::new(lanes, sender.index(), sender.peers().len()))
            }
        };
        use crate::worker::Distance::*;
        let picker = match grouping {
            Grouping::Shuffle => in_turn(nearest(OtherWorker)),
            Grouping::LocalOrShuffle => in_turn(nearest(SameWorker)),
            Grouping::None if tasks.clone().any(|task| distance(task) == SameExecutor) => {
                let rivals: Vec<_> =
                    sender.peers().filter(|&peer| distance(peer) == SameExecutor).collect();
                let rank = rivals.partition_point(|&peer| peer < sender.id());
                in_turn(share(nearest(SameExecutor), rank, rivals.len()))
            }
            Grouping::None => in_turn(nearest(SameWorker)),
            Grouping::Global => Picker::One(0),
            Grouping::All => Picker::All,
            Grouping::Direct => Picker::Direct(tasks.clone()),
            Grouping::Fields(key) => Picker::Fields(key.clone()),
            Grouping::PartialKey(key) => {
                Picker::PartialKey { key: key.clone(), sent: vec![0; count] }
            }
            Grouping::Custom(new) => Picker::Custom(new(), Targets { count, chosen: Vec::new() }),
        };
        self.0.push(Route { lanes, picker });
    }

    pub fn add_combiner(&mut self, combiner: impl Combine<T> + 'static) {
        self.0.push(Route { lanes: 0..0, picker: Picker::Combine(Box::new(combiner)) });
    }

    pub fn add_stamp(&mut self, stamp: Stamp<T>) {
        self.0.push(Route { lanes: 0..0, picker: Picker::Stamp(stamp) });
    }

    /// Sends a tuple by the groupings, or to the one task that is named.
    #[inline(always)]
    pub fn send(&mut self, outbox: &mut Outbox, value: &impl Emit<T>, task: Option<TaskId>) {
        outbox.counters.emitted += 1;
        if let Some(task) = task {
            return self.send_direct(outbox, value, task);
        }
        for route in &mut self.0 {
            let index = match &mut route.picker {
                Picker::One(index) => *index,
                Picker::InTurn(turns) => turns.lane(outbox) - route.lanes.start,
                Picker::Fields(key) => key(value.as_view(), KeyWriter).task(route.lanes.len()),
                Picker::Combine(combiner) => {
                    match T::bare(value.as_view()) {
                        // SAFETY: those are the bytes that it would be written as.
                        Some(bytes) => unsafe { combiner.add_bytes(outbox, bytes) },
                        None => combiner.add(outbox, value.as_view()),
                    }
                    continue;
                }
                _ => {
                    route.send_otherwise(outbox, value);
                    continue;
                }
            };
            outbox.push(route.lanes.start + index, value);
        }
    }

    fn send_direct(&mut self, outbox: &mut Outbox, value: &impl Emit<T>, task: TaskId) {
        let stamps = self.0.iter_mut().filter(|route| matches!(route.picker, Picker::Stamp(_)));
        stamps.for_each(|stamp| stamp.send_otherwise(outbox, value));
        let lane = self.0.iter().find_map(|route| match &route.picker {
            Picker::Direct(tasks) if tasks.contains(&task) => {
                Some(route.lanes.start + usize::from(task - tasks.start))
            }
            _ => None,
        });
        match lane {
            Some(lane) => outbox.push(lane, value),
            None => outbox.fail(&format!("task {task} does not subscribe to this stream directly")),
        }
    }
}

impl<T: Tuple> Route<T> {
    /// The less common groupings, kept out of the code that is inlined into every `emit`.
    #[inline(never)]
    fn send_otherwise(&mut self, outbox: &mut Outbox, value: &impl Emit<T>) {
        let mut push = |index| outbox.push(self.lanes.start + index, value);
        match &mut self.picker {
            Picker::PartialKey { key, sent } => {
                let key = key(value.as_view(), KeyWriter);
                let (first, second) = (key.task(sent.len()), key.second_task(sent.len()));
                let index = if sent[second] < sent[first] { second } else { first };
                sent[index] += 1;
                push(index);
            }
            Picker::Stamp(stamp) => stamp.read(value.as_view(), &mut outbox.stamped),
            Picker::All => (0..self.lanes.len()).for_each(push),
            Picker::Custom(choose, targets) => {
                targets.chosen.clear();
                choose(value.as_view(), targets);
                targets.chosen.iter().copied().for_each(push);
            }
            _ => outbox.fail("a stream with a direct grouping needs `to_task`"),
        }
    }
}

/// One sender's tasks, when several divide them evenly. Fewer channels carry fuller batches.
fn share(tasks: Vec<usize>, rank: usize, senders: usize) -> Vec<usize> {
    let common =
        |parts: &usize| tasks.len().is_multiple_of(*parts) && senders.is_multiple_of(*parts);
    let parts = (1..=senders).rfind(common).unwrap_or(1);
    tasks.into_iter().skip(rank % parts).step_by(parts).collect()
}

/// Routes whose tuple type is hidden, for records that are kept as bytes.
pub(crate) trait AnyRoutes: Any + Send {
    /// # Safety
    /// `bytes` were written as a tuple of this stream.
    unsafe fn send_bytes(&mut self, outbox: &mut Outbox, bytes: &[u8], task: Option<TaskId>);

    /// # Safety
    /// As for `send_bytes`.
    unsafe fn debug(&self, bytes: &[u8]) -> String;

    /// Sends the combiners' aggregates, as a part of the current run.
    fn release(&mut self, outbox: &mut Outbox);
}

impl<T: Tuple> AnyRoutes for Routes<T> {
    #[inline]
    unsafe fn send_bytes(&mut self, outbox: &mut Outbox, bytes: &[u8], task: Option<TaskId>) {
        // SAFETY: passed on to the caller.
        self.send(outbox, &unsafe { Input::<T>::new(bytes) }, task);
    }

    unsafe fn debug(&self, bytes: &[u8]) -> String {
        // SAFETY: passed on to the caller.
        format!("{:?}", unsafe { T::read(bytes) })
    }

    fn release(&mut self, outbox: &mut Outbox) {
        for route in &mut self.0 {
            if let Picker::Combine(combiner) = &mut route.picker {
                combiner.release(outbox);
            }
        }
    }
}
