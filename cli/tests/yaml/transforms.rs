use std::time::Duration;

use squall::testing::{BoltTest, Simulation, collect};
use squall::{Count, Generator, Result, Topology, Value, Values};

use crate::Project;

/// The lines of a file, through these bolts in turn, to standard output.
fn pipeline(input: impl AsRef<[u8]>, bolts: &[&str]) -> Project {
    let mut yaml = "spouts: [{id: b0, use: file, with: {path: in}}]\nbolts:\n".to_owned();
    let mut streams = "streams:\n".to_owned();
    for (index, bolt) in bolts.iter().chain(&["use: stdout"]).enumerate() {
        yaml += &format!("  - {{id: b{}, {bolt}}}\n", index + 1);
        streams += &format!("  - {{from: b{index}, to: b{}}}\n", index + 1);
    }
    Project::new(&(yaml + &streams)).with("job/in", input)
}

const EVENTS: &str = r#"{"user": {"name": "ada", "tags": ["x"]}, "ip.src": "a", "n": 1}

{"n": 1.0, "user": {"name": "bo"}, "ip.src": "b"}
{"n": 20, "user": {"name": "ada"}, "ip.src": "a"}"#;

#[test]
fn json_is_parsed_and_its_parts_are_selected() {
    let picked = ["use: parse_json, with: {fields: [user.name, ip.src, user.tags.0]}"];
    let selected = [
        "use: parse_json",
        "use: select, with: {fields: [value.user.name, value.ip.src, value.user.tags.0]}",
    ];
    let ran = pipeline(EVENTS, &picked).run(&[]);
    assert_eq!(ran.lines()[0], "ada\ta\tx");
    assert_eq!(ran.lines(), pipeline(EVENTS, &selected).run(&[]).lines());

    let kept = pipeline("{\"a\": 1}", &["use: parse_json, with: {fields: a, keep: line}"]);
    assert_eq!(kept.run(&[]).lines(), ["1\t{\"a\": 1}"]);
}

#[test]
fn a_filter_passes_what_meets_every_condition() {
    let values = r#"1 2.0 "3" "007" null "" 9007199254740993"#;
    let rows = String::from_iter(values.split(' ').enumerate().map(|(id, it)| {
        format!("{{\"id\": {id}, \"of\": {{\"n\": {it}}}, \"is\": {}}}\n", id == 1)
    }));
    let run = |with: &str| {
        let filter = format!("use: filter, with: {{{with}}}");
        let parse = "use: parse_json, with: {fields: [id, of, is]}";
        pipeline(&rows, &[parse, &filter, "use: select, with: {fields: id}"]).run(&[])
    };
    for (with, passed) in [
        ("field: of.n, at_least: 2, below: 7", "12"),
        ("field: of.n, above: 2, at_most: 7", "23"),
        ("field: of.n, above: 9007199254740992", "6"),
        ("field: of.n, is: [2, 3, 7]", "12"),
        ("field: of.n, is: 007", "3"),
        ("field: of.n, is_not: [1, '']", "12346"),
        ("field: is, is: true", "1"),
    ] {
        assert_eq!(run(with).lines().concat(), passed, "{with}");
    }
    run("is: 1").says(2, "name a `field:` of [id, of, is]");
    run("field: id").says(2, "it needs `is`");
    run("field: id, above: few").says(2, "`few` is not a number");

    let grep =
        pipeline("an ERROR\nerror\nFATAL", &["use: filter, with: {contains: [ERROR, FATAL]}"]);
    assert_eq!(grep.run(&[]).lines(), ["an ERROR", "FATAL"]);
    let words = pipeline("many", &["use: filter, with: {above: 1}"]);
    words.run(&["-c", "topology.replay.max.tries=1"]).says(1, "is not a number");
}

#[test]
fn a_patterns_groups_become_fields() {
    let run = |with: &str| {
        let parse = format!("use: parse_regex, with: {{{with}}}");
        let project = pipeline("größe=1\n\nb=\n  at main", &[&parse]);
        project.run(&["-c", "topology.replay.max.tries=1"])
    };
    let pattern = r"pattern: '(?<key>\w+)(=)(?<value>\d*)'";
    let skipping = run(&format!("{pattern}, skip_others: true, keep: line"));
    assert_eq!(skipping.lines(), ["größe\t1\tgröße=1", "b\t\tb="]);
    run(pattern).says(1, "does not match `  at main`");
    run("pattern: '(a)'").says(2, "names no field");
    run("pattern: '(?<a>'").says(2, "unclosed group");
}

