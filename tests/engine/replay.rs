//! What becomes of a record that fails.

use squall::DeadLetter;

use crate::kit::*;

fn refuse_7(n: u64) -> Result {
    ensure!(n != 7, "not 7");
    Ok(())
}

#[test]
fn a_spout_hears_why_each_try_failed_and_then_one_ack() -> Result {
    let mut topology = topology();
    let (numbers, calls) = numbers(&mut topology, 0..1, Next::End);
    let (holder, handles) = holder(&mut topology, "holder");
    holder.shuffle(&numbers.map("pass", |n| n));
    let mut run = settled(topology)?;
    handles.take().remove(0).fail("no");
    run.advance(40 * SECOND)?;
    handles.take().into_iter().for_each(Held::ack);
    let metrics = run.run()?;
    assert_eq!(calls.take()[4..], ["fail 0: holder: no", "fail 0: it timed out", "ack 0", "close"]);
    let source = metrics.of("source");
    assert_eq!((source.emitted, source.failed, source.timed_out, source.acked), (3, 2, 1, 1));
    assert_eq!(metrics.doubt().as_deref(), Some("2 tuples failed"));
    Ok(())
}

#[test]
fn the_wait_between_tries_doubles_up_to_its_limit() -> Result {
    let mut topology = topology();
    topology.set(keys::BACKOFF, 1).set(keys::MAX_BACKOFF, 5);
    let (tries, log) = Log::pair();
    numbers(&mut topology, 0..1, Next::Idle).0.flat_map("bolt", move |_, out: &mut Output<()>| {
        log.push(out.now());
        bail!("no")
    });
    Simulation::new(topology)?.advance(20 * SECOND)?;
    let waits = Vec::from_iter(tries.take().windows(2).map(|it| (it[1] - it[0]).as_secs()));
    assert_eq!(waits, [1, 2, 4, 5, 5]);
    Ok(())
}

#[test]
fn one_bad_record_lands_in_the_dead_letters_while_9_999_finish() -> Result {
    let mut topology = topology();
    let (numbers, calls) = numbers(&mut topology, 0..10_000, Next::End);
    numbers.sink("sink", refuse_7);
    let letters = collect(&numbers.dead_letters(), "letters");
    let records = numbers.dead_letters().map("record", |letter| letter.record::<u64>().ok());
    let records = collect(&records, "records");
    let source = simulate(topology)?.of("source");

    let [DeadLetter { origin, text, error, tries, .. }] = &letters.take()[..] else { panic!() };
    assert_eq!([origin, text, error], ["number 7", "7", "sink: not 7"]);
    assert_eq!((*tries, records.take()), (8, vec![Some(7)]));
    assert_eq!((source.acked, source.failed, source.dead_letters), (10_000, 8, 1));
    assert_eq!(calls.count("ack 7"), 1);
    Ok(())
}

#[test]
fn a_record_is_not_acked_until_its_dead_letter_is_safe() -> Result {
    let mut topology = topology();
    let (numbers, calls) = numbers(&mut topology, 7..8, Next::Idle);
    numbers.sink("sink", refuse_7);
    let (holder, handles) = holder(&mut topology, "holder");
    holder.shuffle(&numbers.dead_letters().map("tries", |letter| u64::from(letter.tries)));
    let mut run = Simulation::new(topology)?;
    run.advance(10 * SECOND)?;
    handles.take().remove(0).fail("the disk is full");
    run.advance(10 * SECOND)?;
    assert_eq!((calls.count("ack 7"), handles.len()), (0, 1));
    handles.take().remove(0).ack();
    run.settle()?;
    assert_eq!((calls.count("ack 7"), run.metrics().total().dead_letters), (1, 1));
    Ok(())
}

#[test]
fn without_dead_letters_an_endless_source_keeps_retrying_while_the_others_flow() -> Result {
    let mut topology = topology();
    let mut n = 0;
    let (numbers, calls) = source(&mut topology, move |out| {
        n += 1;
        out.emit(n, n);
        Ok(Next::At(out.now() + SECOND))
    });
    numbers.sink("sink", refuse_7);
    let mut run = Simulation::new(topology)?;
    run.advance(1000 * SECOND)?;
    let source = run.metrics().of("source");
    assert!(source.acked > 990 && (100..120).contains(&source.failed), "{source:?}");
    assert_eq!(calls.count("ack 7"), 0);
    Ok(())
}

#[test]
fn without_dead_letters_a_finite_run_fails_and_names_the_record() {
    let mut topology = topology();
    let (numbers, calls) = numbers(&mut topology, 0..100, Next::End);
    numbers.set(keys::MAX_TRIES, 3).sink("sink", refuse_7);
    assert_has(&error_of(topology), "`source`: number 7: the record 7 failed 3 times: sink: not 7");
    assert_eq!(calls.take_only("ack").len(), 99);
}

#[test]
fn a_finite_run_in_which_everything_fails_still_ends() {
    let mut topology = topology();
    topology.set(keys::MAX_TRIES, 1);
    topology.spout("numbers", || IterSpout::new(0..u64::MAX)).sink("sink", |_| bail!("no"));
    assert_has(&error_of(topology), "wire the spout's dead letters");
}

