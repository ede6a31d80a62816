//! In steady state a tuple costs no allocation. The allocator counts for the whole process, so
//! this binary has one test.

#[allow(dead_code)]
mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use squall::prelude::*;
use squall::{Assignment, Worker, keys};

use common::wait_until;

static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);
static ARRIVALS: AtomicU64 = AtomicU64::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: passed on to the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: passed on to the caller.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[derive(Tuple)]
struct Word {
    text: String,
    places: Vec<u32>,
}

struct Lines;

impl Spout for Lines {
    type Out = String;
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        out.emit((), "so foul and fair a day I have not seen");
        Ok(Next::More)
    }
}

/// Structs from borrowed data, a keyed grouping, handles and forwarding.
fn topology() -> Topology {
    let mut topology = Topology::new("allocations");
    let words =
        topology.spout("lines", || Lines).flat_map("split", |line, out: &mut Output<Word>| {
            line.split(' ').for_each(|text| out.emit(WordRef { text, places: [1, 2][..].into() }));
            Ok(())
        });
    let hold = |word: Input<Word>, out: &mut Output<Word>| {
        let held = word.hold(out);
        out.anchored_to([&held]).emit(word);
        out.ack(held);
        Ok(())
    };
    let holder = topology.bolt("hold", move || bolt_fn(hold)).tasks(2);
    holder.fields(&words, |word, key| key.of(word.text)).sink("count", |_| arrive());
    topology
}

/// One line becomes a whole batch, which crosses to the other worker however slow the build is.
fn bursts() -> Topology {
    let mut topology = Topology::new("bursts");
    topology.set(keys::WORKERS, 2);
    let burst = |line: &str, out: &mut Output<String>| {
        (0..1000).for_each(|_| out.emit(line));
        Ok(())
    };
    topology.spout("lines", || Lines).flat_map("burst", burst).sink("count", |_| arrive());
    topology
}

fn arrive() -> Result {
    ARRIVALS.fetch_add(1, Relaxed);
    Ok(())
}

fn wait_for_100_000_tuples_with_fewer_allocations_than(most: u64) {
    // Pools grow at first, and by a little whenever a thread is held up for longer than before.
    wait_until(|| {
        let (allocations, arrivals) = (ALLOCATIONS.load(Relaxed), ARRIVALS.load(Relaxed));
        wait_until(|| ARRIVALS.load(Relaxed) > arrivals + 100_000);
        ALLOCATIONS.load(Relaxed) - allocations < most
    });
}

#[test]
fn tuples_flow_without_allocations() -> Result {
    let worker = topology().start()?;
    wait_for_100_000_tuples_with_fewer_allocations_than(100);
    worker.stop()?;

    let folder = tempfile::tempdir()?;
    let start = |worker| {
        let plan = bursts().plan()?;
        let assignment = Assignment::local(&plan, worker, Some(folder.path().into()));
        Worker::start(plan, assignment, drop)
    };
    let _workers = [start(0)?, start(1)?];
    // ZeroMQ allocates for each message, which carries many tuples.
    wait_for_100_000_tuples_with_fewer_allocations_than(10_000);
    Ok(())
}