#[test]
fn equal_keys_are_counted_together_and_ranked() {
    let parse = "use: parse_json, with: {fields: [n, user.name], as: [n, name]}";
    assert_eq!(pipeline(EVENTS, &[parse, "use: count"]).run(&[]).sorted(), ["1\t2", "20\t1"]);
    let top = pipeline(EVENTS, &[parse, "use: top, with: {by: n, limit: 2}"]);
    assert_eq!(top.run(&[]).lines(), ["20\tada", "1\tada"]);

    let numbers: Vec<_> = (0..1000).map(|n| (n * 7 % 1000).to_string()).collect();
    let bolts = ["use: split, with: {separator: ',', as: n}", "use: top, with: {by: n, limit: 2}"];
    assert_eq!(pipeline(numbers.join(",,"), &bolts).run(&[]).lines(), ["999", "998"]);
}

#[test]
fn dead_letters_are_a_stream() {
    let yaml = "config: {topology.replay.max.tries: 2, topology.replay.harmless: true}
spouts: [{id: lines, use: file, with: {path: in}}]
bolts:
  - {id: parse, use: parse_json}
  - {id: letters, use: select, with: {fields: [record, tries]}}
  - {id: print, use: stdout}
streams:
  - {from: lines, to: parse}
  - {from: lines, to: letters, grouping: {type: SHUFFLE, streamId: dead_letters}}
  - {from: letters, to: print}";
    let ran = Project::new(yaml).with("job/in", b"1\n{broken\ncaf\xe9\n").run(&[]);
    assert_eq!(ran.sorted(), ["caf\\xe9\t0", "{broken\t2"]);
}

#[test]
fn a_tick_emits_the_counts_that_changed() -> Result {
    let second = Duration::from_secs(1);
    let total = |word, count: u64| Values::from([Value::Text(word), count.into()]);
    let mut test = BoltTest::with(|| Count::by([0]), |bolt| bolt.tick_every(second))?;
    test.send("a")?;
    assert_eq!(test.advance(second)?, [total("a", 1)]);
    test.send("b")?;
    assert_eq!(test.advance(second)?, [total("b", 1)]);
    assert_eq!(test.advance(second)?, []);
    assert_eq!(test.finish()?.len(), 2);
    Ok(())
}

#[test]
fn only_its_own_interval_makes_count_emit_early() {
    let project = Project::new(
        "config: {topology.tick.tuple.freq.secs: 0.01}
spouts: [{id: same, use: generator, with: {count: 20, rate: 100, values: [a]}}]
bolts: [{id: count, use: count, with: {every: ${every:-null}}}, {id: print, use: stdout}]
streams: [{from: same, to: count}, {from: count, to: print}]",
    );
    assert_eq!(project.run(&[]).lines(), ["a\t20"]);
    let ran = project.run(&["-Devery=0.01"]);
    assert!(matches!(ran.lines()[..], [_, .., "a\t20"]), "{}", ran.out);
}

#[test]
fn a_generator_keeps_its_rate_over_all_tasks() -> Result {
    let mut topology = Topology::new("paced");
    let generator = || Generator::new(|n| n).rate(100.0).count(250);
    let numbers = collect(&topology.spout("numbers", generator).tasks(3), "all");
    let mut simulation = Simulation::new(topology)?;
    simulation.advance(Duration::from_millis(995))?;
    let mut first = numbers.take();
    first.sort_unstable();
    assert_eq!(first, Vec::from_iter(0..100));
    simulation.run()?;
    assert_eq!(numbers.take().len(), 150);
    Ok(())
}

#[test]
fn a_count_takes_checkpoints_behind_a_pipe_too_and_keeps_none() {
    for (with, is_checkpointed) in [("{}", true), ("{stateful: false}", false)] {
        let project = Project::new(&format!(
            "name: t
spouts: [{{id: lines, use: stdin}}]
bolts: [{{id: split, use: split}}, {{id: count, use: count, with: {with}}}]
streams: [{{from: lines, to: split}}, {{from: split, to: count}}]"
        ));
        let ran = project.run(&[]);
        assert_eq!(
            (ran.code, ran.log.contains("cannot rewind")),
            (0, is_checkpointed),
            "{}",
            ran.log
        );
        assert!(!project.path(".local").exists(), "it would keep a second run out");
    }
}
