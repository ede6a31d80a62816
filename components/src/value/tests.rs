use std::collections::BTreeMap;
use std::fmt::Debug;

use proptest::prelude::*;
use serde::de::{DeserializeOwned, DeserializeSeed};
use serde::{Deserialize, Serialize};
use squall_dataplane::testing::BoltTest;
use squall_dataplane::{Arena, Emit, Input, Key, KeyWriter, Output, Tuple, bolt_fn};

use super::*;
use crate::fuzz::{self, damage};

fn parsed(json: &str) -> Result<Values> {
    let mut values = Values::new();
    values.set_json_array(json.as_bytes()).map(|()| values)
}

fn written(value: Value) -> Result<String> {
    let mut json = Vec::new();
    value.write_json(&mut json)?;
    Ok(String::from_utf8(json)?)
}

fn bytes_of(tuple: impl Emit<Values>) -> Vec<u8> {
    let mut bytes = Vec::new();
    tuple.write_to(&mut bytes, &mut Arena::new());
    bytes
}

#[test]
fn json_comes_back_as_it_was_sent() -> Result {
    let long = "é".repeat(200);
    for json in [
        "[]",
        r#"[null,true,false,0,63,64,-1,2147483648,-9223372036854775809,18446744073709551615]"#,
        "[170141183460469231731687303715884105728,-1000000000000000000000000000000000000000001]",
        "[1.0,-0.0,0.1,5e-324,1.7976931348623157e+308,NaN,Infinity,-Infinity]",
        r#"["","a\"\\\n\u0000🌩",{"z":[{}],"a":[[]],"z":2}]"#,
        &format!(r#"["{long}",["{long}"]]"#),
    ] {
        let mut test = BoltTest::new(|| {
            bolt_fn(|tuple: Input<Values>, out: &mut Output<(u8, Values)>| {
                out.emit((1, tuple.iter().collect::<Vec<_>>()));
                Ok(())
            })
        })?;
        let arrived = test.send(parsed(json)?)?;
        assert_eq!(written(Value::List(arrived[0].1.view()))?, json);
    }
    Ok(())
}

#[test]
fn what_cannot_be_held_exactly_is_an_error() {
    let deep = "[".repeat(100_000);
    for json in [r#"["\ud800"]"#, "[1e999]", "[1] 2", "[01]", "[x]", "{}", "", &deep] {
        assert!(parsed(json).is_err(), "{json:.20}");
    }
    assert!(written(Value::Bytes(b"a")).is_err());
    assert!(written(Pairs::new(&[1.into(), 2.into()]).into()).is_err());
}

#[test]
fn keys_are_those_of_the_typed_values() -> Result {
    let key = |json: &str| -> Result<Key> { Ok(KeyWriter.of(parsed(json)?.view())) };
    let map = BTreeMap::from([("a".to_owned(), 1_u8), ("b".to_owned(), 2)]);
    assert_eq!(key("[1]")?, KeyWriter.of(1_u32));
    assert_eq!(key("[1.0]")?, KeyWriter.of(1_i8));
    assert_eq!(key(r#"["a", 0.5, null, true]"#)?, KeyWriter.of(("a", 0.5, None::<u8>, true)));
    assert_eq!(key("[[1, [2]]]")?, KeyWriter.of(Value::from(parsed("[1, [2.0]]")?.view())));
    assert_eq!(key("[[1, 2]]")?, KeyWriter.of([1_u16, 2]));
    assert_eq!(key(r#"[{"b": 2, "a": 1}]"#)?, KeyWriter.of(map.as_view()));
    assert_eq!(key(&format!("[{}]", u128::MAX))?, KeyWriter.of(u128::MAX));
    assert_eq!(KeyWriter.of(Value::Bytes(b"a")), KeyWriter.of(b"a".to_vec()));
    assert_ne!(key("[1]")?, key(r#"["1"]"#)?);
    Ok(())
}

#[test]
fn a_lone_text_is_its_own_bytes() {
    assert_eq!(bytes_of("word"), b"word");
    assert_eq!(bytes_of([Value::from("word")]), b"word");
    assert_ne!(bytes_of(""), bytes_of(Values::new()));
}

proptest! {
    #![proptest_config(fuzz::config())]

    #[test]
    fn fuzz_packed_values(has_only_texts: bool, cut in 0..4_usize, damage in damage()) {
        let json = r#"["é", [70000, {"é": 1.5, "": [null, true]}], 1e3, 1234567890123456789012345678901234567890]"#;
        let second = if has_only_texts { bytes_of("déjà") } else { bytes_of(parsed(json).unwrap()) };
        let bytes = damage.done_to([bytes_of("é"), second].concat());
        let (first, second) = bytes.split_at(cut.min(bytes.len()));
        if Values::check(&bytes, [first.len(), bytes.len()].into_iter()).is_ok() {
            for tuple in [first, second] {
                // SAFETY: checked above.
                let view = unsafe { Values::read(tuple) };
                let (shown, copy) = (view.to_string(), Values::from_iter(view.iter()));
                prop_assert!(str::from_utf8(shown.as_bytes()).is_ok());
                prop_assert_eq!((copy.to_string(), KeyWriter.of(copy.view())), (shown, KeyWriter.of(view)));
            }
        }
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Tuple)]
struct Order {
    item: String,
    amount: u128,
    note: Option<Vec<u8>>,
    state: State,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Tuple)]
enum State {
    Open,
    Paid(f64),
    Split(u8, u8),
    Sent { by: String },
}

#[track_caller]
fn crosses<T>(row: T, fields: impl Into<Fields>, expected: &str)
where
    T: Serialize + DeserializeOwned + PartialEq + Debug,
{
    let (mut values, fields) = (Values::new(), fields.into());
    values.set_row(&row, &fields).unwrap();
    assert_eq!(values.to_string(), expected);
    assert_eq!(values.view().to_row::<T>(&fields).unwrap(), row);
}

#[test]
fn typed_rows_cross_both_ways() {
    crosses("a".to_owned(), ["word"], r#"["a"]"#);
    crosses((1_u8, 'b'), ["n", "letter"], r#"[1, "b"]"#);
    crosses((1_u8, 2_u8), ["pair"], "[[1, 2]]");
    crosses(vec![1_i64], ["list"], "[[1]]");
    crosses(None::<bool>, ["maybe"], "[null]");
    crosses(BTreeMap::from([(1_u8, -1_i8)]), ["map"], "[{1: -1}]");
    crosses(State::Open, ["state"], r#"["Open"]"#);
    crosses(State::Paid(0.5), ["state"], r#"[{"Paid": 0.5}]"#);
    crosses(State::Split(1, 2), ["state"], r#"[{"Split": [1, 2]}]"#);
    let state = State::Sent { by: "sea".into() };
    crosses(
        Order { item: "tea".into(), amount: u128::MAX, note: Some(vec![7]), state },
        ["state", "note", "amount", "item"],
        &format!(r#"[{{"Sent": {{"by": "sea"}}}}, [7], {}, "tea"]"#, u128::MAX),
    );
}

#[test]
fn a_tuple_that_does_not_fit_fails_with_the_reason() -> Result {
    let mut typed = BoltTest::new(|| FromValues::<Order>::new(["item", "amount", "state"]))?;
    assert_eq!(typed.send(parsed(r#"["tea", 2, "Open"]"#)?)?[0].amount, 2);
    let error = typed.send(parsed(r#"["tea", -2, "Open"]"#)?).unwrap_err().to_string();
    assert!(error.contains("-2") && error.contains("Order"), "{error}");

    let mut dynamic = BoltTest::new(|| ToValues::<(u8, u8)>::new(["a", "b", "c"]))?;
    assert!(dynamic.send((1, 2)).unwrap_err().to_string().contains("[a, b, c]"));
    Ok(())
}

#[test]
fn any_serde_format_reads_and_writes_values() -> Result {
    let json = r#"{"b":[1,-2,0.5,null],"a":"x"}"#;
    let mut values = Values::new();
    values.deserialize(&mut serde_json::Deserializer::from_str(json))?;
    assert_eq!(serde_json::to_string(&values.view().field(0)?)?, json);
    Ok(())
}
