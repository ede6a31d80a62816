//! Values, keys and typed tuples on their way through scripts.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use squall::testing::collect;
use squall::{
    Input, IterSpout, Output, Routing, Script, Serializer, ShellBolt, ShellSpout, Tuple, Value,
    Values, bolt_fn, keys,
};

use crate::kit::*;

const IN_EVERY_FORMAT: &str = r#"[
    null, true, 0, -1, 9007199254740993, -9223372036854775808, 18446744073709551615, 0.1, -0.0, 1e300,
    5e-324, 1e21, "", "end", "a\nend\nb", "\u0000\r\u2028\u0085 é 😀 \" \\",
    "NaN 12345678901234567890", [], [[1], {"b": [null], "a": {}}], {"__proto__": 1}]"#;
const PYSTORM_ECHO: &str = "
    class It(pystorm.Bolt):
        def process(self, tup):
            self.emit(tup.values)";
const PYTHON_ECHO: &str = "
    class It(storm.BasicBolt):
        def process(self, tup):
            storm.emit(tup.values)";
const NODE_ECHO: &str =
    "class It extends storm.BasicBolt { process(tup) { this.emit({tuple: tup.values}); } }";

fn samples() -> Vec<Values> {
    let mut all = Values::new();
    all.set_json_array(IN_EVERY_FORMAT.as_bytes()).unwrap();
    let long = "é".repeat(500_000);
    all.view().iter().chain([Value::from(&long)]).map(|value| Values::from([value])).collect()
}

/// `expected` must come back as it was, and each of `refused` fail for its reason.
#[track_caller]
fn assert_echoes(script: Script, expected: Vec<Values>, refused: &[(Values, &str)]) {
    let inputs = refused.iter().map(|it| it.0.clone()).chain(expected.clone()).collect();
    let Outcome { results, letters, metrics } = through(script, inputs).run();
    let wrong = letters.iter().zip(refused).find(|(letter, it)| !letter.error.contains(it.1));
    assert!(letters.len() == refused.len() && wrong.is_none(), "{letters:?}");
    assert_eq!((results.len(), metrics.total().restarts), (expected.len(), 0));
    // As text, in which NaN equals itself and -0.0 is not 0.0.
    for (result, expected) in results.iter().zip(&expected) {
        assert_eq!(result.to_string(), expected.to_string());
    }
}

