use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use squall::testing::collect;
use squall::{Checkpoint, CheckpointStore, MemoryStore, Outgoing, Window};

use crate::kit::*;
use crate::unsteady::Unsteady;

fn checkpointed(name: &str) -> Topology {
    let mut topology = Topology::new(name);
    topology.set(keys::CHECKPOINT_INTERVAL, 300).set(keys::MAX_BACKOFF, 0.01);
    topology.set(keys::DRAIN_TIMEOUT, PATIENCE.as_secs());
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

/// Writes each number as `encode` has it, to a topic of the topology's name.
fn committing(
    kafka: &Kafka,
    topic: &'static str,
    count: i32,
    encode: fn(i32, Outgoing) -> Result,
) -> (Topology, squall::SpoutNode<i32>) {
    let (mut topology, kafka) = (checkpointed(topic), kafka.clone());
    let numbers = topology.spout("in", move || IterSpout::new(0..count));
    let sink = move || KafkaSink::<i32, _>::new(&kafka, topic, encode);
    topology.bolt("out", sink).set(keys::STATEFUL, true).shuffle(&numbers);
    (topology, numbers)
}

#[test]
fn records_and_batches_keep_to_their_topics_own_limits() {
    let broker = broker();
    let settings = [
        ("max.message.bytes", "2000"),
        ("cleanup.policy", "compact"),
        ("message.timestamp.before.max.ms", "3600000"),
    ];
    broker.topic("limited", 1, &settings);
    let kafka = Kafka::new(&broker.plain).set("linger.ms", 5);
    let (topology, numbers) = committing(&kafka, "limited", 500, |n, record| match n {
        0 => record.key("large").send("0".repeat(2000)),
        1 => record.send("1"),
        2 => record.key("old").timestamp_ms(1).send("2"),
        3 => record.key("ahead").timestamp_ms(1 << 50).send("3"),
        _ => record.key(&n.to_string()).send(format!("{n:0100}")),
    });
    let letters = collect(&numbers.dead_letters(), "letters");
    assert_eq!(topology.run().unwrap().total().rollbacks, 0);
    assert_eq!(numbers_in(&broker, "limited", 1), Vec::from_iter(4..500));
    let errors = String::from_iter(letters.take().into_iter().map(|letter| letter.error));
    for cause in ["its max.message.bytes", "has no key", "time 1 is", "time 1125899906842624 is"] {
        assert!(errors.contains(cause), "{errors}");
    }
}

/// Copies `TOPIC` to `TOPIC-out`, with checkpoints only when it stops.
fn copying(kafka: &Kafka, topic: &'static str, store: Arc<dyn CheckpointStore>) -> Worker {
    let (mut topology, records) = reading(kafka, topic);
    topology.set(keys::CHECKPOINT_INTERVAL, 3_600_000);
    let offsets = records.map("offset", |record| record.offset as i32).set(keys::STATEFUL, true);
    write_numbers(&mut topology, &offsets, kafka, &format!("{topic}-out"));
    topology.start_with(store).unwrap()
}

#[test]
fn a_limit_that_is_lowered_under_a_checkpoint_stops_the_run_and_loses_nothing() {
    let broker = broker();
    let (kafka, store) = (numbers(&broker, "lowered", 1, 10), Arc::new(MemoryStore::default()));
    broker.topic("lowered-out", 1, &[]);
    // So its records make one batch, which is over a limit that a transaction's marker is not.
    let kafka = kafka.set("linger.ms", 500);
    let worker = copying(&kafka, "lowered", store.clone());
    wait_until(|| worker.metrics().of("in").acked == 10);
    broker.configure("lowered-out", "max.message.bytes", "100");
    let error = format!("{:#}", worker.stop().unwrap_err());
    assert!(error.contains("topic lowered-out") && error.contains("and resume"), "{error}");

    broker.configure("lowered-out", "max.message.bytes", "10000");
    copying(&kafka, "lowered", store).stop().unwrap();
    assert_eq!(numbers_in(&broker, "lowered-out", 1), Vec::from_iter(0..10));
}

/// Deletes nothing, and its latest checkpoint can be set back.
#[derive(Default)]
struct Keeping(MemoryStore, Mutex<Option<Vec<u8>>>);

impl CheckpointStore for Keeping {
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result {
        self.0.put(name, bytes)
    }

    fn get(&self, name: &str) -> Result<Vec<u8>> {
        self.0.get(name)
    }

    fn commit(&self, checkpoint: Checkpoint) -> Result {
        *self.1.lock().unwrap() = Some(checkpoint.manifest);
        Ok(())
    }

    fn latest(&self) -> Result<Option<Vec<u8>>> {
        Ok(self.1.lock().unwrap().clone())
    }
}

#[test]
fn a_task_that_was_cut_off_finds_its_receipt_behind_later_ones() {
    let broker = broker();
    let (kafka, store) = (numbers(&broker, "stale", 1, 0), Arc::new(Keeping::default()));
    broker.topic("stale-out", 1, &[]);
    let checkpoints = [0..10, 10..20].map(|numbers| {
        send_numbers(&producer(&broker), "stale", 1, numbers);
        let worker = copying(&kafka, "stale", store.clone());
        wait_until(|| worker.metrics().of("in").acked == 10);
        worker.stop().unwrap();
        store.latest().unwrap()
    });

    broker.topic("stale-empty", 1, &[]);
    *store.1.lock().unwrap() = checkpoints[0].clone();
    // A worker that is cut off cannot commit what it reads, so this one reads nothing.
    let (mut topology, records) = reading(&kafka, "stale-empty");
    topology.set(keys::CHECKPOINT_INTERVAL, 300);
    let offsets = records.map("offset", |record| record.offset as i32).set(keys::STATEFUL, true);
    write_numbers(&mut topology, &offsets, &kafka, "stale-out");
    let worker = topology.start_with(store.clone()).unwrap();
    wait_until(|| store.latest().unwrap() != checkpoints[0]);
    worker.stop().unwrap();
    assert_eq!(numbers_in(&broker, "stale-out", 1), Vec::from_iter(0..20));

    assert_eq!(broker.setting("squall-receipts", "cleanup.policy"), "compact");
}

#[test]
fn a_full_sink_gets_its_checkpoint_before_the_interval_is_over() {
    let broker = broker();
    broker.topic("bulky", 1, &[]);
    let kafka = Kafka::new(&broker.plain).set("compression.type", "lz4");
    let (mut topology, records) = reading(&numbers(&broker, "bulky-in", 1, 80), "bulky-in");
    topology.set(keys::CHECKPOINT_INTERVAL, 3_600_000);
    let sink = move || {
        KafkaSink::<KafkaRecord, _>::new(&kafka, "bulky", |_, it| it.send(vec![0; 900_000]))
    };
    topology.bolt("out", sink).set(keys::STATEFUL, true).shuffle(&records);
    let worker = topology.start().unwrap();
    wait_until(|| worker.metrics().checkpoint().is_some());
    wait_until(|| worker.metrics().of("in").acked == 80);
    worker.stop().unwrap();
    assert_eq!(contents(&broker, "bulky", 1).len(), 80);
}

#[test]
fn windows_close_as_the_slowest_partition_of_a_backlog_goes_on_and_an_empty_one_is_idle() {
    let broker = broker();
    broker.topic("times", 5, &[]);
    send_numbers(&producer(&broker), "times", 4, 0..40_000);
    let (mut topology, records) = reading(&Kafka::new(&broker.plain), "times");
    topology.set(keys::IDLE_TIMEOUT, 0.5);
    let times = records.map("parse", |it| i64::from(number(it.value).unwrap()));
    let times = times.map("copy", |time| time).tasks(2);
    let windows = Window::tumbling(Duration::from_secs(1)).over(&times);
    let counts = windows.event_time(Duration::ZERO, |time| time).count("count");
    let (counts, mut closed) = (collect(&counts, "counts"), Vec::new());
    let worker = topology.start().unwrap();
    wait_until(|| {
        closed.extend(counts.take().iter().map(|it| it.value));
        closed.len() >= 39
    });
    assert_eq!((closed, worker.stop().unwrap().total().late), (vec![1000; 39], 0));
}
