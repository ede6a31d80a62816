//! State stays exact through errors, panics, lost workers and a store that fails.

use super::*;

#[test]
fn errors_and_panics_behind_the_state_roll_it_back() -> Result {
    for (panics, ackers) in [(false, 1), (true, 1), (false, 0), (true, 0)] {
        let (job, mut topology, is_bad) = (Job::default(), topology(), now_and_then());
        topology.set(keys::ACKERS, ackers);
        let numbers = all_numbers(&mut topology);
        job.sum(&mut topology, &numbers).sink("flaky", move |n| match is_bad(n) {
            true if panics => panic!("on purpose"),
            true => bail!("on purpose"),
            false => Ok(()),
        });
        let metrics = job.start(topology)?.wait()?;
        assert_eq!(job.results(), sums_of(0..NUMBERS));
        assert!(metrics.of("flaky").rollbacks > 0 && metrics.total().uncommitted == 0);
    }
    Ok(())
}

#[test]
fn workers_that_are_lost_at_random_moments_leave_the_sums_exact() -> Result {
    let (job, folder) = (Job::default(), tempfile::tempdir()?);
    let start = |worker| {
        let mut topology = topology();
        topology.set(keys::WORKERS, 3);
        let numbers = topology.spout("numbers", || IterSpout::new(0..10 * NUMBERS)).tasks(2);
        job.sum(&mut topology, &numbers.map("pass", |n| n).tasks(3));
        job.start_worker(topology, worker, folder.path())
    };
    let mut workers = [Some(start(0)?), Some(start(1)?), Some(start(2)?)];
    for _ in 0..15 {
        std::thread::sleep(fastrand::u32(..150) * MILLISECOND);
        let victim = fastrand::usize(..3);
        workers[victim] = None;
        workers[victim] = Some(start(victim)?);
    }
    wait_until(|| workers.iter().flatten().all(Worker::is_over));
    for worker in workers.into_iter().flatten() {
        assert_eq!(worker.close()?.doubt(), None);
    }
    assert_eq!(job.results(), sums_of(0..10 * NUMBERS));
    Ok(())
}

#[test]
fn a_checkpoint_that_cannot_be_written_does_not_count() -> Result {
    let (job, mut topology) = (Job::default(), topology());
    let numbers = topology.spout("numbers", || Counter { next: 0, end: NUMBERS });
    job.sum(&mut topology, &numbers);
    let store = Arc::new(Troubled { puts: Some(0.into()), ..Troubled::default() });
    let worker = start_with(topology, store.clone())?;
    wait_until(|| worker.metrics().total().rollbacks > 0);
    wait_until_steady(|| (worker.metrics().total().executed, worker.metrics().total().uncommitted));

    // With nothing new, checkpoints go on and the store hears of none.
    let id = || worker.metrics().checkpoint().map_or(0, |it| it.id);
    wait_until(|| worker.metrics().total().uncommitted == 0);
    let (commits, from) = (store.commits.load(SeqCst), id());
    wait_until(|| id() > from + 5);
    assert_eq!(store.commits.load(SeqCst), commits);
    worker.stop()?;
    assert_eq!(job.results(), sums_of(0..NUMBERS));
    Ok(())
}

#[test]
fn a_checkpoint_waits_for_held_tuples_and_names_their_holder_at_its_deadline() -> Result {
    let (job, mut topology) = (Job::default(), topology());
    topology.set(keys::HOLD_TIMEOUT, 0.05).set(keys::MAX_TRIES, 1);
    let numbers = topology.spout("numbers", || IterSpout::new(0..1_u64));
    let (holder, _handles) = holder(&mut topology, "holder");
    holder.shuffle(&job.sum(&mut topology, &numbers));
    let complaint = "`holder`: it still holds 1 tuple, and a checkpoint has waited 50ms";
    assert_has(&message(job.start(topology)?.wait()), complaint);
    Ok(())
}

#[test]
fn a_descriptor_that_outlives_its_bolt_can_be_watched_after_a_rollback() -> Result {
    let (job, mut topology, is_bad) = (Job::default(), topology(), now_and_then());
    let sockets = Arc::new(std::os::unix::net::UnixStream::pair()?);
    let numbers = topology.spout("numbers", || IterSpout::new([4999_u64]));
    let (watcher, _) = probe(&mut topology, "watcher", move |call, out| {
        let Call::Execute(n) = call else { return Ok(()) };
        out.task().watch(&sockets.0)?;
        refuse(1)(is_bad(*n).into())
    });
    watcher.shuffle(&job.sum(&mut topology, &numbers));
    assert_eq!(job.start(topology)?.wait()?.of("watcher").rollbacks, 1);
    Ok(())
}
