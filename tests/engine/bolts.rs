//! A bolt's callbacks, its streams, and its panics.

use crate::kit::*;

#[test]
fn a_bolt_is_prepared_executed_ticked_woken_drained_finished_and_cleaned_up() -> Result {
    let mut topology = topology();
    let (input, numbers) = feed(&mut topology, "input");
    let (bolt, calls) = probe(&mut topology, "bolt", |call, out| {
        if let Call::Tick = call {
            out.task().waker().wake();
        }
        Ok(())
    });
    bolt.shuffle(&numbers).tick_every(2 * SECOND);
    input.send(1);
    let mut run = Simulation::new(topology)?;
    run.advance(3 * SECOND)?;
    input.send(2);
    input.end();
    run.run()?;
    assert_eq!(
        calls.take(),
        ["prepare", "execute 1", "tick", "wake", "execute 2", "drain", "finish", "cleanup"]
    );
    Ok(())
}

#[test]
fn an_error_or_a_panic_in_prepare_finish_or_cleanup_fails_the_run() {
    for (how, call, error, cleanups) in [
        (ERRS_IN, "prepare", "`bolt`: on purpose", 0),
        (ERRS_IN, "finish", "`bolt`: `finish` failed: on purpose", 1),
        (ERRS_IN, "cleanup", "`bolt`: `cleanup` failed: on purpose", 1),
        (PANICS_IN, "prepare", "`bolt`: panicked: on purpose", 0),
        (PANICS_IN, "finish", "`bolt`: `finish` panicked: on purpose", 1),
        (PANICS_IN, "cleanup", "`bolt`: panicked: on purpose", 1),
    ] {
        let mut topology = topology();
        let (numbers, spout_calls) = numbers(&mut topology, 0..1, Next::End);
        let (bolt, calls) = probe(&mut topology, "bolt", |_, _| Ok(()));
        bolt.shuffle(&numbers).set(how, call);
        assert_eq!(error_of(topology), error);
        assert_eq!((spout_calls.count("close"), calls.count("cleanup")), (1, cleanups), "{error}");
    }
}

#[test]
fn an_error_in_tick_is_counted_and_the_run_goes_on() -> Result {
    let mut topology = topology();
    let (numbers, _) = numbers(&mut topology, 0..1, Next::Idle);
    let (bolt, _) = probe(&mut topology, "bolt", |_, _| Ok(()));
    bolt.shuffle(&numbers).tick_every(2 * SECOND).set(ERRS_IN, "tick");
    let mut run = Simulation::new(topology)?;
    run.advance(7 * SECOND)?;
    assert_eq!((run.metrics().of("bolt").errors, run.metrics().total().failed), (3, 0));
    Ok(())
}

#[test]
fn a_panic_fails_its_tuple_and_the_held_ones_and_a_new_bolt_takes_the_rest() -> Result {
    let mut topology = topology();
    let (input, numbers) = feed::<u64>(&mut topology, "input");
    let factory = || {
        let (mut held, mut seen) = (Vec::new(), 0);
        bolt_fn(move |n: Input<u64>, out: &mut Output<(u64, u64)>| {
            assert!(*n != 2, "on purpose");
            held.extend((*n == 1).then(|| n.hold(out)));
            seen += 1;
            out.emit((*n, seen));
            Ok(())
        })
    };
    let output = collect(&topology.bolt("bolt", factory).shuffle(&numbers), "output");
    (0..5).for_each(|n| input.send(n));
    input.end();
    assert_eq!(simulate(topology)?.of("bolt").restarts, 1);
    assert_eq!(output.take(), [(0, 1), (1, 2), (3, 1), (4, 2)]);
    let failures: Vec<_> = input.take_failures().iter().map(Failure::to_string).collect();
    assert_eq!(
        failures,
        ["bolt: panicked: on purpose", "bolt: a held tuple was dropped without an ack"]
    );
    assert_eq!(input.acked(), 3);
    Ok(())
}

#[test]
fn a_bolt_that_always_panics_is_rebuilt_with_back_off() -> Result {
    let mut topology = topology();
    let (numbers, _) = numbers(&mut topology, 0..1000, Next::Idle);
    numbers.sink("sink", |_| panic!("on purpose"));
    let mut run = Simulation::new(topology)?;
    run.advance(10 * SECOND)?;
    let restarts = run.metrics().of("sink").restarts;
    assert!((10..30).contains(&restarts), "{restarts} restarts");
    Ok(())
}

#[test]
fn a_rebuild_that_fails_is_tried_again() -> Result {
    let mut topology = topology();
    let ((numbers, _), (builds, log)) = (numbers(&mut topology, 0..1, Next::End), Log::pair());
    let factory = move || {
        log.push(());
        let build = log.len();
        assert!(build != 2, "on purpose");
        bolt_fn(move |_: Input<u64>, _: &mut Output<()>| {
            assert!(build != 1, "on purpose");
            Ok(())
        })
    };
    topology.bolt("bolt", factory).shuffle(&numbers);
    assert_eq!((simulate(topology)?.total().acked, builds.len()), (1, 3));
    Ok(())
}

