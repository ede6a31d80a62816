//! State stays exact through errors, panics, lost workers, stops and changes of the task count.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use squall::{Assignment, Checkpoint, CheckpointStore, Inexact, MemoryStore, Stream, Worker};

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

fn message(result: Result<Metrics>) -> String {
    format!("{:#}", result.map(drop).unwrap_err())
}

#[test]
fn errors_and_panics_behind_the_state_roll_it_back() -> Result {
    for (panics, ackers) in [(false, 1), (true, 1), (false, 0), (true, 0)] {
        let (job, mut topology, is_bad) = (Job::default(), topology(), now_and_then());
        topology.set(keys::ACKERS, ackers);
        let numbers = all_numbers(&mut topology);
        job.sum(&mut topology, &numbers).sink("flaky", move |n| match is_bad(n) {
            true if panics => panic!("on purpose"),
            true => bail!("on purpose"),
            false => Ok(()),
        });
        let metrics = job.start(topology)?.wait()?;
        assert_eq!(job.results(), sums_of(0..NUMBERS));
        assert!(metrics.of("flaky").rollbacks > 0 && metrics.total().uncommitted == 0);
    }
    Ok(())
}

#[test]
fn workers_that_are_lost_at_random_moments_leave_the_sums_exact() -> Result {
    let (job, folder) = (Job::default(), tempfile::tempdir()?);
    let start = |worker| {
        let mut topology = topology();
        topology.set(keys::WORKERS, 3);
        let numbers = topology.spout("numbers", || IterSpout::new(0..10 * NUMBERS)).tasks(2);
        job.sum(&mut topology, &numbers.map("pass", |n| n).tasks(3));
        let plan = topology.plan()?;
        let local = Assignment::local(&plan, worker, Some(folder.path().into()));
        Worker::start(plan, Assignment { checkpoints: Some(job.store.clone()), ..local }, drop)
    };
    let mut workers = [Some(start(0)?), Some(start(1)?), Some(start(2)?)];
    for _ in 0..15 {
        std::thread::sleep(fastrand::u32(..150) * MILLISECOND);
        let victim = fastrand::usize(..3);
        workers[victim] = None;
        workers[victim] = Some(start(victim)?);
    }
    wait_until(|| workers.iter().flatten().all(Worker::is_over));
    for worker in workers.into_iter().flatten() {
        assert_eq!(worker.close()?.doubt(), None);
    }
    assert_eq!(job.results(), sums_of(0..10 * NUMBERS));
    Ok(())
}

#[test]
fn state_follows_its_keys_through_stops_and_other_task_counts() -> Result {
    let job = Job::default();
    for (end, tasks) in [(5000, 2), (9000, 5), (9001, 3), (20_000, 1)] {
        assert!(job.run_up_to(end, tasks)?.total().suspended);
        assert_eq!(job.results(), sums_of(0..end));
    }
    Ok(())
}

#[test]
fn a_bad_record_becomes_one_dead_letter_whether_it_errs_or_panics() -> Result {
    for (panics, rollbacks) in [(false, 0..=0), (true, 3..=30)] {
        let (job, mut topology) = (Job::default(), topology());
        topology.set(keys::MAX_TRIES, 3);
        let numbers = all_numbers(&mut topology);
        let letters = collect(&numbers.dead_letters(), "letters");
        let good = numbers.flat_map("check", move |n, out: &mut Output<u64>| {
            assert!(n != 777 || !panics, "on purpose");
            ensure!(n != 777, "on purpose");
            out.emit(n);
            Ok(())
        });
        job.sum(&mut topology, &good);
        let metrics = job.start(topology)?.wait()?;
        assert_eq!(job.results(), sums_of((0..NUMBERS).filter(|n| *n != 777)));
        assert!(rollbacks.contains(&metrics.of("check").rollbacks));
        let [letter] = &letters.take()[..] else { panic!("there should be one letter") };
        assert!(letter.text == "777" && letter.error.ends_with("on purpose"), "{letter}");
    }
    Ok(())
}

