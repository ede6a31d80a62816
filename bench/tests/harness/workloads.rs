//! Every workload runs, verifies its totals, and prints the keys that scripts rely on.

use serde_json::Value;

use crate::{BENCH, run};

const NUMBERS: [&str; 5] = ["spout_per_sec", "sink_per_sec", "failed", "cpu_cores", "rss_mb"];
const LATENCIES: [&str; 5] = ["p50_us", "p99_us", "p999_us", "p9999_us", "max_us"];

fn bench(arguments: &str) -> String {
    let ran = run(BENCH, ".", arguments);
    assert_eq!(ran.code, 0, "{arguments}: {}", ran.log);
    ran.output
}

fn report(arguments: &str) -> Value {
    let report: Value = serde_json::from_str(&bench(&format!("--json {arguments}"))).unwrap();
    assert!(NUMBERS.iter().all(|key| report[key].is_number()), "{report}");
    let may_be_null = LATENCIES.iter().chain(&["offered_per_sec"]);
    assert!(may_be_null.map(|key| report.get(key)).all(|value| value.is_some()), "{report}");
    report
}

#[test]
fn every_workload_verifies_its_totals_on_one_worker_and_on_two() {
    let moving = ["null", "payload --bytes 16", "payload --bytes 1M", "chain", "deep", "diamond"];
    let others = ["fanout", "tasks --tasks 50 --keyed", "sleep", "wordcount", "zipf", "yahoo"];
    for workload in
        moving.into_iter().chain(others).chain(["wordcount-combined", "wordcount-state"])
    {
        for workers in [1, 2] {
            let report = report(&format!("{workload} --warm-up 0.1 --for 0.1 --workers {workers}"));
            assert!(report["verified"] == true && report["acking"] == true, "{workload}: {report}");
        }
    }
}

#[test]
fn each_word_count_reads_a_text() {
    for workload in ["wordcount", "wordcount-combined", "wordcount-state"] {
        let report = report(&format!("{workload} --warm-up 0 --for 0.1 --input ../LICENSE"));
        assert!(report["verified"] == true, "{workload}: {report}");
    }
}

#[test]
fn an_offered_rate_is_reported_with_its_latencies() {
    let report = report("null --for 0.5 --rate 1000");
    let latencies = LATENCIES.map(|key| report[key].as_f64().unwrap());
    assert!(report["offered_per_sec"] == 1000 && latencies.is_sorted(), "{report}");
    let floor = LATENCIES.map(|key| report["floor"][key].as_f64().unwrap());
    assert!(floor.is_sorted() && report["first_ack_ms"].is_number(), "{report}");
    assert!(report["machine"]["cores"].as_u64() >= Some(1), "{report}");
}

#[test]
fn without_acking_there_are_totals_but_no_latencies() {
    let report = report("wordcount --for 0.2 --no-ack --input ../LICENSE");
    assert!(report["acking"] == false && report["verified"] == true, "{report}");
    assert!(report["p50_us"].is_null(), "{report}");
}

#[test]
fn totals_are_not_called_verified_after_a_kill() {
    assert!(
        bench("diamond --for 1.9 --workers 2 --rate 1000 --kill").contains("totals not verified")
    );
}

#[test]
fn sizes_have_units_and_limits_and_give_a_rate_of_bytes() {
    let report = report("payload --bytes 2kb --warm-up 0 --for 0.5");
    let [bytes, tuples] = ["bytes_per_sec", "spout_per_sec"].map(|it| report[it].as_f64().unwrap());
    assert!((bytes - tuples * 2048.0).abs() < 1.0, "{report}");
    for size in ["15", "1025K"] {
        run(BENCH, ".", &format!("payload --bytes {size}")).refused("16 bytes to 1M");
    }
}

#[test]
fn a_flag_that_the_workload_would_not_read_is_refused() {
    let flags = ["--bytes 1M", "--tasks 8", "--depth 3", "--keys 5", "--skew 2", "--keyed"];
    for flag in flags {
        let reason = format!("{} goes with", flag.split(' ').next().unwrap());
        run(BENCH, ".", &format!("null {flag}")).refused(&reason);
        run(BENCH, ".", &format!("own.yaml {flag}")).refused(&reason);
    }
    run(BENCH, ".", "zipf --input ../LICENSE").refused("--input goes with");
}
