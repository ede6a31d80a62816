use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use squall::testing::collect;

use crate::kit::*;
use crate::unsteady::Unsteady;

fn checkpointed(name: &str) -> Topology {
    let mut topology = Topology::new(name);
    topology.set(keys::CHECKPOINT_INTERVAL, 300).set(keys::MAX_BACKOFF, 0.01);
    topology
}

#[test]
fn a_copy_has_each_record_once_through_rollbacks_and_changes_of_the_task_count() {
    let broker = broker();
    let (kafka, store) = (numbers(&broker, "once-in", 4, 0), Arc::new(Unsteady::default()));
    broker.topic("once-out", 2, &[]);
    let refused = Arc::new(Mutex::new(BTreeSet::new()));
    for (round, tasks) in (0..).zip([2, 3, 1]) {
        let (mut topology, refused) = (checkpointed("once"), refused.clone());
        let (source, sink) = (kafka.clone(), kafka.clone());
        let spout = move || {
            KafkaSpout::new(&source, "^once-i.").decode(|it, out| out.emit(number(it.value)?))
        };
        let numbers = topology.spout("in", spout).tasks(tasks);
        let sink =
            move || KafkaSink::<i32, _>::new(&sink, "once-out", |n, it| it.send(n.to_string()));
        topology.bolt("out", sink).tasks(tasks).set(keys::STATEFUL, true).shuffle(&numbers);
        numbers.sink("flaky", move |n: i32| {
            ensure!(n % 1000 != 700 || !refused.lock().unwrap().insert(n), "on purpose");
            Ok(())
        });
        let worker = topology.start_with(store.clone()).unwrap();
        for end in [round * 1000 + 500, round * 1000 + 1000] {
            send_numbers(&producer(&broker), "once-in", 4, end - 500..end);
            wait_until(|| {
                worker.is_over() || numbers_in(&broker, "once-out", 2).len() >= end as usize
            });
        }
        assert!(worker.stop().unwrap().total().rollbacks > 0);
    }
    let mut copy = numbers_in(&broker, "once-out", 2);
    copy.sort();
    assert!(copy == Vec::from_iter(0..3000), "{} records", copy.len());
    assert_eq!(committed(&broker, "once.in", "once-in", 4), 3000);
}

#[test]
fn nothing_is_written_or_committed_before_a_checkpoint() {
    let broker = broker();
    let kafka = numbers(&broker, "early-in", 1, 10).set("auto.commit.interval.ms", 10);
    broker.topic("early-out", 1, &[]);
    let (mut topology, records) = reading(&kafka, "early-in");
    topology.set(keys::CHECKPOINT_INTERVAL, 3_600_000);
    let offsets = records.map("offset", |record| record.offset as i32).set(keys::STATEFUL, true);
    write_numbers(&mut topology, &offsets, &kafka, "early-out");
    let worker = topology.start().unwrap();
    wait_until(|| worker.metrics().of("in").acked == 10);
    let seen =
        || (numbers_in(&broker, "early-out", 1), committed(&broker, "early-in.in", "early-in", 1));
    assert_eq!(seen(), (Vec::new(), 0));
    worker.stop().unwrap();
    assert_eq!(seen(), (Vec::from_iter(0..10), 10));
}

#[test]
fn a_record_that_kafka_would_refuse_is_a_dead_letter_and_stays_out_of_the_checkpoint() {
    let broker = broker();
    broker.topic("picky", 1, &[]);
    let kafka = Kafka::new(&broker.plain).set("topic.metadata.propagation.max.ms", 100);
    let mut topology = checkpointed("picky");
    let numbers = topology.spout("in", || IterSpout::new(0..5));
    let sink = move || {
        KafkaSink::<i32, _>::new(&kafka, "picky", |n, record| match n {
            1 => record.topic("nowhere").send("1"),
            2 => record.partition(7).send("2"),
            3 => record.send("3".repeat(1_000_000)),
            _ => record.key("k").header("h", None).send(n.to_string()),
        })
    };
    topology.bolt("out", sink).set(keys::STATEFUL, true).shuffle(&numbers);
    let letters = collect(&numbers.dead_letters(), "letters");
    assert_eq!(topology.run().unwrap().total().rollbacks, 0);
    assert_eq!(numbers_in(&broker, "picky", 1), [0, 4]);
    let errors = String::from_iter(letters.take().into_iter().map(|letter| letter.error));
    for cause in ["no such topic", "no partition 7", "over message.max.bytes"] {
        assert!(errors.contains(cause), "{errors}");
    }
}
