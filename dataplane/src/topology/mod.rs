//! The graph of spouts and bolts: building it, and checking it before anything runs.

mod closures;
mod dead_letters;
mod description;
mod grouping;
mod node;
mod plan;

use std::any::{Any, TypeId, type_name};
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use serde_json::Value;

pub use closures::bolt_fn;
pub(crate) use dead_letters::DEAD_LETTERS;
pub use description::{ComponentDescription, Description, InputDescription};
pub(crate) use grouping::AnyGrouping;
pub use grouping::Grouping;
pub use node::{BoltNode, Node, Side, SpoutNode, Stream};
pub(crate) use plan::Planned;
pub use plan::{Plan, check_name};

use crate::emit::EventTime;
use crate::task::{BoltTask, Role, SpoutTask};
use crate::{
    Assignment, Bolt, CheckpointStore, Metrics, Result, Settings, Spout, Task, Worker, keys,
};

/// A graph of spouts and bolts. Mistakes in it are reported, by name, when it is started.
pub struct Topology(SharedGraph);

type SharedGraph = Rc<RefCell<Graph>>;

#[derive(Default)]
struct Graph {
    name: String,
    settings: Settings,
    components: Vec<Component>,
    mistakes: Vec<String>,
}

pub(crate) struct Component {
    pub name: String,
    pub is_spout: bool,
    pub stays_on_host: bool,
    pub is_stateful: bool,
    pub is_ephemeral: bool,
    pub inputs: Vec<Subscription>,
    pub event_times: Vec<EventTime>,
    pub new_task: Box<dyn Fn(Task) -> Box<dyn Role> + Send + Sync>,
    tasks: usize,
    settings: Settings,
}

/// One input of a bolt.
#[derive(Clone)]
pub(crate) struct Subscription {
    pub source: usize,
    /// `None` for the source's main stream.
    pub side: Option<&'static str>,
    pub grouping: Arc<dyn AnyGrouping>,
    /// The bolt's method for this input, as an `Arc<dyn Handler<B>>`.
    pub handler: Arc<dyn Any + Send + Sync>,
    /// For one that the plan has added, the number of the input that the user wired.
    pub copy_of: Option<u16>,
}

impl Topology {
    /// An empty topology.
    pub fn new(name: impl Into<String>) -> Self {
        Self(Rc::new(RefCell::new(Graph { name: name.into(), ..Graph::default() })))
    }

    /// Adds a spout. `factory` is called once for each task, and again after a panic.
    pub fn spout<S: Spout>(
        &mut self,
        name: impl Into<String>,
        factory: impl Fn() -> S + Send + Sync + 'static,
    ) -> SpoutNode<S::Out> {
        let factory = Arc::new(factory);
        let new_task = move |task| Box::new(SpoutTask::new(task, factory.clone())) as _;
        let index = self.add(name.into(), true, S::STAYS_ON_HOST, new_task);
        self.0.borrow_mut().components[index].is_ephemeral = S::EPHEMERAL;
        Node::spout(&self.0, index)
    }

    /// Puts another spout in the place of the one named, with its tasks, settings and readers.
    pub fn replace_spout<S: Spout>(
        &mut self,
        name: &str,
        factory: impl Fn() -> S + Send + Sync + 'static,
    ) -> Result<SpoutNode<S::Out>> {
        let components = &mut self.0.borrow_mut().components;
        let spouts = || components.iter().enumerate().filter(|(_, it)| it.is_spout);
        let Some((index, _)) = spouts().find(|(_, it)| it.name == name) else {
            let names: Vec<_> = spouts().map(|(_, it)| it.name.as_str()).collect();
            anyhow::bail!("there is no spout `{name}`; choose from `{}`", names.join("`, `"));
        };
        let inputs = components.iter().flat_map(|bolt| &bolt.inputs);
        for input in inputs.filter(|it| it.source == index && it.side.is_none()) {
            let ((id, read), emitted) = (input.grouping.tuple_type(), type_name::<S::Out>());
            let fits = id == TypeId::of::<S::Out>();
            anyhow::ensure!(
                fits,
                "`{name}` is read as {read}, but its replacement emits {emitted}"
            );
        }
        let (factory, spout) = (Arc::new(factory), &mut components[index]);
        spout.new_task = Box::new(move |task| Box::new(SpoutTask::new(task, factory.clone())));
        (spout.stays_on_host, spout.is_ephemeral) = (S::STAYS_ON_HOST, S::EPHEMERAL);
        Ok(Node::spout(&self.0, index))
    }

