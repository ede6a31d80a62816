//! The typed handles by which components are configured and wired.

use std::cell::RefMut;
use std::marker::PhantomData;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::grouping::Combining;
use super::{AnyGrouping, Component, DEAD_LETTERS, Grouping, SharedGraph, Subscription, Topology};
use crate::emit::EventTime;
use crate::task::{Handler, handler};
use crate::{
    Bolt, DeadLetter, Input, Key, KeyWriter, Output, Partials, Result, Targets, Tuple, keys,
};

/// The name and type of a further output stream. Emit with `out.side(NAME)`, and wire it with
/// `node.side(NAME)`. As on any stream, tuples that nobody subscribes to go nowhere.
pub struct Side<T> {
    pub(crate) name: &'static str,
    carries: PhantomData<fn(T)>,
}

impl<T> Side<T> {
    /// Names a stream.
    pub const fn new(name: &'static str) -> Self {
        Self { name, carries: PhantomData }
    }

    /// The stream's name.
    pub const fn name(self) -> &'static str {
        self.name
    }
}

impl<T> Copy for Side<T> {}

impl<T> Clone for Side<T> {
    fn clone(&self) -> Self {
        *self
    }
}

/// One output of a component, to which bolts subscribe.
pub struct Stream<T> {
    pub(super) graph: SharedGraph,
    component: usize,
    side: Option<&'static str>,
    carries: PhantomData<fn(T)>,
}

impl<T> Stream<T> {
    fn new(graph: &SharedGraph, component: usize, side: Option<&'static str>) -> Self {
        Self { graph: graph.clone(), component, side, carries: PhantomData }
    }
}

impl<T: Tuple> Stream<T> {
    /// Says when each tuple happened, in milliseconds since 1970, and that none comes more than
    /// `lateness` behind an earlier one from its source. Every bolt downstream then has a
    /// [watermark](Output::watermark).
    pub fn event_time(
        &self,
        lateness: Duration,
        time: impl Fn(T::Ref<'_>) -> Option<i64> + Send + Sync + 'static,
    ) -> &Self {
        let event_time = EventTime::new::<T>(self.side, Arc::new(time), lateness);
        self.graph.borrow_mut().components[self.component].event_times.push(event_time);
        self
    }

    /// Whether watermarks reach it, by what is declared and wired so far.
    pub fn has_event_time(&self) -> bool {
        super::plan::with_event_time(&self.graph.borrow().components)[self.component]
    }

    /// The topology that it is a part of, for adding a bolt that reads it.
    pub fn topology(&self) -> Topology {
        Topology(self.graph.clone())
    }
}

impl<T> Clone for Stream<T> {
    fn clone(&self) -> Self {
        Self::new(&self.graph, self.component, self.side)
    }
}

/// A component in a topology. It dereferences to its main [`Stream`].
pub struct Node<T, Kind> {
    stream: Stream<T>,
    kind: Kind,
}

/// A spout in a topology.
pub type SpoutNode<T> = Node<T, Source>;
/// A bolt in a topology, ready to subscribe to a stream of `In`.
pub type BoltNode<B, In = <B as Bolt>::In> = Node<<B as Bolt>::Out, Method<B, In>>;

pub struct Source;
pub struct Method<B, In>(Arc<dyn Handler<B>>, PhantomData<fn(In)>);

impl<T, Kind> Deref for Node<T, Kind> {
    type Target = Stream<T>;

    fn deref(&self) -> &Stream<T> {
        &self.stream
    }
}

impl<T, Kind> Node<T, Kind> {
    /// How many instances run; one by default.
    pub fn tasks(self, tasks: usize) -> Self {
        self.component().tasks = tasks;
        self
    }

    /// Says that calls wait, as for a database. Each task then gets a thread to itself at once.
    pub fn blocking(self) -> Self {
        self.set(keys::BLOCKING, true)
    }

    /// In a cluster, runs all its tasks on the supervisor with this host name or id.
    pub fn on_host(self, host: impl Into<String>) -> Self {
        self.set(keys::HOST, host.into())
    }

    /// Says that its path or address means the same on every host, so that it may run on any.
    pub fn shared(self) -> Self {
        self.set(keys::STAYS_ON_HOST, false)
    }

    /// Overrides a setting for this component.
    pub fn set(self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.component().settings.set(key, value);
        self
    }

    /// One of the component's further output streams.
    pub fn side<U: Tuple>(&self, side: Side<U>) -> Stream<U> {
        Stream::new(&self.stream.graph, self.stream.component, Some(side.name))
    }

    fn component(&self) -> RefMut<'_, Component> {
        let graph = self.stream.graph.borrow_mut();
        RefMut::map(graph, |graph| &mut graph.components[self.stream.component])
    }
}

impl<T> SpoutNode<T> {
    pub(super) fn spout(graph: &SharedGraph, component: usize) -> Self {
        Self { stream: Stream::new(graph, component, None), kind: Source }
    }

