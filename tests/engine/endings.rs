//! How a run drains, finishes and stops.

use std::ops::Range;

use squall::{Inexact, Worker};

use crate::kit::*;

/// Holds every input until the drain, and then passes it on.
fn batcher(topology: &mut Topology, name: &str) -> BoltNode<Probe> {
    let held = Log::new();
    let (bolt, _) = probe(topology, name, move |call, out| {
        match call {
            Call::Execute(n) => held.push((*n, n.hold(out))),
            Call::Drain => held.take().into_iter().for_each(|(n, handle)| {
                out.anchored_to([&handle]).emit(n);
                out.ack(handle);
            }),
            _ => {}
        }
        Ok(())
    });
    bolt
}

#[test]
fn a_drain_passes_down_a_chain_after_the_last_record_and_after_each_replay() -> Result {
    let mut topology = topology();
    let (numbers, _) = numbers(&mut topology, 0..10, Next::End);
    let first = batcher(&mut topology, "first").shuffle(&numbers);
    let mut tries = 0;
    batcher(&mut topology, "second").shuffle(&first).sink("sink", move |n| {
        tries += u64::from(n == 3);
        ensure!(n != 3 || tries > 2, "not yet");
        Ok(())
    });
    let total = simulate(topology)?.total();
    assert_eq!((total.acked, total.failed, total.timed_out), (10, 2, 0));
    Ok(())
}

#[test]
fn a_deactivation_drains_but_does_not_finish() -> Result {
    let mut topology = topology();
    let (numbers, _) = numbers(&mut topology, 0..10, Next::Idle);
    let held = batcher(&mut topology, "batcher").shuffle(&numbers);
    let (bolt, calls) = probe(&mut topology, "bolt", |_, _| Ok(()));
    bolt.shuffle(&held);
    let mut run = settled(topology)?;
    assert_eq!(run.metrics().total().pending, 10);
    run.set_active(false);
    run.settle()?;
    assert_eq!((run.metrics().total().acked, calls.count("finish")), (10, 0));
    Ok(())
}

#[test]
fn finish_waits_until_nothing_is_pending() -> Result {
    let mut topology = topology();
    let (numbers, _) = numbers(&mut topology, 0..1, Next::End);
    let (bolt, calls) = probe(&mut topology, "bolt", |_, _| Ok(()));
    let (holder, handles) = holder(&mut topology, "holder");
    bolt.shuffle(&numbers);
    holder.shuffle(&numbers);
    let run = settled(topology)?;
    assert_eq!(calls.take(), ["prepare", "execute 0", "drain"]);
    handles.take().remove(0).ack();
    run.run()?;
    assert_eq!(calls.take(), ["finish", "cleanup"]);
    Ok(())
}

/// Emits a range in `finish`, as far as there is room at each call.
struct Flood(Range<u64>, Log<()>);

impl Bolt for Flood {
    type In = u64;
    type Out = u64;

    fn execute(&mut self, _: Input<u64>, _: &mut Output<u64>) -> Result {
        Ok(())
    }

    fn finish(&mut self, out: &mut Output<u64>) -> Result<Finish> {
        self.1.push(());
        assert!(out.has_room());
        while out.has_room() {
            let Some(n) = self.0.next() else { return Ok(Finish::Done) };
            out.emit(n);
        }
        Ok(Finish::Again)
    }
}

fn flood(topology: &mut Topology, count: u64) -> (BoltNode<Flood>, Log<()>) {
    let ((numbers, _), (finishes, log)) = (numbers(topology, 0..1, Next::End), Log::pair());
    (topology.bolt("flood", move || Flood(0..count, log.clone())).shuffle(&numbers), finishes)
}

#[test]
fn a_large_finish_is_called_again_whenever_there_is_room() -> Result {
    let mut topology = topology();
    let (flood, finishes) = flood(&mut topology, 100_000);
    let received = collect(&flood.map("pass", |n| n), "received");
    simulate(topology)?;
    assert!(received.take().into_iter().eq(0..100_000) && finishes.len() > 1);
    Ok(())
}

#[test]
fn losing_the_output_of_finish_fails_the_run_however_far_downstream() {
    type Lose = fn(Input<u64>, &mut Output<()>) -> Result;
    let drop_handle: Lose = |n, out| {
        drop(n.hold(out));
        Ok(())
    };
    for lose in [drop_handle, |_, _| bail!("no"), |_, _| panic!("no")] {
        let mut topology = topology();
        let passed = flood(&mut topology, 1).0.map("pass", |n| n);
        topology.bolt("loser", move || bolt_fn(lose)).shuffle(&passed);
        assert_has(
            &error_of(topology),
            "`loser`: it failed a final result, which cannot be replayed: ",
        );
    }
}

#[test]
fn output_of_finish_that_is_still_held_at_the_end_fails_the_run() {
    let mut topology = topology();
    let (flood, _) = flood(&mut topology, 1);
    let hoarder = || {
        let mut held = Vec::new();
        bolt_fn(move |n: Input<u64>, out: &mut Output<()>| {
            held.push(n.hold(out));
            Ok(())
        })
    };
    topology.bolt("hoarder", hoarder).shuffle(&flood);
    assert_has(
        &error_of(topology),
        "`hoarder`: it failed a final result, which cannot be replayed: ",
    );
}

#[test]
fn output_of_finish_that_a_bolt_holds_is_released_by_a_drain() -> Result {
    let mut topology = topology();
    let (flood, _) = flood(&mut topology, 3);
    let received = collect(&batcher(&mut topology, "batcher").shuffle(&flood), "received");
    simulate(topology)?;
    assert_eq!(received.take(), [0, 1, 2]);
    Ok(())
}

