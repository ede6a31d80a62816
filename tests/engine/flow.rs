//! Slow, holding and blocking tasks, on real threads and the real clock.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, RwLock};
use std::thread::sleep;
use std::time::Duration;

use nix::time::ClockId;
use squall::Worker;

use crate::kit::*;

fn endless(topology: &mut Topology) -> SpoutNode<u64> {
    topology.spout("numbers", || IterSpout::new(0_u64..))
}

fn wait_for_acks(worker: &Worker, more: u64) {
    let goal = worker.metrics().total().acked + more;
    wait_until(|| worker.metrics().total().acked >= goal);
}

#[test]
fn nothing_times_out_behind_a_slow_bolt() -> Result {
    let mut topology = topology();
    endless(topology.set(keys::MESSAGE_TIMEOUT, 2)).map("pass", |n| n).sink("slow", |_| {
        sleep(10 * MILLISECOND);
        Ok(())
    });
    let worker = topology.start()?;
    wait_for_acks(&worker, 500);
    assert_eq!(worker.stop()?.total().failed, 0);
    Ok(())
}

#[test]
fn a_bolt_that_holds_50_000_tuples_is_not_starved() -> Result {
    let mut topology = topology();
    let holder = || {
        let mut held = Vec::new();
        bolt_fn(move |n: Input<u64>, out: &mut Output<()>| {
            held.push(n.hold(out));
            if held.len() == 50_000 {
                held.drain(..).for_each(|handle| out.ack(handle));
            }
            Ok(())
        })
    };
    let numbers = topology.spout("numbers", || IterSpout::new(0..150_000_u64));
    topology.bolt("holder", holder).shuffle(&numbers);
    let total = topology.run()?.total();
    assert_eq!((total.acked, total.failed), (150_000, 0));
    Ok(())
}

#[test]
fn the_flow_recovers_each_of_200_times_that_a_bolt_turns_slow_and_fast() -> Result {
    let (mut topology, is_slow) = (topology(), Arc::new(AtomicBool::new(false)));
    let ((naps, log), flag) = (Log::pair(), is_slow.clone());
    endless(&mut topology).sink("moody", move |_| {
        if flag.load(SeqCst) {
            sleep(MILLISECOND);
            log.push(());
        }
        Ok(())
    });
    let worker = topology.start()?;
    for _ in 0..200 {
        is_slow.store(true, SeqCst);
        wait_until(|| naps.len() >= 5);
        is_slow.store(false, SeqCst);
        wait_for_acks(&worker, 2000);
        naps.take();
    }
    assert_eq!(worker.stop()?.total().failed, 0);
    Ok(())
}

#[test]
fn sixteen_tasks_that_block_wait_side_by_side_whether_or_not_they_say_so() -> Result {
    for is_declared in [false, true] {
        let (mut topology, counts) = (topology(), Arc::<[AtomicUsize; 2]>::default());
        let most = counts.clone();
        let sleepers = endless(topology.set(keys::EXECUTORS, 1)).sink("sleepers", move |_| {
            let [now, most] = &*counts;
            most.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
            sleep(10 * MILLISECOND);
            now.fetch_sub(1, SeqCst);
            Ok(())
        });
        sleepers.tasks(16).set(keys::BLOCKING, is_declared);
        let worker = topology.start()?;
        wait_until(|| most[1].load(SeqCst) == 16);
        assert_eq!(worker.stop()?.total().failed, 0);
    }
    Ok(())
}

#[test]
fn a_task_that_blocks_for_ever_holds_up_its_own_spout_and_nobody_else() -> Result {
    let (mut topology, gate) = (topology(), Arc::new(RwLock::new(())));
    let (closed, waiter) = (gate.write().unwrap(), gate.clone());
    numbers(&mut topology, 0..u64::MAX, Next::End).0.sink("stuck", move |_| {
        drop(waiter.read());
        Ok(())
    });
    endless(topology.set(keys::EXECUTORS, 1)).sink("neighbour", |_| Ok(()));
    let worker = topology.start()?;
    wait_until(|| worker.metrics().tasks[1].in_call > 100 * MILLISECOND);
    wait_for_acks(&worker, 10_000);
    assert!(worker.metrics().of("source").emitted < 100);

    drop(closed);
    wait_until(|| worker.metrics().of("source").acked > 100);
    worker.stop().map(drop)
}

#[test]
fn a_blocking_spout_sends_each_record_before_it_waits_for_the_next() -> Result {
    let (mut topology, (seen, log), mut n) = (topology(), Log::pair(), 0);
    let arrived = seen.clone();
    let (numbers, _) = source(&mut topology, move |out| {
        wait_until(|| arrived.len() as u64 == n);
        out.emit(n, n);
        n += 1;
        Ok(if n < 100 { Next::More } else { Next::End })
    });
    numbers.blocking().sink("sink", move |n| {
        log.push(n);
        Ok(())
    });
    assert_eq!((topology.run()?.doubt(), seen.len()), (None, 100));
    Ok(())
}

