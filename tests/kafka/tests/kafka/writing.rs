use rdkafka::message::Message;
use squall::testing::{collect, feed};

use crate::kit::*;

#[test]
fn all_is_written_in_order_when_a_run_ends_through_a_small_buffer_and_without_acking_too() {
    let broker = broker();
    let cases: [(_, _, &[_]); 4] = [
        ("acked", 1, &[]),
        ("unacked", 0, &[]),
        ("few", 1, &[("queue.buffering.max.messages", "50")]),
        ("small", 1, &[("queue.buffering.max.kbytes", "2"), ("message.max.bytes", "1000")]),
    ];
    for (topic, ackers, settings) in cases {
        broker.topic(topic, 1, &[]);
        let kafka = settings.iter().fold(Kafka::new(&broker.plain), |it, (k, v)| it.set(*k, v));
        let mut topology = writing(&kafka, topic, 3_000);
        topology.set(keys::ACKERS, ackers);
        assert_eq!(topology.run().unwrap().doubt(), None, "{topic}");
        assert_eq!(numbers_in(&broker, topic, 1), Vec::from_iter(0..3_000), "{topic}");
    }
}

#[test]
fn every_part_of_a_record_comes_back_as_it_was_written_under_each_compression() {
    let broker = broker();
    type Whole = (KafkaRecord, Vec<(String, Option<Vec<u8>>)>);
    broker.topic("parts", 2, &[]);
    let mut expected = Vec::new();
    let mut topology = Topology::new("parts");
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let full = KafkaRecord {
            topic: "parts".into(),
            partition: 1,
            offset: 0,
            timestamp_ms: Some(1_700_000_000_000),
            key: Some(codec.into()),
            value: Some([0xff, 0].repeat(500)),
        };
        let tombstone = KafkaRecord { value: None, ..full.clone() };
        let empty = KafkaRecord { key: None, value: Some(Vec::new()), ..full.clone() };
        let headers = vec![("a".into(), Some(vec![0xfe])), ("a".into(), None)];
        let records: [Whole; 3] = [(full, headers), (tombstone, vec![]), (empty, vec![])];
        expected.extend(records.clone());
        let kafka = Kafka::new(&broker.plain).set("compression.codec", codec);
        let sink = move || {
            KafkaSink::<Whole, _>::new(&kafka, "elsewhere", |(it, headers), record| {
                let record = record.topic(it.topic).partition(it.partition);
                let record = record.timestamp_ms(it.timestamp_ms.unwrap());
                let record = headers.iter().fold(record, |record, (k, v)| record.header(k, v));
                let record = it.key.into_iter().fold(record, |record, key| record.key(key));
                match it.value {
                    Some(value) => record.send(value),
                    None => record.send_tombstone(),
                }
            })
        };
        let records = topology.spout(codec, move || IterSpout::new(records.clone()));
        topology.bolt(format!("{codec}-out"), sink).shuffle(&records);
    }
    topology.run().unwrap();

    let (mut topology, kafka) = (Topology::new("parts"), Kafka::new(&broker.plain));
    let records = topology.spout("in", move || {
        KafkaSpout::new(&kafka, "parts").decode::<Whole>(|record, out| {
            let headers = out.headers();
            out.emit((record, &headers))
        })
    });
    let (records, worker) = (collect(&records, "records"), topology.start().unwrap());
    wait_until(|| worker.metrics().of("in").acked == 15);
    let sorted = |records: Vec<Whole>| {
        let texts = records
            .into_iter()
            .map(|(it, headers)| format!("{:?} {headers:?}", KafkaRecord { offset: 0, ..it }));
        let mut texts = Vec::from_iter(texts);
        texts.sort();
        texts
    };
    assert_eq!(sorted(records.take()), sorted(expected));
}

#[test]
fn a_key_goes_where_javas_producer_puts_it() {
    let broker = broker();
    broker.topic("keys", 7, &[]);
    let (mut topology, kafka) = (Topology::new("keys"), Kafka::new(&broker.plain));
    let keys = topology.spout("keys", || IterSpout::new(["21", "foobar", "abc"].map(String::from)));
    let sink = move || KafkaSink::<String, _>::new(&kafka, "keys", |key, it| it.key(key).send(""));
    topology.bolt("out", sink).shuffle(&keys);
    topology.run().unwrap();
    let records = contents(&broker, "keys", 7);
    // Their murmur2 hashes in Java.
    for (key, hash) in [("21", -973_932_308), ("foobar", -790_332_482), ("abc", 479_470_107)] {
        let record = records.iter().find(|it| it.key() == Some(key.as_bytes())).unwrap();
        assert_eq!(record.partition(), (hash & i32::MAX) % 7, "{key}");
    }
}

#[test]
fn a_refused_record_fails_its_own_tuple_with_the_reason() {
    let broker = broker();
    broker.topic("strict", 1, &[("max.message.bytes", "2000")]);
    let kafka = Kafka::new(&broker.plain).set("topic.metadata.propagation.max.ms", 100);
    let mut topology = Topology::new("strict");
    let (input, sizes) = feed::<(String, usize)>(&mut topology, "sizes");
    let sink = move || {
        KafkaSink::<(String, usize), _>::new(&kafka, "", |(topic, size), record| {
            record.topic(topic).send(vec![b'1'; size])
        })
    };
    topology.bolt("out", sink).shuffle(&sizes);
    let _worker = topology.start().unwrap();
    let cases = [
        ("strict", 2_000_000, "strict: MessageSizeTooLarge"),
        ("strict", 3_000, "strict: MessageSizeTooLarge"),
        ("absent", 1, "absent: Unknown"),
    ];
    for (done, (topic, size, reason)) in cases.into_iter().enumerate() {
        input.send((topic.to_owned(), size));
        let mut failure = None;
        wait_until(|| {
            failure = input.take_failures().pop();
            failure.is_some()
        });
        assert_has(&failure.unwrap().to_string(), reason);
        input.send(("strict".to_owned(), 1));
        wait_until(|| input.acked() == done + 1);
    }
    assert_eq!(numbers_in(&broker, "strict", 1), [1, 1, 1]);
}
