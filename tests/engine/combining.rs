//! Aggregates that are folded on the sender's side keep the guarantee of single tuples.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use squall::{KeyWriter, Partials, Stream};

use crate::kit::*;

/// The receiving task's index, a key and a partial sum.
type Part = (usize, u64, u64);

/// Sums numbers by their last digit in two tasks, each of which shows its parts to `react` first.
fn sums(
    topology: &mut Topology,
    numbers: &Stream<u64>,
    react: impl Fn(Input<(u64, u64)>, &mut Output<()>) -> Result + Clone + Send + Sync + 'static,
) -> Log<Part> {
    let (parts, log) = Log::pair();
    let bolt = move || {
        let (log, react) = (log.clone(), react.clone());
        bolt_fn(move |part: Input<(u64, u64)>, out: &mut Output<()>| {
            react(part, out)?;
            log.push((out.task().index(), part.0, part.1));
            Ok(())
        })
    };
    let by_digit = |n: u64, sums: &mut Partials<u64, u64>| {
        *sums.of(n % 10) += n;
        Ok(())
    };
    topology.bolt("sum", bolt).tasks(2).combine(numbers, by_digit);
    parts
}

fn totals(pairs: impl IntoIterator<Item = (u64, u64)>) -> BTreeMap<u64, u64> {
    let mut totals = BTreeMap::new();
    pairs.into_iter().for_each(|(key, n)| *totals.entry(key).or_default() += n);
    totals
}

/// The numbers' stream as it leaves a spout, or a bolt behind that.
fn sender(numbers: SpoutNode<u64>, is_bolt: bool, wire: impl FnOnce(&Stream<u64>)) {
    if is_bolt { wire(&numbers.map("pass", |n| n)) } else { wire(&numbers) }
}

#[test]
fn totals_are_exact_and_each_key_goes_where_a_fields_grouping_sends_it() -> Result {
    for (is_bolt, ackers) in [(false, 1), (true, 1), (false, 0), (true, 0)] {
        let (mut topology, mut parts) = (topology(), Log::new());
        topology.set(keys::ACKERS, ackers);
        let numbers = topology.spout("numbers", || IterSpout::new(0..100_000_u64)).tasks(2);
        sender(numbers, is_bolt, |numbers| parts = sums(&mut topology, numbers, |_, _| Ok(())));
        assert_eq!(topology.run()?.of("numbers").acked, 100_000);

        let parts = parts.take();
        assert!(parts.len() < 50_000, "{} parts", parts.len());
        assert!(parts.iter().all(|&(task, key, _)| task == KeyWriter.of(key).task(2)));
        let expected = totals((0..100_000).map(|n| (n % 10, n)));
        assert_eq!(totals(parts.iter().map(|part| (part.1, part.2))), expected);
    }
    Ok(())
}

#[test]
fn a_side_stream_is_combined_beside_the_main_one_and_a_plain_reader() -> Result {
    const ODD: Side<u64> = Side::new("odd");
    let mut topology = topology();
    let numbers = topology.spout("numbers", || IterSpout::new(0..20_000_u64));
    let all = numbers.flat_map("all", |n, out: &mut Output<u64>| {
        match n % 4 {
            1 => out.side(ODD).emit(n),
            3 => out.side(ODD).unanchored().emit(n),
            _ => {}
        }
        out.emit(n);
        Ok(())
    });
    let odd = sums(&mut topology, &all.side(ODD), |_, _| Ok(()));
    let counts = topology.bolt("counts", || {
        bolt_fn(|part: Input<((), u64)>, out: &mut Output<u64>| {
            out.emit(part.1);
            Ok(())
        })
    });
    let counts = counts.combine(&all, |_, counts| {
        *counts.of(()) += 1;
        Ok(())
    });
    let (counts, plain) = (collect(&counts, "parts"), collect(&all, "plain"));
    assert_eq!(topology.run()?.of("numbers").acked, 20_000);

    assert_eq!((counts.take().iter().sum::<u64>(), plain.take().len()), (20_000, 20_000));
    let expected = totals((1..20_000).step_by(2).map(|n| (n % 10, n)));
    assert_eq!(totals(odd.take().iter().map(|part| (part.1, part.2))), expected);
    Ok(())
}

