//! Each window and join against a batch computation. The seeds are fixed.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use squall_components::{IterSpout, Window, Windowed, Windows};
use squall_dataplane::testing::{Simulation, collect, feed};
use squall_dataplane::{Topology, keys};

use crate::{Event, ms, sorted};

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Sliding(i64, i64),
    Session(i64),
}

pub type Groups = BTreeMap<(u32, i64, i64), Vec<Event>>;

impl Shape {
    pub fn window(self) -> Window {
        match self {
            Self::Sliding(size, slide) => Window::sliding(ms(size), ms(slide)),
            Self::Session(gap) => Window::session(ms(gap)),
        }
    }

    /// The events of each key, start and end.
    pub fn model(self, events: &[Event]) -> Groups {
        let mut groups = Groups::new();
        for &event @ (key, time, _) in events {
            let spans = match self {
                Self::Sliding(size, slide) => {
                    let ends = (time + 1..=time + size).filter(|end| end % slide == 0);
                    ends.map(|end| (end - size, end)).collect()
                }
                Self::Session(gap) => {
                    let times = || events.iter().filter(|it| it.0 == key).map(|it| it.1);
                    let (mut first, mut last) = (time, time);
                    while let Some(it) = times().find(|it| (first - gap + 1..first).contains(it)) {
                        first = it;
                    }
                    while let Some(it) = times().find(|it| (last + 1..last + gap).contains(it)) {
                        last = it;
                    }
                    vec![(first, last + gap)]
                }
            };
            for (start, end) in spans {
                groups.entry((key, start, end)).or_default().push(event);
            }
        }
        groups
    }
}

fn results<V: Ord, I: IntoIterator<Item = V>>(
    groups: &Groups,
    values: impl Fn(&[Event]) -> I,
) -> Vec<Windowed<u32, V>> {
    sorted(groups.iter().flat_map(|(&(key, start, end), events)| {
        values(events).into_iter().map(move |value| Windowed { key, start, end, value })
    }))
}

fn numbers(events: &[Event]) -> impl Iterator<Item = i64> {
    events.iter().map(|event| event.2)
}

/// Lists the numbers, so that a test sees just which tuples a window had.
fn list(windows: Windows<Event, u32>) -> squall_components::WindowNode<Event, u32, Vec<i64>> {
    windows.fold("list", |all: &mut Vec<i64>, it| all.push(it.2), |all, more| all.extend(more))
}

fn in_order(mut found: Vec<Windowed<u32, Vec<i64>>>) -> Vec<Windowed<u32, Vec<i64>>> {
    found.iter_mut().for_each(|it| it.value.sort());
    sorted(found)
}

fn shapes() -> impl Strategy<Value = Shape> {
    prop_oneof![
        (1..30_i64).prop_map(|size| Shape::Sliding(size, size)),
        (1..12_i64, 1..40_i64).prop_map(|(slide, more)| Shape::Sliding(slide + more, slide)),
        (1..25_i64).prop_map(Shape::Session),
    ]
}

