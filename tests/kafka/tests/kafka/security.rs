use squall_broker::PASSWORD;

use crate::kit::*;

fn tls(broker: &Broker, address: &str, protocol: &str) -> Kafka {
    let kafka = Kafka::new(address).set("security.protocol", protocol);
    kafka.set("ssl.ca.location", broker.file("cert.pem")).set("debug", "conf,security,broker")
}

fn sasl(broker: &Broker, mechanism: &str, password: &str) -> Kafka {
    let kafka = tls(broker, &broker.sasl, "sasl_ssl").set("sasl.mechanism", mechanism);
    kafka.set("sasl.username", "squall").set("sasl.password", password)
}

#[test]
fn records_pass_through_tls_and_sasl_and_not_even_a_debug_log_has_the_secrets() {
    let broker = broker();
    let key = std::fs::read_to_string(broker.file("key.pem")).unwrap();
    let mutual = tls(&broker, &broker.tls, "ssl").set("ssl.key.pem", &key);
    let doors = [
        ("mutual", mutual.set("ssl.certificate.location", broker.file("cert.pem"))),
        ("plain", sasl(&broker, "PLAIN", PASSWORD)),
        ("scram", sasl(&broker, "SCRAM-SHA-512", PASSWORD)),
    ];
    for (topic, kafka) in doors {
        broker.topic(topic, 1, &[]);
        writing(&kafka, topic, 10).run().unwrap();
        let seen = Seen::default();
        let _worker = seen.start(&kafka, topic, 1);
        seen.are_once(0..10);
        let shown = format!("{kafka:?}{}", log());
        assert!(!shown.contains(PASSWORD) && !shown.contains(key.lines().nth(1).unwrap()));
    }
    assert_has(&log(), "SASL SCRAM");
}

#[test]
fn a_wrong_password_or_an_unknown_certificate_stops_the_run_with_the_cause() {
    let broker = broker();
    let cases = [
        (sasl(&broker, "PLAIN", "wrong-4712"), "Invalid username or password"),
        (sasl(&broker, "SCRAM-SHA-512", "wrong-4712"), "invalid credentials"),
        (Kafka::new(&broker.tls).set("security.protocol", "ssl"), "certificate verify failed"),
    ];
    for (kafka, cause) in cases {
        for topology in [reading(&kafka, "shut").0, writing(&kafka, "shut", 1)] {
            let error = error_of(topology);
            assert_has(&error, cause);
            assert!(!(error + &log()).contains("wrong-4712"));
        }
    }
}

#[test]
fn a_wrong_setting_is_named_without_its_value() {
    let cases = [
        ("sasl.pasword", "hush", "No such configuration property: \"sasl.pasword\""),
        ("sasl.jaas.config", "password=hush", "sasl.jaas.config"),
        ("sasl.password", "hush\0", "NUL"),
        ("enable.auto.commit", "true", "enable.auto.commit must stay false"),
        ("bootstrap.servers", " ", "no Kafka broker"),
    ];
    for (key, value, expected) in cases {
        let error = error_of(reading(&Kafka::new(&broker().plain).set(key, value), "none").0);
        assert_has(&error, expected);
        assert!(!error.contains("hush"), "{error}");
    }
}
