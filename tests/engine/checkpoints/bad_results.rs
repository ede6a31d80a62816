//! A tuple that always fails and belongs to no record, like the result of a window.

use super::*;

/// Emits each number again outside its tree, and 1000 from `finish`.
fn results(topology: &mut Topology, numbers: &Stream<u64>) -> BoltNode<Probe> {
    let (results, _) = probe(topology, "results", |call, out| {
        match call {
            Call::Execute(n) => out.unanchored().emit(n),
            Call::Finish => out.emit(1000),
            _ => {}
        }
        Ok(())
    });
    results.shuffle(numbers)
}

/// Passes on all numbers but the `bad`, which it fails in one of three ways.
fn check(topology: &mut Topology, way: &'static str, bad: &'static [u64]) -> BoltNode<Probe> {
    let (check, _) = probe(topology, "check", move |call, out| {
        match (call, way) {
            (Call::Execute(n), _) if !bad.contains(&n) => out.emit(n),
            (Call::Execute(_), "error") => bail!("on purpose"),
            (Call::Execute(_), "panic") => panic!("on purpose"),
            (Call::Execute(n), _) => {
                let held = n.hold(out);
                std::thread::spawn(|| held.fail("on purpose")).join().unwrap();
            }
            _ => {}
        }
        Ok(())
    });
    check.tasks(2)
}

#[test]
fn it_becomes_one_dead_letter_however_it_fails_and_whatever_else_rolls_back() -> Result {
    const BAD: &[u64] = &[7, 1000, 9998];
    for (way, ackers) in [("error", 1), ("panic", 1), ("handle", 1), ("error", 0), ("panic", 0)] {
        let (job, mut topology, is_bad) = (Job::default(), topology(), now_and_then());
        topology.set(keys::MAX_TRIES, 5).set(keys::ACKERS, ackers);
        let good = || (0..10_000_u64).filter(|n| *n != 1000);
        let numbers = topology.spout("numbers", move || IterSpout::new(good()));
        let letters = kept_letters(&numbers);
        let results = results(&mut topology, &numbers);
        let check = check(&mut topology, way, BAD).shuffle(&results);
        let flaky = check.filter("flaky", move |n| !is_bad(n) || panic!("by chance"));
        job.sum(&mut topology, &flaky);
        job.start(topology)?.wait()?;
        assert_eq!(job.results(), sums_of(good().filter(|n| !BAD.contains(n))), "{way}");
        let letters = letters.take();
        assert_eq!(sorted(letters.iter().map(|it| &it.text).collect()), ["1000", "7", "9998"]);
        for letter in letters {
            assert_eq!(letter.origin, "results");
            assert!(letter.error.starts_with("check: ") && letter.error.ends_with("on purpose"));
        }
    }
    Ok(())
}

#[test]
fn without_dead_letters_it_fails_even_an_endless_run() -> Result {
    for way in ["error", "panic", "handle"] {
        let (job, mut topology) = (Job::default(), topology());
        topology.set(keys::MAX_TRIES, 3).set(keys::MESSAGE_TIMEOUT, 0.2);
        topology.set(keys::ENABLE_TIMEOUTS, false);
        let numbers = topology.spout("numbers", || Counter { next: 0, end: 10 });
        job.sum(&mut topology, &numbers);
        // Checkpoints are committed between the ticks, and do not count as progress.
        let (ticker, _) = probe(&mut topology, "ticker", |call, out| {
            if let Call::Tick = call {
                out.emit(7);
            }
            Ok(())
        });
        let ticker = ticker.tick_every(30 * MILLISECOND).shuffle(&numbers);
        check(&mut topology, way, &[7]).shuffle(&ticker);
        let error = message(job.start(topology)?.wait());
        assert!(error.starts_with("`check`: ") && error.contains("on purpose (tried "), "{error}");
    }
    Ok(())
}