#[test]
fn ticks_do_not_wait_behind_the_tuples_of_a_saturated_bolt() -> Result {
    let mut topology = topology();
    let numbers = endless(&mut topology);
    let (bolt, calls) = probe(&mut topology, "bolt", |call, _| {
        if let Call::Execute(_) = call {
            sleep(MILLISECOND);
        }
        Ok(())
    });
    bolt.shuffle(&numbers).tick_every(10 * MILLISECOND);
    let worker = topology.start()?;
    wait_for_acks(&worker, 500);
    worker.stop()?;
    // A call takes at least its millisecond, so a busy machine can only make this number smaller.
    let most_between = calls.take().split(|call| call == "tick").map(<[_]>::len).max();
    assert!(most_between < Some(20), "{most_between:?} calls between two ticks");
    Ok(())
}

#[test]
fn ticks_that_were_missed_do_not_pile_up() -> Result {
    let mut topology = topology();
    let ((numbers, _), (ticks, log)) = (numbers(&mut topology, 0..0, Next::Idle), Log::pair());
    let (bolt, _) = probe(&mut topology, "bolt", move |_, out| {
        if log.len() == 0 {
            sleep(500 * MILLISECOND);
        }
        log.push(out.now());
        Ok(())
    });
    bolt.shuffle(&numbers).tick_every(10 * MILLISECOND);
    let _worker = topology.start()?;
    wait_until(|| ticks.len() > 10);
    let ticks = ticks.take();
    assert!(ticks[10] - ticks[0] > 70 * MILLISECOND, "{ticks:?}");
    Ok(())
}

#[test]
fn an_idle_topology_of_500_tasks_runs_no_slices() -> Result {
    let mut topology = topology();
    let (input, numbers) = feed::<u64>(&mut topology, "input");
    numbers.map("first", |n| n).tasks(489).sink("second", |_| Ok(())).tasks(10);
    let worker = topology.start()?;
    for round in 1..=2 {
        (0..1000).for_each(|n| input.send(n));
        wait_until(|| input.acked() == round * 1000);
        wait_until_steady(|| Vec::from_iter(worker.metrics().tasks.iter().map(|task| task.busy)));
    }
    assert_eq!(worker.stop()?.of("second").executed, 2000);
    Ok(())
}

#[test]
fn spouts_that_never_rest_share_their_executor_evenly() -> Result {
    let mut topology = topology();
    endless(&mut topology).tasks(5).sink("sink", |_| Ok(()));
    let mut simulation = squall::testing::Simulation::new(topology)?;
    simulation.advance(100 * MILLISECOND)?;
    let metrics = simulation.metrics();
    let spouts = metrics.tasks.iter().filter(|task| task.is_spout);
    let acked = sorted(spouts.map(|task| task.counters.acked).collect());
    assert!(acked[0] > 0 && acked[4] < 2 * acked[0], "{acked:?}");
    Ok(())
}

#[test]
fn an_executor_sleeps_between_the_ticks_of_an_idle_or_a_deactivated_topology() -> Result {
    for is_deactivated in [false, true] {
        let (mut topology, (clocks, log)) = (topology(), Log::pair());
        // One record keeps waiting for its replay, and the time that the source names passes.
        let mut records = 0..1;
        let (numbers, _) = source(topology.set(keys::EXECUTORS, 1), move |out| {
            records.by_ref().filter(|_| is_deactivated).for_each(|n| out.emit(n, n));
            Ok(if is_deactivated { Next::At(out.now() + MILLISECOND) } else { Next::Idle })
        });
        numbers.sink("idle", |_| bail!("not yet")).tasks(498);
        let (clock, _) = probe(&mut topology, "clock", move |call, _| {
            if let Call::Tick = call {
                log.push(Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now()?));
            }
            Ok(())
        });
        clock.shuffle(&numbers).tick_every(100 * MILLISECOND).set(keys::BLOCKING, false);
        let worker = topology.start()?;
        wait_until(|| clocks.len() > 0);
        if is_deactivated {
            worker.deactivate();
        }
        wait_until(|| clocks.len() > 15);
        // A busy machine gives a thread less of the processor, and never more.
        let mut used = Vec::from_iter(clocks.take().windows(2).map(|it| it[1].abs_diff(it[0])));
        used.sort();
        assert!(used[used.len() / 2] < 5 * MILLISECOND, "{used:?}");
    }
    Ok(())
}
