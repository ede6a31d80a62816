//! The stock counter and ranking keep their state.

use std::sync::Arc;
use std::task::{Poll, Waker};

use squall::testing::collect;
use squall::{Assignment, PositionStore, Result, Topology, Worker, keys};
use squall_components::{Count, Generator, Top, Value, Values};

use crate::unsteady::Unsteady;
use crate::until;

/// Half are a text. The others are 1, later on as a float.
fn key(number: u64) -> Values {
    let one = if number < 10 { Value::Int(1) } else { Value::Float(1.0) };
    Values::from([if number.is_multiple_of(2) { Value::Text("a") } else { one }])
}

#[test]
fn counts_survive_rollbacks_and_follow_their_keys() -> Result {
    let store = Arc::new(Unsteady::default());
    let start = |tasks, rate| {
        let mut topology = Topology::new("counts");
        topology.set(keys::CHECKPOINT_INTERVAL, 20).set(keys::MAX_BACKOFF, 0.01);
        let keys = topology.spout("in", move || Generator::new(key).count(5001).rate(rate));
        let counts = Count::by([0]).combined(&mut topology, "count", &keys).tasks(tasks);
        let ranked = collect(&topology.bolt("top", || Top::by(1)).global(&counts), "ranked");
        topology.start_with(store.clone()).map(|worker| (worker, ranked))
    };
    let (worker, _) = start(2, 50.0)?;
    until("some are counted", || worker.metrics().of("in").acked > 20);
    worker.stop()?;
    let (worker, ranked) = start(5, 20_000.0)?;
    assert_eq!(worker.wait()?.doubt(), None);
    let ranked = Vec::from_iter(ranked.take().iter().map(Values::to_string));
    assert_eq!(ranked[ranked.len() - 2..], [r#"["a", 2501]"#, "[1, 2500]"]);
    Ok(())
}

struct Cluster;

impl PositionStore for Cluster {
    fn load(&self, _: &str, _: &Waker) -> Poll<Result<Option<serde_json::Value>>> {
        Poll::Ready(Ok(None))
    }

    fn save(&self, _: &str, _: serde_json::Value) {}
}

#[test]
fn on_a_cluster_a_bolt_that_waits_for_the_end_of_its_input_says_so() -> Result {
    let mut topology = Topology::new("endless");
    let keys = topology.spout("in", || Generator::new(key).rate(10.0));
    let counts =
        Count::by([0]).combined(&mut topology, "count", &keys).set(keys::MESSAGE_TIMEOUT, 1);
    topology.bolt("top", || Top::by(1)).set(keys::MESSAGE_TIMEOUT, 1).global(&counts);
    let plan = topology.plan()?;
    let assignment =
        Assignment { positions: Some(Arc::new(Cluster)), ..Assignment::local(&plan, 0, None) };
    let (sender, events) = std::sync::mpsc::channel();
    let _worker =
        Worker::start(plan, assignment, move |event| drop(sender.send(format!("{event:?}"))))?;
    let events = std::iter::from_fn(|| events.recv_timeout(crate::PATIENCE).ok());
    assert_eq!(events.filter(|it| it.contains("until its input ends")).take(2).count(), 2);
    Ok(())
}
