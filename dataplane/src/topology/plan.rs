//! A topology that has been checked, with its tasks numbered.

use std::any::TypeId;
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use anyhow::{Context, bail, ensure};

use super::{Component, DEAD_LETTERS, Graph, Subscription, dead_letters};
use crate::settings::Tuning;
use crate::{DeadLetter, KEY_GROUPS, Result, Settings, TaskId};

/// However generous the message timeout, no tuple should wait longer than this in one queue, unless
/// the way to it is slow too.
const USUAL_QUEUE_TIME: Duration = Duration::from_millis(100);

/// A topology that can run.
pub struct Plan {
    name: String,
    pub(super) settings: Settings,
    pub(crate) tuning: Tuning,
    pub(crate) components: Vec<Planned>,
    /// How long tuples may wait in one queue. Even at its end, all queues on a path stay far below
    /// a timeout.
    pub(crate) queue_time: RangeInclusive<Duration>,
    is_checkpointed: bool,
}

pub(crate) struct Planned {
    pub component: Component,
    pub tasks: Range<TaskId>,
    pub settings: Settings,
    pub tuning: Tuning,
    pub has_event_time: bool,
    /// Whether a component downstream of it declares an event time.
    pub feeds_event_time: bool,
}

impl Planned {
    pub fn knows_event_time(&self) -> bool {
        self.has_event_time || self.feeds_event_time
    }
}

impl Plan {
    pub(super) fn new(graph: Graph) -> Result<Self> {
        let depth = check(&graph).with_context(|| format!("the topology `{}`", graph.name))?;
        let Graph { name, settings, mut components, .. } = graph;
        let tuning = Tuning::read(&settings)?;

        let tune = |component: &Component| {
            let settings = settings.overridden_by(&component.settings);
            let tuning = Tuning::read(&settings).with_context(|| format!("`{}`", component.name));
            tuning.map(|tuning| (settings, tuning))
        };
        let tunings = components.iter().map(tune).collect::<Result<Vec<_>>>()?;
        let is_checkpointed = (components.iter().zip(&tunings))
            .any(|(component, (_, tuning))| tuning.stateful.unwrap_or(component.is_stateful));
        let times = with_event_time(&components).into_iter().zip(feeding_event_time(&components));
        if is_checkpointed {
            dead_letters::extend_to_bolts(&mut components);
        }

        let mut next_task = 1;
        let mut planned = Vec::new();
        for ((component, (settings, tuning)), (has_event_time, feeds_event_time)) in
            components.into_iter().zip(tunings).zip(times)
        {
            let tasks = next_task..next_task + component.tasks as TaskId;
            next_task = tasks.end;
            planned.push(Planned {
                component,
                tasks,
                settings,
                tuning,
                has_event_time,
                feeds_event_time,
            });
        }
        let timeouts = planned.iter().map(|it| it.tuning.message_timeout / (8 * depth.max(1)));
        let longest = timeouts.min().unwrap_or(USUAL_QUEUE_TIME);
        let queue_time = USUAL_QUEUE_TIME.min(longest)..=longest;
        Ok(Self { name, settings, tuning, components: planned, queue_time, is_checkpointed })
    }

    /// The topology's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many workers the settings ask for, but no more than there are tasks.
    pub fn workers(&self) -> usize {
        self.tuning.workers.min(self.tasks().len())
    }

    /// The longest message timeout of any component; `None` if one has timeouts disabled.
    pub fn message_timeout(&self) -> Option<Duration> {
        self.components.iter().map(|it| &it.tuning).try_fold(Duration::ZERO, |longest, tuning| {
            tuning.timeouts_enabled.then_some(longest.max(tuning.message_timeout))
        })
    }

    /// How long a stop may take to drain.
    pub fn drain_timeout(&self) -> Duration {
        self.tuning.drain_timeout
    }

    /// Whether failures cannot make its results wrong: it declares so, or only answers questions.
    pub fn replays_are_harmless(&self) -> bool {
        self.tuning.replays_harmless || self.spout_tasks().all(|task| self.is_ephemeral(task))
    }

    /// Whether any component has state, so that the topology takes checkpoints.
    pub fn is_checkpointed(&self) -> bool {
        self.is_checkpointed
    }

    /// The ids of all tasks.
    pub fn tasks(&self) -> Range<TaskId> {
        1..self.components.last().map_or(1, |last| last.tasks.end)
    }

    pub(crate) fn tasks_of(&self, component: &str) -> Result<Range<TaskId>> {
        let found = self.components.iter().find(|it| it.component.name == component);
        Ok(found.with_context(|| format!("there is no component `{component}`"))?.tasks.clone())
    }

    pub(crate) fn spout_tasks(&self) -> impl Iterator<Item = TaskId> {
        self.components.iter().filter(|it| it.component.is_spout).flat_map(|it| it.tasks.clone())
    }

    pub(crate) fn is_ephemeral(&self, task: TaskId) -> bool {
        self.tasks().contains(&task) && self.component_of(task).component.is_ephemeral
    }

    pub(crate) fn first_spout(&self) -> TaskId {
        self.spout_tasks().next().expect("a plan has a spout")
    }

    pub(crate) fn component_of(&self, task: TaskId) -> &Planned {
        &self.components[self.components.partition_point(|it| it.tasks.end <= task)]
    }

    pub(crate) fn senders(&self, input: &Subscription) -> Range<TaskId> {
        self.components[input.source].tasks.clone()
    }

    /// How many channels lead to a task, and over how many its output is scattered.
    pub(crate) fn channels_of(&self, task: TaskId) -> usize {
        let inputs = self.component_of(task).component.inputs.iter();
        let readers = self.readers_of(task).filter(|(.., input)| input.grouping.scatters());
        let readers = readers.map(|(bolt, ..)| bolt.tasks.len());
        inputs.map(|input| self.senders(input).len()).chain(readers).sum()
    }