    /// Stops calling `next` while a task has this many tuples pending.
    pub fn max_pending(self, tuples: usize) -> Self {
        self.set(keys::MAX_PENDING, tuples)
    }

    /// The records that failed every try. Only once this is wired does the spout give up on any.
    /// With checkpoints, so do the bolts behind it on results of windows, timers and ticks.
    pub fn dead_letters(&self) -> Stream<DeadLetter> {
        self.side(DEAD_LETTERS)
    }
}

impl<B: Bolt> BoltNode<B> {
    pub(super) fn bolt(graph: &SharedGraph, component: usize) -> Self {
        let kind = Method(handler(B::execute), PhantomData);
        Self { stream: Stream::new(graph, component, None), kind }
    }
}

impl<B: Bolt, In: Tuple> BoltNode<B, In> {
    /// Calls [`Bolt::tick`] at this interval.
    pub fn tick_every(self, interval: Duration) -> Self {
        self.set(keys::TICK, interval.as_secs_f64())
    }

    /// Sends the inputs wired from here on to `method` instead of `execute`, whatever their type.
    pub fn on<U: Tuple>(
        self,
        method: impl Fn(&mut B, Input<U>, &mut Output<B::Out>) -> Result + Send + Sync + 'static,
    ) -> BoltNode<B, U> {
        Node { stream: self.stream, kind: Method(handler(method), PhantomData) }
    }

    /// Subscribes with a grouping that is chosen at run time.
    pub fn input(self, stream: &Stream<In>, grouping: Grouping<In>) -> Self {
        self.subscribe(stream, grouping)
    }

    fn subscribe<T>(self, stream: &Stream<T>, grouping: impl AnyGrouping + 'static) -> Self {
        if Rc::ptr_eq(&stream.graph, &self.stream.graph) {
            self.component().inputs.push(Subscription {
                source: stream.component,
                side: stream.side,
                grouping: Arc::new(grouping),
                handler: Arc::new(self.kind.0.clone()),
                copy_of: None,
            });
        } else {
            let mistake = format!("`{}` reads a stream of another topology", self.component().name);
            self.stream.graph.borrow_mut().mistakes.push(mistake);
        }
        self
    }

    /// Every task gets an equal share.
    pub fn shuffle(self, stream: &Stream<In>) -> Self {
        self.input(stream, Grouping::Shuffle)
    }

    /// Shuffles among the tasks in the sender's worker, or among all if it has none.
    pub fn local_or_shuffle(self, stream: &Stream<In>) -> Self {
        self.input(stream, Grouping::LocalOrShuffle)
    }

    /// Stays on the sender's executor if a task runs there, and is otherwise local-or-shuffle.
    pub fn none(self, stream: &Stream<In>) -> Self {
        self.input(stream, Grouping::None)
    }

    /// Every task gets every tuple.
    pub fn all(self, stream: &Stream<In>) -> Self {
        self.input(stream, Grouping::All)
    }

    /// The task with the lowest id gets everything.
    pub fn global(self, stream: &Stream<In>) -> Self {
        self.input(stream, Grouping::Global)
    }

    /// The sender names the task, with `out.to_task(id)`.
    pub fn direct(self, stream: &Stream<In>) -> Self {
        self.input(stream, Grouping::Direct)
    }

    /// Equal keys go to the same task: `|click, key| key.of((click.user, click.page))`.
    pub fn fields(
        self,
        stream: &Stream<In>,
        key: impl Fn(In::Ref<'_>, KeyWriter) -> Key + Send + Sync + 'static,
    ) -> Self {
        self.input(stream, Grouping::Fields(Arc::new(key)))
    }

    /// Each key goes to the less used of two tasks, which evens out frequent keys.
    pub fn partial_key(
        self,
        stream: &Stream<In>,
        key: impl Fn(In::Ref<'_>, KeyWriter) -> Key + Send + Sync + 'static,
    ) -> Self {
        self.input(stream, Grouping::PartialKey(Arc::new(key)))
    }

    /// `choose` names any number of tasks for each tuple. Each sender has its own clone of it.
    pub fn custom(
        self,
        stream: &Stream<In>,
        choose: impl FnMut(In::Ref<'_>, &mut Targets) + Clone + Send + Sync + 'static,
    ) -> Self {
        self.input(stream, Grouping::Custom(Box::new(move || Box::new(choose.clone()))))
    }
}

impl<B: Bolt, K: Tuple, V: Tuple + Default> BoltNode<B, (K, V)> {
    /// A fields grouping that folds tuples into an aggregate for each key before they are sent. The
    /// bolt gets each key many times, with a part of its aggregate, and merges those.
    ///
    /// A sender gathers only while it has more input waiting, and for a few milliseconds at most.
    /// A tuple is acked once the aggregates that it went into are.
    pub fn combine<T: Tuple>(
        self,
        stream: &Stream<T>,
        fold: impl FnMut(T::Ref<'_>, &mut Partials<K, V>) -> Result + Clone + Send + Sync + 'static,
    ) -> Self {
        self.subscribe(stream, Combining(fold, PhantomData))
    }
}
