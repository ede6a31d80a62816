//! What the load source measures, on a simulated clock.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use squall::prelude::*;
use squall::testing::{Simulation, collect};
use squall::{Load, LoadPlan, Replay, SpoutNode, Tally, keys};

const SECOND: Duration = Duration::from_secs(1);

/// Offers 0, 1, 2... at 1,000 a second, for a second of warm-up and then for `seconds`.
fn tally(seconds: u32, wire: impl FnOnce(&mut Topology, SpoutNode<u64>)) -> Tally {
    let (mut topology, numbers) = (Topology::new("load"), Replay::new(0..100_000_u64).unwrap());
    let plan = LoadPlan {
        rate: Some(1000.0),
        warm_up: SECOND,
        measure: Some(SECOND * seconds),
        has_timeline: true,
    };
    topology.set(LoadPlan::KEY, serde_json::to_value(plan).unwrap()).replays_are_harmless();
    let source = topology.spout("load", move || Load::new(numbers.clone()));
    let tallies = collect(&source.side(Tally::STREAM), "tallies");
    wire(&mut topology, source);
    Simulation::new(topology).unwrap().run().unwrap();
    serde_json::from_str(&tallies.take()[0]).unwrap()
}

#[track_caller]
fn assert_near(value: u64, expected: u64) {
    assert!(value.abs_diff(expected) <= expected / 25 + 2, "{value} is not about {expected}");
}

fn milliseconds(tally: &Tally, share: f64) -> u64 {
    tally.timeline.total().latency.quantile(share).as_millis() as u64
}

#[test]
fn it_rewinds_to_a_checkpoint_with_its_records_and_its_tally() {
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);
    let (mut topology, numbers) = (Topology::new("load"), Replay::new(0..100_000_u64).unwrap());
    let plan = LoadPlan { rate: Some(1000.0), measure: Some(2 * SECOND), ..LoadPlan::default() };
    topology.set(LoadPlan::KEY, serde_json::to_value(plan).unwrap());
    topology.set(keys::CHECKPOINT_INTERVAL, 20).set(keys::MAX_BACKOFF, 0.01);
    let source = topology.spout("load", move || Load::new(numbers.clone().with_digest(|_| 1)));
    let tallies = collect(&source.side(Tally::STREAM), "tallies");
    let flaky = source.sink("flaky", |number| {
        ensure!(number != 300 || HAS_FAILED.swap(true, SeqCst), "on purpose");
        Ok(())
    });
    flaky.set(keys::STATEFUL, true);
    let seen = collect(&source, "seen");
    assert_eq!(topology.run().unwrap().doubt(), None);
    let tally: Tally = serde_json::from_str(&tallies.take()[0]).unwrap();
    assert_eq!(seen.take().into_iter().max(), tally.digest.checked_sub(1));
    assert!(tally.measured >= 2 * SECOND);
}

/// Holds one number for a time.
struct Stall(u64, Duration, Option<Held>);

impl Bolt for Stall {
    type In = u64;
    type Out = ();

    fn execute(&mut self, number: Input<u64>, out: &mut Output<()>) -> Result {
        if *number == self.0 {
            self.2 = Some(number.hold(out));
            out.wake_at(out.now() + self.1);
        }
        Ok(())
    }

    fn wake(&mut self, out: &mut Output<()>) -> Result {
        self.2.take().into_iter().for_each(|held| out.ack(held));
        Ok(())
    }
}

fn stalled(seconds: u32, number: u64, time: Duration) -> Tally {
    tally(seconds, |topology, source| {
        topology.bolt("stall", move || Stall(number, time, None)).shuffle(&source.max_pending(1));
    })
}

#[test]
fn a_stall_counts_against_the_records_that_could_not_be_sent_during_it() {
    let tally = stalled(10, 3000, SECOND);
    assert_near(milliseconds(&tally, 1.0), 1000);
    assert_near(tally.longest_pause.as_millis() as u64, 1000);
    assert!(milliseconds(&tally, 0.95) > 450 && milliseconds(&tally, 0.5) < 2);
    assert_near(tally.timeline.total().acked, 10_000);
    assert!(tally.timeline.intervals.iter().any(|interval| interval.acked == 0));
}

#[test]
fn records_that_were_never_sent_count_with_their_wait() {
    // It lasts from the warm-up until the end, which comes at 5 s.
    let tally = stalled(4, 500, SECOND * 9 / 2);
    assert_near(tally.unsent, 4500);
    assert_near(tally.timeline.total().latency.histogram().len(), 4000);
    assert_near(milliseconds(&tally, 0.5), 2000);
}

#[test]
fn the_warm_up_is_left_out() {
    let tally = stalled(15, 100, SECOND / 5);
    assert!(milliseconds(&tally, 1.0) < 2);
    assert_near(tally.timeline.total().latency.histogram().len(), 15_000);
    assert_eq!((tally.timeline.width, tally.timeline.intervals.len()), (SECOND / 5, 75));
}

#[test]
fn latency_runs_across_replays() {
    let tally = tally(2, |topology, source| {
        topology.set(keys::BACKOFF, 0.1);
        let mut tries = 0;
        source.sink("flaky", move |number| {
            tries += u32::from(number == 1500);
            ensure!(number != 1500 || tries > 2, "not yet");
            Ok(())
        });
    });
    assert_eq!(tally.failed, 2);
    assert_near(milliseconds(&tally, 1.0), 100 + 200);
}

#[test]
fn a_replacement_must_emit_what_is_read() {
    let mut topology = Topology::new("load");
    topology.spout("numbers", || IterSpout::new(0..1_u64)).sink("ignore", |_| Ok(()));
    let error = topology.replace_spout("numbers", || IterSpout::new(0..1_u8)).err().unwrap();
    assert_eq!(error.to_string(), "`numbers` is read as u64, but its replacement emits u8");
}
