//! `--flamegraph`.

use std::fs;

use crate::job::*;

/// Each frame's stack, outermost first, and its milliseconds.
struct Flamegraph(Vec<(Vec<String>, f64)>);

impl Flamegraph {
    fn of(arguments: &str, exit_code: i32, drive: impl FnOnce(&mut Job)) -> (Self, String) {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("a b.SVG");
        let mut command = test_job("--flamegraph");
        let mut job = Job::spawn(command.arg(&file).args(arguments.split(' ')));
        drive(&mut job);
        job.exits(exit_code);
        let svg = fs::read_to_string(file).unwrap();
        (Self::parse(&svg), svg)
    }

    fn parse(svg: &str) -> Self {
        let mut stack: Vec<(u32, String)> = Vec::new();
        let frames = svg.lines().filter(|line| line.starts_with("<svg class")).map(|line| {
            let between = |from, to| line.split_once(from).unwrap().1.split_once(to).unwrap().0;
            let y = between(" y=\"", "\"").parse().unwrap();
            let (name, time) = between("<title>", " ms, ").rsplit_once(" (").unwrap();
            stack.retain(|(above, _)| *above < y);
            stack.push((y, name.into()));
            (stack[1..].iter().map(|(_, name)| name.clone()).collect(), time.parse().unwrap())
        });
        Self(frames.collect())
    }

    /// The time of the frames that end in the last of these names, below all the others.
    fn time(&self, names: &[&str]) -> f64 {
        let (last, callers) = names.split_last().unwrap();
        let matching = self.0.iter().filter(|(stack, _)| {
            stack.last().is_some_and(|name| name.ends_with(last))
                && callers.iter().all(|caller| stack.iter().any(|name| name.ends_with(caller)))
        });
        matching.map(|(_, time)| time).sum()
    }
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "{found} is not near {expected}");
}

fn shows_known_shares(arguments: &str) {
    // It would exit with 3 if a signal had interrupted a call.
    let (graph, svg) = Flamegraph::of(arguments, 0, |_| {});
    let component = "bolt work &lt;&amp;&gt; 2";
    let work = graph.time(&[component]);
    assert_near(work, 3000.0, 600.0);
    assert_near(graph.time(&[component, "three_quarters"]) / work, 0.75, 0.1);
    assert_near(graph.time(&[component, "one_quarter"]) / work, 0.25, 0.1);
    // Either an inlined function is named, or the picture says why not.
    let inlined = if svg.contains("has no debug information") { 0.0 } else { 0.75 };
    assert_near(graph.time(&[component, "three_quarters", "inlined"]) / work, inlined, 0.1);

    // A sleep lasts longer than it is asked to, and a socket's timeout is rounded up to ticks.
    let dozing = graph.time(&["bolt wait", "shares::dozes", "[waiting]"]);
    let listening = graph.time(&["bolt wait", "shares::listens", "[waiting]"]);
    assert!(dozing > 750.0 && listening > 375.0, "{dozing} and {listening}");
    assert_near((dozing + listening) / graph.time(&["bolt wait", "[waiting]"]), 1.0, 0.1);

    assert_near(graph.time(&["bolt async", "shares::burn"]), 300.0, 200.0);
    assert!(graph.time(&["bolt parent", "[child process] sh"]) > 20.0);
    assert_near(graph.time(&["bolt parent", "[child process] sleep", "[waiting]"]), 1000.0, 600.0);
}

#[test]
fn one_worker_shows_known_shares() {
    shows_known_shares("shares");
}

#[test]
fn several_workers_add_up() {
    shows_known_shares("--workers 2 shares");
}

#[test]
fn a_lost_worker_is_noted() {
    let (_, svg) = Flamegraph::of("--workers 2 obey", 3, |job| {
        job.tell("started").worker(1, 0).signal(SIGKILL);
        job.worker(1, 1);
        job.tell("again").end_input();
    });
    assert!(svg.contains("A worker was lost"));
}

#[test]
fn a_run_that_fails_has_one_too() {
    let (graph, _) = Flamegraph::of("-c topology.replay.backoff.secs=0.002 obey", 1, |job| {
        job.write("fail\n").end_input();
    });
    assert!(graph.time(&["[idle]"]) > 0.0);
}

#[test]
fn a_file_that_will_not_do_is_refused_before_the_run() {
    for (file, why) in [("words.txt", "must end in .svg"), ("absent/a.svg", "cannot write in")] {
        let mut job = Job::start(&format!("--flamegraph {file} obey"));
        assert!(job.exits(2).err().contains(why), "{}", job.err());
    }
}
