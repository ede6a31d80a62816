use crate::Project;

const GOOD: &str = "name: good
config:
  topology.workers: 1
spouts:
  - id: lines
    use: generator
    with: {count: 1, values: [a b]}
bolts:
  - id: split
    use: split
    parallelism: 1
  - id: count
    use: count
streams:
  - from: lines
    to: split
  - from: split
    to: count
    grouping:
      type: FIELDS
      args: [word]
";

const SHELL: &str = "className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt";

#[test]
fn each_mistake_is_reported_alone_with_its_line_and_a_way_out() {
    let cycle = "[word]\n  - {from: count, to: split}";
    let method =
        format!("{SHELL}\n    constructorArgs: [[cat]]\n    configMethods: [{{name: setEnvs}}]");
    for (old, new, expected) in [
        ("name: good", "name: a/b", "1: \"a/b\" cannot be a name"),
        ("topology.workers: 1", "topology: {workers: 1}", "3: settings are not nested"),
        ("config:", "confg:", "2: there is no key `confg`; did you mean `config`?"),
        ("workers: 1", "wokers: 1", "3: there is no setting topology.wokers; did you mean"),
        ("workers: 1", "workers: many", "3: the setting topology.workers cannot be"),
        ("workers: 1", "workers: ${n}", "3: `${n}` has no value; pass -D n=VALUE"),
        ("workers: 1", "workers: ${ENV-N}", "3: `${ENV-N}` has no value; set the environment"),
        ("use: generator", "use: genrator", "6: there is no spout `genrator`; did you mean"),
        ("use: generator", "use: split", "6: `split` is a bolt; move it under `bolts:`"),
        ("use: generator", "uses: generator", "6: there is no key `uses`; did you mean `use`?"),
        ("{count: 1", "{cuont: 1", "7: there is no key `cuont`; did you mean `count`?"),
        ("{count: 1", "{count: -1", "7: expected a whole number from 0, not the integer `-1`"),
        ("{count: 1", "{rate: 0", "5: `lines`: the rate must be at least"),
        ("    use: split\n", "", "9: `split` needs `use:`, `command:` or `className:`"),
        ("use: split", "use: select", "9: `fields:` is missing"),
        (
            "use: split",
            "className: com.example.Split",
            "10: Squall cannot run the Java class `com.example.Split`",
        ),
        ("use: split", &method, "12: there is no method `setEnvs`; did you mean `setEnv`?"),
        ("parallelism: 1", "parallelism: 0", "11: expected a whole number from 1"),
        ("name: good", "name:\u{a0}good", "1: replace the no-break spaces"),
        ("{count: 1", "{count:\u{a0}1", "replace the no-break spaces"),
        ("    use: split", "\u{a0}   use: split", "10: replace the no-break spaces"),
        ("parallelism: 1", "use: log", "11: `use:` is given twice"),
        (
            "    parallelism",
            "\tparallelism",
            "11: this is not YAML (while scanning a plain scalar, found a tab); indent with spaces",
        ),
        (
            "use: count",
            "use: count\n  - {id: split, use: log}",
            "14: the id `split` is taken, on line 9",
        ),
        ("use: count", "use: count\n  - {id: idle, use: log}", "14: `idle` has no input; add"),
        ("to: split", "to: spilt", "16: there is no component `spilt`; did you mean `split`?"),
        ("to: split", "to: lines", "16: `lines` is a spout, which reads no stream"),
        ("to: split", "too: split", "16: there is no key `too`; did you mean `to`?"),
        ("FIELDS", "FEILDS", "20: there is no choice `FEILDS`; did you mean `FIELDS`?"),
        ("      args: [word]\n", "", "20: name the key's fields"),
        ("[word]", "[wrod]", "21: `split`: there is no field `wrod`; did you mean `word`?"),
        (
            "[word]",
            "[word]\n      streamId: errors",
            "22: `split`: there is no stream `errors`; choose from `default`",
        ),
        ("[word]", cycle, "this stream closes a cycle: split -> count -> split"),
        ("[word]", "[word]\n  - {from: lines, to: split}", "22: `split` reads this stream already"),
        ("to: split", "to: split\n    grouping: DIRECT", "17: `lines` names no task when it emits"),
        ("[word]", "[word]\nincludes: [{file: absent.yaml}]", "22: cannot read job/absent.yaml"),
        ("[word]", "[word]\nincludes: [{file: ./t.yaml}]", "22: job/t.yaml includes itself"),
        (
            "[word]",
            "[word]\ntopologySource: {className: a.B}",
            "22: Squall cannot run the Java class `a.B`",
        ),
        ("[word]", "[word]\n---\nname: other", "22: a second document starts here"),
        (GOOD, "# nothing", "1: the file is empty"),
        (GOOD, "name: x", "1: there is no spout"),
    ] {
        let ran = Project::new(&GOOD.replacen(old, new, 1)).run(&[]);
        let is_alone = ran.log.starts_with("error: job/t.yaml:") && ran.log.lines().count() == 1;
        assert!(ran.code == 2 && is_alone && ran.log.contains(expected), "{new}: {}", ran.log);
    }
}