#[test]
fn a_finite_run_that_cannot_get_past_an_error_fails_and_names_it() -> Result {
    for (ackers, complaint) in [
        (1, "the record 777 failed 3 times: check: on purpose"),
        (0, "`check`: on purpose (tried 3 times)"),
    ] {
        let (job, mut topology) = (Job::default(), topology());
        topology.set(keys::MAX_TRIES, 3).set(keys::ACKERS, ackers);
        let numbers = all_numbers(&mut topology);
        job.sum(&mut topology, &numbers).sink("check", refuse(777));
        assert_has(&message(job.start(topology)?.wait()), complaint);
    }
    Ok(())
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

#[test]
fn a_checkpoint_that_cannot_be_written_does_not_count() -> Result {
    let (job, mut topology) = (Job::default(), topology());
    let numbers = topology.spout("numbers", || Counter { next: 0, end: NUMBERS });
    job.sum(&mut topology, &numbers);
    let store = Arc::new(Troubled { puts: Some(0.into()), ..Troubled::default() });
    let worker = start_with(topology, store.clone())?;
    wait_until(|| worker.metrics().total().rollbacks > 0);
    wait_until_steady(|| (worker.metrics().total().executed, worker.metrics().total().uncommitted));

    // With nothing new, checkpoints go on and the store hears of none.
    let id = || worker.metrics().checkpoint().map_or(0, |it| it.id);
    wait_until(|| worker.metrics().total().uncommitted == 0);
    let (commits, from) = (store.commits.load(SeqCst), id());
    wait_until(|| id() > from + 5);
    assert_eq!(store.commits.load(SeqCst), commits);
    worker.stop()?;
    assert_eq!(job.results(), sums_of(0..NUMBERS));
    Ok(())
}

#[test]
fn a_source_that_cannot_rewind_is_acked_by_the_commit_and_makes_a_rollback_inexact() -> Result {
    let (job, mut topology, store) = (Job::default(), topology(), Arc::new(Troubled::default()));
    let (input, numbers) = feed::<u64>(&mut topology, "numbers");
    job.sum(&mut topology, &numbers).sink("check", refuse(13));
    let gate = store.gate.lock().unwrap();
    let worker = start_with(topology, store.clone())?;
    input.send(7);
    wait_until(|| worker.metrics().of("numbers").acked == 1);
    assert_eq!(input.acked(), 0);
    drop(gate);
    wait_until(|| input.acked() == 1);

    input.send(13);
    wait_until(|| worker.metrics().total().rollbacks > 0);
    let inexact: Inexact = worker.stop().unwrap_err().downcast()?;
    assert_eq!(inexact.doubt, "the topology rolled back, and one of its sources cannot");
    assert_eq!(job.results(), sums_of([7]));
    Ok(())
}

#[test]
fn a_checkpoint_waits_for_held_tuples_and_names_their_holder_at_its_deadline() -> Result {
    let (job, mut topology) = (Job::default(), topology());
    topology.set(keys::HOLD_TIMEOUT, 0.05).set(keys::MAX_TRIES, 1);
    let numbers = topology.spout("numbers", || IterSpout::new(0..1_u64));
    let (holder, _handles) = holder(&mut topology, "holder");
    holder.shuffle(&job.sum(&mut topology, &numbers));
    let complaint = "`holder`: it still holds 1 tuple, and a checkpoint has waited 50ms";
    assert_has(&message(job.start(topology)?.wait()), complaint);
    Ok(())
}

/// A bolt whose `state` is a function.
struct Keeper<F>(F);

impl<F: FnMut(&mut State) -> Result + Send + 'static> Bolt for Keeper<F> {
    type In = u64;
    type Out = ();

    fn state(&mut self, state: &mut State) -> Result {
        self.0(state)
    }

    fn execute(&mut self, _: Input<u64>, _: &mut Output<()>) -> Result {
        Ok(())
    }
}

fn run_keeper(
    store: &Arc<MemoryStore>,
    (name, tasks): (&str, usize),
    state: impl FnMut(&mut State) -> Result + Clone + Send + Sync + 'static,
) -> Result<Metrics> {
    let mut topology = topology();
    let numbers = topology.spout("numbers", || Counter { next: 0, end: 0 });
    let keeper = topology.bolt(name, move || Keeper(state.clone()));
    keeper.tasks(tasks).set(keys::STATEFUL, true).shuffle(&numbers);
    start_with(topology, store.clone())?.stop()
}

