//! Windows and timers through rollbacks, stops and changes of the task count, on real threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Instant;

use squall_components::{IterSpout, Window, Windowed};
use squall_dataplane::testing::{collect, feed};
use squall_dataplane::{MemoryStore, Result, Timers, Topology, bail, keys};

use crate::models::Shape;
use crate::time::Alarm;
use crate::{Event, ms, sorted};

fn wait_until(mut is_so: impl FnMut() -> bool) {
    let deadline = Instant::now() + ms(60_000);
    while !is_so() {
        assert!(Instant::now() < deadline, "it has not happened in a minute");
        std::thread::sleep(ms(5));
    }
}

#[test]
fn rollbacks_change_no_window() -> Result {
    let events = || (0..6000).map(|n: i64| ((n * n % 37) as u32, n / 3 - n % 7, n));
    for shape in [Shape::Sliding(50, 20), Shape::Session(5)] {
        let (mut topology, failed) = (Topology::new("test"), Arc::new(AtomicU64::new(0)));
        topology.set(keys::CHECKPOINT_INTERVAL, 2).set(keys::MAX_BACKOFF, 0.01);
        let stream = topology.spout("events", move || IterSpout::new(events())).tasks(2);
        stream.sink("flaky", move |(_, _, n): Event| {
            let bit = 1 << (n / 1000);
            if n % 1000 == 999 && failed.fetch_or(bit, SeqCst) & bit == 0 {
                bail!("on purpose");
            }
            Ok(())
        });
        let windows = shape.window().over(&stream).by::<u32>(|it| it.0);
        let sums = windows.event_time(ms(6), |it| it.1).sum("sum", |it| it.2).tasks(3);
        let found = collect(&sums, "out");
        assert!(topology.run()?.total().rollbacks > 0);

        // This sink does not commit with checkpoints, so it may see a result again.
        let mut found = sorted(found.take());
        found.dedup();
        let groups = shape.model(&Vec::from_iter(events())).into_iter();
        let expected = groups.map(|((key, start, end), events)| Windowed {
            key,
            start,
            end,
            value: events.iter().map(|it| it.2).sum::<i64>(),
        });
        assert_eq!(found, Vec::from_iter(expected));
    }
    Ok(())
}

#[test]
fn windows_follow_their_keys_stay_closed_and_outlast_idle_sources_after_a_restore() -> Result {
    let store = Arc::new(MemoryStore::default());
    let start = |size, tasks, idle_timeout: f64| -> Result<_> {
        let mut topology = Topology::new("test");
        topology.set(keys::IDLE_TIMEOUT, idle_timeout).replays_are_harmless();
        let [(a, first), (b, second)] = ["a", "b"].map(|it| feed::<(u32, i64)>(&mut topology, it));
        let mixed = first.map("mix", |event| event).shuffle(&second);
        let windows = Window::tumbling(ms(size)).over(&mixed).by::<u32>(|it| it.0);
        let counts = windows.event_time(ms(0), |it| it.1).count("count").tasks(tasks);
        Ok((a, b, collect(&counts, "out"), topology.start_with(store.clone())?))
    };
    let keys_at = |time| (0..50).map(move |key| (key, time));

    let (a, b, _, worker) = start(10, 2, 1e6)?;
    keys_at(5).chain(keys_at(15)).chain([(0, 25)]).for_each(|event| a.send(event));
    b.send((0, 10));
    wait_until(|| worker.metrics().of("out").executed == 50 && a.acked() == 101);
    worker.stop()?;

    let (a, _, _, worker) = start(10, 5, 1e6)?;
    keys_at(5).chain(keys_at(16)).for_each(|event| a.send(event));
    wait_until(|| a.acked() == 100);
    assert_eq!(worker.stop()?.of("count").late, 50);

    // Neither source says anything, and only the checkpoint knows that one had come to 25.
    let (_, _, counts, worker) = start(10, 3, 0.05)?;
    wait_until(|| worker.metrics().of("out").executed == 50);
    let expected =
        (0..50).map(|key| Windowed { key, start: 10, end: 20, value: 2 + u64::from(key == 0) });
    assert_eq!(sorted(counts.take()), Vec::from_iter(expected));
    assert_eq!(worker.stop()?.of("count").late, 50);

    let error = start(20, 3, 1e6).and_then(|job| job.3.wait()).unwrap_err();
    assert!(format!("{error:#}").contains("it was saved with windows of 10 ms"), "{error:#}");
    Ok(())
}

#[test]
fn timers_that_were_saved_go_off_after_a_restore() -> Result {
    let store = Arc::new(MemoryStore::default());
    let start = |tasks| -> Result<_> {
        let mut topology = Topology::new("test");
        let (input, orders) = feed::<(u32, Option<i64>)>(&mut topology, "orders");
        orders.event_time(ms(0), |order| (order.0 >= 1000).then_some(order.0.into()));
        let alarms = topology.bolt("alarm", || Alarm(Timers::by_event_time())).tasks(tasks);
        let rung = collect(&alarms.fields(&orders, |order, key| key.of(order.0)), "out");
        Ok((input, rung, topology.start_with(store.clone())?))
    };
    let (input, rung, worker) = start(2)?;
    input.send((1000, None::<i64>));
    wait_until(|| input.acked() == 1);
    (0..20).for_each(|key| input.send((key, Some(100 + i64::from(key)))));
    wait_until(|| input.acked() == 21);
    worker.stop()?;
    assert!(rung.take().is_empty());

    let (input, rung, worker) = start(3)?;
    input.send((1109, None::<i64>));
    wait_until(|| worker.metrics().of("out").executed >= 10);
    worker.stop()?;
    assert_eq!(sorted(rung.take()), Vec::from_iter(0..10));
    Ok(())
}