#[test]
fn every_value_arrives_as_sent_or_fails_its_own_tuple() {
    let (huge, bytes) = (row(&"9".repeat(60)), Values::from([&b"\xff\0"[..]]));
    let (whole, infinite) = (row("1.0"), row(r#"[{"a": NaN}, Infinity, -Infinity]"#));
    let with =
        |more: &[&Values]| samples().into_iter().chain(more.iter().copied().cloned()).collect();
    let no_bytes = [(bytes.clone(), "JSON cannot hold bytes")];
    assert_echoes(python(PYTHON_ECHO), with(&[&huge, &whole, &infinite]), &no_bytes);
    assert_echoes(node(NODE_ECHO), with(&[&huge, &infinite]), &no_bytes);

    let [json, msgpack] = FORMATS.map(|format| pystorm(format, PYSTORM_ECHO));
    let no_nan = [(infinite.clone(), "standard JSON cannot hold NaN")];
    assert_echoes(json, with(&[&huge, &whole]), &no_nan);
    assert_echoes(msgpack, with(&[&bytes, &whole, &infinite]), &[(huge, "64 bits")]);
}

#[test]
fn an_emit_that_cannot_be_delivered_fails_its_input_alone() {
    let source = r#"
        class It(storm.BasicBolt):
            def process(self, tup):
                eval(tup.values[0])"#;
    for (emit, expected) in [
        (r"storm.emit(['\ud800'])", r"\ud800"),
        ("storm.emit([1, 2])", "[1, 2] does not fit the stream `default`"),
        ("storm.emit([1], stream='defualt')", "did you mean `default`"),
        ("storm.emit([b'x'])", "JSON cannot hold b'x'"),
        ("storm.emit([[{'a': {7: 0}}]])", "a key in JSON is text, not 7"),
        ("storm.emit(['x' * 2000])", keys::MAX_TUPLE_BYTES),
        ("storm.emitDirect(3, [1])", "direct"),
    ] {
        let inputs = [emit, "storm.emit([0])"].map(|it| Values::from([it])).into();
        let outcome = through(python(source), inputs).set(keys::MAX_TUPLE_BYTES, 1000).run();
        assert_eq!((outcome.results, outcome.metrics.total().restarts), (numbers(1), 0), "{emit}");
        assert!(outcome.letters[0].error.contains(expected), "{}", outcome.letters[0]);
    }
}

#[test]
fn equal_keys_go_to_one_task_whichever_language_emitted_them() {
    let in_python = "
        class It(storm.Spout):
            def nextTuple(self):
                for number in range(100):
                    storm.emit([number])
                    storm.emit([float(number)])
                storm.endInput()";
    let in_node = "class It extends storm.Spout {
        nextTuple() {
            for (let number = 0; number < 100; number++) this.emit({tuple: [number]});
            this.endInput();
        }
    }";
    let mut topology = topology();
    let typed = topology.spout("typed", || IterSpout::new(0..100_u8));
    let scripts = [("python", python(in_python)), ("node", node(in_node))]
        .map(|(name, script)| topology.spout(name, move || ShellSpout::<Values>::new(&script)));
    let locate = || {
        bolt_fn(|key: Input<Values>, out: &mut Output<(u8, u16)>| {
            let key: f64 = key.field(0)?.to_string().parse()?;
            out.emit((key as u8, out.task().id()));
            Ok(())
        })
    };
    let mut bolt = topology.bolt("locate", locate).tasks(7);
    for script in &scripts {
        let grouping = Routing::Fields(["value"].into()).grouping(&["value"].into()).unwrap();
        bolt = bolt.input(script, grouping);
    }
    let bolt = bolt.on(|_, key: Input<u8>, out| {
        out.emit((key.owned(), out.task().id()));
        Ok(())
    });
    let places = collect(&bolt.fields(&typed, |number, key| key.of(number)), "places");
    topology.run().unwrap();

    let mut tasks = BTreeMap::<u8, Vec<u16>>::new();
    places.take().into_iter().for_each(|(key, task)| tasks.entry(key).or_default().push(task));
    assert!(tasks.values().all(|it| *it == [it[0]; 4]), "{tasks:?}");
    assert_eq!(BTreeSet::from_iter(tasks.values().flatten()).len(), 7);
}

#[derive(Clone, Debug, PartialEq, Tuple, Serialize, Deserialize)]
struct Order {
    customer: String,
    cents: u32,
}

#[test]
fn a_script_sits_between_typed_streams() {
    let source = "
        class It(pystorm.Bolt):
            def process(self, tup):
                self.emit([tup.values.customer.upper(), tup.values.cents - 10])";
    let script = pystorm(Serializer::Json, source);
    let script = script.reads(["cents", "customer"]).emits(["customer", "cents"]);
    let order = |customer: &str, cents| Order { customer: customer.into(), cents };
    let mut topology = topology();
    topology.set(keys::MAX_TRIES, 1);
    let orders = topology.spout("in", move || IterSpout::new([order("ada", 5), order("bo", 25)]));
    let discount = move || ShellBolt::<Order, Order>::new(&script);
    let results = collect(&topology.bolt("discount", discount).shuffle(&orders), "results");
    let letters = collect(&orders.dead_letters(), "letters");
    topology.run().unwrap();
    assert_eq!(results.take(), [order("BO", 15)]);
    let error = letters.take().remove(0).error;
    assert!(error.contains("-5") && error.contains("u32"), "{error}");
}
