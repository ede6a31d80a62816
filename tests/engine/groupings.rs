//! Which tasks get which tuples.

use std::collections::{BTreeMap, HashMap};

use squall::{Emit, KeyWriter, Stream};

use crate::kit::*;

type Wire = fn(BoltNode<Probe>, &Stream<u64>) -> BoltNode<Probe>;

/// Adds a bolt of so many tasks, and returns a way to read the numbers that each one got.
fn receivers(
    topology: &mut Topology,
    tasks: usize,
    wire: impl FnOnce(BoltNode<Probe>) -> BoltNode<Probe>,
) -> impl Fn() -> Vec<Vec<u64>> + 'static {
    let logs: Vec<Log<u64>> = (0..tasks).map(|_| Log::new()).collect();
    let shares = logs.clone();
    let (bolt, _) = probe(topology, "bolt", move |call, out| {
        if let Call::Execute(n) = call {
            logs[out.task().index()].push(*n);
        }
        Ok(())
    });
    wire(bolt.tasks(tasks));
    move || shares.iter().map(Log::take).collect()
}

fn shares(items: impl IntoIterator<Item = u64>, tasks: usize, wire: Wire) -> Vec<Vec<u64>> {
    let (mut topology, items) = (topology(), Vec::from_iter(items));
    let count = items.len() as u64;
    let numbers = topology.spout("numbers", move || IterSpout::new(items.clone()));
    let shares = receivers(&mut topology, tasks, |bolt| wire(bolt, &numbers));
    assert_eq!(simulate(topology).unwrap().total().acked, count);
    shares()
}

fn sizes(shares: &[Vec<u64>]) -> Vec<usize> {
    shares.iter().map(Vec::len).collect()
}

#[test]
fn shuffles_give_every_task_an_equal_share_in_order() {
    for wire in [BoltNode::shuffle as Wire, BoltNode::local_or_shuffle, BoltNode::none] {
        let shares = shares(0..999, 3, wire);
        assert!(sizes(&shares).iter().all(|size| size.abs_diff(333) <= 2), "{shares:?}");
        assert!(shares.iter().all(|share| share.is_sorted()));
        assert_eq!(sorted(shares.concat()), Vec::from_iter(0..999));
    }
}

#[test]
fn under_load_a_shuffle_takes_long_turns_and_stays_even() {
    let shares = shares(0..140_000, 7, BoltNode::shuffle);
    assert!(sizes(&shares).iter().all(|size| size.abs_diff(20_000) <= 200), "{:?}", sizes(&shares));
    assert!(shares[0].chunk_by(|a, b| a + 1 == *b).any(|turn| turn.len() > 100));
}

#[test]
fn a_trickle_after_a_flood_is_shuffled_to_every_task() -> Result {
    let (mut topology, (seen, log)) = (topology(), Log::pair());
    let (input, numbers) = feed::<u64>(&mut topology, "numbers");
    let note = move |_: Call, out: &mut Output<u64>| {
        log.push(out.task().index());
        Ok(())
    };
    probe(&mut topology, "bolt", note).0.tasks(4).shuffle(&numbers);
    (0..100_000).for_each(|n| input.send(n));
    let mut run = settled(topology)?;
    seen.take();
    for n in 0..12 {
        input.send(n);
        run.settle()?;
    }
    assert_eq!(sorted(seen.take()).chunk_by(|a, b| a == b).count(), 4);
    Ok(())
}

#[test]
fn all_gives_every_task_everything() {
    assert_eq!(shares(0..3, 2, BoltNode::all), [[0, 1, 2], [0, 1, 2]]);
}

#[test]
fn global_gives_everything_to_the_lowest_task() {
    assert_eq!(sizes(&shares(0..9, 3, BoltNode::global)), [9, 0, 0]);
}

