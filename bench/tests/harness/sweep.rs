//! `squall-bench sweep`.

use std::fs;

use base64::prelude::*;
use hdrhistogram::serialization::Deserializer;
use hdrhistogram::serialization::interval_log::{IntervalLogIterator, LogEntry};
use tempfile::TempDir;

use crate::{BENCH, run, script};

#[test]
fn it_finds_the_rate_at_which_latency_or_acks_give_way() {
    let folder = TempDir::new().unwrap();
    // Its p99 in microseconds is a tenth of the rate, and it acks 50,000 a second at most.
    let job = r#"while [ "$1" != --rate ]; do shift; done
        echo "{\"seconds\": 2, \"p99_us\": $(($2 / 10)), \"spout_per_sec\": $(($2 < 50000 ? $2 : 50000))}""#;
    script(&folder.path().join("job"), job);
    let sweep = |p99| run(BENCH, &folder, &format!("sweep --job ./job --p99 {p99} --json <i>&"));

    assert_eq!(sweep("3.1ms").json()["highest_per_sec"], 30_000);
    assert_eq!(sweep("1h").json()["highest_per_sec"], 50_000);
    let page = fs::read_to_string(folder.path().join("sweep/report.html")).unwrap();
    assert!(page.contains("up to 50,000 records") && page.contains("&lt;i&gt;&amp;"), "{page}");
    assert!(!page.contains("<i>") && !page.contains("NaN"), "{page}");
    assert_eq!(sweep("10us").code, 1);

    let finding = |flags| run(BENCH, &folder, &format!("sweep --job ./job {flags}")).output;
    assert!(finding("--p99 10us").starts_with("A p99 of 10 µs is broken at the first rate"));
    assert!(finding("--p99 1h --from 60000").starts_with("The acks fall behind at the first rate"));
}

#[test]
fn a_real_one_leaves_a_page_and_logs_that_the_library_reads() {
    let folder = TempDir::new().unwrap();
    let flags = "--from 1000 --to 1000 --runs 1 --for 1 --warm-up 0.1 --floor 0.1 --out .";
    let ran = run(BENCH, &folder, &format!("sweep null --p99 1h {flags}"));
    assert!(ran.output.ends_with("See ./report.html\n"), "{}", ran.log);

    let page = fs::read_to_string(folder.path().join("report.html")).unwrap();
    assert_eq!(page.matches("<svg").count(), 4);
    assert!(["NaN", "http", "src=", "href=", "<script"].iter().all(|it| !page.contains(it)));

    let log = fs::read(folder.path().join("1000.hlog")).unwrap();
    let records = IntervalLogIterator::new(&log).map(|entry| {
        let LogEntry::Interval(interval) = entry.unwrap() else { return 0 };
        let bytes = BASE64_STANDARD.decode(interval.encoded_histogram()).unwrap();
        Deserializer::new().deserialize::<u64, _>(&mut &bytes[..]).unwrap().len()
    });
    assert!(records.sum::<u64>() > 0);
}

#[test]
fn a_run_that_fails_says_why() {
    let folder = TempDir::new().unwrap();
    run(BENCH, &folder, "sweep nul --p99 1ms").refused("invalid value 'nul'");
}
