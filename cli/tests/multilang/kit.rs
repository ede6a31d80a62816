//! Scripts from text, and small topologies around them.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use squall::testing::{Collected, collect};
use squall::{
    BoltNode, DeadLetter, IterSpout, Metrics, Script, Serializer, ShellBolt, ShellSpout, Topology,
    Values, keys,
};

pub const TIMEOUT: &str = "topology.subprocess.timeout.secs";
pub const FORMATS: [Serializer; 2] = [Serializer::Json, Serializer::Msgpack];

/// Something that `tests/install` has put in `target/`.
pub fn installed(path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target").join(path);
    assert!(path.exists(), "{} is missing: run tests/install", path.display());
    path
}

/// Python source, which may be indented as a whole.
pub fn dedent(source: &str) -> String {
    let lines = source.lines().filter(|line| !line.trim().is_empty());
    let margin = lines.clone().map(|line| line.len() - line.trim_start().len()).min().unwrap_or(0);
    lines.map(|line| format!("{}\n", &line[margin..])).collect()
}

fn run_python(source: String) -> Script {
    // The source is kept out of the command, which errors quote.
    let python = installed("venv/bin/python").display().to_string();
    let script = Script::new([&python, "-c", "import os; exec(os.environ['SOURCE'])"]);
    script.env("SOURCE", format!("import json, os, sys, time\n{source}")).emits(["value"])
}

/// A script that defines the class `It` on our module.
pub fn python(source: &str) -> Script {
    run_python(format!("import storm\n{}It().run()", dedent(source)))
}

/// A script that defines the class `It` on pystorm.
pub fn pystorm(format: Serializer, source: &str) -> Script {
    let name = format!("{format:?}").to_lowercase();
    let source = format!("import pystorm\n{}It(serializer='{name}').run()", dedent(source));
    run_python(source).serializer(format)
}

/// A script with no library. It has shaken hands, and `inputs()` answers heartbeats.
pub fn bare(source: &str) -> Script {
    let start = r#"
        def read():
            return json.loads("".join(iter(lambda: sys.stdin.readline() or sys.exit(), "end\n")))
        def send(**message):
            print(json.dumps(message, indent=1), "end", sep="\n", flush=True)
        def inputs():
            while tup := read():
                if tup["stream"] == "__heartbeat":
                    assert (tup["comp"], tup["task"], tup["tuple"]) == (None, -1, [])
                    send(command="sync")
                else:
                    yield tup
        def emit(*values, **options):
            send(command="emit", tuple=values, need_task_ids=False, **options)
        setup = read()
        open(os.path.join(setup["pidDir"], str(os.getpid())), "w").close()
        send(pid=os.getpid())"#;
    run_python(dedent(start) + &dedent(source))
}

/// A script that defines the class `It` on our Node module.
pub fn node(source: &str) -> Script {
    let source = format!("const storm = require('./storm');\n{source}\nnew It().run();");
    Script::new(["node", "-e", "eval(process.env.SOURCE)"]).env("SOURCE", source).emits(["value"])
}

/// A tuple from the items of a JSON array.
pub fn row(items: &str) -> Values {
    let mut row = Values::new();
    row.set_json_array(format!("[{items}]").as_bytes()).unwrap();
    row
}

pub fn numbers(count: u32) -> Vec<Values> {
    (0..count).map(|number| Values::from([number])).collect()
}

/// The tuples as text, in an order that does not depend on timing.
pub fn sorted(tuples: Vec<Values>) -> Vec<String> {
    let mut texts = Vec::from_iter(tuples.iter().map(Values::to_string));
    texts.sort();
    texts
}

#[track_caller]
pub fn until(what: &str, mut check: impl FnMut() -> bool) {
    let began = Instant::now();
    while !check() {
        assert!(began.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A topology in which tuples may fail.
pub fn topology() -> Topology {
    let mut topology = Topology::new("scripts");
    topology.replays_are_harmless();
    topology
}

/// Tuples from the spout `in`, through the bolt `script`. By default each has one try.
pub struct Through {
    pub topology: Topology,
    pub bolt: BoltNode<ShellBolt>,
    results: Collected<Values>,
    letters: Collected<DeadLetter>,
}

pub struct Outcome {
    pub results: Vec<Values>,
    pub letters: Vec<DeadLetter>,
    pub metrics: Metrics,
}

pub fn through(script: Script, inputs: Vec<Values>) -> Through {
    let mut topology = topology();
    topology.set(keys::MAX_TRIES, 1);
    let spout = topology.spout("in", move || IterSpout::new(inputs.clone()));
    let bolt = topology.bolt("script", move || ShellBolt::new(&script)).shuffle(&spout);
    let (results, letters) = (collect(&bolt, "results"), collect(&spout.dead_letters(), "letters"));
    Through { topology, bolt, results, letters }
}

impl Through {
    pub fn set(mut self, key: &str, value: impl Into<serde_json::Value>) -> Self {
        self.topology.set(key, value);
        self
    }

    pub fn tasks(self, tasks: usize) -> Self {
        Self { bolt: self.bolt.tasks(tasks), ..self }
    }

    pub fn run(self) -> Outcome {
        let metrics = self.topology.run().unwrap();
        Outcome { results: self.results.take(), letters: self.letters.take(), metrics }
    }

    /// The results of a run in which nothing may fail.
    #[track_caller]
    pub fn results(self) -> Vec<Values> {
        let Outcome { results, letters, metrics } = self.run();
        assert_eq!((letters, metrics.doubt()), (Vec::new(), None));
        results
    }
}

/// The spout `script`, into a bolt that fails the first try of `[3]` and collects the rest.
pub fn from_spout(script: Script) -> (Topology, Collected<Values>) {
    let mut topology = topology();
    let spout = topology.spout("script", move || ShellSpout::<Values>::new(&script));
    let picky = || {
        let mut has_failed = false;
        squall::bolt_fn(move |tuple: squall::Input<Values>, out: &mut squall::Output<Values>| {
            let is_refused = tuple.owned() == row("3") && !std::mem::replace(&mut has_failed, true);
            squall::ensure!(!is_refused, "not yet");
            out.emit(tuple);
            Ok(())
        })
    };
    let results = collect(&topology.bolt("picky", picky).shuffle(&spout), "results");
    (topology, results)
}