#[test]
fn none_stays_on_the_senders_executor() -> Result {
    let mut topology = topology();
    topology.set(keys::EXECUTORS, 2);
    let numbers = topology.spout("numbers", || IterSpout::new(0..6_u64)).tasks(2);
    let shares = receivers(&mut topology, 2, |bolt| bolt.none(&numbers));
    topology.run()?;
    assert_eq!(shares(), [[0, 2, 4], [1, 3, 5]]);
    Ok(())
}

#[test]
fn none_divides_an_executors_tasks_evenly_among_its_senders() -> Result {
    for (senders, tasks, sizes_expected) in
        [(2, 2, vec![6; 2]), (2, 4, vec![3; 4]), (2, 3, vec![4; 3])]
    {
        let mut topology = topology();
        let numbers = topology.spout("numbers", || IterSpout::new(0..12_u64)).tasks(senders);
        let shares = receivers(&mut topology, tasks, |bolt| bolt.none(&numbers));
        Simulation::new(topology)?.run()?;
        let shares = shares();
        assert_eq!(sizes(&shares), sizes_expected);
        let has_one_sender = |share: &Vec<u64>| share.iter().all(|n| n % 2 == share[0] % 2);
        assert_eq!(shares.iter().all(has_one_sender), tasks % senders == 0);
    }
    Ok(())
}

#[test]
fn a_custom_grouping_chooses_any_number_of_tasks() {
    let by_bits: Wire = |bolt, numbers| {
        bolt.custom(numbers, |n, targets| {
            (0..targets.count()).filter(|bit| n >> bit & 1 == 1).for_each(|it| targets.choose(it));
        })
    };
    assert_eq!(shares(0..4, 2, by_bits), [[1, 3], [2, 3]]);
}

#[test]
fn a_direct_record_goes_to_the_named_task_and_so_does_its_replay() -> Result {
    let mut topology = topology();
    let (numbers, _) = source(&mut topology, |out| {
        for (n, task) in (0..).zip(out.task().tasks_of("bolt")?.rev()) {
            out.to_task(task).emit(n, n);
        }
        Ok(Next::End)
    });
    let (seen, log) = Log::pair();
    let (bolt, _) = probe(&mut topology, "bolt", move |call, out| {
        if let Call::Execute(n) = call {
            log.push((out.task().index(), *n));
            ensure!(log.len() > 2, "not yet");
        }
        Ok(())
    });
    bolt.tasks(2).direct(&numbers);
    simulate(topology)?;
    assert_eq!(sorted(seen.take()), [(0, 1), (0, 1), (1, 0), (1, 0)]);
    Ok(())
}

#[test]
fn a_direct_stream_refuses_a_tuple_with_no_task_or_a_wrong_one() -> Result {
    let mut topology = topology();
    let (input, tasks) = feed::<Option<u16>>(&mut topology, "input");
    let sender = tasks.flat_map("sender", |task, out: &mut Output<u64>| {
        match task {
            Some(task) => out.to_task(task).emit(7),
            None => out.emit(7),
        }
        Ok(())
    });
    let shares = receivers(&mut topology, 2, |bolt| bolt.direct(&sender));
    [None, Some(1), Some(4)].into_iter().for_each(|task| input.send(task));
    settled(topology)?;
    assert_eq!(shares(), [vec![], vec![7]]);
    assert_eq!(
        Vec::from_iter(input.take_failures().iter().map(Failure::to_string)),
        [
            "sender: a stream with a direct grouping needs `to_task`",
            "sender: task 1 does not subscribe to this stream directly"
        ]
    );
    Ok(())
}

#[test]
fn partial_key_splits_a_frequent_key_between_two_tasks() {
    let by_value: Wire = |bolt, numbers| bolt.partial_key(numbers, |n, key| key.of(n));
    for key in 0..20 {
        assert_eq!(sorted(sizes(&shares([key; 100], 4, by_value))), [0, 0, 50, 50]);
    }
    assert_eq!(sizes(&shares([1; 100], 1, by_value)), [100]);
}

