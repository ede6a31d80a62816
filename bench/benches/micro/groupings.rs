//! Each grouping, from one spout to eight tasks that do nothing, untracked and on one thread.

use std::time::Instant;

use criterion::{Criterion, Throughput};
use squall::prelude::*;
use squall::testing::Simulation;
use squall::{BoltNode, Stream, TaskId, keys};

const BATCH: u64 = 1000;
const TASKS: usize = 8;

type Wire = fn(BoltNode<Ignore>, &Stream<u64>) -> BoltNode<Ignore>;

pub fn benches(criterion: &mut Criterion) {
    let groupings: [(_, Wire); 9] = [
        ("shuffle", BoltNode::shuffle),
        ("local-or-shuffle", BoltNode::local_or_shuffle),
        ("none", BoltNode::none),
        ("all", BoltNode::all),
        ("global", BoltNode::global),
        ("direct", BoltNode::direct),
        ("fields", |bolt, numbers| bolt.fields(numbers, |number, key| key.of(number))),
        ("partial-key", |bolt, numbers| bolt.partial_key(numbers, |number, key| key.of(number))),
        ("custom", |bolt, numbers| {
            bolt.custom(numbers, |number, to| to.choose(number as usize % TASKS))
        }),
    ];
    let mut group = criterion.benchmark_group("groupings");
    group.throughput(Throughput::Elements(BATCH));
    for (name, wire) in groupings {
        group.bench_function(name, |bencher| {
            bencher.iter_custom(|batches| {
                let mut topology = Topology::new("groupings");
                topology.set(keys::ACKERS, 0);
                let spout = move || Numbers { left: batches * BATCH, is_direct: name == "direct" };
                let numbers = topology.spout("numbers", spout);
                wire(topology.bolt("ignore", || Ignore).tasks(TASKS), &numbers);
                let simulation = Simulation::new(topology).expect("the topology is sound");

                let started = Instant::now();
                let metrics = simulation.run().expect("nothing fails");
                assert!(metrics.of("ignore").executed >= batches * BATCH);
                started.elapsed()
            });
        });
    }
}

struct Numbers {
    left: u64,
    is_direct: bool,
}

impl Spout for Numbers {
    type Out = u64;
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        self.left -= 1;
        match self.is_direct {
            // The spout is task 1, and the bolt's tasks follow it.
            true => out.to_task(2 + (self.left % TASKS as u64) as TaskId).emit((), self.left),
            false => out.emit((), self.left),
        }
        Ok(if self.left > 0 { Next::More } else { Next::End })
    }
}

struct Ignore;

impl Bolt for Ignore {
    type In = u64;
    type Out = ();

    fn execute(&mut self, _: Input<u64>, _: &mut Output<()>) -> Result {
        Ok(())
    }
}