#[test]
fn a_panic_in_a_key_closure_fails_only_that_tuple() -> Result {
    let mut topology = topology();
    let (input, numbers) = feed::<u64>(&mut topology, "input");
    let passed = numbers.map("pass", |n| n);
    let (bolt, calls) = probe(&mut topology, "bolt", |_, _| Ok(()));
    bolt.fields(&passed, |n, key| key.of(6 / n));
    [1, 0, 2].into_iter().for_each(|n| input.send(n));
    input.end();
    simulate(topology)?;
    assert_eq!(calls.take_only("execute"), ["execute 1", "execute 2"]);
    assert_eq!((input.acked(), input.take_failures().len()), (2, 1));
    Ok(())
}

#[test]
fn closures_map_filter_flat_map_and_sink_with_exact_counters() -> Result {
    let mut topology = topology();
    let lines = topology.spout("lines", || IterSpout::new(["a bb", "", "ccc d"].map(String::from)));
    let words = lines.flat_map("split", |line, out: &mut Output<String>| {
        line.split_whitespace().for_each(|word| out.emit(word));
        Ok(())
    });
    let lengths = words.filter("long", |word| word.len() > 1).map("length", |word| word.len());
    let lengths = collect(&lengths, "lengths");
    let metrics = simulate(topology)?;
    assert_eq!(lengths.take(), [2, 3]);
    let counts =
        metrics.components().into_iter().map(|it| (it.counters.executed, it.counters.emitted));
    assert_eq!(counts.collect::<Vec<_>>(), [(0, 3), (3, 4), (4, 2), (2, 2), (2, 0)]);
    assert_eq!(metrics.tasks[0].latency.histogram().len(), 3);
    assert_eq!((metrics.total().acked, metrics.total().pending, metrics.doubt()), (3, 0, None));
    Ok(())
}

const NAMES: Side<String> = Side::new("names");
const ODD: Side<bool> = Side::new("odd");

#[test]
fn side_streams_have_their_own_types_and_are_anchored() -> Result {
    let mut topology = topology();
    let (input, numbers) = feed::<u64>(&mut topology, "input");
    let bolt = numbers.flat_map("bolt", |n, out: &mut Output<u64>| {
        out.side(NAMES).emit(format!("#{n}"));
        out.emit(n * 10);
        out.side(ODD).emit(n % 2 == 1);
        out.side(Side::<u8>::new("unwired")).emit(0);
        Ok(())
    });
    let (main, names) = (collect(&bolt, "main"), collect(&bolt.side(NAMES), "names"));
    bolt.side(ODD).sink("even", |is_odd| if is_odd { bail!("odd") } else { Ok(()) });
    input.send(1);
    input.send(2);
    settled(topology)?;
    assert_eq!((main.take(), names.take()), (vec![10, 20], vec!["#1".into(), "#2".into()]));
    let odd = Failure::Error { component: "even".into(), error: "odd".into() };
    assert_eq!((input.acked(), input.take_failures()), (1, vec![odd]));
    Ok(())
}

#[test]
fn emitting_another_type_than_a_side_stream_is_read_as_fails_the_input() -> Result {
    let emit = |n: Input<u8>, out: &mut Output<()>| {
        out.side(Side::<u8>::new("names")).emit(n);
        Ok(())
    };
    let mut test = BoltTest::with(
        move || bolt_fn(emit),
        |bolt| {
            collect(&bolt.side(NAMES), "names");
            bolt
        },
    )?;
    assert_eq!(test.send(1).unwrap_err().to_string(), "bolt: the stream `names` is not read as u8");
    Ok(())
}

#[test]
fn inputs_of_several_types_reach_their_own_methods_and_finish_waits_for_all() -> Result {
    let mut topology = topology();
    let (numbers, _) = numbers(&mut topology, 1..2, Next::End);
    let (input, words) = feed::<String>(&mut topology, "words");
    let (bolt, calls) = probe(&mut topology, "bolt", |_, _| Ok(()));
    let lengths = bolt.shuffle(&numbers).on(|_, word: Input<String>, out| {
        out.emit(word.len() as u64);
        Ok(())
    });
    let lengths = collect(&lengths.shuffle(&words), "lengths");
    input.send("four");
    let run = settled(topology)?;
    assert_eq!((lengths.take(), calls.count("execute 1"), calls.count("finish")), (vec![4], 1, 0));
    input.end();
    run.run()?;
    assert_eq!(calls.count("finish"), 1);
    Ok(())
}

#[derive(Default)]
struct Sum(u64);

impl Bolt for Sum {
    type In = u64;
    type Out = u64;

    fn execute(&mut self, n: Input<u64>, _: &mut Output<u64>) -> Result {
        self.0 += *n;
        Ok(())
    }

    fn tick(&mut self, out: &mut Output<u64>) -> Result {
        out.emit(self.0);
        Ok(())
    }

    fn finish(&mut self, out: &mut Output<u64>) -> Result<Finish> {
        self.tick(out).map(|()| Finish::Done)
    }
}

#[test]
fn a_bolt_test_returns_what_each_step_emitted() -> Result {
    let mut test = BoltTest::with(Sum::default, |bolt| bolt.tick_every(60 * SECOND))?;
    assert_eq!(test.send(2)?, [0; 0]);
    assert_eq!(test.advance(130 * SECOND)?, [2, 2]);
    test.send(3)?;
    assert_eq!(test.acked(), 2);
    assert_eq!(test.finish()?, [5]);
    Ok(())
}
