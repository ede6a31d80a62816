//! A spout's callbacks, its ways to emit, and its ways to wait.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use crate::kit::*;

#[test]
fn a_spout_is_opened_activated_asked_acked_and_closed_in_that_order() -> Result {
    let mut topology = topology();
    let (numbers, calls) = source(&mut topology, |out| {
        out.emit(7, 0);
        Ok(Next::End)
    });
    numbers.sink("sink", |_| Ok(()));
    simulate(topology)?;
    assert_eq!(calls.take(), ["open", "activate", "next", "ack 7", "close"]);
    Ok(())
}

#[test]
fn a_deactivated_spout_hears_its_acks_but_is_not_asked_until_it_is_activated() -> Result {
    let mut topology = topology();
    let (numbers, calls) = numbers(&mut topology, 0..1, Next::Idle);
    let (holder, handles) = holder(&mut topology, "holder");
    holder.shuffle(&numbers);
    let mut run = settled(topology)?;
    calls.take();

    run.set_active(false);
    run.settle()?;
    handles.take().into_iter().for_each(Held::ack);
    run.advance(60 * SECOND)?;
    assert_eq!(calls.take(), ["deactivate", "ack 0"]);

    run.set_active(true);
    run.settle()?;
    assert_eq!(calls.take(), ["activate", "next"]);
    Ok(())
}

#[test]
fn an_error_in_open_next_or_close_fails_the_run_and_names_the_spout() {
    for (call, error, closes) in [
        ("open", "`source`: on purpose", 0),
        ("next", "`source`: on purpose", 1),
        ("close", "`source`: `close` failed: on purpose", 1),
    ] {
        let mut topology = topology();
        let (numbers, calls) = numbers(&mut topology, 0..1, Next::End);
        numbers.set(ERRS_IN, call);
        assert_eq!(error_of(topology), error);
        assert_eq!(calls.count("close"), closes, "after an error in {call}");
    }
}

#[test]
fn an_untracked_tuple_is_neither_acked_nor_failed_nor_replayed() -> Result {
    let mut topology = topology();
    let (numbers, calls) = source(&mut topology, |out| {
        out.emit(1, 1);
        out.emit_untracked(2);
        out.emit(3, 3);
        Ok(Next::End)
    });
    let (bolt, executed) = probe(&mut topology, "bolt", |_, _| Ok(()));
    bolt.shuffle(&numbers).set(ERRS_IN, "execute 2");
    let metrics = simulate(topology)?;
    assert_eq!(calls.take()[3..], ["ack 1", "ack 3", "close"]);
    assert_eq!(executed.count("execute 2"), 1);
    assert!(metrics.doubt().is_some(), "a tuple was lost");
    Ok(())
}

#[test]
fn without_acking_a_record_is_acked_after_next_returns_whatever_becomes_of_it() -> Result {
    let mut topology = topology();
    topology.set(keys::ACKERS, 0);
    let (numbers, calls) = source(&mut topology, |out| {
        out.emit(1, 1);
        Ok(Next::End)
    });
    numbers.sink("sink", |_| bail!("no"));
    assert_eq!(simulate(topology)?.of("sink").executed, 1);
    assert_eq!(calls.take()[2..], ["next", "ack 1", "close"]);
    Ok(())
}

#[test]
fn a_record_that_nobody_subscribes_to_is_acked() -> Result {
    let mut topology = topology();
    let (_, calls) = source(&mut topology, |out| {
        out.emit(1, 1);
        out.side(Side::<bool>::new("unwired")).emit(2, true);
        Ok(Next::End)
    });
    simulate(topology)?;
    assert_eq!(calls.take_only("ack"), ["ack 1", "ack 2"]);
    Ok(())
}

#[test]
fn a_spout_that_names_a_time_is_asked_then_and_not_before() -> Result {
    let mut topology = topology();
    let (_, calls) = source(&mut topology, |out| Ok(Next::At(out.now() + 10 * SECOND)));
    let mut run = Simulation::new(topology)?;
    run.advance(9 * SECOND)?;
    assert_eq!(calls.count("next"), 1);
    run.advance(26 * SECOND)?;
    assert_eq!(calls.count("next"), 4);
    Ok(())
}

#[test]
fn a_waker_on_another_thread_ends_any_wait() -> Result {
    for wait in [Next::Idle, Next::At(std::time::Instant::now() + 3600 * SECOND)] {
        let mut topology = topology();
        let (wakers, given) = Log::pair();
        let (_, calls) = source(&mut topology, move |out| {
            given.push(out.task().waker());
            Ok(wait)
        });
        let _worker = topology.start()?;
        for _ in 0..100 {
            wait_until(|| wakers.len() == 1);
            wakers.take().remove(0).wake();
        }
        assert_eq!(wait_until_steady(|| calls.count("next")), 101);
    }
    Ok(())
}

#[test]
fn a_watched_descriptor_wakes_a_spout_on_an_executor_or_on_its_own_thread() -> Result {
    for is_blocking in [false, true] {
        let (mut writer, reader) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        let (mut topology, reader, mut is_watched) = (topology(), Arc::new(reader), false);
        let (bytes, calls) = source(&mut topology, move |out| {
            if !std::mem::replace(&mut is_watched, true) {
                out.task().watch(&reader)?;
            }
            let mut byte = [0];
            match reader.as_ref().read(&mut byte) {
                Ok(0) => return Ok(Next::End),
                Ok(_) => out.emit_untracked(u64::from(byte[0])),
                Err(_) => return Ok(Next::Idle),
            }
            Ok(Next::More)
        });
        let bytes = collect(&bytes.set(keys::BLOCKING, is_blocking), "bytes");
        let worker = topology.start()?;
        for byte in 0..20 {
            writer.write_all(&[byte])?;
            wait_until(|| bytes.take() == [u64::from(byte)]);
        }
        drop(writer);
        wait_until(|| worker.is_over());
        assert_eq!(calls.count("close"), 1);
    }
    Ok(())
}

