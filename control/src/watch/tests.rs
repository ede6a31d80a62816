use std::time::{Duration, SystemTime};

use squall_dataplane::testing::feed;
use squall_dataplane::{Counters, Topology};

use super::*;
use crate::api::Finding;
use crate::http::Access;
use crate::report::TaskReport;

/// What a task does in each second: tuples, and the time busy, blocked and behind.
type Pace = (u64, f64, f64, f64);

/// Of `source` (task 1), `middle` (2), and `last` (3 and 4), which is grouped by key.
fn report(life: u64, uptime: u64, paces: [Pace; 4]) -> Vec<Result<Report, String>> {
    let mut topology = Topology::new("watched");
    let middle = feed::<u64>(&mut topology, "source").1.map("middle", |n| n);
    let last = || squall_dataplane::bolt_fn::<u64, (), _>(|_, _| Ok(()));
    topology.bolt("last", last).tasks(2).fields(&middle, |n, key| key.of(n));
    let task = |((id, component), (rate, busy, blocked, behind)): ((u16, &str), Pace)| TaskReport {
        id,
        component: component.into(),
        counters: Counters {
            emitted: rate * uptime,
            executed: rate * uptime,
            ..Counters::default()
        },
        busy: busy * uptime as f64,
        blocked: blocked * uptime as f64,
        behind: behind * uptime as f64,
        ..TaskReport::default()
    };
    vec![Ok(Report {
        started_at: SystemTime::UNIX_EPOCH + Duration::from_secs(life),
        uptime: uptime as f64,
        pid: 1,
        is_ready: true,
        description: topology.plan().unwrap().description(),
        levels: Levels::default(),
        last_errors: BTreeMap::new(),
        tasks: (1..).zip(["source", "middle", "last", "last"]).zip(paces).map(task).collect(),
    })]
}

const EASY: Pace = (100, 0.1, 0.0, 0.0);
const HELD: Pace = (100, 0.1, 0.9, 0.0);

fn finding(paces: [Pace; 4]) -> (Finding, Option<u16>) {
    let mut watch = Watch::default();
    (1..9).for_each(|second| watch.record(report(0, second, paces), second as f64, second));
    (watch.diagnosis(Access::Full).kind, watch.diagnosis(Access::Full).task)
}

#[test]
fn the_cause_of_backpressure_is_named_and_not_those_that_suffer() {
    let (full, waiting) = ((100, 1.0, 0.0, 0.0), (100, 0.01, 0.0, 0.99));
    assert_eq!(finding([HELD, HELD, full, EASY]), (Finding::Bottleneck, Some(3)));
    assert_eq!(finding([HELD, (100, 0.6, 0.4, 0.0), EASY, full]), (Finding::Bottleneck, Some(4)));
    assert_eq!(finding([HELD, full, EASY, EASY]), (Finding::Bottleneck, Some(2)));
    assert_eq!(finding([HELD, waiting, EASY, EASY]), (Finding::Bottleneck, Some(2)));
    assert_eq!(finding([HELD, HELD, (10, 0.1, 0.0, 0.0), full]), (Finding::Skew, Some(4)));
    assert_eq!(finding([full, EASY, EASY, EASY]), (Finding::Healthy, None));
    assert_eq!(finding([(0, 0.0, 0.0, 0.0); 4]), (Finding::Idle, None));
}

fn emitted(watch: &Watch) -> [u64; 4] {
    Window::ALL.map(|window| watch.spouts().next().unwrap().within(window).emitted)
}

#[test]
fn windows_move_on_and_totals_outlast_a_worker() {
    let mut watch = Watch::default();
    for now in (1..=100_000).step_by(10) {
        let life = now / 50_000 * 50_000;
        watch.record(report(life, now - life, [EASY; 4]), now as f64, now);
    }
    let counts = emitted(&watch);
    for (count, seconds) in counts.into_iter().zip([600, 10_800, 86_400]) {
        assert!((seconds * 95..=seconds * 100).contains(&count), "{count} in {seconds} s");
    }
    assert_eq!(counts[3], 2 * 49_991 * 100);
    let [fine, coarse] = [600, u64::MAX].map(|seconds| watch.history(None, seconds, 99_991));
    assert_eq!((fine.len(), fine[0].rate, coarse[0].rate), (60, 100.0, 100.0));
    assert!((1440..=1441).contains(&coarse.len()));
}

#[test]
fn times_never_step_back() {
    let mut watch = Watch::default();
    watch.record(report(0, 1, [(1, 0.9, 0.0, 0.0); 4]), 1.0, 1);
    watch.record(report(0, 2, [(1, 0.4, 0.0, 0.0); 4]), 2.0, 2);
    assert!(watch.tasks().all(|task| task.within(Window::AllTime).busy == 0.9));
}

#[test]
fn a_watch_that_starts_late_counts_the_past_only_in_windows_that_hold_it() {
    let mut watch = Watch::default();
    (0..3).for_each(|now| watch.record(report(0, 1000 + now, [EASY; 4]), now as f64, now));
    assert_eq!(emitted(&watch), [200, 100_200, 100_200, 100_200]);
    assert_eq!(live(watch.spouts()).rate, 100.0);

    (3..9).for_each(|now| watch.record(vec![Err("it is gone".into())], now as f64, now));
    assert_eq!(watch.diagnosis(Access::Full).sentence, "Worker 0 does not report: it is gone.");
    assert_eq!((live(watch.spouts()).rate, emitted(&watch)[3]), (0.0, 100_200));
}

#[test]
fn pending_records_that_do_not_move_are_a_stall_and_no_idleness() {
    let mut watch = Watch::default();
    for second in 1..9 {
        let mut reports = report(0, second, [(0, 0.0, 0.0, 0.0); 4]);
        reports[0].as_mut().unwrap().tasks[0].counters.pending = 3;
        watch.record(reports, second as f64, second);
    }
    assert_eq!(watch.diagnosis(Access::Full).kind, Finding::Stuck);
}

#[test]
fn only_the_full_token_is_told_what_an_error_says() {
    let mut watch = Watch::default();
    for second in 1..9 {
        let mut reports = report(0, second, [EASY; 4]);
        let own = reports[0].as_mut().unwrap();
        own.tasks[1].counters.errors = 3 * second;
        own.last_errors.insert("middle".into(), "not JSON: secret".into());
        watch.record(reports, second as f64, second);
    }
    assert_eq!(
        [Access::Full, Access::Read].map(|access| watch.diagnosis(access).sentence),
        [
            "`middle` fails 3 tuples a second: not JSON: secret",
            "`middle` fails 3 tuples a second: (its text needs the full token)"
        ]
    );
}