/// Times that rise from below 0, with pauses, each up to `disorder` behind.
fn events(disorder: i64) -> impl Strategy<Value = Vec<Event>> {
    let step = prop_oneof![9 => 0..5_i64, 1 => 0..90_i64];
    prop::collection::vec((0..4_u32, step, 0..=disorder), 0..80).prop_map(|steps| {
        let mut now = -60;
        let event = |(number, (key, step, behind))| {
            now += step;
            (key, now - behind, number)
        };
        (0..).zip(steps).map(event).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_tuple_is_in_all_its_windows_or_else_late(shape in shapes(), events in events(40)) {
        let mut topology = Topology::new("test");
        let (input, stream) = feed::<Event>(&mut topology, "events");
        let windows = shape.window().over(&stream).by::<u32>(|it| it.0);
        let lists = list(windows.event_time(ms(15), |it| it.1)).tasks(3);
        let (found, late) = (collect(&lists, "out"), collect(&lists.side(Window::late::<Event>()), "late"));
        let mut simulation = Simulation::new(topology).unwrap();

        let (mut watermark, mut timely, mut tardy) = (i64::MIN, Vec::new(), Vec::<Event>::new());
        for event in events {
            let closes_at = match shape {
                Shape::Sliding(_, slide) => (event.1 + 1..).find(|it| it % slide == 0).unwrap(),
                Shape::Session(_) => event.1 + 1,
            };
            if closes_at <= watermark { &mut tardy } else { &mut timely }.push(event);
            watermark = watermark.max(event.1 - 15);
            input.send(event);
            simulation.advance(ms(20)).unwrap();
        }
        let expected = results(&shape.model(&timely), |it| [Vec::from_iter(numbers(it))]);
        let (closed, open): (Vec<_>, _) = expected.into_iter().partition(|it| it.end <= watermark);
        prop_assert_eq!(in_order(found.take()), closed);

        input.end();
        let metrics = simulation.run().unwrap();
        prop_assert_eq!(in_order(found.take()), open);
        prop_assert_eq!(metrics.of("list").late, tardy.len() as u64);
        prop_assert_eq!(metrics.doubt(), None);
        prop_assert_eq!(late.take(), tardy);
    }

    #[test]
    fn the_stock_aggregates_are_right(shape in shapes(), events in events(15), n in 0..4_usize) {
        let groups = shape.model(&events);
        let mut topology = Topology::new("test");
        topology.set(keys::CHANNEL_BYTES, 1);
        let stream = topology.spout("events", move || IterSpout::new(events.clone())).tasks(2);
        let stream = stream.map("same", |it| it).tasks(3);
        let windows =
            || shape.window().over(&stream).by::<u32>(|it| it.0).event_time(ms(15), |it| it.1);
        let count = collect(&windows().count("count").tasks(2), "counts");
        let sum = collect(&windows().sum("sum", |it| it.2), "sums");
        let min = collect(&windows().min("min", |it| it.2), "mins");
        let max = collect(&windows().max("max", |it| it.2), "maxes");
        let mean = collect(&windows().mean("mean", |it| it.2 as f64), "means");
        let top = collect(&windows().top("top", n, |it| it.2 as f64), "tops");
        Simulation::new(topology).unwrap().run().unwrap();

        prop_assert_eq!(sorted(count.take()), results(&groups, |it| [it.len() as u64]));
        prop_assert_eq!(sorted(sum.take()), results(&groups, |it| [numbers(it).sum::<i64>()]));
        prop_assert_eq!(sorted(min.take()), results(&groups, |it| numbers(it).min()));
        prop_assert_eq!(sorted(max.take()), results(&groups, |it| numbers(it).max()));
        let last = |it: &[Event]| [Vec::from_iter(it.iter().rev().take(n).copied())];
        prop_assert_eq!(sorted(top.take()), results(&groups, last));
        let means = mean.take();
        prop_assert_eq!(means.len(), groups.len());
        for Windowed { key, start, end, value } in means {
            let events = &groups[&(key, start, end)];
            prop_assert_eq!(value, numbers(events).sum::<i64>() as f64 / events.len() as f64);
        }
    }

    #[test]
    fn windows_of_tuples_have_a_key_s_last_ones_in_order(
        (slide, more) in (1..6_usize, 0..9_usize),
        events in events(0),
    ) {
        let (size, mut expected) = (slide + more, Vec::new());
        for key in 0..4 {
            let own = Vec::from_iter(events.iter().filter(|it| it.0 == key).map(|it| it.2));
            for full in (slide..own.len() + slide).step_by(slide) {
                let (start, end) = (full.saturating_sub(size), full.min(own.len()));
                let value = own[start..end].to_vec();
                expected.push(Windowed { key, start: start as i64, end: end as i64, value });
            }
        }
        let mut topology = Topology::new("test");
        let stream = topology.spout("events", move || IterSpout::new(events.clone()));
        let window = Window::sliding_tuples(size as u64, slide as u64);
        let found = collect(&list(window.over(&stream).by::<u32>(|it| it.0)).tasks(2), "out");
        Simulation::new(topology).unwrap().run().unwrap();
        prop_assert_eq!(sorted(found.take()), sorted(expected));
    }

    #[test]
    fn windows_by_the_clock_close_by_themselves(shape in shapes(), events in events(0)) {
        // In seconds, with arrivals on the half, so that the time which slices take does not matter.
        let shape = match shape {
            Shape::Sliding(size, slide) => Shape::Sliding(size * 1000, slide * 1000),
            Shape::Session(gap) => Shape::Session(gap * 1000 + 500),
        };
        let events = Vec::from_iter(events.iter().map(|it| (it.0, it.1 * 1000 + 61_500, it.2)));
        let mut topology = Topology::new("test");
        let (input, stream) = feed::<Event>(&mut topology, "events");
        let found = collect(&list(shape.window().over(&stream).by::<u32>(|it| it.0)), "out");
        let mut simulation = Simulation::new(topology).unwrap();
        let began = simulation.now();
        for event in &events {
            simulation.advance((began + ms(event.1)).duration_since(simulation.now())).unwrap();
            input.send(event);
        }
        simulation.advance(ms(60_000)).unwrap();

        let rounded = |it: Windowed<u32, Vec<i64>>| (it.key, it.start / 100, it.end / 100, it.value);
        let expected = results(&shape.model(&events), |it| [Vec::from_iter(numbers(it))]);
        prop_assert_eq!(
            sorted(found.take().into_iter().map(rounded)),
            sorted(expected.into_iter().map(rounded))
        );
    }

    #[test]
    fn joins_pair_the_tuples_of_a_key_and_window(
        shape in shapes(),
        lefts in events(15),
        rights in events(15),
    ) {
        let rights = Vec::from_iter(rights.iter().map(|it| (it.0, it.1, -1 - it.2)));
        let groups = shape.model(&[lefts.clone(), rights.clone()].concat());
        let mut topology = Topology::new("test");
        topology.set(keys::CHANNEL_BYTES, 1);
        let lefts = topology.spout("lefts", move || IterSpout::new(lefts.clone())).tasks(2);
        let rights = topology.spout("rights", move || IterSpout::new(rights.clone()));
        let of = |stream| {
            shape.window().over::<Event>(stream).by::<u32>(|it| it.0).event_time(ms(15), |it| it.1)
        };
        let inner = collect(&of(&lefts).join("inner", of(&rights)).tasks(2), "pairs");
        let outer = collect(&of(&lefts).left_join("outer", of(&rights)).tasks(3), "all");
        Simulation::new(topology).unwrap().run().unwrap();

        let left_join = |events: &[Event]| {
            let (lefts, rights): (Vec<Event>, Vec<Event>) = events.iter().partition(|it| it.2 >= 0);
            let mut pairs = Vec::new();
            for left in lefts {
                pairs.extend(rights.iter().map(|right| (left, Some(*right))));
                pairs.extend(rights.is_empty().then_some((left, None)));
            }
            pairs
        };
        let join = |it: &[Event]| left_join(it).into_iter().filter_map(|it| Some((it.0, it.1?)));
        prop_assert_eq!(sorted(inner.take()), results(&groups, join));
        prop_assert_eq!(sorted(outer.take()), results(&groups, left_join));
    }
}