    /// Adds a bolt. `factory` is called once for each task, and again after a panic.
    pub fn bolt<B: Bolt>(
        &mut self,
        name: impl Into<String>,
        factory: impl Fn() -> B + Send + Sync + 'static,
    ) -> BoltNode<B> {
        let factory = Arc::new(factory);
        let new_task = move |task| Box::new(BoltTask::new(task, factory.clone())) as _;
        let index = self.add(name.into(), false, B::STAYS_ON_HOST, new_task);
        self.0.borrow_mut().components[index].is_stateful = B::STATEFUL;
        Node::bolt(&self.0, index)
    }

    /// Sets one of the engine's [`keys`], or one of your own. The `-c` flag overrides it.
    pub fn set(&mut self, key: impl Into<String>, value: impl Into<Value>) -> &mut Self {
        self.0.borrow_mut().settings.set(key, value);
        self
    }

    /// Declares that results stay right when tuples fail or come twice, or tasks lose their memory.
    /// Without this, a run in which that happened exits with 3, or returns an [`Inexact`](crate::Inexact).
    pub fn replays_are_harmless(&mut self) -> &mut Self {
        self.set(keys::REPLAYS_HARMLESS, true)
    }

    /// Overrides the name.
    pub fn rename(&mut self, name: impl Into<String>) -> &mut Self {
        self.0.borrow_mut().name = name.into();
        self
    }

    /// Overrides a component's number of tasks.
    pub fn set_tasks(&mut self, component: &str, tasks: usize) -> &mut Self {
        let mut graph = self.0.borrow_mut();
        match graph.components.iter_mut().find(|it| it.name == component) {
            Some(component) => component.tasks = tasks,
            None => graph.mistakes.push(format!("there is no component `{component}`")),
        }
        drop(graph);
        self
    }

    /// Checks the topology and numbers its tasks.
    pub fn plan(self) -> Result<Arc<Plan>> {
        Plan::new(self.0.take()).map(Arc::new)
    }

    /// Starts the topology inside this process. Its checkpoints stay in memory.
    pub fn start(self) -> Result<Worker> {
        self.embed(None)
    }

    /// Starts the topology inside this process, from the store's last checkpoint if it has one.
    pub fn start_with(self, store: Arc<dyn CheckpointStore>) -> Result<Worker> {
        self.embed(Some(store))
    }

    fn embed(self, checkpoints: Option<Arc<dyn CheckpointStore>>) -> Result<Worker> {
        let plan = self.plan()?;
        let alone = plan.workers() == 1;
        anyhow::ensure!(alone, "an embedded run has one worker; `squall::main` can start more");
        let assignment = Assignment { checkpoints, ..Assignment::local(&plan, 0, None) };
        Worker::start(plan, assignment, drop)
    }

    /// Runs the topology inside this process until its input ends. See [`Worker::wait`].
    pub fn run(self) -> Result<Metrics> {
        self.start()?.wait()
    }

    fn add(
        &self,
        name: String,
        is_spout: bool,
        stays_on_host: bool,
        new_task: impl Fn(Task) -> Box<dyn Role> + Send + Sync + 'static,
    ) -> usize {
        let components = &mut self.0.borrow_mut().components;
        components.push(Component {
            name,
            is_spout,
            stays_on_host,
            is_stateful: false,
            is_ephemeral: false,
            inputs: Vec::new(),
            event_times: Vec::new(),
            new_task: Box::new(new_task),
            tasks: 1,
            settings: Settings::default(),
        });
        components.len() - 1
    }
}
