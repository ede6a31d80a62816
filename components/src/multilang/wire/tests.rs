use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::fuzz::{self, Damage, damage};
use crate::multilang::message::Message;

const SAID: &[&str] = &[
    r#"{"pid": 7, "handles": ["drain"]}"#,
    r#"{"command": "emit", "id": 1, "anchors": ["2"], "task": 3, "tuple": ["é\nend\n", -1.5, null]}"#,
    r#"{"command": "emit", "stream": "s", "tuple": [{"a": [70000, 18446744073709551615]}, "\ud83c\udf29"]}"#,
    r#"{"command": "fail", "id": "4", "msg": "no"}"#,
    r#"{"command": "metrics", "name": "n", "kind": "gauge", "params": 1e300}"#,
    r#"{"command": "sync"}"#,
];

fn written(serializer: Serializer, said: &[&str]) -> Vec<u8> {
    let (mut messages, mut bytes) = (Values::new(), Vec::new());
    said.iter().for_each(|json| messages.push_json(json.as_bytes()).unwrap());
    messages.view().iter().for_each(|message| serializer.write(message, &mut bytes).unwrap());
    bytes
}

/// The frames of a stream that arrives in pieces of this size, and whether it was then refused.
fn frames(serializer: Serializer, mut bytes: &[u8], piece: usize) -> (Vec<&[u8]>, bool) {
    let (mut frames, mut arrived, mut scan) = (Vec::new(), 0, Scan::default());
    loop {
        match serializer.frame(&bytes[..arrived], &mut scan) {
            Ok(Some((frame, length))) => {
                frames.push(frame);
                (bytes, arrived, scan) = (&bytes[length..], arrived - length, Scan::default());
            }
            Ok(None) if arrived < bytes.len() => arrived = bytes.len().min(arrived + piece),
            ended => return (frames, ended.is_err()),
        }
    }
}

/// How a stream is cut makes no difference, and what is read without a flaw can be said again.
fn survives(serializer: Serializer, said: &[&str], piece: usize, damage: &Damage) {
    let whole = written(serializer, said);
    assert_eq!(frames(serializer, &whole, piece).0.len(), said.len());
    let bytes = damage.done_to(whole);
    let found = frames(serializer, &bytes, piece);
    assert_eq!(found, frames(serializer, &bytes, bytes.len()));
    for frame in found.0 {
        let [mut message, mut again] = [(); 2].map(|()| Values::new());
        let Ok(flaw) = serializer.read(frame, &mut message) else { continue };
        let has_flaw = flaw.is_some();
        if let Ok(Message::Emit(emitted)) = Message::of(&message, flaw) {
            assert_eq!(emitted.tuple.is_err(), has_flaw);
        }
        let mut bytes = Vec::new();
        serializer.write(message.view().get(0).unwrap(), &mut bytes).unwrap();
        let (frame, length) = serializer.frame(&bytes, &mut Scan::default()).unwrap().unwrap();
        assert!(serializer.read(frame, &mut again).unwrap().is_none());
        assert_eq!((again.to_string(), length), (message.to_string(), bytes.len()));
    }
}

proptest! {
    #![proptest_config(fuzz::config())]

    #[test]
    fn fuzz_json_messages(said in vec(select(SAID), 1..3), piece in 1..40_usize, damage in damage()) {
        survives(Serializer::Json, &said, piece, &damage);
    }

    #[test]
    fn fuzz_msgpack_messages(said in vec(select(SAID), 1..3), piece in 1..40_usize, damage in damage()) {
        survives(Serializer::Msgpack, &said, piece, &damage);
    }
}

#[test]
fn endless_nesting_is_a_flaw_of_its_message() {
    let json = format!(r#"{{"a": {}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    let msgpack = [&b"\x81\xa1a"[..], &[0x91; 100_000], b"\x90"].concat();
    for (serializer, frame) in [(Serializer::Json, json.into()), (Serializer::Msgpack, msgpack)] {
        let flaw = serializer.read(&frame, &mut Values::new()).unwrap().unwrap();
        assert!(flaw.to_string().contains("nested more than 200 deep"), "{flaw}");
    }
}