#[test]
fn a_dead_letter_that_fails_in_its_turn_fails_the_run() -> Result {
    let (job, mut topology) = (Job::default(), topology());
    let numbers = topology.set(keys::MAX_TRIES, 2).spout("numbers", || IterSpout::new(0..10_u64));
    numbers.dead_letters().sink("letters", |_| bail!("no room"));
    let results = results(&mut topology, &numbers);
    let check = check(&mut topology, "error", &[7]).shuffle(&results);
    job.sum(&mut topology, &check);
    assert_eq!(message(job.start(topology)?.wait()), "`letters`: no room (tried 2 times)");
    Ok(())
}

#[test]
fn dead_letters_that_flow_back_into_the_job_make_no_cycle() -> Result {
    let (job, mut topology) = (Job::default(), topology());
    let numbers = topology.spout("numbers", || IterSpout::new(0..10_u64));
    let mended = numbers.dead_letters().map("mend", |letter| 100 + letter.text.len() as u64);
    let results = results(&mut topology, &numbers);
    let check = check(&mut topology, "error", &[7]).shuffle(&results);
    job.sum(&mut topology, &check).fields(&mended, |n, key| key.of(n % KEYS));
    job.start(topology)?.wait()?;
    assert_eq!(job.results(), sums_of((0..10).filter(|n| *n != 7).chain([101, 1000])));
    Ok(())
}

#[test]
fn a_tick_that_always_errs_or_panics_fails_an_endless_run_despite_dead_letters() -> Result {
    for way in [ERRS_IN, PANICS_IN] {
        let (job, mut topology) = (Job::default(), topology());
        topology.set(keys::MAX_TRIES, 3).set(keys::MESSAGE_TIMEOUT, 0.2);
        let numbers = topology.spout("numbers", || Counter { next: 0, end: 0 });
        kept_letters(&numbers);
        job.sum(&mut topology, &numbers);
        let (ticker, _) = probe(&mut topology, "ticker", |_, _| Ok(()));
        ticker.tick_every(10 * MILLISECOND).set(way, "tick").shuffle(&numbers);
        let error = message(job.start(topology)?.wait());
        assert!(error.starts_with("`ticker`: ") && error.contains("on purpose (tried "), "{error}");
    }
    Ok(())
}

#[test]
fn more_results_than_tries_may_panic_in_an_order_that_differs_each_time() -> Result {
    const BAD: &[u64] = &[1, 2, 3, 4, 5, 6, 7];
    let (job, mut topology) = (Job::default(), topology());
    let numbers = topology.set(keys::MAX_TRIES, 2).spout("numbers", || IterSpout::new(0..1_u64));
    let letters = kept_letters(&numbers);
    let (results, _) = probe(&mut topology, "results", |call, out| {
        if let Call::Execute(_) = call {
            let mut all = BAD.to_vec();
            fastrand::shuffle(&mut all);
            all.into_iter().for_each(|n| out.unanchored().emit(n));
        }
        Ok(())
    });
    let check = check(&mut topology, "panic", BAD).shuffle(&results.shuffle(&numbers));
    job.sum(&mut topology, &check);
    job.start(topology)?.wait()?;
    assert_eq!(letters.len(), BAD.len());
    Ok(())
}

#[test]
fn a_spouts_untracked_record_that_is_too_large_becomes_a_dead_letter() -> Result {
    let mut topology = topology();
    topology.set(keys::ACKERS, 0).set(keys::STATEFUL, true).set(keys::MAX_TUPLE_BYTES, 2000);
    let (input, texts) = feed::<String>(&mut topology, "texts");
    let (passed, letters) = (collect(&texts, "passed"), collect(&texts.dead_letters(), "letters"));
    ["x".repeat(3000), "short".into()].into_iter().for_each(|text| input.send(text));
    input.end();
    topology.run()?;
    assert_eq!(passed.take(), ["short"]);
    let [letter] = &letters.take()[..] else { panic!("there should be one letter") };
    assert_has(&letter.error, "a tuple of 3000 bytes is over the limit");
    Ok(())
}
