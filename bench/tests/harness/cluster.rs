//! The harness as a job on a cluster.

use serde_json::Value;
use squall_drills::{Rig, eventually};

use crate::BENCH;

#[test]
fn it_verifies_its_totals_and_logs_its_report() {
    let rig = Rig::on_loopback(2, "");
    let job = ["wordcount", "--rate", "2000", "--measure", "1", "--json"];
    rig.squall(&[&["submit", BENCH, "--workers", "2", "--"][..], &job].concat());
    let report: Value = eventually("it reports", || {
        let logs = rig.squall(&["logs", "bench"]);
        serde_json::from_str(logs.split_once("test's report: ")?.1.lines().next()?).ok()
    });
    assert!(report["verified"] == true && report["offered_per_sec"] == 2000, "{report}");
    assert!(["p9999_us", "rss_mb"].iter().all(|key| report[key].is_number()), "{report}");
}
