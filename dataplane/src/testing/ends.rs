//! The two ends of a topology under test: tuples in by hand, and out into a list.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Mutex};
use std::task::Waker;

use crate::{
    Emit, Failure, Next, Result, Retry, Spout, SpoutNode, SpoutOutput, Stream, Task, Topology,
    Tuple, lock,
};

/// Adds a spout that emits what it is fed. It does not replay, so that a test sees each failure once.
pub fn feed<T: Tuple>(topology: &mut Topology, name: &str) -> (Feed<T>, SpoutNode<T>) {
    let (waiting, failures) = Default::default();
    let state =
        Arc::new(Mutex::new(State { waiting, failures, acked: 0, has_ended: false, waker: None }));
    (Feed(state.clone()), topology.spout(name, move || Feed(state.clone())))
}

/// The test's end of a [`feed`].
pub struct Feed<T>(Arc<Mutex<State<T>>>);

struct State<T> {
    waiting: VecDeque<T>,
    has_ended: bool,
    acked: usize,
    failures: Vec<Failure>,
    waker: Option<Waker>,
}

impl<T: Tuple> Feed<T> {
    /// Has a tuple emitted and tracked.
    pub fn send(&self, value: impl Emit<T>) {
        self.change(|state| state.waiting.push_back(T::owned(value.as_view())));
    }

    /// Ends the input after the tuples sent so far.
    pub fn end(&self) {
        self.change(|state| state.has_ended = true);
    }

    /// How many tuples have been acked.
    pub fn acked(&self) -> usize {
        lock(&self.0).acked
    }

    /// The failures since the last call.
    pub fn take_failures(&self) -> Vec<Failure> {
        mem::take(&mut lock(&self.0).failures)
    }

    fn change(&self, change: impl FnOnce(&mut State<T>)) {
        let mut state = lock(&self.0);
        change(&mut state);
        state.waker.take().into_iter().for_each(Waker::wake);
    }
}

impl<T: Tuple> Spout for Feed<T> {
    type Out = T;
    type Id = ();

    fn open(&mut self, task: &Task) -> Result {
        anyhow::ensure!(task.peers().len() == 1, "a feed has one task");
        Ok(())
    }

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let mut state = lock(&self.0);
        match state.waiting.pop_front() {
            Some(tuple) => out.emit((), tuple),
            None if state.has_ended => return Ok(Next::End),
            None => state.waker = Some(out.task().waker()),
        }
        Ok(if state.waker.is_some() { Next::Idle } else { Next::More })
    }

    fn ack(&mut self, (): ()) {
        lock(&self.0).acked += 1;
    }

    fn fail(&mut self, (): &(), why: &Failure) -> Retry {
        lock(&self.0).failures.push(why.clone());
        Retry::No
    }

    fn close(&mut self) -> Result {
        // The waker keeps the topology alive, and the topology this feed.
        lock(&self.0).waker = None;
        Ok(())
    }
}

/// Adds a bolt that keeps every tuple of a stream.
pub fn collect<T: Tuple>(stream: &Stream<T>, name: &str) -> Collected<T> {
    let tuples = Arc::new(Mutex::new(Vec::new()));
    let collected = Collected(tuples.clone());
    stream.sink(name, move |tuple| {
        lock(&tuples).push(T::owned(tuple));
        Ok(())
    });
    collected
}

/// The test's end of a [`collect`].
pub struct Collected<T>(Arc<Mutex<Vec<T>>>);

impl<T> Collected<T> {
    /// The tuples that came since the last call.
    pub fn take(&self) -> Vec<T> {
        mem::take(&mut lock(&self.0))
    }
}
