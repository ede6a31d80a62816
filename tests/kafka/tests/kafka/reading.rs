use rdkafka::message::Message;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use squall::testing::collect;

use crate::kit::*;

#[test]
fn tasks_share_the_partitions_and_a_new_run_goes_on_where_the_last_stopped() {
    let (broker, seen) = (broker(), Seen::default());
    let kafka = numbers(&broker, "resume", 4, 5_000);
    let worker = seen.start(&kafka, "resume", 2);
    seen.are_once(0..5_000);
    worker.stop().unwrap();
    assert_eq!(committed(&broker, "resume.in", "resume", 4), 5_000);

    send_numbers(&producer(&broker), "resume", 4, 5_000..6_000);
    let worker = seen.start(&kafka, "resume", 1);
    seen.are_once(0..6_000);
    worker.stop().unwrap();
}

#[test]
fn acks_out_of_order_commit_across_a_compacted_topics_gaps_and_never_past_a_pending_record() {
    let broker = broker();
    let compacted =
        [("cleanup.policy", "compact"), ("segment.ms", "50"), ("min.cleanable.dirty.ratio", "0")];
    broker.topic("gaps", 1, &compacted);
    let producer = producer(&broker);
    // Only closed segments are compacted, and the last record's time closes the first.
    for (keys, time) in [("abccccdddd", 1_000), ("e", 2_000)] {
        for key in keys.as_bytes().chunks(1) {
            producer.send(BaseRecord::to("gaps").key(key).payload("").timestamp(time)).unwrap();
        }
        producer.flush(PATIENCE).unwrap();
    }
    let offsets = || Vec::from_iter(contents(&broker, "gaps", 1).iter().map(Message::offset));
    wait_until(|| offsets() == [0, 1, 5, 9, 10]);

    let holds = Holds::default();
    let _worker = holds.start(&Kafka::new(&broker.plain), "gaps");
    wait_until(|| holds.offsets() == [0, 1, 5, 9, 10]);
    let committed = || committed(&broker, "gaps.in", "gaps", 1);
    for (offset, expected) in [(9, 0), (0, 1), (5, 1), (1, 10), (10, 11)] {
        holds.ack(offset);
        wait_until(|| committed() >= expected);
        assert_eq!(wait_until_steady(committed), expected, "after the ack of {offset}");
    }
}

#[test]
fn aborted_records_never_appear_and_lag_reaches_zero_behind_a_transaction_marker() {
    let (broker, holds) = (broker(), Holds::default());
    broker.topic("markers", 1, &[]);
    let producer: BaseProducer = broker.client().set("transactional.id", "m").create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    for is_kept in [false, true, false] {
        producer.begin_transaction().unwrap();
        send_numbers(&producer, "markers", 1, 0..2);
        match is_kept {
            true => producer.commit_transaction(PATIENCE).unwrap(),
            false => producer.abort_transaction(PATIENCE).unwrap(),
        }
    }

    let worker = holds.start(&Kafka::new(&broker.plain), "markers");
    wait_until(|| lag(&worker) == 6);
    assert_eq!(holds.offsets(), [3, 4]);
    [3, 4].into_iter().for_each(|offset| holds.ack(offset));
    wait_until(|| lag(&worker) == 0 && committed(&broker, "markers.in", "markers", 1) == 9);
    assert_eq!(worker.stop().unwrap().of("in").emitted, 2);
}

#[test]
fn a_deactivated_spout_reports_its_lag_and_lets_its_group_rebalance() {
    let (broker, seen) = (broker(), Seen::default());
    let kafka = numbers(&broker, "paused", 2, 10);
    let paused = seen.start(&kafka, "paused", 1);
    seen.are_once(0..10);
    paused.deactivate();
    wait_until(|| !paused.metrics().of("in").active);
    send_numbers(&producer(&broker), "paused", 2, 10..110);
    wait_until(|| lag(&paused) == 100);

    let other = seen.start(&kafka, "paused", 1);
    wait_until(|| other.metrics().of("in").acked == 50 && lag(&paused) == 50);
    paused.activate();
    seen.are_once(0..110);
}

#[test]
fn a_record_that_cannot_be_decoded_is_a_dead_letter_or_holds_the_commit() {
    let broker = broker();
    let kafka = numbers(&broker, "decode", 1, 4);
    let topology = || {
        let (mut topology, kafka) = (Topology::new("decode"), kafka.clone());
        let numbers = topology.spout("in", move || {
            KafkaSpout::new(&kafka, "^decod.$").decode(|record, out| match number(record.value)? {
                1 => Ok(()),
                2 => bail!("two is refused"),
                number => out.emit(number),
            })
        });
        (collect::<i32>(&numbers, "numbers"), numbers, topology)
    };
    let worker = topology().2.start().unwrap();
    wait_until(|| worker.metrics().of("in").acked == 2);
    assert_has(&log(), "decode[0]@2: two is refused");
    worker.close().unwrap();
    assert_eq!(committed(&broker, "decode.in", "decode", 1), 2);

    let (numbers, spout, topology) = topology();
    let letters = collect(&spout.dead_letters(), "letters");
    let _worker = topology.start().unwrap();
    wait_until(|| committed(&broker, "decode.in", "decode", 1) == 4);
    assert_eq!(numbers.take(), [3]);
    let letters = Vec::from_iter(letters.take().into_iter().map(|it| (it.origin, it.bytes)));
    assert_eq!(letters, [("decode[0]@2".into(), b"2".into())]);
}

#[test]
fn a_topic_that_is_missing_is_reported_and_read_once_it_is_there() {
    let broker = broker();
    let kafka = Kafka::new(&broker.plain).set("topic.metadata.refresh.interval.ms", 200);
    let seen = Seen::default();
    let _worker = seen.start(&kafka, "late", 1);
    wait_until(|| log().contains("Subscribed topic not available: late"));
    numbers(&broker, "late", 1, 3);
    seen.are_once(0..3);
}

#[test]
#[cfg(target_os = "linux")]
fn no_thread_of_kafkas_is_pinned_to_an_executors_core() {
    let (broker, seen) = (broker(), Seen::default());
    let _worker = seen.start(&numbers(&broker, "cores", 1, 1), "cores", 1);
    seen.are_once(0..1);
    let cores =
        |status: &str| status.lines().find(|it| it.contains("Cpus_allowed")).map(str::to_owned);
    let own = cores(&std::fs::read_to_string("/proc/thread-self/status").unwrap());
    let threads = std::fs::read_dir("/proc/self/task").unwrap();
    let threads = threads.flat_map(|it| std::fs::read_to_string(it.unwrap().path().join("status")));
    let kafkas = threads.filter(|it| it.contains("\trdk:") || it.contains("\tkafka-member"));
    let kafkas = Vec::from_iter(kafkas.map(|status| cores(&status)));
    assert!(kafkas.len() >= 3 && kafkas.iter().all(|cores| *cores == own), "{kafkas:?}");
}
