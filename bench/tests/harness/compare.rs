//! `squall-bench compare`.

use tempfile::TempDir;

use crate::{BENCH, Ran, run, script};

/// Compares a build whose rate is always 100 with one whose rates are these, in turn.
fn against(rates: &str, flags: &str) -> (Ran, String) {
    let folder = TempDir::new().unwrap();
    for (name, rates) in [("old", "100 100 100 100"), ("new", rates)] {
        let body = format!(
            r#"echo {name} >> order; rate=$(echo {rates} | cut -d' ' -f$(grep -c {name} order))
            echo "{{\"commit\": \"{name}-commit\", \"spout_per_sec\": $rate}}""#
        );
        script(&folder.path().join(name), &body);
    }
    let ran = run(BENCH, &folder, &format!("compare ./old ./new null --rounds 4 {flags}"));
    (ran, std::fs::read_to_string(folder.path().join("order")).unwrap().replace('\n', " "))
}

#[test]
fn the_exit_code_tells_a_pass_from_a_regression_from_noise() {
    for (rates, code, verdict) in [
        ("98 99 98 99", 0, "pass"),
        ("130 140 150 160", 0, "pass"),
        ("90 91 90 91", 1, "regression"),
        ("60 140 70 130", 3, "too noisy"),
    ] {
        let (ran, order) = against(rates, "--max-regression 5%");
        assert!(ran.code == code && ran.output.contains(verdict), "{}{}", ran.output, ran.log);
        assert_eq!(order, "old new new old old new new old ");
    }
}

#[test]
fn without_a_limit_it_only_reports() {
    let result = against("50 50 50 50", "--json").0.json();
    assert_eq!(result["regression_percent"]["mean"].as_f64().map(f64::round), Some(50.0));
    assert!(result["new"]["commit"] == "new-commit" && result["verdict"].is_null(), "{result}");
}

#[test]
fn a_build_that_measures_nothing_is_no_verdict() {
    let (ran, _) = against("0", "--max-regression 5");
    assert!(ran.code == 2 && ran.log.contains("./new measured no spout_per_sec"), "{}", ran.log);
}

#[test]
fn real_builds_get_the_workloads_flags() {
    let flags = "null --rate 1000 --warm-up 0 --floor 0 --rounds 3 --for 0.3 --json";
    let result = run(BENCH, ".", &format!("compare {BENCH} {BENCH} {flags}")).json();
    assert!(result["metric"] == "p50_us" && result["old"]["values"][2].is_number(), "{result}");
}