const BY_VALUE: Wire = |bolt, numbers| bolt.fields(numbers, |n, key| key.of(n));

#[test]
fn fields_send_a_key_to_the_task_that_owns_its_group() {
    assert_eq!(
        shares((0..8).chain(0..8), 4, BY_VALUE),
        [vec![3, 5, 3, 5], vec![1, 2, 6, 1, 2, 6], vec![0, 0], vec![4, 7, 4, 7]]
    );
}

#[test]
fn multiples_of_16_spread_evenly_over_16_tasks() {
    let sizes = sizes(&shares((0..100_000).map(|n| n * 16), 16, BY_VALUE));
    assert!(sizes.iter().all(|size| size.abs_diff(6250) < 312), "{sizes:?}");
}

/// A value's key group, which has to be the same before and after the value has travelled.
fn group<T: Tuple>(value: T) -> usize {
    let mut topology = topology();
    let (input, values) = feed::<T>(&mut topology, "input");
    let read_in_place = collect(&values.map("group", |it| KeyWriter.of(it).group()), "groups");
    input.send(&value);
    settled(topology).unwrap();
    let borrowed = KeyWriter.of(Emit::<T>::as_view(&value)).group();
    assert_eq!(read_in_place.take(), [borrowed]);
    borrowed
}

#[derive(Tuple)]
struct Visit {
    page: String,
    user: u8,
}

#[derive(Tuple)]
enum Shape {
    Circle(u8),
    Dot,
}

/// Stored state depends on these numbers. They were computed from the documented rule with
/// Python's `xxhash`, and must never change.
#[test]
fn keys_of_every_type_fall_into_the_groups_of_this_table() {
    let text = String::from;
    let entries = || [(text("b"), 2_u8), (text("a"), 1)];
    let ones = vec![group(1_u8), group(1_i16), group(1_u32), group(1_i64), group(1_u128)];
    let table = [
        (720, vec![group(text(""))]),
        (4085, vec![group(text("squall")), group(Some(text("squall")))]),
        (3961, vec![group(text("é")), group('é')]),
        (2653, vec![group("x".repeat(300))]),
        (3060, vec![group(b"squall".to_vec())]),
        (1244, vec![group(Vec::<u8>::new())]),
        (2194, vec![group(0_u8), group(0.0_f64), group(-0.0_f32)]),
        (1994, ones),
        (1994, vec![group(1_usize), group(1_isize), group(1.0_f32), group(1.0_f64)]),
        (29, vec![group(-1_i8), group(-1_i32), group(-1_i128), group(-1.0_f64)]),
        (293, vec![group(u64::MAX)]),
        (4061, vec![group(i128::MIN)]),
        (1479, vec![group(0.5_f32), group(0.5_f64)]),
        (3801, vec![group(f64::NAN), group(-f64::NAN), group(f32::NAN)]),
        (4022, vec![group(f64::INFINITY)]),
        (1896, vec![group(1e300_f64)]),
        (1776, vec![group(true)]),
        (188, vec![group(false)]),
        (904, vec![group(None::<u8>), group(None::<String>)]),
        (3506, vec![group((text("a"), 1_u64)), group(Visit { page: text("a"), user: 1 })]),
        (1164, vec![group((text("ab"), text("")))]),
        (3723, vec![group((text("a"), text("b")))]),
        (495, vec![group(vec![1_u32, 2]), group([1_i64, 2])]),
        (587, vec![group(Vec::<String>::new())]),
        (1147, vec![group(vec![vec![text("a")], vec![]])]),
        (1533, vec![group(BTreeMap::from(entries())), group(HashMap::from(entries()))]),
        (2482, vec![group(Ok::<u8, u8>(1))]),
        (388, vec![group(Err::<u8, u8>(1))]),
        (185, vec![group(Shape::Circle(1))]),
        (3582, vec![group(Shape::Dot)]),
    ];
    for (expected, groups) in table {
        assert_eq!(groups, vec![expected; groups.len()]);
    }
}