#[derive(Clone, Default, Tuple)]
struct Total {
    sum: u64,
    note: Option<String>,
}

#[test]
fn state_that_has_changed_or_would_be_left_behind_is_an_error_until_it_is_migrated() -> Result {
    let job = Job::default();
    job.run_up_to(5000, 2)?;
    let refusal =
        |place, state: fn(&mut State) -> Result| message(run_keeper(&job.store, place, state));
    let sum = ("sum", 2);
    for (found, complaint) in [
        (
            refusal(sum, |it| it.keyed("sums", &mut KeyedState::<u64, Total>::new())),
            "`sums`: it was saved as u64, and is now {sum: u64, note: Option<String>}",
        ),
        (
            refusal(sum, |it| it.keyed("sums", &mut KeyedState::<String, u64>::new())),
            "it was saved with keys of u64, and now has keys of String",
        ),
        (refusal(sum, |_| Ok(())), "the state `sums` is no longer kept"),
        (refusal(("total", 2), |_| Ok(())), "it has state of `sum`, which is no component"),
    ] {
        assert_has(&found, complaint);
    }

    let (restored, log) = Log::pair();
    run_keeper(&job.store, ("sum", 3), move |state| {
        let mut totals = KeyedState::<u64, Total>::new();
        state.migrate("sums", |sum: u64| Total { sum, note: None });
        state.keyed("sums", &mut totals)?;
        totals.iter().for_each(|(key, total)| log.push((key, total.sum)));
        Ok(())
    })?;
    assert_eq!(Sums::from_iter(restored.take()), sums_of(0..5000));
    Ok(())
}

#[test]
fn a_tasks_own_value_comes_back_and_must_be_spread_for_another_task_count() -> Result {
    let (store, (restored, log)) = (Arc::default(), Log::pair());
    let own = move |state: &mut State| {
        let mut value = if state.is_restoring() { 0 } else { 10 + state.task().index() };
        state.value("own", &mut value)?;
        state.is_restoring().then(|| log.push((state.task().index(), value)));
        Ok(())
    };
    run_keeper(&store, ("keeper", 2), own.clone())?;
    run_keeper(&store, ("keeper", 2), own.clone())?;
    assert_eq!(sorted(restored.take()), [(0, 0), (0, 10), (1, 0), (1, 11)]);
    let complaint = "has a value for each of 2 tasks, and now there are 3";
    assert_has(&message(run_keeper(&store, ("keeper", 3), own)), complaint);

    let (divided, log) = Log::pair();
    run_keeper(&store, ("keeper", 3), move |state| {
        state.spread("own", &mut 0_usize, |all| {
            log.push(all);
            Ok(0)
        })
    })?;
    assert_eq!(divided.take(), [[10, 11]; 3]);
    Ok(())
}

#[test]
fn a_damaged_or_missing_object_is_an_error_and_no_empty_start() -> Result {
    struct Damaging(Arc<MemoryStore>, bool);

    impl CheckpointStore for Damaging {
        fn put(&self, name: &str, bytes: Vec<u8>) -> Result {
            self.0.put(name, bytes)
        }

        fn get(&self, name: &str) -> Result<Vec<u8>> {
            let bytes = self.0.get(if self.1 { name } else { "another" })?;
            Ok(bytes[..bytes.len() - 24].into())
        }

        fn commit(&self, _: Checkpoint) -> Result {
            bail!("there should be nothing to commit")
        }

        fn latest(&self) -> Result<Option<Vec<u8>>> {
            self.0.latest()
        }
    }

    let job = Job::default();
    job.run_up_to(5000, 2)?;
    for (is_there, complaint) in [(true, " is damaged"), (false, ": there is no such object")] {
        let mut topology = topology();
        let numbers = topology.spout("numbers", || Counter { next: 0, end: 0 });
        job.sum(&mut topology, &numbers);
        let error =
            message(start_with(topology, Arc::new(Damaging(job.store.clone(), is_there)))?.wait());
        assert!(
            error.starts_with("`sum`: cannot restore checkpoint") && error.ends_with(complaint),
            "{error}"
        );
    }
    Ok(())
}

