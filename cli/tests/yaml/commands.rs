use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::{Project, Ran};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[test]
fn the_word_count_is_exact_in_one_worker_and_in_two() {
    let text = fs::read_to_string(format!("{ROOT}/LICENSE")).unwrap().repeat(20) + "größe 🌩";
    let mut counts = HashMap::<_, i64>::new();
    text.split_ascii_whitespace().for_each(|word| *counts.entry(word).or_default() += 1);
    let mut expected = Vec::from_iter(counts);
    expected.sort_by_key(|&(word, count)| (-count, word));
    let expected: Vec<_> = expected.iter().map(|(word, n)| format!("{n}\t{word}")).collect();

    let project = Project::new("").with("text", &text);
    let file = format!("file={}", project.path("text").display());
    let example = format!("{ROOT}/examples/wordcount.yaml");
    for workers in ["1", "2"] {
        let ran = project.squall(&["run", &example, "-D", &file, "--workers", workers]);
        assert_eq!(ran.lines(), expected);
    }
}

#[test]
fn a_dry_run_prints_the_graph_and_starts_nothing() {
    let project = Project::new(
        "config: {topology.workers: 3}
bolts: [{id: out, use: file, with: {path: out.txt}, parallelism: 2}]
spouts: [{id: numbers, use: generator, parallelism: 2, numTasks: 4}]
streams: [{from: numbers, to: out, grouping: {type: FIELDS, args: [n]}}]",
    );
    let expected = [
        "topology t",
        "  spout numbers x4",
        "  bolt out x2",
        "    <- numbers/default (fields)",
        "  topology.workers = 2",
    ];
    assert_eq!(project.run(&["--dry-run", "-c", "topology.workers=2"]).lines(), expected);
    assert_eq!(fs::read_dir(project.path("job")).unwrap().count(), 1);
}

#[test]
#[cfg(feature = "kafka")]
fn the_command_knows_kafka() {
    let project = Project::new(
        "spouts: [{id: in, use: kafka, with: {brokers: '127.0.0.1:1', topic: a}}]
bolts: [{id: out, use: kafka, with: {brokers: '127.0.0.1:1', topic: b}}]
streams: [{from: in, to: out, grouping: {type: SHUFFLE}}]",
    );
    assert!(project.run(&["--dry-run"]).lines().contains(&"    <- in/default (shuffle)"));
}

#[test]
fn submit_reports_mistakes_before_it_looks_for_nimbus() {
    let project = Project::new("spouts: [{id: a, use: generater}]").with("cluster.yaml", "");
    let submit =
        |more: &[&str]| project.squall(&[&["submit", "--config", "cluster.yaml"], more].concat());
    submit(&["job/t.yaml"]).says(2, "job/t.yaml:1: there is no spout `generater`");
    submit(&["job/t.yaml", "--resources", "job"]).says(1, "is shipped with its folder");
    submit(&["a-job", "-D", "a=b"]).says(1, "go after `--`");
}

#[test]
fn a_new_python_project_runs_as_it_is() {
    let project = Project::new("");
    assert!(project.squall(&["new", "weather", "--python"]).lines().contains(&"  cd weather"));
    let ran = project.squall(&["run", "weather/topology.yaml"]);
    assert_eq!(ran.lines()[..3], ["the\t3", "and\t2", "rose\t2"]);
    project.squall(&["new", "weather"]).says(1, "is not empty");
    project.squall(&["new", "9 lives"]).says(1, "start with a letter");
}

#[test]
fn a_new_rust_project_passes_its_test_and_runs() {
    // With the workspace's target folder and versions, most of what it needs is built already.
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let folder = scratch.join("tides");
    if folder.exists() {
        fs::remove_dir_all(&folder).unwrap();
    }
    Project::new("").squall(&["new", folder.to_str().unwrap()]).lines();
    fs::copy(format!("{ROOT}/Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    let cargo = |command| {
        let mut cargo = Command::new(env!("CARGO"));
        // Build scripts watch these, so they would make both builds start over.
        let is_ours =
            |name: &str| name.starts_with("CARGO_PKG") || name.starts_with("CARGO_MANIFEST");
        for (name, _) in std::env::vars().filter(|(name, _)| is_ours(name)) {
            cargo.env_remove(name);
        }
        cargo.current_dir(&folder).env("CARGO_TARGET_DIR", scratch.parent().unwrap());
        Ran::of(cargo.args([command, "--offline", "--config=profile.dev.debug=false"]))
    };
    assert!(cargo("test").lines().contains(&"test tests::counts_each_word ... ok"));
    assert_eq!(cargo("run").sorted(), ["1\tnot", "1\tor", "2\tbe", "2\tto"]);
}

#[test]
fn a_job_offers_its_own_components() {
    let squall = Path::new(env!("CARGO_BIN_EXE_squall"));
    let mut job = Command::new(squall.with_file_name("examples/own_components"));
    job.arg(format!("{ROOT}/examples/own_components.yaml")).args(["-Drate=0.5", "--workers=2"]);
    let output = job.output().expect("the example is built by `cargo test --workspace`");
    assert_eq!(String::from_utf8(output.stdout).unwrap(), "tea\t6.0\npot\t45.0\n");
}
