//! Tuples that stay pending after `execute`, and what emits are anchored to.

use std::thread;

use squall::testing::Feed;

use crate::kit::*;

/// Feeds `count` numbers to a bolt that holds them.
fn holding(mut topology: Topology, count: u64) -> Result<(Simulation, Feed<u64>, Vec<Held>)> {
    let (input, numbers) = feed(&mut topology, "input");
    let (holder, handles) = holder(&mut topology, "holder");
    holder.shuffle(&numbers);
    (0..count).for_each(|n| input.send(n));
    Ok((settled(topology)?, input, handles.take()))
}

fn failures(input: &Feed<u64>) -> Vec<String> {
    input.take_failures().iter().map(Failure::to_string).collect()
}

#[test]
fn a_handle_is_acked_failed_or_dropped_from_another_thread() -> Result {
    let (mut run, input, mut held) = holding(topology(), 3)?;
    assert_eq!((input.acked(), run.metrics().total().pending), (0, 3));
    let settle = move || {
        held.remove(0).ack();
        held.remove(0).fail(anyhow!("the cause").context("the effect"));
    };
    thread::spawn(settle).join().unwrap();
    run.settle()?;
    assert_eq!(input.acked(), 1);
    assert_eq!(
        failures(&input),
        ["holder: the effect: the cause", "holder: a held tuple was dropped without an ack"]
    );
    Ok(())
}

#[test]
fn a_tuple_times_out_after_30_seconds_and_a_late_ack_changes_nothing() -> Result {
    let (mut run, input, held) = holding(topology(), 1)?;
    run.advance(29 * SECOND)?;
    assert_eq!(input.take_failures(), []);
    run.advance(2 * SECOND)?;
    assert_eq!(input.take_failures(), [Failure::Timeout]);

    // This one takes over the slot.
    input.send(1);
    run.settle()?;
    held.into_iter().for_each(Held::ack);
    run.settle()?;
    assert_eq!((input.acked(), run.metrics().total().timed_out), (0, 1));
    Ok(())
}

#[test]
fn extending_gives_that_tuple_alone_a_whole_timeout_from_now() -> Result {
    let mut topology = topology();
    topology.set(keys::MESSAGE_TIMEOUT, 10);
    let (mut run, input, held) = holding(topology, 2)?;
    run.advance(8 * SECOND)?;
    held[0].extend();
    run.advance(9 * SECOND)?;
    assert_eq!(input.take_failures(), [Failure::Timeout]);
    run.advance(2 * SECOND)?;
    assert_eq!(input.take_failures(), [Failure::Timeout]);
    Ok(())
}

#[test]
fn with_timeouts_disabled_a_tuple_can_be_held_for_months() -> Result {
    let mut topology = topology();
    topology.set(keys::ENABLE_TIMEOUTS, false);
    let (mut run, input, held) = holding(topology, 1)?;
    run.advance(100 * 24 * 3600 * SECOND)?;
    held.into_iter().for_each(Held::ack);
    run.settle()?;
    assert_eq!((input.acked(), input.take_failures()), (1, vec![]));
    Ok(())
}

/// Feeds 0 and 1 through `react` to a bolt that holds what comes of them.
fn through(
    react: impl FnMut(Call, &mut Output<u64>) -> Result + Clone + Send + Sync + 'static,
) -> Result<(Simulation, Feed<u64>, Vec<Held>)> {
    let mut topology = topology();
    let (input, numbers) = feed(&mut topology, "input");
    let bolt = probe(&mut topology, "bolt", react).0.shuffle(&numbers);
    let (holder, handles) = holder(&mut topology, "holder");
    holder.shuffle(&bolt);
    (0..2).for_each(|n| input.send(n));
    Ok((settled(topology)?, input, handles.take()))
}

#[test]
fn a_tree_completes_with_its_last_leaf() -> Result {
    let (mut run, input, leaves) = through(|_, out| {
        (0..3).for_each(|n| out.emit(n));
        Ok(())
    })?;
    let mut acked = Vec::new();
    for leaf in leaves {
        leaf.ack();
        run.settle()?;
        acked.push(input.acked());
    }
    assert_eq!(acked, [0, 0, 1, 1, 1, 2]);
    Ok(())
}

#[test]
fn a_tuple_with_two_anchors_completes_or_fails_both_trees() -> Result {
    for (is_acked, outcome) in [(true, (2, 0)), (false, (0, 2))] {
        let held = Log::new();
        let (mut run, input, mut joined) = through(move |call, out| {
            if let Call::Execute(input) = call {
                held.push(input.hold(out));
            }
            if held.len() == 2 {
                let parents = held.take();
                out.anchored_to(&parents).emit(9);
                parents.into_iter().for_each(|parent| out.ack(parent));
            }
            Ok(())
        })?;
        assert_eq!((joined.len(), input.acked()), (1, 0));
        if is_acked {
            joined.remove(0).ack()
        } else {
            joined.remove(0).fail("no")
        }
        run.settle()?;
        assert_eq!((input.acked(), input.take_failures().len()), outcome);
    }
    Ok(())
}

