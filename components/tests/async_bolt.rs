//! The async bolt in running topologies.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use squall_components::{AsyncBolt, IterSpout, PerWorker};
use squall_dataplane::testing::{Collected, collect};
use squall_dataplane::{Bolt, BoltNode, Result, Topology, bail, keys};
use tokio::sync::Barrier;
use tokio::time::sleep;

/// The numbers below `count`, through one task of the bolt.
fn through<B: Bolt<In = u32>>(
    count: u32,
    bolt: impl Fn() -> B + Send + Sync + 'static,
) -> (Topology, BoltNode<B>, Collected<B::Out>) {
    let mut topology = Topology::new("async");
    let numbers = topology.spout("numbers", move || IterSpout::new(0..count));
    let bolt = topology.bolt("call", bolt).shuffle(&numbers);
    let results = collect(&bolt, "results");
    (topology, bolt, results)
}

fn sorted<T: Ord>(results: Collected<T>) -> Vec<T> {
    let mut results = results.take();
    results.sort();
    results
}

fn error_of(topology: Topology) -> String {
    format!("{:#}", topology.run().unwrap_err())
}

#[test]
fn calls_run_side_by_side_up_to_the_limit_and_no_further() {
    static RUNNING: AtomicUsize = AtomicUsize::new(0);
    // No call ends until eight are running.
    let eight = PerWorker::new(async || Ok(Barrier::new(8)));
    async fn call(eight: Arc<Barrier>, number: u32) -> Result<u32> {
        assert!(RUNNING.fetch_add(1, SeqCst) < 8);
        eight.wait().await;
        sleep(Duration::from_millis(1)).await;
        RUNNING.fetch_sub(1, SeqCst);
        Ok(number)
    }
    let (topology, _, results) =
        through(400, move || AsyncBolt::sharing(&eight, call).concurrency(8));
    assert_eq!(topology.run().unwrap().doubt(), None);
    assert_eq!(sorted(results), Vec::from_iter(0..400));
}

#[test]
fn an_error_a_panic_and_the_deadline_each_fail_just_their_own_tuple() {
    let call = async |number: u32| {
        match number {
            1 => bail!("refused"),
            2 => panic!("broken"),
            3 => std::future::pending().await,
            _ => {}
        }
        Ok(number)
    };
    let mut topology = Topology::new("failures");
    topology.set(keys::MAX_TRIES, 1).replays_are_harmless();
    let numbers = topology.spout("numbers", || IterSpout::new(0..6_u32));
    let bolt = move || AsyncBolt::new(call).deadline(Duration::from_secs(2));
    let results = collect(&topology.bolt("call", bolt).shuffle(&numbers), "results");
    let letters = collect(&numbers.dead_letters(), "letters");
    assert_eq!(topology.run().unwrap().total().restarts, 0);
    assert_eq!(sorted(results), [0, 4, 5]);
    let errors: HashMap<_, _> = letters.take().into_iter().map(|it| (it.text, it.error)).collect();
    for (number, why) in [("1", "refused"), ("2", "broken"), ("3", "deadline of 2s")] {
        assert!(errors[number].contains(why), "{errors:?}");
    }
}

#[test]
fn a_failure_downstream_replays_the_input() {
    let (mut topology, bolt, results) = through(1, || AsyncBolt::new(async |n: u32| Ok(n)));
    topology.replays_are_harmless();
    let mut is_first = true;
    bolt.sink("flaky", move |_| if std::mem::take(&mut is_first) { bail!("once") } else { Ok(()) });
    assert_eq!(topology.run().unwrap().of("numbers").failed, 1);
    assert_eq!(results.take(), [0, 0]);
}

