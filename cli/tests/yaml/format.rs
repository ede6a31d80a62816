//! Flux's format: classes, includes, placeholders, and the ways in which people save YAML.

use crate::Project;

/// Prints the values of `VALUES`.
fn printing(values: &str) -> String {
    format!(
        "spouts:
  - id: source
    use: generator
    with:
      count: 1
      fields: [a, b]
      values: [{values}]
bolts: [{{id: print, use: stdout}}]
streams: [{{from: source, to: print}}]
"
    )
}

#[test]
fn placeholders_are_filled_and_their_values_stay_text() {
    let properties = "# saved by hand\r\nport = 80 \r\nhosts: [a, b]\r\nsea=größe\r\n";
    for (values, flags, expected) in [
        ("[${a}, x${a}${b}]", &["-Da=1", "-D", "b=2"][..], "1\tx12"),
        ("[${a}, '${b}']", &["-Da=k: v # c, d", "-Db=it's"], "k: v # c, d\tit's"),
        ("[${port}, ${sea}]", &["--filter", "p", "-Dport=81"], "81\tgröße"),
        ("${hosts}", &["-f", "p"], "a\tb"),
        ("[${hosts[1]}, ${list[0]}]", &["-f", "p", "-Dlist=c,d"], "b\tc"),
        ("[${ENV-SEA}, ${ENV-ABSENT:-none}]", &["--env-filter"], "north\tnone"),
        ("[$${HOME}, ${a:-}.]", &[], "${HOME}\t."),
        ("[${a}, ${b}]", &["-Da=[ab].log", "-Db=${a}"], "[ab].log\t${a}"),
    ] {
        let project = Project::new(&(printing(values) + "# ${unset}")).with("p", properties);
        assert_eq!(project.run(flags).lines(), [expected], "{values}");
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let plain = printing("[007, 1_000]");
    for yaml in [
        plain.replace('\n', "\r\n"),
        plain.replace('\n', "\r"),
        plain.replace('\n', "  \n\n"),
        format!("\u{feff}{plain}"),
        format!("# A title\n---\n{plain}---\n"),
        plain.trim_end().into(),
        format!("{plain}config: {{topology.workers: '1', topology.replay.harmless: \"yes\"}}"),
        plain.replace("count: 1", "count: '1'"),
        plain.replace("count: 1", "<<: {count: 1, values: []}"),
        plain.replace("id: source", "id: &it source").replace("from: source", "from: *it"),
        plain.replace("to: print", "to: print, name: unused, grouping: shuffle"),
        plain.replace("use: stdout", "use: stdout, with: null, cpuLoad: 10") + "config:\nincludes:",
    ] {
        assert_eq!(Project::new(&yaml).run(&[]).lines(), ["007\t1000"], "{yaml}");
    }
}

#[test]
fn includes_merge_as_in_flux_and_have_their_own_folders() {
    let main = "name: main
config: {mine: 1}
includes: [{file: parts/source.yaml, override: ${override}}, {file: /sink.yaml, resource: true}]
spouts: [{id: source, use: generator, with: {count: 1}}]";
    let source = "name: part
config: {mine: 2, theirs: 3}
includes: [../resources/sink.yaml]
spouts: [{id: source, use: file, with: {path: data.txt}}]";
    let sink = "bolts: [{id: print, use: stdout}, {id: unused, use: log}]
streams: [{from: source, to: print}]";
    let project = Project::new(main)
        .with("job/parts/source.yaml", source)
        .with("job/parts/data.txt", "beside the include")
        .with("job/resources/sink.yaml", sink);

    for (flag, name, mine, printed) in [
        ("-Doverride=no", "topology main", "  mine = 1", "0"),
        ("-Doverride=true", "topology part", "  mine = 2", "beside the include"),
    ] {
        let graph = project.run(&[flag, "--dry-run"]);
        assert!([name, mine, "  theirs = 3"].iter().all(|it| graph.lines().contains(it)));
        assert_eq!(project.run(&[flag]).lines(), [printed]);
    }
}

#[test]
fn a_flux_file_runs_unchanged() {
    let flux = r#"
name: "shell-topology"
config:
  topology.workers: 1
components:
  - {id: key, className: org.apache.storm.tuple.Fields, constructorArgs: [[word]]}
spouts:
  - id: "sentences"
    className: "org.apache.storm.flux.wrappers.spouts.FluxShellSpout"
    constructorArgs:
      - ["python3", "sentences.py"]
      - ["sentence"]
    configMethods:
      - {name: setEnv, args: [{SENTENCE: "tick tock tick"}]}
bolts:
  - id: "split"
    className: "org.apache.storm.flux.wrappers.bolts.FluxShellBolt"
    constructorArgs: [["python3", "split.py"]]
    parallelism: 2
    configMethods:
      - {name: setNamedStream, args: [words, [word]]}
      - {name: addComponentConfig, args: [suffix, "!"]}
  - id: "log"
    className: "org.apache.storm.flux.wrappers.bolts.LogInfoBolt"
    parallelism: 2
  - id: "count"
    className: "org.apache.storm.testing.TestWordCounter"
    parallelism: 2
streams:
  - {name: "sentences --> split", from: sentences, to: split, grouping: {type: SHUFFLE}}
  - {from: split, to: count, grouping: {type: FIELDS, args: [word], streamId: words}}
  - from: count
    to: log
    grouping:
      type: CUSTOM
      customClass:
        className: org.apache.storm.grouping.PartialKeyGrouping
        constructorArgs: [{ref: key}]
"#;
    let sentences = "import os, storm
class Sentences(storm.Spout):
    def nextTuple(self):
        storm.emit([os.environ['SENTENCE']], id=1)
        storm.endInput()
Sentences().run()";
    let split = "import storm
class Split(storm.BasicBolt):
    def initialize(self, conf, context):
        self.suffix = conf['suffix']
    def process(self, tup):
        for word in tup.values[0].split():
            storm.emit([word + self.suffix], stream='words')
Split().run()";
    let project = Project::new(flux).with("job/resources/sentences.py", sentences);
    let ran = project.with("job/resources/split.py", split).run(&[]);
    for expected in [r#""tick!" count=1"#, r#""tick!" count=2"#, r#""tock!" count=1"#] {
        ran.says(0, &format!("log: word={expected}"));
    }
}

#[test]
fn a_script_chooses_the_task_of_a_direct_reader() {
    let yaml = "spouts: [{id: choose, command: python3 choose.py, fields: word}]
bolts: [{id: count, use: count, parallelism: 3}, {id: print, use: stdout}]
streams: [{from: choose, to: count, grouping: DIRECT}, {from: ${from}, to: print}]";
    let script = "import storm
class Choose(storm.Spout):
    def initialize(self, conf, context):
        self.tasks = [int(task) for task, name in context['task->component'].items() if name == 'count']
    def nextTuple(self):
        for index in 0, 2, 2:
            storm.emitDirect(self.tasks[index], ['a'])
        storm.endInput()
Choose().run()";
    let project = Project::new(yaml).with("job/choose.py", script);
    assert_eq!(project.run(&["-Dfrom=count"]).sorted(), ["a\t1", "a\t2"]);
    project.run(&["-Dfrom=choose"]).says(2, "t.yaml:3: all readers of a stream are DIRECT or none");
}

#[test]
fn each_grouping_delivers_as_it_says() {
    for (grouping, most_per_task) in [
        ("ALL", "40"),
        ("GLOBAL", "40"),
        ("SHUFFLE", "10"),
        ("{type: PARTIAL_KEY, args: value}", "20"),
    ] {
        let ran = Project::new(&format!(
            "spouts: [{{id: same, use: generator, with: {{count: 40, values: [a]}}}}]
bolts: [{{id: count, use: count, with: {{partial: yes}}, parallelism: 4}}, {{id: print, use: stdout}}]
streams: [{{from: same, to: count, grouping: {grouping}}}, {{from: count, to: print}}]"
        ))
        .run(&[]);
        let tasks =
            if grouping == "ALL" { 4 } else { 40 / most_per_task.parse::<usize>().unwrap() };
        assert_eq!(ran.lines(), vec![format!("a\t{most_per_task}"); tasks], "{grouping}");
    }
}
