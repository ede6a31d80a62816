//! Topologies with state. This file has the job that they share.

mod bad_records;
mod bad_results;
mod restoring;
mod rollbacks;
mod stops;
mod survivors;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use squall::{Assignment, Checkpoint, CheckpointStore, DeadLetter, MemoryStore, Stream, Worker};

use crate::kit::*;

/// Enough that a task's state is an object of its own.
const KEYS: u64 = 2000;
const NUMBERS: u64 = 30_000;

type Sums = BTreeMap<u64, u64>;

/// Sums numbers by key, and writes down its sums when it finishes.
struct Sum {
    sums: KeyedState<u64, u64>,
    results: Arc<Mutex<Sums>>,
}

impl Bolt for Sum {
    type In = u64;
    type Out = u64;
    const STATEFUL: bool = true;

    fn state(&mut self, state: &mut State) -> Result {
        state.keyed("sums", &mut self.sums)
    }

    fn execute(&mut self, n: Input<u64>, out: &mut Output<u64>) -> Result {
        *self.sums.of(*n % KEYS) += *n;
        out.emit(n);
        Ok(())
    }

    fn finish(&mut self, _: &mut Output<u64>) -> Result<Finish> {
        self.results.lock().unwrap().extend(self.sums.drain());
        Ok(Finish::Done)
    }
}

#[derive(Clone, Default)]
struct Job {
    store: Arc<MemoryStore>,
    results: Arc<Mutex<Sums>>,
}

impl Job {
    fn sum(&self, topology: &mut Topology, numbers: &Stream<u64>) -> BoltNode<Sum> {
        topology.set(keys::CHECKPOINT_INTERVAL, 5).set(keys::MAX_BACKOFF, 0.01);
        let results = self.results.clone();
        let sum = move || Sum { sums: KeyedState::new(), results: results.clone() };
        topology.bolt("sum", sum).tasks(2).fields(numbers, |n, key| key.of(n % KEYS))
    }

    fn start(&self, topology: Topology) -> Result<Worker> {
        start_with(topology, self.store.clone())
    }

    fn start_worker(&self, topology: Topology, worker: usize, folder: &Path) -> Result<Worker> {
        let plan = topology.plan()?;
        let local = Assignment::local(&plan, worker, Some(folder.into()));
        Worker::start(plan, Assignment { checkpoints: Some(self.store.clone()), ..local }, drop)
    }

    /// Runs the numbers up to `end` and then stops, which leaves a checkpoint to resume from.
    fn run_up_to(&self, end: u64, tasks: usize) -> Result<Metrics> {
        let mut topology = topology();
        let numbers = topology.spout("numbers", move || Counter { next: 0, end });
        let (seen, log) = Log::pair();
        self.sum(&mut topology, &numbers).tasks(tasks).sink("last", move |n| {
            (n + 1 == end).then(|| log.push(n));
            Ok(())
        });
        let worker = self.start(topology)?;
        wait_until(|| seen.len() > 0 || worker.is_over());
        worker.stop()
    }

    fn results(&self) -> Sums {
        std::mem::take(&mut self.results.lock().unwrap())
    }
}

fn start_with(topology: Topology, store: Arc<dyn CheckpointStore>) -> Result<Worker> {
    let plan = topology.plan()?;
    let assignment = Assignment { checkpoints: Some(store), ..Assignment::local(&plan, 0, None) };
    Worker::start(plan, assignment, drop)
}

/// An endless source that rewinds, and has nothing to say from `end` on.
struct Counter {
    next: u64,
    end: u64,
}

impl Spout for Counter {
    type Out = u64;
    type Id = ();

    fn state(&mut self, state: &mut State) -> Result {
        state.value("next", &mut self.next)
    }

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        if self.next >= self.end {
            return Ok(Next::Idle);
        }
        out.emit((), self.next);
        self.next += 1;
        Ok(Next::More)
    }
}

fn all_numbers(topology: &mut Topology) -> SpoutNode<u64> {
    topology.spout("numbers", || IterSpout::new(0..NUMBERS)).tasks(2)
}

fn sums_of(numbers: impl IntoIterator<Item = u64>) -> Sums {
    let mut sums = Sums::new();
    numbers.into_iter().for_each(|n| *sums.entry(n % KEYS).or_default() += n);
    sums
}

/// True the first time that it sees each of a few numbers.
fn now_and_then() -> impl Fn(u64) -> bool + Clone + Send + Sync {
    let seen = Arc::new(AtomicU64::new(0));
    move |n| n % 5000 == 4999 && seen.fetch_or(1 << (n / 5000), SeqCst) & 1 << (n / 5000) == 0
}

fn refuse(bad: u64) -> impl Fn(u64) -> Result + Clone {
    move |n| if n == bad { bail!("on purpose") } else { Ok(()) }
}

/// Keeps letters in its state, so that a rollback takes them back, and hands them over at the end.
struct Letters(Vec<DeadLetter>, Log<DeadLetter>);

impl Bolt for Letters {
    type In = DeadLetter;
    type Out = ();
    const STATEFUL: bool = true;

    fn state(&mut self, state: &mut State) -> Result {
        state.value("letters", &mut self.0)
    }

    fn execute(&mut self, letter: Input<DeadLetter>, _: &mut Output<()>) -> Result {
        self.0.push(letter.owned());
        Ok(())
    }

    fn finish(&mut self, _: &mut Output<()>) -> Result<Finish> {
        self.1.take();
        self.0.drain(..).for_each(|letter| self.1.push(letter));
        Ok(Finish::Done)
    }
}

fn kept_letters(spout: &SpoutNode<u64>) -> Log<DeadLetter> {
    let (letters, log) = Log::pair();
    let keeper = spout.topology().bolt("letters", move || Letters(Vec::new(), log.clone()));
    keeper.shuffle(&spout.dead_letters());
    letters
}

fn message(result: Result<Metrics>) -> String {
    format!("{:#}", result.map(drop).unwrap_err())
}

/// Holds its checkpoints back while it is locked. If it counts `puts`, it fails two of them.
#[derive(Default)]
struct Troubled {
    store: MemoryStore,
    gate: Mutex<()>,
    puts: Option<AtomicU64>,
    commits: AtomicU64,
}

impl CheckpointStore for Troubled {
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result {
        ensure!(self.puts.iter().all(|puts| ![1, 4].contains(&puts.fetch_add(1, SeqCst))), "full");
        self.store.put(name, bytes)
    }

    fn get(&self, name: &str) -> Result<Vec<u8>> {
        self.store.get(name)
    }

    fn commit(&self, checkpoint: Checkpoint) -> Result {
        let _open = self.gate.lock().unwrap();
        self.commits.fetch_add(1, SeqCst);
        self.store.commit(checkpoint)
    }

    fn latest(&self) -> Result<Option<Vec<u8>>> {
        self.store.latest()
    }
}
