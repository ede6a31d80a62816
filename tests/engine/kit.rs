//! A spout and a bolt that do what a closure says, and write down every call that they get.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use squall::prelude::*;
pub use squall::testing::{BoltTest, Simulation, collect, feed};
pub use squall::{BoltNode, Metrics, SpoutNode, keys};

pub use crate::common::*;

/// Settings that name the call, as it is written down, in which a component errs or panics.
pub const ERRS_IN: &str = "test.errs.in";
pub const PANICS_IN: &str = "test.panics.in";

pub const SECOND: Duration = Duration::from_secs(1);
pub const MILLISECOND: Duration = Duration::from_millis(1);

/// A list that tasks add to and the test reads.
pub struct Log<T = String>(Arc<Mutex<Vec<T>>>);

impl<T> Log<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    /// One for the test and one to move into a task.
    pub fn pair() -> (Self, Self) {
        let log = Self::new();
        (log.clone(), log)
    }

    pub fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    pub fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

impl Log {
    pub fn count(&self, call: &str) -> usize {
        self.0.lock().unwrap().iter().filter(|it| *it == call).count()
    }

    /// Takes the entries that start with `prefix`, and drops the others.
    pub fn take_only(&self, prefix: &str) -> Vec<String> {
        self.take().into_iter().filter(|call| call.starts_with(prefix)).collect()
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// What a [`Source`] and a [`Probe`] have in common.
pub struct Scripted<F> {
    act: F,
    calls: Log,
    task: Option<Task>,
}

impl<F> Scripted<F> {
    fn note(&self, call: impl Into<String>) -> Result {
        let (call, settings) = (call.into(), self.task.as_ref().unwrap().settings());
        self.calls.push(call.clone());
        let is_named = |key| settings.get::<String>(key).unwrap().as_ref() == Some(&call);
        assert!(!is_named(PANICS_IN), "on purpose");
        ensure!(!is_named(ERRS_IN), "on purpose");
        Ok(())
    }

    fn begin(&mut self, task: &Task, call: &str) -> Result {
        self.task = Some(task.clone());
        self.note(call)
    }
}

type Produce = Box<dyn FnMut(&mut SpoutOutput<Source>) -> Result<Next> + Send>;
pub struct Source(Scripted<Produce>);

/// Adds a spout whose `next` is the closure.
pub fn source(
    topology: &mut Topology,
    next: impl FnMut(&mut SpoutOutput<Source>) -> Result<Next> + Clone + Send + Sync + 'static,
) -> (SpoutNode<u64>, Log) {
    let (log, calls) = Log::pair();
    let act = move || Box::new(next.clone());
    let factory = move || Source(Scripted { act: act(), calls: calls.clone(), task: None });
    (topology.spout("source", factory), log)
}

/// Adds a spout that emits each number with itself as its id, and then says `last`.
pub fn numbers(topology: &mut Topology, mut all: Range<u64>, last: Next) -> (SpoutNode<u64>, Log) {
    source(topology, move |out| {
        Ok(all.next().map(|n| out.emit(n, n)).map_or(last, |()| Next::More))
    })
}

impl Spout for Source {
    type Out = u64;
    type Id = u64;

    fn open(&mut self, task: &Task) -> Result {
        self.0.begin(task, "open")
    }

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        self.0.note("next")?;
        (self.0.act)(out)
    }

    fn ack(&mut self, id: u64) {
        self.0.note(format!("ack {id}")).unwrap();
    }

    fn fail(&mut self, id: &u64, why: &Failure) -> Retry {
        self.0.note(format!("fail {id}: {why}")).unwrap();
        Retry::Yes
    }

    fn activate(&mut self) {
        self.0.note("activate").unwrap();
    }

    fn deactivate(&mut self) {
        self.0.note("deactivate").unwrap();
    }

    fn close(&mut self) -> Result {
        self.0.note("close")
    }

    fn origin(&self, id: &u64) -> Option<String> {
        Some(format!("number {id}"))
    }
}

pub enum Call<'a> {
    Execute(Input<'a, u64>),
    Tick,
    Wake,
    Drain,
    Finish,
}

type React = Box<dyn FnMut(Call, &mut Output<u64>) -> Result + Send>;
pub struct Probe(Scripted<React>);

/// Adds a bolt that hands each call that can emit to the closure.
pub fn probe(
    topology: &mut Topology,
    name: &str,
    react: impl FnMut(Call, &mut Output<u64>) -> Result + Clone + Send + Sync + 'static,
) -> (BoltNode<Probe>, Log) {
    let (log, calls) = Log::pair();
    let act = move || Box::new(react.clone());
    let factory = move || Probe(Scripted { act: act(), calls: calls.clone(), task: None });
    (topology.bolt(name, factory), log)
}

/// Adds a bolt that hands the test a handle for each input.
pub fn holder(topology: &mut Topology, name: &str) -> (BoltNode<Probe>, Log<Held>) {
    let (handles, held) = Log::pair();
    let (bolt, _) = probe(topology, name, move |call, out| {
        if let Call::Execute(input) = call {
            held.push(input.hold(out));
        }
        Ok(())
    });
    (bolt, handles)
}

impl Probe {
    fn call(&mut self, name: &str, call: Call, out: &mut Output<u64>) -> Result {
        self.0.note(name)?;
        (self.0.act)(call, out)
    }
}

impl Bolt for Probe {
    type In = u64;
    type Out = u64;

    fn prepare(&mut self, task: &Task) -> Result {
        self.0.begin(task, "prepare")
    }

    fn execute(&mut self, input: Input<u64>, out: &mut Output<u64>) -> Result {
        self.call(&format!("execute {input}"), Call::Execute(input), out)
    }

    fn tick(&mut self, out: &mut Output<u64>) -> Result {
        self.call("tick", Call::Tick, out)
    }

    fn wake(&mut self, out: &mut Output<u64>) -> Result {
        self.call("wake", Call::Wake, out)
    }

    fn drain(&mut self, out: &mut Output<u64>) -> Result {
        self.call("drain", Call::Drain, out)
    }

    fn finish(&mut self, out: &mut Output<u64>) -> Result<Finish> {
        self.call("finish", Call::Finish, out).map(|()| Finish::Done)
    }

    fn cleanup(&mut self) -> Result {
        self.0.note("cleanup")
    }
}

pub fn topology() -> Topology {
    Topology::new("test")
}

/// A simulation that has done all it can without time passing.
pub fn settled(topology: Topology) -> Result<Simulation> {
    let mut simulation = Simulation::new(topology)?;
    simulation.settle()?;
    Ok(simulation)
}

pub fn simulate(topology: Topology) -> Result<Metrics> {
    Simulation::new(topology)?.run()
}

/// The error of a topology that is refused or fails.
#[track_caller]
pub fn error_of(topology: Topology) -> String {
    format!("{:#}", simulate(topology).map(drop).expect_err("the run should fail"))
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}
