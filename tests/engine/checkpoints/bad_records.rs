//! A record that always fails.

use super::*;

#[test]
fn a_bad_record_becomes_one_dead_letter_whether_it_errs_or_panics() -> Result {
    for (panics, rollbacks) in [(false, 0..=0), (true, 3..=30)] {
        let (job, mut topology) = (Job::default(), topology());
        topology.set(keys::MAX_TRIES, 3);
        let numbers = all_numbers(&mut topology);
        let letters = collect(&numbers.dead_letters(), "letters");
        let good = numbers.flat_map("check", move |n, out: &mut Output<u64>| {
            assert!(n != 777 || !panics, "on purpose");
            ensure!(n != 777, "on purpose");
            out.emit(n);
            Ok(())
        });
        job.sum(&mut topology, &good);
        let metrics = job.start(topology)?.wait()?;
        assert_eq!(job.results(), sums_of((0..NUMBERS).filter(|n| *n != 777)));
        assert!(rollbacks.contains(&metrics.of("check").rollbacks));
        let [letter] = &letters.take()[..] else { panic!("there should be one letter") };
        assert!(letter.text == "777" && letter.error.ends_with("on purpose"), "{letter}");
    }
    Ok(())
}

#[test]
fn a_record_that_errs_in_one_bolt_and_panics_in_another_ends_among_the_dead_letters() -> Result {
    let (job, mut topology) = (Job::default(), topology());
    let numbers = topology.spout("numbers", || IterSpout::new(0..10_u64));
    let letters = collect(&numbers.dead_letters(), "letters");
    let twice = numbers.flat_map("twice", |n, out: &mut Output<u64>| {
        out.emit(n);
        ensure!(n != 7, "on purpose");
        Ok(())
    });
    job.sum(&mut topology, &twice.filter("panicky", |n| n != 7 || panic!("on purpose")));
    job.start(topology)?.wait()?;
    assert_eq!(job.results(), sums_of((0..10).filter(|n| *n != 7)));
    assert!(letters.take().iter().all(|letter| letter.text == "7"));
    Ok(())
}

#[test]
fn a_finite_run_that_cannot_get_past_an_error_fails_and_names_it() -> Result {
    for (ackers, complaint) in [
        (1, "the record 777 failed 3 times: check: on purpose"),
        (0, "`check`: on purpose (tried 3 times)"),
    ] {
        let (job, mut topology) = (Job::default(), topology());
        topology.set(keys::MAX_TRIES, 3).set(keys::ACKERS, ackers);
        let numbers = all_numbers(&mut topology);
        job.sum(&mut topology, &numbers).sink("check", refuse(777));
        assert_has(&message(job.start(topology)?.wait()), complaint);
    }
    Ok(())
}
