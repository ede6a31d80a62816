//! A wrong topology or setting is refused by name, before anything runs.

use crate::kit::*;

/// The error of a sound topology, of `source` and `sink`, once `spoil` has had it.
fn refusal<T>(spoil: impl FnOnce(&mut Topology, SpoutNode<u64>) -> T) -> String {
    let mut topology = topology();
    let (numbers, calls) = numbers(&mut topology, 0..1, Next::End);
    numbers.sink("sink", |_| Ok(()));
    spoil(&mut topology, numbers);
    let error = error_of(topology);
    assert_eq!(calls.len(), 0, "the spout ran despite: {error}");
    error
}

fn bolt(topology: &mut Topology, name: &str) -> BoltNode<Probe> {
    probe(topology, name, |_, _| Ok(())).0
}

#[test]
fn a_cycle_is_refused_with_its_path() {
    let error = refusal(|_, numbers| {
        let first = numbers.map("a", |n| n);
        let last = first.map("b", |n| n).map("c", |n| n);
        first.shuffle(&last)
    });
    assert_eq!(error, "the topology `test`: it has a cycle: a -> b -> c -> a");

    let error = refusal(|_, numbers| {
        let bolt = numbers.map("a", |n| n);
        let own = bolt.side(Side::new("again"));
        bolt.shuffle(&own)
    });
    assert_has(&error, "a -> a");
}

#[test]
fn mistakes_in_the_graph_are_named() {
    let keyed = |topology: &mut Topology, numbers: SpoutNode<u64>| {
        bolt(topology, "wide").tasks(4097).fields(&numbers, |n, key| key.of(n))
    };
    let two_types = |_: &mut Topology, numbers: SpoutNode<u64>| {
        collect(&numbers.side(Side::<u8>::new("more")), "bytes");
        collect(&numbers.side(Side::<bool>::new("more")), "flags")
    };
    let foreign = numbers(&mut topology(), 0..1, Next::End).0;
    for (error, expected) in [
        (refusal(|_, it| collect(&it, "sink")), "two components are named `sink`"),
        (refusal(|_, it| it.tasks(0)), "`source` has zero tasks"),
        (refusal(|_, it| it.tasks(65_534)), "65535 tasks are more than 65534"),
        (refusal(|_, it| it.tasks(usize::MAX)), "tasks are more than 65534"),
        (refusal(|it, _| bolt(it, "lonely")), "the bolt `lonely` has no input"),
        (refusal(|it, _| _ = it.set_tasks("sunk", 2)), "there is no component `sunk`"),
        (
            refusal(|it, _| bolt(it, "spy").all(&foreign)),
            "`spy` reads a stream of another topology",
        ),
        (refusal(|it, source| bolt(it, "b").direct(&source)), "both direct and other subscribers"),
        (refusal(keyed), "`wide` is grouped by key, which allows 4096 tasks at most"),
        (refusal(two_types), "the stream `more` of `source` is read both as u8 and as bool"),
        (error_of(topology()), "it has no spout"),
    ] {
        assert_has(&error, expected);
    }
}

#[test]
fn a_name_that_cannot_be_part_of_a_path_is_refused() {
    for name in ["", "..", "a/b", "a\\b", "a\nb", "__system"] {
        let expected = format!("{name:?} cannot be a name");
        assert_has(&refusal(|_, numbers| collect(&numbers, name)), &expected);
        assert_has(&error_of(Topology::new(name)), &expected);
    }
}

#[test]
fn a_bad_setting_is_refused_with_its_key_and_value() {
    let counts = [keys::WORKERS, keys::EXECUTORS, keys::MAX_TUPLE_BYTES, keys::CHANNEL_BYTES];
    let times = [keys::MESSAGE_TIMEOUT, keys::TICK, keys::DRAIN_TIMEOUT];
    let replays = [keys::MAX_TRIES, keys::BACKOFF, keys::MAX_BACKOFF];
    for (keys, values) in [
        (&[&counts[..], &times, &replays].concat()[..], &["0", "-1", "9999999999", "many"][..]),
        (&[keys::ACKERS, keys::MAX_PENDING], &["-1", "1.5", "many"]),
        (&[keys::ENABLE_TIMEOUTS, keys::BLOCKING, keys::REPLAYS_HARMLESS], &["1", "yes"]),
    ] {
        for (key, text) in keys.iter().flat_map(|key| values.iter().map(move |it| (key, it))) {
            let (key, value) = squall::Settings::parse_pair(&format!("{key}={text}")).unwrap();
            let error = refusal(|topology, _| _ = topology.set(&key, value));
            assert_has(&error, &format!("the setting {key} "));
            assert_has(&error, text);
        }
    }
}

#[test]
fn a_components_own_bad_setting_names_the_component() {
    let error = refusal(|it, source| bolt(it, "b").all(&source).tick_every(MILLISECOND / 2));
    assert_has(&error, "`b`: the setting topology.tick.tuple.freq.secs is 0.001 to");
}

#[test]
fn a_misspelt_setting_gets_a_suggestion() {
    assert_eq!(
        refusal(|topology, _| _ = topology.set("topology.message.timeout.sec", 5)),
        "there is no setting topology.message.timeout.sec; did you mean topology.message.timeout.secs?"
    );
}

#[test]
fn an_embedded_run_refuses_several_workers() {
    let mut topology = topology();
    numbers(topology.set(keys::WORKERS, 2), 0..1, Next::End).0.tasks(2);
    assert_has(&topology.run().unwrap_err().to_string(), "an embedded run has one worker");
}

#[test]
fn dead_letters_cannot_be_read_as_another_type() {
    let mut topology = topology();
    let (numbers, _) = numbers(&mut topology, 0..1, Next::End);
    numbers.side(Side::<char>::new("__dead_letters")).sink("sink", |_| Ok(()));
    assert_has(&error_of(topology), "the dead letters of `source` are read as char");
}