#[test]
fn a_spout_at_its_cap_is_asked_for_one_more_with_each_ack() -> Result {
    let mut topology = topology();
    let (numbers, _) = numbers(&mut topology, 0..100, Next::End);
    let (holder, handles) = holder(&mut topology, "holder");
    holder.shuffle(&numbers.max_pending(5));
    let mut run = settled(topology)?;
    let mut held = handles.take();
    assert_eq!((held.len(), run.metrics().total().pending), (5, 5));

    held.drain(..2).for_each(Held::ack);
    run.settle()?;
    assert_eq!((handles.len(), run.metrics().total().pending), (2, 5));
    Ok(())
}

#[test]
fn a_spout_that_panics_is_rebuilt_and_does_not_hear_of_the_old_ones_records() -> Result {
    let mut topology = topology();
    let (lives, began) = Log::pair();
    let (numbers, calls) = source(&mut topology, move |out| {
        began.push(());
        let life = began.len() as u64;
        out.emit(life, life);
        assert!(life > 1, "on purpose");
        Ok(Next::End)
    });
    let seen = collect(&numbers, "seen");
    let metrics = simulate(topology)?;
    assert_eq!((lives.len(), calls.count("open"), calls.count("activate")), (2, 2, 2));
    assert_eq!(calls.take_only("ack"), ["ack 2"]);
    assert_eq!(seen.take()[..2], [1, 2]);
    assert_eq!(metrics.doubt().as_deref(), Some("a task was restarted"));
    Ok(())
}

#[test]
fn a_finite_spout_that_always_panics_fails_the_run() {
    let mut topology = topology();
    let item = |n: u64| if n == 2 { panic!("on purpose") } else { n };
    topology.spout("source", move || IterSpout::new((0..5).map(item)));
    assert_eq!(
        error_of(topology),
        "`source`: it was restarted 8 times, and then panicked: on purpose"
    );
}

#[test]
fn a_task_knows_its_place_its_peers_and_its_settings() -> Result {
    let mut topology = topology();
    topology.set("colour", "red").set("size", 1);
    topology.spout("first", || IterSpout::new([0_u8])).tasks(3);
    let (places, seen) = Log::pair();
    let (source, _) = source(&mut topology, move |out| {
        let task = out.task();
        assert_eq!((task.topology(), task.component()), ("test", "source"));
        assert_eq!((task.peers(), task.tasks_of("first")?), (4..6, 1..4));
        assert!(task.tasks_of("nobody").is_err() && task.settings().get::<u8>("colour").is_err());
        let (colour, size) = (task.settings().get("colour")?, task.settings().get("size")?);
        seen.push((task.id(), task.index(), colour, size));
        Ok(Next::End)
    });
    source.tasks(2).set("size", 2);
    simulate(topology)?;
    let red = || Some(String::from("red"));
    assert_eq!(sorted(places.take()), [(4, 0, red(), Some(2)), (5, 1, red(), Some(2))]);
    Ok(())
}

#[test]
fn a_record_of_another_type_than_its_stream_is_read_as_fails_the_run_unacked() {
    let mut topology = topology();
    let (source, calls) = source(&mut topology, |out| {
        out.side(Side::<u8>::new("odd")).emit(1, 1);
        Ok(Next::End)
    });
    source.side(Side::<String>::new("odd")).sink("sink", |_| Ok(()));
    let error = settled(topology).map(drop).unwrap_err();
    assert_eq!(error.to_string(), "`source`: the stream `odd` is not read as u8");
    assert_eq!(calls.count("ack 1"), 0);
}

#[test]
fn a_simulation_gives_up_on_a_spout_that_always_has_more() -> Result {
    struct Tireless;

    impl Spout for Tireless {
        type Out = ();
        type Id = ();

        fn next(&mut self, _: &mut SpoutOutput<Self>) -> Result<Next> {
            Ok(Next::More)
        }
    }

    let mut topology = topology();
    topology.spout("source", || Tireless);
    let mut run = Simulation::new(topology)?;
    assert_has(&run.settle().unwrap_err().to_string(), "for an endless spout, use `advance`");
    assert_has(&run.run().unwrap_err().to_string(), "for an endless spout, use `advance`");
    Ok(())
}

#[test]
fn a_spouts_panic_costs_no_try_unless_it_came_of_sending_the_record() -> Result {
    for (in_grouping, failed) in [(false, 0), (true, 1)] {
        let (mut topology, next) = (topology(), std::sync::Arc::new(AtomicU64::new(0)));
        let has_panicked = AtomicBool::new(!in_grouping);
        let (numbers, _) = source(&mut topology, move |out| {
            if next.fetch_add(1, SeqCst) == 0 {
                out.emit(7, 7);
                panic!("on purpose");
            }
            Ok(Next::End)
        });
        let (bolt, calls) = probe(&mut topology, "bolt", |_, _| Ok(()));
        bolt.fields(&numbers, move |n, key| {
            assert!(has_panicked.swap(true, SeqCst), "on purpose");
            key.of(n)
        });
        let total = simulate(topology)?.total();
        assert_eq!((total.failed, total.timed_out, calls.count("execute 7")), (failed, 0, 1));
    }
    Ok(())
}