#[test]
fn a_sender_that_panics_keeps_what_it_had_gathered() -> Result {
    let mut topology = topology();
    let numbers = topology.spout("numbers", || IterSpout::new(0..1000_u64));
    let has_panicked = Arc::new(AtomicBool::new(false));
    let passed = numbers.map("pass", move |n| {
        assert!(n != 500 || has_panicked.swap(true, Relaxed), "on purpose");
        n
    });
    let parts = sums(&mut topology, &passed, |_, _| Ok(()));
    let mut simulation = Simulation::new(topology)?;
    simulation.advance(10 * SECOND)?;

    let numbers = simulation.metrics().of("numbers");
    assert_eq!((numbers.acked, numbers.failed), (1000, 1));
    let expected = totals((0..1000).map(|n| (n % 10, n)));
    assert_eq!(totals(parts.take().iter().map(|part| (part.1, part.2))), expected);
    Ok(())
}

#[test]
fn an_aggregate_that_is_never_acked_costs_only_its_own_records() -> Result {
    let (mut topology, (_held, holding)) = (topology(), Log::pair());
    let numbers = topology.spout("numbers", || IterSpout::new(0..100_u64));
    let dead = collect(&numbers.dead_letters(), "dead");
    sums(&mut topology, &numbers.map("pass", |n| n), move |part, out| {
        if part.0 == 3 {
            holding.push(part.hold(out));
        }
        Ok(())
    });
    Simulation::new(topology)?.advance(1000 * SECOND)?;
    let given_up = sorted(dead.take().iter().map(|it| it.text.parse::<u64>().unwrap()).collect());
    assert_eq!(given_up, Vec::from_iter((3..100_u64).step_by(10)));
    Ok(())
}

#[test]
fn a_lone_tuple_does_not_wait_and_is_acked_only_once_its_aggregate_is() -> Result {
    for is_bolt in [false, true] {
        let (mut topology, (held, holding)) = (topology(), Log::pair());
        let (input, numbers) = feed::<u64>(&mut topology, "numbers");
        sender(numbers, is_bolt, |numbers| {
            sums(&mut topology, numbers, move |part, out| {
                holding.push(part.hold(out));
                Ok(())
            });
        });
        let mut simulation = settled(topology)?;
        input.send(7);
        simulation.settle()?;
        let handle = held.take().pop().context("the aggregate has not arrived")?;
        for _ in 0..3 {
            simulation.advance(20 * SECOND)?;
            handle.extend();
        }
        assert_eq!((input.acked(), input.take_failures()), (0, vec![]));
        handle.ack();
        simulation.settle()?;
        assert_eq!(input.acked(), 1);
    }
    Ok(())
}

#[test]
fn a_bad_aggregate_replays_its_records_and_only_those_at_fault_are_given_up() -> Result {
    for is_bolt in [false, true] {
        let (mut topology, mut parts) = (topology(), Log::new());
        topology.set(keys::MAX_TRIES, 1);
        let numbers = topology.spout("numbers", || IterSpout::new(0..1000_u64));
        let dead = collect(&numbers.dead_letters(), "dead");
        sender(numbers, is_bolt, |numbers| {
            parts = sums(&mut topology, numbers, |part, _| {
                ensure!(part.0 != 3, "no threes");
                Ok(())
            });
        });
        let mut simulation = Simulation::new(topology)?;
        simulation.advance(10 * SECOND)?;
        assert_eq!(simulation.metrics().of("numbers").acked, 1000);

        let dead = dead.take();
        assert!(dead.iter().all(|letter| letter.error == "sum: no threes"));
        let given_up = sorted(dead.iter().map(|it| it.text.parse::<u64>().unwrap()).collect());
        assert_eq!(given_up, Vec::from_iter((3..1000_u64).step_by(10)));
        let sums = totals(parts.take().iter().map(|part| (part.1, part.2)));
        let mut others = totals((0..1000).map(|n| (n % 10, n))).into_iter().filter(|it| it.0 != 3);
        assert!(others.all(|(key, at_least)| sums[&key] >= at_least));
    }
    Ok(())
}

#[test]
fn the_output_of_finish_is_combined_too_and_must_not_be_lost() {
    struct Last;

    impl Bolt for Last {
        type In = u64;
        type Out = u64;

        fn execute(&mut self, _: Input<u64>, _: &mut Output<u64>) -> Result {
            Ok(())
        }

        fn finish(&mut self, out: &mut Output<u64>) -> Result<Finish> {
            out.emit(13);
            Ok(Finish::Done)
        }
    }

    let mut topology = topology();
    let numbers = topology.spout("numbers", || IterSpout::new(0..1_u64));
    let last = topology.bolt("last", || Last).shuffle(&numbers);
    sums(&mut topology, &last, |part, _| bail!("refused {part:?}"));
    assert!(
        error_of(topology)
            .contains("it failed a final result, which cannot be replayed: refused (3, 13)")
    );
}
