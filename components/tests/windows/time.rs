//! Watermarks and timers.

use squall_components::{Window, Windowed};
use squall_dataplane::testing::{BoltTest, Collected, Feed, Simulation, collect, feed};
use squall_dataplane::{Bolt, Input, Output, Result, State, Timers, Topology, bolt_fn, keys};

use crate::{ms, sorted};

const NONE: [(i64, u64); 0] = [];

/// Two sources of times, whose tuples are mixed before anything reads the time.
struct Mixed {
    sources: [Feed<i64>; 2],
    counts: Collected<Windowed<(), u64>>,
    simulation: Simulation,
}

impl Mixed {
    fn new() -> Result<Self> {
        let mut topology = Topology::new("test");
        let [(a, first), (b, second)] = ["a", "b"].map(|name| feed::<i64>(&mut topology, name));
        let mixed = first.map("mix", |time| time).shuffle(&second);
        let windows = Window::tumbling(ms(10)).over(&mixed).event_time(ms(0), |time| time);
        let counts = collect(&windows.count("count"), "out");
        Ok(Self { sources: [a, b], counts, simulation: Simulation::new(topology)? })
    }

    /// The ends and counts of the windows that close in a second.
    fn send(&mut self, source: usize, times: &[i64]) -> Result<Vec<(i64, u64)>> {
        times.iter().for_each(|time| self.sources[source].send(time));
        self.wait(1)
    }

    fn wait(&mut self, seconds: i64) -> Result<Vec<(i64, u64)>> {
        self.simulation.advance(ms(seconds * 1000))?;
        Ok(self.counts.take().iter().map(|it| (it.end, it.value)).collect())
    }
}

#[test]
fn windows_wait_for_the_slowest_source_until_it_is_idle_or_has_ended() -> Result {
    let mut job = Mixed::new()?;
    assert_eq!(job.send(0, &[1, 15, 25, 35])?, NONE);
    assert_eq!(job.send(1, &[2, 12])?, [(10, 2)]);
    assert_eq!(job.simulation.metrics().components()[3].watermark, Some(12));
    assert_eq!(job.wait(20)?, NONE);
    assert_eq!(job.send(0, &[36])?, NONE);
    assert_eq!(job.wait(10)?, [(20, 2), (30, 1)]);

    // A source that comes back is waited for again.
    assert_eq!(job.send(1, &[37])?, NONE);
    assert_eq!(job.send(0, &[55])?, NONE);
    job.sources[1].end();
    assert_eq!(job.wait(1)?, [(40, 3)]);
    assert_eq!(job.wait(3600)?, NONE, "silence alone must not move time");
    Ok(())
}

#[test]
fn a_deactivated_source_is_not_idle() -> Result {
    let mut job = Mixed::new()?;
    job.send(0, &[1, 500])?;
    job.send(1, &[2])?;
    job.simulation.set_active(false);
    assert_eq!(job.wait(3600)?, NONE);
    job.simulation.set_active(true);
    assert_eq!(job.send(1, &[3, 10])?, [(10, 3)]);
    Ok(())
}

#[test]
fn a_time_far_in_the_future_makes_nothing_late() -> Result {
    let mut job = Mixed::new()?;
    job.sources[1].end();
    assert_eq!(job.send(0, &[1, 1 << 50])?, NONE);
    assert_eq!(job.send(0, &[2, 10])?, [(10, 2)]);
    Ok(())
}

#[test]
fn late_tuples_that_nobody_reads_make_the_run_inexact() -> Result {
    let mut job = Mixed::new()?;
    job.sources[1].end();
    job.send(0, &[50])?;
    job.send(0, &[1])?;
    let doubt = job.simulation.metrics().doubt().unwrap();
    assert!(doubt.starts_with("windows left out 1 late tuple"), "{doubt}");
    assert_eq!(job.sources[0].acked(), 2);
    Ok(())
}

#[test]
fn a_window_of_windows_gets_all_their_results_however_narrow_the_way() -> Result {
    let mut topology = Topology::new("test");
    topology.set(keys::CHANNEL_BYTES, 1);
    let (input, events) = feed::<(u32, i64)>(&mut topology, "events");
    events.event_time(ms(0), |event| Some(event.1));
    let events = events.map("same", |event| event).tasks(2);
    let window = Window::tumbling(ms(10));
    let counts = window.over(&events).by::<u32>(|it| it.0).upstream_time(|it| it.1).count("each");
    let keys = window.over(&counts.tasks(3)).upstream_time(|it| it.end - 1).count("keys");
    let (keys, mut simulation) = (collect(&keys, "out"), Simulation::new(topology)?);
    (0..3000).for_each(|n| input.send((n % 1000, i64::from(n / 100))));
    simulation.advance(ms(20_000))?;
    assert_eq!(Vec::from_iter(keys.take().iter().map(|it| it.value)), [1000, 1000]);
    assert_eq!(simulation.metrics().total().late, 0);
    Ok(())
}

#[test]
fn mistakes_stop_the_run_before_it_starts() {
    let second = Window::tumbling(ms(1000));
    for (window, has_time, complaint) in [
        (Window::tumbling(ms(0)), false, "from 1 to"),
        (Window::sliding(ms(1), ms(2)), false, "would leave tuples out"),
        (Window::tumbling_tuples(5), true, "go by no time"),
        (second, true, "no watermarks come from upstream"),
    ] {
        let mut topology = Topology::new("test");
        let windows = window.over(&feed::<i64>(&mut topology, "times").1);
        let windows = if has_time { windows.upstream_time(|time| time) } else { windows };
        windows.count("count");
        let error = format!("{:#}", Simulation::new(topology).unwrap().settle().unwrap_err());
        assert!(error.contains(complaint), "{error}");
    }
}

#[test]
fn a_topology_without_event_time_has_no_watermarks() -> Result {
    let look = || {
        bolt_fn(|_: Input<i64>, out: &mut Output<Option<i64>>| {
            out.emit(out.watermark());
            Ok(())
        })
    };
    assert_eq!(BoltTest::new(look)?.send(5)?, [None]);
    Ok(())
}

/// Sets a key's timer to so many milliseconds from now, or cancels it.
pub struct Alarm(pub Timers<u32>);

impl Bolt for Alarm {
    type In = (u32, Option<i64>);
    type Out = u32;
    const STATEFUL: bool = true;

    fn state(&mut self, state: &mut State) -> Result {
        state.timers("alarms", &mut self.0)
    }

    fn execute(&mut self, order: Input<Self::In>, out: &mut Output<u32>) -> Result {
        let now = self.0.now(out);
        match *order {
            (key, Some(wait)) => self.0.set(key, now + wait, out),
            (key, None) => self.0.cancel(key),
        }
        Ok(())
    }

    fn wake(&mut self, out: &mut Output<u32>) -> Result {
        while let Some((key, _)) = self.0.due(out) {
            out.emit(key);
        }
        Ok(())
    }
}

#[test]
fn timers_can_be_put_off_brought_forward_and_cancelled() -> Result {
    let mut test = BoltTest::new(|| Alarm(Timers::by_clock()))?;
    let first = [1, 2, 3, 4, 5].map(|key| (key, Some(200_000)));
    let then = [(1, Some(300_000)), (2, Some(100_000)), (3, None), (4, None), (4, Some(200_000))];
    for order in first.into_iter().chain(then) {
        assert!(test.send(order)?.is_empty());
    }
    assert!(test.advance(ms(99_000))?.is_empty());
    for due in [&[2][..], &[4, 5], &[1], &[]] {
        assert_eq!(sorted(test.advance(ms(100_000))?), due);
    }
    Ok(())
}
