use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use crate::kit::*;

#[test]
fn members_that_come_and_go_under_load_read_each_record_once() {
    let broker = broker();
    let protocols = [
        ("eager", "partition.assignment.strategy", "range"),
        ("sticky", "partition.assignment.strategy", "cooperative-sticky"),
        ("modern", "group.protocol", "consumer"),
    ];
    thread::scope(|scope| {
        for (topic, key, value) in protocols {
            let broker = &*broker;
            scope.spawn(move || {
                rebalance(broker, numbers(broker, topic, 4, 0).set(key, value), topic)
            });
        }
    });
}

fn rebalance(broker: &Broker, kafka: Kafka, topic: &'static str) {
    let (seen, is_over) = (Seen::default(), AtomicBool::new(false));
    let reads = |worker: &Worker| {
        let before = worker.metrics().of("in").acked;
        wait_until(|| worker.metrics().of("in").acked > before + 100);
    };
    thread::scope(|scope| {
        let load = scope.spawn(|| {
            let (producer, began, mut sent) = (producer(broker), std::time::Instant::now(), 0);
            while !is_over.load(Relaxed) && began.elapsed() < PATIENCE {
                send_numbers(&producer, topic, 4, sent..sent + 200);
                sent += 200;
            }
            sent
        });
        let first = seen.start(&kafka, topic, 1);
        reads(&first);
        let second = seen.start(&kafka, topic, 1);
        reads(&second);
        first.stop().unwrap();
        reads(&second);
        is_over.store(true, Relaxed);
        seen.are_once(0..load.join().unwrap());
    });
}

#[test]
fn what_a_member_leaves_unacked_is_read_by_the_next() {
    let (broker, holds, seen) = (broker(), Holds::default(), Seen::default());
    let kafka = numbers(&broker, "left", 1, 6);
    let worker = holds.start(&kafka, "left");
    wait_until(|| holds.offsets().len() == 6);
    [0, 1, 2, 4].into_iter().for_each(|offset| holds.ack(offset));
    wait_until(|| worker.metrics().of("in").acked == 4);
    worker.close().unwrap();
    let _worker = seen.start(&kafka, "left", 1);
    seen.are_once(3..6);
}

#[test]
fn nothing_is_lost_between_two_topics_when_the_broker_is_killed() {
    let mut broker = broker_alone();
    let kafka = numbers(&broker, "before", 2, 20_000);
    broker.topic("after", 2, &[]);
    let (mut topology, records) = reading(&kafka, "before");
    let numbers = records.max_pending(100).map("parse", |it| number(it.value).unwrap());
    write_numbers(&mut topology, &numbers, &kafka, "after");
    topology.replays_are_harmless();
    let worker = topology.start().unwrap();
    let acked = || worker.metrics().of("in").acked;

    wait_until(|| acked() > 0);
    broker.kill();
    let at_death = wait_until_steady(acked);
    assert!(at_death < 20_000);
    wait_until(|| log().contains("`out` (task 3): Kafka: "));
    broker.revive();
    send_numbers(&producer(&broker), "before", 2, 20_000..21_000);
    wait_until(|| acked() >= 21_000 && committed(&broker, "before.in", "before", 2) == 21_000);
    worker.stop().unwrap();
    assert_eq!(BTreeSet::from_iter(numbers_in(&broker, "after", 2)), (0..21_000).collect());
}
