//! The load in front of a user's topology.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::{BENCH, Ran, run};

const BRIEFLY: &str = "--json --rate 200 --warm-up 0 --for 0.5 --floor 0";

/// Replays a file into a topology that prints what it gets.
fn replay(spout: &str, file: &str, content: &str, flags: &str) -> Ran {
    let folder = TempDir::new().unwrap();
    let yaml = format!(
        "spouts: [{{id: orders, {spout}}}]
bolts: [{{id: print, use: stdout, with: {{format: json}}}}]
streams: [{{from: orders, to: print}}]"
    );
    fs::write(folder.path().join("orders.yaml"), yaml).unwrap();
    fs::write(folder.path().join(file), content).unwrap();
    run(BENCH, &folder, &format!("orders.yaml --input {file} {BRIEFLY} {flags}"))
}

fn printed(ran: &Ran) -> Vec<&str> {
    let report = ran.json();
    assert!(report["verified"].is_null() && report["p99_us"].is_number(), "{report}");
    Vec::from_iter(ran.output.lines().rev().skip(1).collect::<BTreeSet<_>>())
}

#[test]
fn a_file_is_read_with_the_fields_and_options_of_the_spout_that_it_replaces() {
    let spout = "use: file, with: {path: absent.csv, fields: [who, cents], types: {cents: int}}";
    let expected = [r#"{"who":"ann","cents":5}"#, r#"{"who":"bo","cents":7}"#];
    let csv = "\u{feff}Cents;Who\r\n5;ann\r\n\r\n7;bo";
    let json = "{\"cents\": 5, \"who\": \"ann\"}\n{\"who\": \"bo\", \"cents\": 7, \"x\": 1}\n";
    assert_eq!(printed(&replay(spout, "sample.csv", csv, "--spout orders")), expected);
    assert_eq!(printed(&replay(spout, "sample.txt", json, "--spout orders --workers 2")), expected);
}

#[test]
fn a_spout_of_lines_gets_whole_lines() {
    let ran = replay("use: stdin", "sample.jsonl", "[1]\n[2]\n", "--spout orders");
    assert_eq!(printed(&ran), [r#"{"line":"[1]"}"#, r#"{"line":"[2]"}"#]);
}

#[test]
fn mistakes_are_named() {
    let spout = "use: stdin, with: {format: json, fields: [n]}";
    replay(spout, "a.jsonl", "{\"n\": 1}", "--spout order").refused("did you mean `orders`?");
    replay(spout, "a.jsonl", "{\"n\": 1}\n{", "--spout orders").refused("a.jsonl:2");
    replay(spout, "a.jsonl", "\n", "--spout orders").refused("a.jsonl has no records");
    replay(spout, "a.jsonl", "", "--no-ack").refused("--spout");
}

#[test]
fn a_job_in_rust_replays_its_own_type() {
    let (folder, job) =
        (TempDir::new().unwrap(), Path::new(BENCH).with_file_name("examples/own_job"));
    let orders = r#"{"customer": "ann", "cents": 100000}
        {"customer": "bo", "cents": 5}"#;
    fs::write(folder.path().join("sample"), orders).unwrap();
    let ran = run(&job, &folder, &format!("sample {BRIEFLY}"));
    assert_eq!(printed(&ran), ["ann has made a large order"]);
    run(&job, &folder, "sample --spout large").refused("no spout `large`; choose from `orders`");
}
