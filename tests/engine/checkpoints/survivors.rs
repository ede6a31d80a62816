//! A spout that cannot rewind lives through rollbacks, and so do its records.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use squall::Inexact;

use super::*;

#[test]
fn it_is_opened_once_and_each_record_counts_and_is_acked_once() -> Result {
    for (is_tracked, ackers) in [(true, 1), (true, 0), (false, 1)] {
        let (job, mut topology, is_bad) = (Job::default(), topology(), now_and_then());
        let mut all = 0..NUMBERS;
        let (numbers, calls) = source(topology.set(keys::ACKERS, ackers), move |out| {
            let Some(n) = all.next() else { return Ok(Next::End) };
            if is_tracked {
                out.emit(n, n)
            } else {
                out.emit_untracked(n)
            }
            Ok(Next::More)
        });
        job.sum(&mut topology, &numbers).sink("flaky", move |n| match is_bad(n) {
            true if n > NUMBERS / 2 => panic!("on purpose"),
            true => bail!("on purpose"),
            false => Ok(()),
        });
        assert!(job.start(topology)?.wait()?.of("source").rollbacks > 0);
        assert_eq!(job.results(), sums_of(0..NUMBERS));
        assert_eq!(["open", "activate", "close"].map(|call| calls.count(call)), [1; 3]);
        let acks = (0..NUMBERS).filter(|_| is_tracked).map(|n| format!("ack {n}"));
        assert_eq!(calls.take_only("ack "), Vec::from_iter(acks));
    }
    Ok(())
}

#[test]
fn its_records_stay_exact_when_other_workers_are_lost() -> Result {
    let (job, folder) = (Job::default(), tempfile::tempdir()?);
    let end = Arc::new(AtomicU64::new(0));
    let start = |worker| {
        let (mut topology, end, mut next) = (topology(), end.clone(), 0);
        let (numbers, _) = source(topology.set(keys::WORKERS, 3), move |out| {
            if next < end.load(SeqCst) {
                out.emit(next, next);
                next += 1;
                return Ok(Next::More);
            }
            Ok(if next == NUMBERS { Next::End } else { Next::At(out.now() + MILLISECOND) })
        });
        job.sum(&mut topology, &numbers.map("pass", |n| n).tasks(3));
        job.start_worker(topology, worker, folder.path())
    };
    let mut workers = [Some(start(0)?), Some(start(1)?), Some(start(2)?)];
    for _ in 0..10 {
        end.fetch_add(NUMBERS / 20, SeqCst);
        std::thread::sleep(fastrand::u32(..100) * MILLISECOND);
        let victim = fastrand::usize(1..3);
        workers[victim] = None;
        workers[victim] = Some(start(victim)?);
    }
    end.store(NUMBERS, SeqCst);
    wait_until(|| workers.iter().flatten().all(Worker::is_over));
    assert_eq!(job.results(), sums_of(0..NUMBERS));
    Ok(())
}

#[test]
fn it_is_acked_by_the_commit() -> Result {
    let (job, mut topology, store) = (Job::default(), topology(), Arc::new(Troubled::default()));
    let (input, numbers) = feed::<u64>(&mut topology, "numbers");
    job.sum(&mut topology, &numbers);
    let gate = store.gate.lock().unwrap();
    let worker = start_with(topology, store.clone())?;
    input.send(7);
    wait_until(|| worker.metrics().of("numbers").acked == 1);
    assert_eq!(input.acked(), 0);
    drop(gate);
    wait_until(|| input.acked() == 1);
    Ok(())
}

#[test]
fn the_descriptors_and_handles_that_it_got_before_a_rollback_go_on_working() -> Result {
    let (job, mut topology, is_bad) = (Job::default(), topology(), now_and_then());
    let ((mut client, socket), (tasks, first_task)) = (UnixStream::pair()?, Log::pair());
    socket.set_nonblocking(true)?;
    let (socket, mut is_watching) = (Arc::new(socket), false);
    let (numbers, calls) = source(&mut topology, move |out| {
        if !std::mem::replace(&mut is_watching, true) {
            out.task().watch(&socket)?;
            first_task.push((out.task().clone(), out.task().counter("own")));
        }
        Ok((&*socket).read(&mut [0]).map_or(Next::Idle, |_| {
            out.emit(0, 4999);
            Next::More
        }))
    });
    job.sum(&mut topology, &numbers).sink("flaky", move |n| refuse(1)(is_bad(n).into()));
    // No commit wakes it.
    topology.set(keys::CHECKPOINT_INTERVAL, 3_600_000);
    let worker = job.start(topology)?;
    for records in 1..=3 {
        client.write_all(b".")?;
        wait_until(|| worker.metrics().of("source").acked == records);
    }
    assert_eq!(worker.metrics().of("source").rollbacks, 1);

    let ((task, counter), asked) = (tasks.take().remove(0), calls.count("next"));
    task.waker().wake();
    wait_until(|| calls.count("next") > asked);
    counter.add(5);
    assert_eq!(worker.metrics().tasks[0].readings.counters["own"], 5);
    task.report_error("a complaint");
    assert!(worker.remote().errors()?.iter().any(|it| it.error == "a complaint"));
    task.abort(anyhow!("it is over"));
    assert_eq!(message(worker.wait()), "`source`: it is over");
    assert_eq!(calls.count("close"), 1);
    Ok(())
}