#[test]
fn an_embedded_run_is_paused_resumed_measured_and_stopped() -> Result {
    let mut topology = topology();
    let (numbers, calls) = numbers(&mut topology, 0..u64::MAX, Next::End);
    let (bolt, bolt_calls) = probe(&mut topology, "bolt", |_, _| Ok(()));
    bolt.tasks(2).shuffle(&numbers);
    let worker = topology.start()?;
    let source = || worker.metrics().of("source");
    wait_until(|| source().acked > 0);

    worker.deactivate();
    wait_until(|| matches!(source(), squall::Counters { active: false, pending: 0, .. }));
    let paused = wait_until_steady(|| source().emitted);
    worker.activate();
    wait_until(|| source().acked > paused);

    let total = worker.stop()?.total();
    assert_eq!((total.acked, total.executed, total.partial), (total.emitted, total.emitted, false));
    assert_eq!(["activate", "deactivate", "close"].map(|call| calls.count(call)), [2, 2, 1]);
    assert_eq!(["finish", "cleanup"].map(|call| bolt_calls.count(call)), [2, 2]);
    Ok(())
}

#[test]
fn a_stop_that_cannot_drain_fails_at_its_deadline_and_still_closes() -> Result {
    let mut topology = topology();
    topology.set(keys::DRAIN_TIMEOUT, 0.1);
    let (numbers, calls) = numbers(&mut topology, 0..1, Next::Idle);
    let (holder, handles) = holder(&mut topology, "holder");
    holder.shuffle(&numbers);
    let worker = topology.start()?;
    wait_until(|| handles.len() == 1);
    assert_eq!(
        worker.stop().unwrap_err().to_string(),
        "stopped unfinished after 100ms (topology.drain.timeout.secs), with 1 record pending"
    );
    assert_eq!(calls.count("close"), 1);
    Ok(())
}

#[test]
fn dropping_an_embedded_run_closes_its_tasks_without_finishing() -> Result {
    let mut topology = topology();
    let (numbers, _) = numbers(&mut topology, 0..1, Next::Idle);
    let (bolt, calls) = probe(&mut topology, "bolt", |_, _| Ok(()));
    bolt.shuffle(&numbers);
    let worker = topology.start()?;
    wait_until(|| calls.len() == 2);
    drop(worker);
    assert_eq!(calls.take(), ["prepare", "execute 0", "cleanup"]);
    Ok(())
}

#[test]
fn a_finite_input_that_is_stopped_early_is_partial() -> Result {
    let mut topology = topology();
    topology.spout("numbers", || IterSpout::new(0..u64::MAX)).sink("sink", |_| Ok(()));
    let mut run = Simulation::new(topology)?;
    run.advance(2 * MILLISECOND)?;
    run.end_input();
    assert!(run.run()?.total().partial);
    Ok(())
}

#[test]
fn no_bolt_finishes_once_the_run_has_failed() {
    let mut topology = topology();
    let (flood, _) = flood(&mut topology, 2);
    let lossy = flood.flat_map("lossy", |n, out: &mut Output<u64>| {
        ensure!(n == 0, "no");
        out.emit(n);
        Ok(())
    });
    let (total, calls) = probe(&mut topology, "total", |_, _| Ok(()));
    total.shuffle(&lossy);
    assert!(settled(topology).is_err());
    assert_eq!(["execute 0", "finish", "cleanup"].map(|call| calls.count(call)), [1, 0, 1]);
}

#[test]
fn an_embedded_run_with_a_replay_is_an_error_unless_that_is_declared_harmless() -> Result {
    for end in [Worker::wait, Worker::stop] {
        let run = |is_harmless| {
            let (mut topology, mut has_failed) = (topology(), false);
            topology.set(keys::REPLAYS_HARMLESS, is_harmless);
            numbers(&mut topology, 0..1, Next::End).0.sink("sink", move |_| {
                ensure!(std::mem::replace(&mut has_failed, true), "not yet");
                Ok(())
            });
            let worker = topology.start()?;
            wait_until(|| worker.is_over());
            end(worker)
        };
        let inexact: Inexact = run(false).unwrap_err().downcast()?;
        assert_eq!(inexact.to_string(), "totals may be inexact, because 1 tuple failed");
        assert_eq!((inexact.metrics.total().acked, run(true)?.total().failed), (1, 1));
    }
    Ok(())
}

#[test]
fn with_acking_off_a_drain_waits_for_queued_and_held_tuples() -> Result {
    let mut topology = topology();
    let (numbers, _) = numbers(topology.set(keys::ACKERS, 0), 0..1, Next::Idle);
    let (holder, handles) = holder(&mut topology, "holder");
    holder.shuffle(&numbers);
    let (wakers, waker) = Log::pair();
    let (paused, _) = probe(&mut topology, "paused", move |call, out| {
        match call {
            Call::Execute(_) => {
                out.pause_input();
                waker.push(out.task().waker());
            }
            _ => out.resume_input(),
        }
        Ok(())
    });
    paused.shuffle(&numbers).shuffle(&numbers);
    let mut simulation = settled(topology)?;
    simulation.set_active(false);
    for _ in 0..2 {
        simulation.settle()?;
        assert!(simulation.metrics().of("paused").flowing);
        wakers.take().into_iter().for_each(std::task::Waker::wake);
    }
    simulation.settle()?;
    assert!(!simulation.metrics().of("paused").flowing && !simulation.metrics().is_drained());
    handles.take().into_iter().for_each(Held::ack);
    simulation.settle()?;
    assert!(simulation.metrics().is_drained());
    Ok(())
}
