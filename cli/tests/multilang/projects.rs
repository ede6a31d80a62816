//! Folders of scripts, through `squall run`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::kit::*;

fn squall(file: &Path, cache: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_squall"));
    command.arg("run").arg(file).env("SQUALL_CACHE", cache).env("PIP_NO_INDEX", "1");
    command
}

/// Whether it succeeded, its results, and its log.
fn outcome(command: &mut Command) -> (bool, String, String) {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.success(), text(output.stdout), text(output.stderr))
}

/// Runs until all these have been logged, and returns the log so far.
fn await_log(command: &mut Command, is_enough: impl Fn(&str) -> bool) -> String {
    let mut child = command.args(["--for", "60"]).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stderr, mut log) = (BufReader::new(child.stderr.take().unwrap()), String::new());
    while !is_enough(&log) {
        assert!(stderr.read_line(&mut log).unwrap() > 0, "it ended with:\n{log}");
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    log
}

fn write(folder: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        fs::write(folder.join(name), dedent(text)).unwrap();
    }
}

fn folder() -> TempDir {
    TempDir::with_prefix("a user's folder ").unwrap()
}

#[test]
fn the_output_of_sparse_quickstart_runs_and_no_script_outlives_a_kill() {
    let file = installed("streamparse/quickstart/topologies/wordcount.py");
    let pids = |log: &str| {
        let found = log.split("[pid=").skip(1).filter_map(|it| it.split_once(']'));
        std::collections::BTreeSet::from_iter(found.map(|it| it.0.to_owned()))
    };
    let log = await_log(&mut squall(&file, &installed("cache")), |log| !pids(log).is_empty());
    assert!(log.contains("counted [") && !log.contains("ERROR"), "{log}");
    for stat in pids(&log).iter().map(|pid| format!("/proc/{pid}/stat")) {
        until("it is gone", || !fs::read_to_string(&stat).is_ok_and(|it| !it.contains(") Z ")));
    }
}

#[test]
fn a_streamparse_project_keeps_its_parallelism_settings_streams_and_serializer() {
    let config = r#"{"serializer": "msgpack", "envs": {
        "test": {"use_virtualenv": false, "options": {"from.env": "env"}}, "prod": {}}}"#;
    let components = r#"
        from streamparse import Bolt, Spout, Stream
        class Once(Spout):
            outputs = [Stream(fields=["blob"], name="blobs")]
            def activate(self):
                self.emit([b"\xff"], stream="blobs")
        class Show(Bolt):
            def initialize(self, conf, context):
                self.facts = [conf[f"from.{it}"] for it in ("env", "topology", "component")]
            def process(self, tup):
                self.logger.info("saw %r %s.", tup.values.blob, " ".join(self.facts))"#;
    let topology = r#"
        from streamparse import Grouping, Topology
        from parts import Once, Show
        print("stray")
        class Mine(Topology):
            config = {"from.topology": "${topology}"}
            once = Once.spec()
            show = Show.spec(inputs={once["blobs"]: Grouping.ALL}, par={"test": 3, "prod": 9},
                             config={"from.component": "component"})"#;
    let project = folder();
    let files =
        [("config.json", config), ("src/parts.py", components), ("topologies/mine.py", topology)];
    write(project.path(), &files);
    let mut command = squall(&project.path().join("topologies/mine.py"), project.path());
    let path = format!("{}:{}", installed("venv/bin").display(), std::env::var("PATH").unwrap());
    let (succeeded, _, log) = outcome(command.env("PATH", path));
    assert!(!succeeded && log.contains("SQUALL_STREAMPARSE_ENV to one of prod, test"), "{log}");

    let expected = r"saw b'\xff' env ${topology} component.";
    await_log(command.env("SQUALL_STREAMPARSE_ENV", "test"), |log| {
        log.matches(expected).count() == 3
    });

    let mistaken = r#"
        from streamparse import ShellSpout, Topology
        class Mine(Topology):
            lost = ShellSpout.spec(command="ruby", script="gone.rb", outputs=["x"])"#;
    write(project.path(), &[("topologies/mine.py", mistaken)]);
    let (succeeded, _, log) = outcome(&mut command);
    assert!(!succeeded && log.contains("mine.py: `lost`: there is no gone.rb"), "{log}");
}

#[test]
fn a_virtualenv_is_built_once_and_again_when_its_requirements_change() {
    let yaml = "
        requirements: requirements.txt
        spouts: [{id: greet, command: [python, greet.py, 1.50, yes], fields: [text], parallelism: 2}]
        bolts: [{id: print, use: stdout}]
        streams: [{from: greet, to: print}]";
    let script = "
        import sys, greeting, storm
        class Greet(storm.Spout):
            def nextTuple(self):
                storm.emit([' '.join([greeting.TEXT, *sys.argv[1:]])])
                storm.endInput()
        Greet().run()";
    let (project, cache) = (folder(), folder());
    write(
        project.path(),
        &[
            ("topology.yaml", yaml),
            ("resources/greet.py", script),
            ("wheel/greeting.py", "TEXT = 'hello'"),
            (
                "wheel/greeting-1.dist-info/METADATA",
                "Metadata-Version: 2.1\nName: greeting\nVersion: 1",
            ),
            ("wheel/greeting-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true"),
            ("wheel/greeting-1.dist-info/RECORD", ""),
        ],
    );
    let (wheel, requirements) =
        ("./greeting-1-py3-none-any.whl", project.path().join("requirements.txt"));
    let mut zip = Command::new("python3");
    zip.args(["-m", "zipfile", "-c", wheel, "wheel/greeting.py", "wheel/greeting-1.dist-info"]);
    assert!(zip.current_dir(&project).status().unwrap().success());
    let mut command = squall(&project.path().join("topology.yaml"), cache.path());

    fs::write(&requirements, format!("\u{feff}# As Notepad saves it\r\n{wheel}\r\n")).unwrap();
    for builds in [1, 0] {
        let (succeeded, results, log) = outcome(&mut command);
        assert!(succeeded && results == "hello 1.50 yes\n".repeat(2), "{results}{log}");
        assert_eq!(log.matches("building a virtualenv").count(), builds, "{log}");
    }
    fs::write(&requirements, "./absent-1-py3-none-any.whl").unwrap();
    let (succeeded, _, log) = outcome(&mut command);
    assert!(!succeeded && log.contains("cannot build a virtualenv from"), "{log}");
}
