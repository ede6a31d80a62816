//! Every kind of tuple arrives as it was sent.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;

use crate::kit::*;

/// Sends the values on as bytes, as views and as copies.
#[track_caller]
fn round_trip<T: Tuple + Debug + PartialEq>(values: impl IntoIterator<Item = T>) {
    let mut topology = topology();
    let (input, sent) = feed::<T>(&mut topology, "input");
    let viewed = sent.filter("bytes", |_| true).flat_map("view", |view, out: &mut Output<T>| {
        out.emit(view);
        Ok(())
    });
    let received = collect(&viewed.map("copy", |view| T::owned(view)), "output");
    let values = Vec::from_iter(values);
    // Enough of them to share batches, at odd offsets.
    let sent = || values.iter().cycle().take(20 * values.len());
    sent().for_each(|value| input.send(value));
    settled(topology).unwrap();
    assert_eq!(Vec::from_iter(&received.take()), Vec::from_iter(sent()));
}

fn texts() -> Vec<String> {
    let lengths = [0, 1, 7, 8, 9, 63, 64, 40_000].map(|length| "x".repeat(length));
    lengths.into_iter().chain(["\0".into(), "żółć 🌊".into()]).collect()
}

#[test]
fn scalars_keep_their_extremes() {
    macro_rules! extremes {
        ($($number:ty),*) => {$(round_trip([<$number>::MIN, 1 as $number, <$number>::MAX]);)*};
    }
    extremes!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, f32, f64);
    round_trip([true, false]);
    round_trip(['\0', char::MAX]);
    round_trip([()]);
}

#[test]
fn strings_and_bytes_of_any_length_arrive_alone_and_as_fields() {
    round_trip(texts());
    round_trip(texts().into_iter().map(String::into_bytes));
    round_trip(texts().into_iter().map(|text| (1_u8, text.clone(), text.into_bytes())));
}

#[test]
fn options_results_arrays_lists_and_maps_nest() {
    round_trip([None, Some(None), Some(Some(0_u8))]);
    round_trip([Ok(1_u64), Err(String::from("no"))]);
    round_trip([([1_u8, 2, 3], 'a', -1_i16, (), true, [0.5_f32; 0])]);
    round_trip([vec![], vec![texts(), vec![]]]);
    round_trip([vec![(); 3]]);
    round_trip([BTreeMap::new(), BTreeMap::from([(1_u8, texts()), (2, vec![])])]);
    round_trip([HashMap::<_, _>::from_iter(texts().into_iter().zip([Some(1_u32), None]))]);
}

#[derive(Debug, PartialEq, Tuple)]
struct Order {
    id: Id,
    customer: String,
    items: Vec<Pair<String, u32>>,
    notes: BTreeMap<String, Event>,
}

#[derive(Debug, PartialEq, Tuple)]
struct Id(u64);

#[derive(Debug, PartialEq, Tuple)]
struct Pair<A, B>(A, B);

#[derive(Debug, PartialEq, Tuple)]
enum Event {
    Opened,
    Moved(i32, i32),
    Named { name: String },
    Coloured(Colour),
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Tuple)]
enum Colour {
    Red,
    Green,
    Blue,
}

#[derive(Clone, Copy, Debug, PartialEq, Tuple)]
struct Ping;

#[derive(Debug, PartialEq, Tuple)]
enum Either<L, R>
where
    R: squall::Element,
{
    Left(L),
    Right { values: Vec<R> },
}

fn order() -> Order {
    Order {
        id: Id(7),
        customer: "Ada".into(),
        items: vec![Pair("tea".into(), 2), Pair("jam".into(), 1)],
        notes: [("last".into(), Event::Named { name: "gift".into() })].into(),
    }
}

#[test]
fn derived_structs_enums_and_generics_arrive() {
    round_trip([order()]);
    round_trip([Ping]);
    round_trip([Colour::Red, Colour::Green, Colour::Blue]);
    round_trip([Event::Opened, Event::Moved(-1, 1), Event::Coloured(Colour::Blue), Event::Closed]);
    round_trip([Either::Left(order()), Either::Right { values: vec![Ping] }]);
}

#[test]
fn a_view_is_read_in_place_and_prints_as_its_owner_does() -> Result {
    let read = |order: Input<Order>, out: &mut Output<String>| {
        ensure!((order.id.0, order.customer, order.items.len()) == (7, "Ada", 2));
        ensure!(order.items.get(1).map(|it| it.0) == Some("jam") && order.items.get(2).is_none());
        ensure!(matches!(order.notes.get("last"), Some(EventRef::Named { name: "gift" })));
        ensure!(order.notes.get("first").is_none());
        out.emit(format!("{order:?}"));
        Ok(())
    };
    assert_eq!(BoltTest::new(move || bolt_fn(read))?.send(order())?, [format!("{:?}", order())]);
    Ok(())
}

#[test]
fn a_twin_is_emitted_from_borrowed_and_received_parts() -> Result {
    let shorten = |old: Input<Order>, out: &mut Output<Order>| {
        let (customer, items) = (&old.customer[..1], &order().items[1..]);
        out.emit(OrderRef { id: IdRef(8), customer, items: items.into(), notes: old.notes });
        Ok(())
    };
    let items = vec![Pair("jam".into(), 1)];
    let expected = Order { id: Id(8), customer: "A".into(), items, ..order() };
    assert_eq!(BoltTest::new(move || bolt_fn(shorten))?.send(order())?, [expected]);
    Ok(())
}

#[test]
fn a_tuple_of_16_mib_passes_and_a_larger_one_fails_its_input() -> Result {
    let inflate = |size: Input<usize>, out: &mut Output<Vec<u8>>| {
        out.emit(vec![0_u8; *size]);
        Ok(())
    };
    let mut test = BoltTest::new(move || bolt_fn(inflate))?;
    assert_eq!(test.send(16 << 20)?[0].len(), 16 << 20);
    assert_eq!(
        test.send((16 << 20) + 1).unwrap_err().to_string(),
        "bolt: a tuple of 16777217 bytes is over the limit of 16777216 (topology.max.tuple.bytes)"
    );
    assert_eq!(test.send(1)?, [[0]]);
    Ok(())
}