#[test]
fn two_anchors_in_one_tree_do_not_cancel_out() -> Result {
    let (mut run, input, children) = through(|call, out| {
        if let Call::Execute(input) = call {
            let twice = [input.hold(out), input.hold(out)];
            out.anchored_to(&twice).emit(input);
            twice.into_iter().for_each(Held::ack);
        }
        Ok(())
    })?;
    assert_eq!(input.acked(), 0);
    children.into_iter().for_each(Held::ack);
    run.settle()?;
    assert_eq!(input.acked(), 2);
    Ok(())
}

#[test]
fn nobody_waits_for_an_unanchored_tuple_but_the_next_emit_is_anchored_again() -> Result {
    let (mut run, input, mut children) = through(|call, out| {
        out.unanchored().emit(0);
        if matches!(call, Call::Execute(n) if *n == 1) {
            out.emit(1);
        }
        Ok(())
    })?;
    let anchored = children.pop().unwrap();
    drop(children);
    run.settle()?;
    assert_eq!(input.acked(), 1);
    anchored.ack();
    run.settle()?;
    assert_eq!((input.acked(), input.take_failures()), (2, vec![]));
    Ok(())
}

#[test]
fn an_error_fails_an_input_even_if_its_handle_and_its_children_are_acked() -> Result {
    let (mut run, input, children) = through(|call, out| {
        if let Call::Execute(input) = call {
            input.hold(out).ack();
            out.emit(input);
        }
        bail!("no")
    })?;
    children.into_iter().for_each(Held::ack);
    run.settle()?;
    assert_eq!((input.acked(), failures(&input)), (0, vec!["bolt: no".to_owned(); 2]));
    Ok(())
}

#[test]
fn handles_acked_by_other_threads_complete_every_tree_of_a_running_topology() -> Result {
    let mut topology = topology();
    let numbers = topology.spout("numbers", || IterSpout::new(0..20_000_u64)).tasks(2);
    let (holder, handles) = holder(&mut topology, "holder");
    holder.tasks(2).all(&numbers);
    let worker = topology.start()?;
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                wait_until(|| {
                    handles.take().into_iter().for_each(Held::ack);
                    worker.is_over()
                });
            });
        }
    });
    let total = worker.wait()?.total();
    assert_eq!((total.acked, total.executed, total.failed), (20_000, 40_000, 0));
    Ok(())
}

#[test]
fn a_bolt_that_pauses_its_input_gets_none_until_it_is_woken_and_resumes() -> Result {
    let mut topology = topology();
    let (input, numbers) = feed(&mut topology, "input");
    let (bolt, calls) = probe(&mut topology, "slow", |call, out| {
        match call {
            Call::Execute(_) => {
                out.pause_input();
                out.wake_at(out.now() + SECOND);
            }
            Call::Wake => out.resume_input(),
            _ => {}
        }
        Ok(())
    });
    bolt.shuffle(&numbers);
    (0..3).for_each(|n| input.send(n));
    let mut run = settled(topology)?;
    assert_eq!(calls.take(), ["prepare", "execute 0"]);
    run.advance(1500 * MILLISECOND)?;
    assert_eq!(calls.take(), ["wake", "execute 1"]);
    Ok(())
}

#[test]
fn a_leaked_emission_changes_neither_what_is_anchored_nor_what_is_acked() -> Result {
    let mut topology = topology();
    let (numbers, _) = numbers(&mut topology, 0..100, Next::Idle);
    let leaky = numbers.flat_map("leaky", |n, out: &mut Output<u64>| {
        std::mem::forget(out.unanchored());
        out.emit(n);
        Ok(())
    });
    let (holder, handles) = holder(&mut topology, "holder");
    holder.shuffle(&leaky);
    let mut run = settled(topology)?;
    assert_eq!((handles.len(), run.metrics().total().acked), (100, 0));
    handles.take().into_iter().for_each(Held::ack);
    run.settle()?;
    assert_eq!((run.metrics().total().acked, run.metrics().doubt()), (100, None));
    Ok(())
}

#[test]
fn a_panic_inside_an_unanchored_emit_fails_the_input() -> Result {
    let mut topology = topology();
    let (numbers, calls) = numbers(&mut topology, 0..1, Next::Idle);
    let loose = numbers.flat_map("loose", |n, out: &mut Output<u64>| {
        out.unanchored().emit(n);
        Ok(())
    });
    probe(&mut topology, "bolt", |_, _| Ok(())).0.custom(&loose, |_, _| panic!("on purpose"));
    settled(topology)?;
    assert_eq!((calls.count("fail 0: loose: panicked: on purpose"), calls.count("ack 0")), (1, 0));
    Ok(())
}