    /// Each bolt that reads from `task`, with the number of that input and its subscription.
    /// Those that the user has wired come first.
    pub(crate) fn readers_of(
        &self,
        task: TaskId,
    ) -> impl Iterator<Item = (&Planned, u16, &Subscription)> {
        let inputs = self.components.iter().flat_map(|bolt| {
            (0..).zip(&bolt.component.inputs).map(move |(number, input)| (bolt, number, input))
        });
        let mut readers = Vec::from_iter(inputs.filter(|it| self.senders(it.2).contains(&task)));
        readers.sort_by_key(|(.., input)| input.copy_of.is_some());
        readers.into_iter()
    }
}

/// For each component, whether it or one upstream of it declares an event time.
pub(super) fn with_event_time(components: &[Component]) -> Vec<bool> {
    let mut found: Vec<_> = components.iter().map(|it| !it.event_times.is_empty()).collect();
    while let Some(next) = (0..components.len())
        .find(|&it| !found[it] && components[it].inputs.iter().any(|input| found[input.source]))
    {
        found[next] = true;
    }
    found
}

fn feeding_event_time(components: &[Component]) -> Vec<bool> {
    let mut found = vec![false; components.len()];
    let mut readers = Vec::from_iter(components.iter().filter(|it| !it.event_times.is_empty()));
    while let Some(reader) = readers.pop() {
        let sources = reader.inputs.iter().map(|input| input.source);
        let new = sources.filter(|&source| !std::mem::replace(&mut found[source], true));
        readers.extend(new.map(|source| &components[source]));
    }
    found
}

/// Finds the first mistake, or else returns the number of hops on the longest path.
fn check(graph: &Graph) -> Result<u32> {
    let components = &graph.components;
    if let Some(mistake) = graph.mistakes.first() {
        bail!("{mistake}");
    }
    check_name(&graph.name)?;
    for (index, Component { name, tasks, inputs, is_spout, .. }) in components.iter().enumerate() {
        check_name(name)?;
        let is_first = components[..index].iter().all(|other| other.name != *name);
        ensure!(is_first, "two components are named `{name}`");
        ensure!(*tasks > 0, "`{name}` has zero tasks");
        ensure!(*is_spout || !inputs.is_empty(), "the bolt `{name}` has no input");
        let fits = *tasks <= KEY_GROUPS || !inputs.iter().any(|input| input.grouping.is_keyed());
        ensure!(fits, "`{name}` is grouped by key, which allows {KEY_GROUPS} tasks at most");
    }
    let tasks = components.iter().fold(0, |sum, it| it.tasks.saturating_add(sum));
    ensure!(tasks < TaskId::MAX.into(), "{tasks} tasks are more than {}", TaskId::MAX - 1);
    check_streams(components)?;

    let mut depths = vec![None; components.len()];
    for index in 0..components.len() {
        depth(components, index, &mut depths, &mut Vec::new())?;
    }
    ensure!(components.iter().any(|it| it.is_spout), "it has no spout");
    Ok(depths.into_iter().flatten().fold(0, u32::max))
}

/// Refuses what cannot name a topology or a component: names become parts of paths, in files and in
/// ZooKeeper.
pub fn check_name(name: &str) -> Result {
    let is_plain = |c: char| !c.is_control() && !matches!(c, '/' | '\\');
    ensure!(
        !matches!(name, "" | "." | "..") && !name.starts_with("__") && name.chars().all(is_plain),
        "{name:?} cannot be a name: names are not empty, have no slash, and do not start with __"
    );
    Ok(())
}

/// All subscribers of one stream must agree on its type, and on whether it is direct.
fn check_streams(components: &[Component]) -> Result {
    let inputs = || components.iter().flat_map(|bolt| &bolt.inputs);
    for input in inputs() {
        let same_stream = |it: &&Subscription| (it.source, it.side) == (input.source, input.side);
        let (one, other) = (&inputs().find(same_stream).unwrap_or(input).grouping, &input.grouping);
        let (source, side) = (&components[input.source].name, input.side.unwrap_or("default"));
        let ((one_type, one_name), (other_type, other_name)) =
            (one.tuple_type(), other.tuple_type());
        ensure!(
            one_type == other_type,
            "the stream `{side}` of `{source}` is read both as {one_name} and as {other_name}"
        );
        // The engine itself writes this stream, as bytes.
        ensure!(
            side != DEAD_LETTERS.name || other_type == TypeId::of::<DeadLetter>(),
            "the dead letters of `{source}` are read as {other_name}"
        );
        ensure!(
            one.is_direct() == other.is_direct(),
            "the stream `{side}` of `{source}` has both direct and other subscribers"
        );
    }
    Ok(())
}

/// The most hops from a spout to a component. `path` leads to it from downstream.
fn depth(
    components: &[Component],
    index: usize,
    known: &mut [Option<u32>],
    path: &mut Vec<usize>,
) -> Result<u32> {
    if let Some(depth) = known[index] {
        return Ok(depth);
    }
    if let Some(start) = path.iter().position(|&seen| seen == index) {
        let cycle = [index].into_iter().chain(path[start..].iter().rev().copied());
        let names: Vec<_> = cycle.map(|index| components[index].name.as_str()).collect();
        bail!("it has a cycle: {}", names.join(" -> "));
    }
    path.push(index);
    let mut hops = 0;
    for input in &components[index].inputs {
        hops = hops.max(1 + depth(components, input.source, known, path)?);
    }
    path.pop();
    known[index] = Some(hops);
    Ok(hops)
}