#[test]
fn state_that_is_undeclared_or_not_grouped_by_its_key_is_refused() -> Result {
    let mut undeclared = topology();
    let numbers = all_numbers(&mut undeclared);
    undeclared
        .bolt("keeper", || Keeper(|it: &mut State| it.value("own", &mut 0_u8)))
        .shuffle(&numbers);
    assert_has(&error_of(undeclared), "it has to declare `const STATEFUL: bool = true`");

    let (job, mut shuffled) = (Job::default(), topology());
    let numbers = shuffled.spout("numbers", || Counter { next: 0, end: 100 });
    job.sum(&mut shuffled, &numbers).shuffle(&numbers);
    assert_has(&message(job.start(shuffled)?.wait()), "group the bolt's input by the state's key");
    Ok(())
}

/// Writes down the calls that come after its input.
struct Last(Log);

impl Bolt for Last {
    type In = u64;
    type Out = ();
    const STATEFUL: bool = true;

    fn execute(&mut self, _: Input<u64>, _: &mut Output<()>) -> Result {
        Ok(())
    }

    fn committed(&mut self) -> Result {
        self.0.push("committed".into());
        Ok(())
    }

    fn finish(&mut self, _: &mut Output<()>) -> Result<Finish> {
        self.0.push("finish".into());
        Ok(Finish::Done)
    }
}

#[test]
fn after_a_stop_finish_is_committed_only_if_no_later_run_can_resume() -> Result {
    for (is_kept, last_call) in [(true, "finish"), (false, "committed")] {
        let (mut topology, (calls, log)) = (topology(), Log::pair());
        let numbers = topology.spout("numbers", || Counter { next: 0, end: 10 });
        topology.bolt("last", move || Last(log.clone())).shuffle(&numbers);
        let worker = if is_kept { Job::default().start(topology) } else { topology.start() };
        assert_eq!(worker?.stop()?.total().suspended, is_kept);
        assert_eq!(calls.count("finish"), 1);
        assert_eq!(calls.take().last().unwrap(), last_call);
    }
    Ok(())
}

#[test]
fn a_record_that_errs_in_one_bolt_and_panics_in_another_ends_among_the_dead_letters() -> Result {
    let (job, mut topology) = (Job::default(), topology());
    let numbers = topology.spout("numbers", || IterSpout::new(0..10_u64));
    let letters = collect(&numbers.dead_letters(), "letters");
    let twice = numbers.flat_map("twice", |n, out: &mut Output<u64>| {
        out.emit(n);
        ensure!(n != 7, "on purpose");
        Ok(())
    });
    job.sum(&mut topology, &twice.filter("panicky", |n| n != 7 || panic!("on purpose")));
    job.start(topology)?.wait()?;
    assert_eq!(job.results(), sums_of((0..10).filter(|n| *n != 7)));
    assert!(letters.take().iter().all(|letter| letter.text == "7"));
    Ok(())
}

#[test]
fn keyed_state_that_moves_to_another_name_is_saved_under_that() -> Result {
    let (store, (restored, log)) = (Arc::new(MemoryStore::default()), Log::pair());
    let mut maps = [KeyedState::<u64, u64>::new(), KeyedState::new()];
    maps[0].insert(1, 1);
    let mut topology = topology();
    let numbers = topology.spout("numbers", || Counter { next: 0, end: 0 });
    let swapping = move |state: &mut State| {
        if state.checkpoint() == 2 {
            maps.swap(0, 1);
        }
        state.keyed("a", &mut maps[0]).and_then(|()| state.keyed("b", &mut maps[1]))
    };
    topology.set(keys::CHECKPOINT_INTERVAL, 5).set(keys::STATEFUL, true);
    topology.bolt("keeper", move || Keeper(swapping.clone())).shuffle(&numbers);
    let worker = start_with(topology, store.clone())?;
    wait_until(|| worker.metrics().checkpoint().is_some_and(|it| it.id >= 2));
    worker.stop()?;

    run_keeper(&store, ("keeper", 1), move |state| {
        for name in ["a", "b"] {
            let mut map = KeyedState::<u64, u64>::new();
            state.keyed(name, &mut map)?;
            state.is_restoring().then(|| log.push(map.len()));
        }
        Ok(())
    })?;
    assert_eq!(restored.take(), [0, 1]);
    Ok(())
}