#[test]
fn independent_mistakes_are_reported_together() {
    let yaml =
        GOOD.replace("generator", "gen").replace("use: count", "use: count\n    with: {bye: a}");
    let project = Project::new(&(yaml + "includes: [more.yaml]")).with("job/more.yaml", "\nnam: x");
    let log = project.run(&["--dry-run"]).log;
    let places: Vec<_> = log.lines().filter_map(|line| line.split(": ").next()).collect();
    assert_eq!(places, ["error", "job/more.yaml:2", "job/t.yaml:6", "job/t.yaml:14"], "{log}");
}

#[test]
fn the_report_on_a_large_file_is_short() {
    let lines = |line: fn(u32) -> String| (0..1000).map(line).collect::<String>();
    let bolts = lines(|n| format!("\n- {{id: b{n}, use: log}}"));
    let streams = lines(|n| format!("\n- {{from: b0, to: unheard-of-{n}}}"));
    let ran = Project::new(&format!("bolts:{bolts}\nstreams:{streams}")).run(&[]);
    ran.says(2, "no component `unheard-of-0`; none of the 1000 is like it");
    assert_eq!(ran.log.lines().count(), 101);
}

#[test]
fn what_would_give_a_wrong_result_is_refused() {
    let shuffled =
        GOOD.replace("FIELDS", "SHUFFLE").replace("use: count", "use: count\n    parallelism: 2");
    Project::new(&shuffled).run(&[]).says(2, "{type: FIELDS, args: [word]}");
    let with_default = Project::new(&GOOD.replace("a b", "${text:-a}"));
    with_default.run(&["-Dtxet=b"]).says(2, "no placeholder `txet`; did you mean `text`?");
}

#[test]
fn a_file_past_the_limits_is_refused() {
    let aliases = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    Project::new(&aliases.fold("a0: &a0 x\n".into(), |a: String, b| a + &b))
        .run(&[])
        .says(2, "expand");
    Project::new(&"- ".repeat(1000)).run(&[]).says(2, "nested more than 64 deep");
    Project::new(&"#".repeat(5 << 20)).run(&[]).says(1, "larger than 4 MiB");
}

#[test]
fn a_dry_run_checks_input_files_and_addresses() {
    let dry_run = |spout| {
        let yaml = format!("spouts:\n  - {{id: in, {spout}}}");
        Project::new(&yaml).with("job/a.txt", "").run(&["--dry-run"])
    };
    dry_run("use: file, with: {path: b.txt}").says(2, "t.yaml:2: `in`: cannot read ");
    dry_run("use: file, with: {path: '*.csv'}").says(2, "no file matches ");
    dry_run("use: tcp, with: {listen: localhost}").says(2, "cannot listen on localhost");
    dry_run("use: file, with: {path: '*.txt'}").says(0, "");
    dry_run("use: file, with: {path: b.txt, follow: true}").says(0, "");
}

#[test]
fn an_output_that_would_be_read_again_is_refused() {
    let yaml = "
spouts: [{id: in, use: file, with: {path: ./*.log}}]
bolts: [{id: split, use: split}, {id: out, use: file, with: {path: '${out}'}}]
streams: [{from: in, to: split}, {from: split, to: out}]";
    let project = Project::new(yaml).with("job/a.log", "a b");
    project.run(&["-Dout=words.log"]).says(2, "`out`: what it writes would be read again as");
    project.run(&["-Dout=~/words.log"]).says(0, "");
    assert_eq!(std::fs::read_to_string(project.path("words.log")).unwrap(), "a\nb\n");
}

#[test]
fn a_newcomers_slips_get_a_way_out() {
    let run = |spout| {
        let yaml = format!("spouts: [{{id: in, {spout}}}]");
        Project::new(&yaml).with("job/a.py", "import storm").run(&[])
    };
    run("use: file, path: a.py").says(2, "Its options go under `with:`");
    run("use: file, to: out").says(2, "Who reads whom is said under `streams:`");
    run("command: a.py").says(2, "write its interpreter first, or ./a.py");
    run("command: python3 a.py").says(1, "Does it call `run()`");
}
