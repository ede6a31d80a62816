use rdkafka::message::{Header, Headers, Message, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer};
use squall::Registry;

use crate::kit::*;

/// A spout and a sink with these options, joined by one of the spout's streams.
fn load(broker: &Broker, name: &str, spout: &str, stream: &str, sink: &str) -> Result<Topology> {
    let brokers = &broker.plain;
    let yaml = format!(
        "name: {name}
spouts:
  - {{id: in, use: kafka, with: {{brokers: '{brokers}', {spout}}}}}
bolts:
  - {{id: out, use: kafka, with: {{brokers: ['{brokers}'], topic: {name}, {sink}}}}}
streams:
  - {{from: in, to: out, grouping: {{type: SHUFFLE, streamId: {stream}}}}}"
    );
    Registry::stock().load_str(&yaml, ".")
}

#[test]
fn records_are_read_and_written_in_each_format() {
    let broker = broker();
    broker.topic("source", 1, &[]);
    let producer = producer(&broker);
    let headers = OwnedHeaders::new().insert(Header { key: "by", value: Some("é") });
    let record = || BaseRecord::<str, [u8]>::to("source").timestamp(1_700_000_000_000);
    producer.send(record().key("k").payload(b"{\"n\": [1, \"a\"]}").headers(headers)).unwrap();
    producer.send(record().key("gone")).unwrap();
    producer.flush(PATIENCE).unwrap();

    let (text, none) = (Some(r#"{"n": [1, "a"]}"#), None::<&str>);
    let cases = [
        (
            "mirror",
            "format: bytes",
            "key: key, value: value",
            [(Some("k"), text), (Some("gone"), none)],
        ),
        ("lone", "fields: [value]", "format: text", [(none, text), (none, none)]),
        (
            "quoted",
            "fields: [key], group: quoting",
            "format: json, settings: {linger.ms: 1, enable.idempotence: false}",
            [(none, Some("\"k\"")), (none, Some("\"gone\""))],
        ),
        (
            "whole",
            "format: json, fields: [offset, timestamp, headers, value]",
            "key: offset, headers: headers",
            [
                (
                    Some("0"),
                    Some(
                        r#"{"offset":0,"timestamp":1700000000000,"headers":{"by":"é"},"value":{"n":[1,"a"]}}"#,
                    ),
                ),
                (
                    Some("1"),
                    Some(r#"{"offset":1,"timestamp":1700000000000,"headers":{},"value":null}"#),
                ),
            ],
        ),
    ];
    for (name, spout, sink, expected) in cases {
        broker.topic(name, 1, &[]);
        let topology = load(&broker, name, &format!("topic: source, {spout}"), "default", sink);
        let worker = topology.unwrap().start().unwrap();
        wait_until(|| worker.metrics().of("in").acked == 2);
        worker.stop().unwrap();
        let records = contents(&broker, name, 1);
        let found = records.iter().map(|it| {
            (it.key_view::<str>().map(Result::unwrap), it.payload_view::<str>().map(Result::unwrap))
        });
        assert_eq!(Vec::from_iter(found), expected, "{name}");
    }
    let whole = contents(&broker, "whole", 1);
    assert_eq!(
        whole[0].headers().unwrap().get(0),
        Header { key: "by", value: Some("é".as_bytes()) }
    );
    assert_eq!(committed(&broker, "quoting", "source", 1), 2);
}

#[test]
fn a_value_that_is_not_text_is_reported_or_goes_to_a_topic_of_dead_letters() {
    let broker = broker();
    ["binary", "spare", "letters"].into_iter().for_each(|topic| broker.topic(topic, 1, &[]));
    let producer = producer(&broker);
    producer.send(BaseRecord::<(), _>::to("binary").payload(b"a\xff")).unwrap();
    producer.flush(PATIENCE).unwrap();
    let load =
        |stream, sink| load(&broker, "letters", "topic: [spare, binary]", stream, sink).unwrap();

    let unwired = load("default", "value: value").start().unwrap();
    wait_until(|| log().contains("binary[0]@0: the value (see `format:`)"));
    drop(unwired);
    let _worker = load("dead_letters", "key: origin, value: record").start().unwrap();
    wait_until(|| committed(&broker, "letters.in", "binary", 1) == 1);
    let letters = contents(&broker, "letters", 1);
    let letters = Vec::from_iter(letters.iter().map(|it| (it.key(), it.payload())));
    assert_eq!(letters, [(Some(&b"binary[0]@0"[..]), Some(&br"a\xff"[..]))]);
}

#[test]
fn mistakes_are_found_before_anything_starts_and_show_no_secret() {
    let cases = [
        ("topic: a, settings: {sasl.pasword: hush}", "key: key", "sasl.pasword"),
        (
            "topic: a",
            "at_least_once: true, settings: {transactional.id: hush}",
            "leave out transactional.id",
        ),
        ("topic: a", "key: kee", "did you mean"),
        ("topic: a, fields: [ofset]", "format: text", "did you mean"),
        ("topic: []", "format: text", "names no topic"),
    ];
    for (spout, sink, expected) in cases {
        let error =
            format!("{:#}", load(&broker(), "wrong", spout, "default", sink).err().unwrap());
        assert_has(&error, expected);
        assert!(!error.contains("hush"), "{error}");
    }
}