#[test]
fn rejected_input_goes_to_the_dead_letters_or_stops_the_run() -> Result {
    let rejecting = |topology: &mut Topology| {
        source(topology, |out| {
            out.reject(3, b"\xc3\xa9\xff", "not a number");
            Ok(Next::End)
        })
    };
    let mut unwired = topology();
    rejecting(&mut unwired);
    assert_eq!(error_of(unwired), r#"`source`: number 3: not a number: "é\xff""#);

    let mut wired = topology();
    let (numbers, calls) = rejecting(&mut wired);
    let letters = collect(&numbers.dead_letters(), "letters");
    assert_eq!(simulate(wired)?.doubt(), None);
    let letter = letters.take().remove(0);
    assert_eq!(
        (&letter.bytes[..], letter.tries, calls.count("ack 3")),
        (&b"\xc3\xa9\xff"[..], 0, 1)
    );
    Ok(())
}

#[test]
fn without_dead_letters_an_endless_source_leaves_rejected_input_behind() -> Result {
    let rejecting = |bad: std::ops::Range<u64>| {
        let (mut topology, mut n) = (topology(), 0);
        let (_, calls) = source(&mut topology, move |out| {
            n += 1;
            if bad.contains(&n) {
                out.reject(n, b"x", "not a number")
            } else {
                out.emit(n, n)
            }
            Ok(if n <= bad.end { Next::More } else { Next::At(out.now() + 100 * SECOND) })
        });
        (topology, calls)
    };
    let (topology, calls) = rejecting(2..3);
    let mut run = Simulation::new(topology)?;
    run.advance(SECOND)?;
    assert_eq!(calls.take_only("ack"), ["ack 1", "ack 3", "ack 4"]);
    assert_eq!(run.metrics().of("source").errors, 1);

    let expected = r#"`source`: number 2: not a number: "x" (99999 more cannot be read)"#;
    assert_eq!(error_of(rejecting(2..200_000).0), expected);
    Ok(())
}

#[test]
fn a_dead_letter_that_keeps_failing_is_named_by_its_record() {
    let mut topology = topology();
    let (numbers, _) = numbers(&mut topology, 0..10, Next::End);
    let numbers = numbers.set(keys::MAX_TRIES, 2);
    numbers.sink("sink", refuse_7);
    numbers.dead_letters().sink("letters", |_| bail!("full"));
    let expected = "`source`: number 7: the record 7 failed 2 times: letters: full \
        (it is a dead letter because of sink: not 7)\nWhat reads dead letters must take them all.";
    assert_eq!(error_of(topology), expected);
}

#[test]
fn a_record_over_the_size_limit_fits_into_its_dead_letter() -> Result {
    let mut topology = topology();
    topology.set(keys::MAX_TUPLE_BYTES, 2000);
    let texts = topology.spout("texts", || IterSpout::new([2000, 2001, 1].map(|n| "x".repeat(n))));
    let lengths = collect(&texts.map("length", |text| text.len()), "lengths");
    let letters = collect(&texts.dead_letters(), "letters");
    simulate(topology)?;
    let letter = letters.take().remove(0);
    assert_eq!(
        (lengths.take(), letter.bytes.len(), letter.text.len()),
        (vec![2000, 1], 2001, 1000)
    );
    assert_has(&letter.error, "2001 bytes is over the limit of 2000");
    Ok(())
}

#[test]
fn a_record_on_a_side_stream_is_replayed_on_that_stream() -> Result {
    const WORDS: Side<String> = Side::new("words");
    let mut topology = topology();
    let (numbers, calls) = source(&mut topology, |out| {
        out.side(WORDS).emit(1, "one");
        Ok(Next::End)
    });
    let (main, (words, log)) = (collect(&numbers, "main"), Log::pair());
    numbers.side(WORDS).sink("sink", move |word| {
        log.push(word.to_owned());
        ensure!(log.len() > 1, "not yet");
        Ok(())
    });
    simulate(topology)?;
    assert_eq!((words.count("one"), main.take().len(), calls.count("ack 1")), (2, 0, 1));
    Ok(())
}

#[test]
fn every_record_is_acked_once_through_a_diamond_that_fails_and_panics_at_random() -> Result {
    let seed = fastrand::u64(..);
    println!("seed {seed}");
    fastrand::seed(seed);
    let chance = |n: u64, out: &mut Output<u64>| {
        out.emit(n);
        assert!(fastrand::u8(..) > 0, "on purpose");
        ensure!(fastrand::u8(..) > 20, "on purpose");
        Ok(())
    };
    let mut topology = topology();
    topology.set(keys::MAX_TRIES, 1000);
    let (numbers, calls) = numbers(&mut topology, 0..2000, Next::End);
    let [left, right] = ["left", "right"].map(|name| numbers.flat_map(name, chance).tasks(2));
    collect(&left.flat_map("bottom", chance).shuffle(&right), "seen");
    assert_eq!(simulate(topology)?.total().timed_out, 0);
    let expected = sorted((0..2000).map(|n| format!("ack {n}")).collect());
    assert_eq!(sorted(calls.take_only("ack")), expected);
    Ok(())
}