#[test]
fn a_rollback_waits_for_one_that_is_inside_a_call() -> Result {
    let (job, mut topology, is_bad) = (Job::default(), topology(), now_and_then());
    let (input, lines) = std::sync::mpsc::channel();
    let lines = Arc::new(Mutex::new(lines));
    let (numbers, calls) = source(&mut topology, move |out| {
        let line = lines.lock().unwrap().recv();
        Ok(line.map(|n| out.emit(n, n)).map_or(Next::End, |()| Next::More))
    });
    let sum = job.sum(&mut topology, &numbers.blocking());
    sum.sink("flaky", move |n| if is_bad(n) { panic!("on purpose") } else { Ok(()) });
    topology.set(keys::CHECKPOINT_INTERVAL, 3_600_000);
    let worker = job.start(topology)?;
    input.send(4999)?;
    wait_until(|| worker.metrics().total().rollbacks > 0);
    input.send(1)?;
    drop(input);
    worker.wait()?;
    assert_eq!((job.results(), calls.count("open")), (sums_of([1, 4999]), 1));
    Ok(())
}

#[test]
fn its_bad_and_unreadable_records_reach_the_dead_letters_with_their_origins() -> Result {
    let (job, mut topology, mut all) = (Job::default(), topology(), 0..10);
    let (numbers, calls) = source(topology.set(keys::MAX_TRIES, 3), move |out| {
        match all.next() {
            Some(3) => out.reject(3, b"three", "not a number"),
            Some(n) => out.emit(n, n),
            None => return Ok(Next::End),
        }
        Ok(Next::More)
    });
    let letters = kept_letters(&numbers);
    job.sum(&mut topology, &numbers.filter("check", |n| n != 7 || panic!("on purpose")));
    job.start(topology)?.wait()?;
    assert_eq!(job.results(), sums_of((0..10).filter(|n| ![3, 7].contains(n))));
    let origins = letters.take().into_iter().map(|letter| letter.origin);
    assert_eq!(sorted(origins.collect()), ["number 3", "number 7"]);
    assert_eq!(calls.take_only("ack ").len(), 10);
    Ok(())
}

#[test]
fn one_that_is_left_behind_by_a_failed_run_is_closed() -> Result {
    let (job, mut topology) = (Job::default(), topology());
    let (numbers, calls) = numbers(topology.set(keys::MAX_TRIES, 2), 0..10, Next::End);
    job.sum(&mut topology, &numbers).sink("check", refuse(7));
    assert_has(&message(job.start(topology)?.wait()), "number 7: the record 7 failed");
    assert_eq!((calls.count("open"), calls.count("close")), (1, 1));
    Ok(())
}

#[test]
fn one_that_panics_keeps_what_it_has_emitted_and_makes_the_run_inexact() -> Result {
    let (job, mut topology, next) = (Job::default(), topology(), Arc::new(AtomicU64::new(0)));
    let (numbers, _) = source(&mut topology, move |out| {
        match next.fetch_add(1, SeqCst) {
            5 => panic!("on purpose"),
            10.. => return Ok(Next::End),
            n => out.emit(n, n),
        }
        Ok(Next::More)
    });
    job.sum(&mut topology, &numbers);
    let inexact: Inexact = job.start(topology)?.wait().unwrap_err().downcast()?;
    assert_eq!(inexact.doubt, "a source that cannot rewind was restarted");
    assert_eq!(job.results(), sums_of((0..10).filter(|n| *n != 5)));
    Ok(())
}

#[test]
fn it_is_held_back_at_64_mib_and_does_not_wait_for_the_interval() -> Result {
    let (mut topology, store) = (topology(), Arc::new(Troubled::default()));
    let (input, blobs) = feed::<Vec<u8>>(&mut topology, "blobs");
    topology.set(keys::CHECKPOINT_INTERVAL, 3_600_000);
    blobs.sink("ignore", |_| Ok(())).set(keys::STATEFUL, true);
    (0..400).for_each(|_| input.send(&[0_u8; 1 << 18][..]));
    let gate = store.gate.lock().unwrap();
    let worker = start_with(topology, store.clone())?;
    let emitted = || worker.metrics().of("blobs").emitted;
    wait_until(|| emitted() >= 256);
    assert!(wait_until_steady(emitted) < 300);
    drop(gate);
    wait_until(|| emitted() == 400);
    Ok(())
}
