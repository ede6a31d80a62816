//! The manual's examples in YAML and Python. Those in Rust are the doctests of `tests/manual`.

use std::fs;
use std::process::Command;

use crate::{Project, Ran};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// What a fragment with these words needs around it. Any other example has to be a whole topology.
const FRAMES: &[(&str, &str)] = &[
    ("id: split, command:", "{}spouts: [{id: in, use: stdin}]\nstreams: [{from: in, to: split}]"),
    ("id: totals", "{}spouts: [{id: in, use: stdin}]\nstreams: [{from: in, to: totals}]"),
    ("to: rejects", "{}spouts: [{id: requests, use: stdin}]\nbolts: [{id: rejects, use: stdout}]"),
    ("includes:", "{}spouts: [{id: in, use: stdin}]"),
    ("security.protocol:", "spouts:\n  - id: in\n    use: kafka\n{}"),
    (
        "from: clicks",
        "includes: [sinks.yaml]\n{}spouts: [{id: clicks, use: generator, \
         with: {fields: [page, at, millis], values: [[a, 1, 2]]}}]",
    ),
];

fn examples(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(format!("{ROOT}/{page}")).unwrap();
    let blocks = text.split("```").skip(1).step_by(2);
    blocks.filter_map(|it| Some(it.strip_prefix(language)?.strip_prefix('\n')?.into())).collect()
}

fn example(page: &str, language: &str, words: &str) -> String {
    examples(page, language).into_iter().find(|it| it.contains(words)).expect(words)
}

/// Of every page, with its name.
fn all_examples(language: &str) -> Vec<(String, String)> {
    let names = fs::read_dir(format!("{ROOT}/docs")).unwrap().map(|it| it.unwrap().file_name());
    let pages = names.map(|name| format!("docs/{}", name.display())).chain(["README.md".into()]);
    let of = |page: String| examples(&page, language).into_iter().map(move |it| (page.clone(), it));
    pages.filter(|page| page.ends_with(".md")).flat_map(of).collect()
}

fn framed(yaml: &str) -> String {
    let frame = FRAMES.iter().find(|it| !yaml.contains("spouts:") && yaml.contains(it.0));
    frame.map_or("{}", |it| it.1).replace("{}", yaml)
}

/// With the files that the examples name.
fn project(yaml: &str) -> Project {
    let sinks = "bolts: [{id: print, use: stdout}, {id: late, use: stdout}]";
    let files = ["access.jsonl", "measure.py", "requirements.txt", "split.py", "totals.py"];
    let project =
        files.iter().fold(Project::new(yaml), |it, name| it.with(&format!("job/{name}"), ""));
    ["sinks.yaml", "parts/sinks.yaml", "production.yaml"]
        .iter()
        .fold(project, |it, name| it.with(&format!("job/{name}"), sinks))
}

#[test]
fn all_yaml_is_accepted_by_its_reader() {
    for (page, yaml) in all_examples("yaml") {
        let project = project(&framed(&yaml).replace("ENV-KAFKA_PASSWORD", "ENV-SEA"));
        let ran = match yaml.split(':').next().unwrap() {
            // Only a Kubernetes cluster could judge it.
            "apiVersion" => continue,
            _ if page.ends_with("kafka.md") && !cfg!(feature = "kafka") => continue,
            "scrape_configs" => Ran::of(
                Command::new(format!("{ROOT}/target/prometheus/usr/bin/promtool"))
                    .args(["check", "config", "--syntax-only"])
                    .arg(project.path("job/t.yaml")),
            ),
            _ if page.contains("cluster") => {
                project.squall(&["init-cluster", "--credentials-only", "--config", "job/t.yaml"])
            }
            _ => project.run(&["--dry-run"]),
        };
        assert_eq!(ran.code, 0, "{page}:\n{yaml}\n{}", ran.log);
    }
}

#[test]
fn the_first_file_counts_paths() {
    let log = ["/a", "/b", "/b"].map(|path| format!(r#"{{"path": "{path}", "status": 200}}"#));
    let project = Project::new(&example("docs/yaml.md", "yaml", "name: paths"));
    assert_eq!(
        project.with("job/access.jsonl", log.join("\n")).run(&[]).lines(),
        ["/b\t2", "/a\t1"]
    );
}

#[test]
fn the_log_gives_an_alert() {
    // It is to end, and its lines are not to straddle a minute.
    let yaml = example("docs/components.md", "yaml", "name: alerts");
    let yaml = yaml.replace("follow: true", "follow: false").replace("1m", "100 tuples");
    let requests = [("/a", 500), ("/b", 503), ("/a", 502), ("/b", 200), ("/b", 404), ("/a", 500)];
    let line = |(path, status)| {
        format!("::1 - - [04/Jan/2027:12:00:00 +0100] \"GET {path} HTTP/1.1\" {status} 12\n")
    };
    let project = Project::new(&yaml).with("job/access.log", requests.map(line).concat());
    project.run(&[]).lines();
    let alerts = fs::read_to_string(project.path("job/alerts.jsonl")).unwrap();
    let alert: serde_json::Value = serde_json::from_str(&alerts).unwrap();
    assert!(alert["path"] == "/a" && alert["count"] == 3, "{alert}");
}

#[test]
fn all_python_runs() {
    for (page, source) in all_examples("python") {
        // A class by itself gets its imports, and is run.
        let class = source.split("class ").nth(1).and_then(|it| it.split('(').next()).expect(&page);
        let whole = format!("import collections, storm\n{source}\n{class}().run()");
        let yaml = "spouts: [{id: lines, use: file, with: {path: in}}]
bolts:
  - {id: script, command: python3 it.py, fields: word, stateful: true}
  - {id: print, use: stdout}
streams: [{from: lines, to: script}, {from: script, to: print}]";
        let ran = Project::new(yaml).with("job/it.py", whole).with("job/in", "to be").run(&[]);
        let expected: &[&str] = if class == "Split" { &["to", "be"] } else { &[] };
        assert_eq!(ran.lines(), expected, "{page}:\n{source}");
    }
}