#[test]
fn equal_keys_take_turns_in_order_while_other_keys_go_on() {
    static CALLS: Mutex<Vec<u32>> = Mutex::new(Vec::new());
    // The first call for each key waits for those of the other two.
    let keys = PerWorker::new(async || Ok(Barrier::new(3)));
    async fn call(keys: Arc<Barrier>, number: u32) -> Result<u32> {
        if number < 3 {
            keys.wait().await;
        }
        sleep(Duration::from_millis((number % 5).into())).await;
        CALLS.lock().unwrap().push(number);
        Ok(number)
    }
    let bolt = move || AsyncBolt::sharing(&keys, call).ordered_by(|number, key| key.of(number % 3));
    let (topology, _, results) = through(300, bolt);
    assert_eq!(topology.run().unwrap().doubt(), None);
    for mut order in [results.take(), CALLS.lock().unwrap().clone()] {
        order.sort_by_key(|number| number % 3);
        assert_eq!(order, Vec::from_iter((0..3).flat_map(|key| (key..300).step_by(3))));
    }
}

#[test]
fn tuples_that_wait_their_turn_do_not_time_out() {
    let call = async |number: u32| {
        sleep(Duration::from_millis(60)).await;
        Ok(number)
    };
    let (mut topology, _, results) =
        through(50, move || AsyncBolt::new(call).ordered_by(|_, key| key.of("hot")));
    topology.set(keys::MESSAGE_TIMEOUT, 2);
    assert_eq!(topology.run().unwrap().total().timed_out, 0);
    assert_eq!(results.take(), Vec::from_iter(0..50));
}

#[test]
fn every_item_comes_out_past_a_narrow_channel_and_without_acking_too() {
    for ackers in [0, 1] {
        let call = async |number: u32| {
            sleep(Duration::from_millis(1)).await;
            Ok(vec![number; number as usize % 3])
        };
        let (mut topology, _, results) = through(3_000, move || AsyncBolt::new(call).flatten());
        topology.set(keys::ACKERS, ackers).set(keys::CHANNEL_BYTES, 1);
        topology.run().unwrap();
        let expected = (0..3_000).flat_map(|number| vec![number; number as usize % 3]);
        assert_eq!(sorted(results), Vec::from_iter(expected));
    }
}

#[test]
fn a_workers_tasks_share_one_value_which_is_made_only_for_a_run() {
    static MADE: AtomicUsize = AtomicUsize::new(0);
    let topology = || {
        let model = PerWorker::new(async || {
            sleep(Duration::from_millis(50)).await;
            Ok(MADE.fetch_add(1, SeqCst))
        });
        let (topology, bolt, results) =
            through(8, move || AsyncBolt::sharing(&model, async |model, _: u32| Ok(*model)));
        bolt.tasks(4);
        (topology, results)
    };
    topology().0.plan().unwrap();
    let (topology, results) = topology();
    topology.run().unwrap();
    assert_eq!((results.take(), MADE.load(SeqCst)), (vec![0; 8], 1));
}

#[test]
fn mistakes_stop_the_run_before_the_first_tuple() {
    let same = async |number: u32| Ok(number);
    let error = error_of(through(1, move || AsyncBolt::new(same).concurrency(0)).0);
    assert!(error.contains("at least 1"), "{error}");
    let error =
        error_of(through(1, move || AsyncBolt::new(same).deadline(Duration::from_secs(30))).0);
    assert!(error.contains(keys::MESSAGE_TIMEOUT), "{error}");
    let pool = PerWorker::<()>::new(async || bail!("no such database"));
    let error = error_of(through(1, move || AsyncBolt::sharing(&pool, async |_, n: u32| Ok(n))).0);
    assert!(error.contains("`call`: no such database"), "{error}");
}

#[test]
#[cfg(target_os = "linux")]
fn calls_and_their_blocking_threads_are_not_pinned() {
    fn cores() -> String {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        status.lines().find(|line| line.starts_with("Cpus_allowed")).unwrap().into()
    }
    let call = |_: u32| {
        let (own, blocking) = (cores(), tokio::task::spawn_blocking(cores));
        async { Ok([own, blocking.await?]) }
    };
    let (topology, _, results) = through(1, move || AsyncBolt::new(call).flatten());
    topology.run().unwrap();
    assert_eq!(results.take(), [cores(), cores()]);
}
