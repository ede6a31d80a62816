//! The dataflow and the timed loop that every workload shares.
//!
//! In each epoch a worker fills one batch for each worker and sends it whole, which spares the copy
//! that timely's `Exchange` makes of every record. A probe limits the epochs in flight.

use std::array;
use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use timely::communication::Push;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::DistributorPact;
use timely::dataflow::channels::pushers::exchange::Distributor;
use timely::dataflow::channels::{ContainerBytes, Message};
use timely::dataflow::operators::{Exchange, Inspect, Operator, Probe, ToStream};
use timely::dataflow::{InputHandle, ProbeHandle};
use timely::progress::Stamp;
use timely::worker::Worker;
use timely::{Accountable, Container};

use crate::cluster::WORKERS;

const WARM_UP: Duration = Duration::from_secs(1);

/// How far a source may run ahead of the slowest sink. More is no faster.
const EPOCHS_IN_FLIGHT: u64 = 4;

/// A container that timely can send to another worker.
pub trait Batch: Container + ContainerBytes + Clone + Send {}

impl<C: Container + ContainerBytes + Clone + Send> Batch for C {}

/// One worker's share of a source and a sink.
pub trait Workload: 'static {
    type Batch: Batch;

    /// The records that come of the next `count` source items, in a batch for each worker.
    fn emit(&mut self, count: usize) -> [Self::Batch; WORKERS];

    fn receive(&mut self, batch: &Self::Batch);

    /// The source items so far.
    fn emitted(&self) -> u64;

    /// Summed over the workers, this must equal the sum of [`Workload::received_digest`].
    fn emitted_digest(&self) -> u64;

    fn received_digest(&self) -> u64;
}

/// What one worker did.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tally {
    pub spout_per_sec: f64,
    pub sink_per_sec: f64,
    pub emitted_digest: u64,
    pub received_digest: u64,
}

/// Runs the workload, and returns every worker's tally on the first worker and none on the other.
pub fn run<W: Workload>(
    worker: &mut Worker,
    workload: W,
    items_per_epoch: usize,
    duration: Duration,
) -> Vec<Tally> {
    let mut dataflow = Dataflow::new(worker, workload, items_per_epoch);
    dataflow.feed(worker, WARM_UP);
    let (spout_per_sec, sink_per_sec) = dataflow.feed(worker, duration);
    let Dataflow { inputs, state, .. } = dataflow;
    drop(inputs);
    drain(worker);

    let workload = &state.borrow().workload;
    let (emitted_digest, received_digest) = (workload.emitted_digest(), workload.received_digest());
    gather(worker, Tally { spout_per_sec, sink_per_sec, emitted_digest, received_digest })
}

struct Dataflow<W: Workload> {
    /// One for each destination.
    inputs: [InputHandle<u64, CapacityContainerBuilder<W::Batch>>; WORKERS],
    probe: ProbeHandle<u64>,
    state: Rc<RefCell<State<W>>>,
    items_per_epoch: usize,
}

/// What the feeding loop shares with the sink.
struct State<W: Workload> {
    workload: W,
    received: i64,
}

impl<W: Workload> Dataflow<W> {
    fn new(worker: &mut Worker, workload: W, items_per_epoch: usize) -> Self {
        let state = Rc::new(RefCell::new(State { workload, received: 0 }));
        let probe = ProbeHandle::new();
        let inputs = worker.dataflow(|scope| {
            array::from_fn(|destination| {
                let mut input = InputHandle::new();
                let state = Rc::clone(&state);
                let pact = DistributorPact(move |_| SendTo(destination));
                input
                    .to_stream(scope)
                    .unary::<CapacityContainerBuilder<Vec<()>>, _, _, _>(pact, "sink", |_, _| {
                        move |input, _| input.for_each(|_, batch| state.borrow_mut().receive(batch))
                    })
                    .probe_with(&probe);
                input
            })
        });
        Dataflow { inputs, probe, state, items_per_epoch }
    }

    /// Emits for `duration`, and returns this worker's rates at the source and at the sink.
    fn feed(&mut self, worker: &mut Worker, duration: Duration) -> (f64, f64) {
        let start = Instant::now();
        let before = self.state.borrow().totals();
        while start.elapsed() < duration {
            self.feed_epoch(worker);
        }
        let seconds = start.elapsed().as_secs_f64();
        let after = self.state.borrow().totals();
        ((after.0 - before.0) / seconds, (after.1 - before.1) / seconds)
    }

    fn feed_epoch(&mut self, worker: &mut Worker) {
        let next = self.inputs[0].time() + 1;
        let batches = self.state.borrow_mut().workload.emit(self.items_per_epoch);
        for (input, mut batch) in self.inputs.iter_mut().zip(batches) {
            input.send_batch(&mut batch);
            input.advance_to(next);
        }
        worker.step();
        // Spinning is no faster between threads, and starves the network threads between processes.
        let oldest = next.saturating_sub(EPOCHS_IN_FLIGHT);
        worker.step_or_park_while(None, || self.probe.less_than(&oldest));
    }
}

impl<W: Workload> State<W> {
    fn receive(&mut self, batch: &W::Batch) {
        self.workload.receive(batch);
        self.received += batch.record_count();
    }

    fn totals(&self) -> (f64, f64) {
        (self.workload.emitted() as f64, self.received as f64)
    }
}

/// Sends whole batches to one worker.
struct SendTo(usize);

impl<C: Default> Distributor<C> for SendTo {
    fn partition<T: Clone, P: Push<Message<T, C>>>(
        &mut self,
        batch: &mut C,
        stamp: &Stamp<T>,
        pushers: &mut [P],
    ) {
        Message::push_at(batch, stamp.clone(), &mut pushers[self.0]);
    }

    fn flush<T: Clone, P: Push<Message<T, C>>>(&mut self, _: &Stamp<T>, _: &mut [P]) {}
}

fn gather(worker: &mut Worker, tally: Tally) -> Vec<Tally> {
    let tallies = Rc::new(RefCell::new(Vec::new()));
    let arrived = Rc::clone(&tallies);
    worker.dataflow::<u64, _, _>(|scope| {
        [tally]
            .to_stream(scope)
            .container::<Vec<_>>()
            .exchange(|_| 0)
            .inspect(move |tally| arrived.borrow_mut().push(tally.clone()));
    });
    drain(worker);
    tallies.take()
}

fn drain(worker: &mut Worker) {
    while worker.has_dataflows() {
        worker.step_or_park(None);
    }
}
