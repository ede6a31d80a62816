//! Sources rewind and the file sink commits, so that a copy has each record once.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use squall::{Checkpoint, CheckpointStore, MemoryStore, Stream, Topology, Worker, bail, keys};
use squall_components::{
    Csv, Endpoint, FileSink, FileSpout, Generator, IterSpout, TcpSpout, Text, ZeroMqSpout,
};

use crate::tcp::connect;
use crate::unsteady::Unsteady;
use crate::zeromq::Peer;
use crate::{files_in, free_address, numbers, until};

struct Job {
    folder: tempfile::TempDir,
    store: Arc<Unsteady>,
    refused: Arc<Mutex<BTreeSet<String>>>,
}

impl Job {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { folder, store: Arc::default(), refused: Arc::default() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Copies a source to rolled files, and fails the first try of each number that ends in 4999.
    fn start(&self, tasks: usize, source: impl Fn(&mut Topology) -> Stream<String>) -> Worker {
        let mut topology = Topology::new("copy");
        topology.set(keys::CHECKPOINT_INTERVAL, 5).set(keys::MAX_BACKOFF, 0.01);
        topology.set(keys::EXECUTORS, 1).set(keys::MAX_PENDING, 500);
        let (records, refused) = (source(&mut topology), self.refused.clone());
        let path = self.path("out/copy.txt");
        let sink = move || FileSink::new(&path, Text::<String>::new()).roll_at(300_000);
        topology.bolt("out", sink).tasks(tasks).set(keys::STATEFUL, true).shuffle(&records);
        records.sink("flaky", move |record| {
            if record.ends_with("4999") && refused.lock().unwrap().insert(record.into()) {
                bail!("on purpose");
            }
            Ok(())
        });
        topology.start_with(self.store.clone()).unwrap()
    }

    /// The numbers that were published, in order.
    fn copy(&self) -> Vec<String> {
        fs::create_dir_all(self.path("out")).unwrap();
        let files = files_in(&self.path("out")).into_iter().filter(|it| !it.0.starts_with('.'));
        let text = String::from_iter(files.map(|it| it.1));
        let mut copy = Vec::from_iter(text.lines().map(|line| line.trim().to_owned()));
        copy.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        copy
    }

    /// Stops as soon as more is published.
    fn run_a_little(&self, worker: Worker) {
        let before = self.copy().len();
        until("more is published", || worker.is_over() || self.copy().len() > before);
        worker.stop().unwrap();
    }

    fn check_through_rescales(&self, source: impl Fn(&mut Topology, usize) -> Stream<String>) {
        for tasks in [1, 2, 5, 5] {
            self.run_a_little(self.start(tasks, |topology| source(topology, tasks)));
        }
        self.start(3, |topology| source(topology, 3)).wait().unwrap();
        let copy = self.copy();
        assert!(copy == numbers(0..COUNT), "{} records of {COUNT}", copy.len());
        assert!(!self.path("out/copy.txt").exists(), "the last file is rolled");
    }
}

const COUNT: usize = 40_000;

/// Wide enough for a file to have several blocks.
fn lines(range: std::ops::Range<usize>, end: &str) -> String {
    range.map(|number| format!("{number:>100}{end}")).collect()
}

#[test]
fn generators_and_iterators_rewind_to_any_task_count() {
    Job::new().check_through_rescales(|topology, tasks| {
        let spout = || Generator::new(|n| n.to_string()).count(COUNT as u64);
        Stream::clone(&topology.spout("in", spout).tasks(tasks))
    });
    Job::new().check_through_rescales(|topology, tasks| {
        Stream::clone(&topology.spout("in", || IterSpout::new(numbers(0..COUNT))).tasks(tasks))
    });
}

#[test]
fn files_rewind_to_any_task_count() {
    let job = Job::new();
    fs::write(job.path("a.txt"), lines(0..25_000, "\r\n")).unwrap();
    fs::write(job.path("b.txt"), lines(25_000..COUNT, "\n").trim_end()).unwrap();
    fs::write(job.path("c.txt"), "").unwrap();
    for resumes in [false, true] {
        let (glob, copy) = (job.path("*.txt"), Job::new());
        copy.check_through_rescales(|topology, tasks| {
            let (glob, positions) = (glob.clone(), copy.path("positions"));
            let spout = move || FileSpout::new(&glob).resume(resumes).positions_in(&positions);
            Stream::clone(&topology.spout("in", spout).tasks(tasks))
        });
    }
}

#[test]
fn a_csv_file_rewinds_with_its_header() {
    #[derive(squall::Tuple, serde::Deserialize)]
    struct Row {
        n: String,
    }
    let job = Job::new();
    let rows = String::from_iter((0..COUNT).map(|n| format!("\"two\nlines\";{n}\r\n")));
    fs::write(job.path("in.csv"), format!("A title\r\ntext;n\r\n{rows}")).unwrap();
    job.check_through_rescales(|topology, tasks| {
        let path = job.path("in.csv");
        let spout = move || FileSpout::new(&path).format(Csv::<Row>::new());
        Stream::clone(&topology.spout("in", spout).tasks(tasks).map("n", |row| row.n.to_owned()))
    });
}

#[test]
fn a_followed_file_rewinds_through_rotation() {
    let job = Job::new();
    let (log, positions) = (job.path("app.log"), job.path("positions"));
    let source = |topology: &mut Topology| {
        let (log, positions) = (log.clone(), positions.clone());
        let spout = move || FileSpout::new(&log).follow().positions_in(&positions);
        Stream::clone(&topology.spout("in", spout).tasks(2))
    };
    fs::write(&log, lines(0..20_000, "\n")).unwrap();
    job.run_a_little(job.start(2, source));
    let worker = job.start(3, source);
    let mut old = fs::File::options().append(true).open(&log).unwrap();
    old.write_all(lines(20_000..30_000, "\n").as_bytes()).unwrap();
    fs::rename(&log, job.path("app.log.1")).unwrap();
    fs::write(&log, lines(30_000..COUNT, "\n")).unwrap();
    until("all is published", || job.copy().len() >= COUNT);
    worker.stop().unwrap();
    assert!(job.copy() == numbers(0..COUNT));
    let saved = fs::read_to_string(positions.join("copy/in.json")).unwrap();
    assert!(saved.contains(r#""lines":10000"#), "{saved}");
}

#[test]
fn a_file_that_has_changed_under_a_checkpoint_is_refused() {
    for follows in [false, true] {
        let job = Job::new();
        let source = |topology: &mut Topology| {
            let (path, positions) = (job.path("in.txt"), job.path("positions"));
            let spout = move || FileSpout::new(&path).positions_in(&positions);
            Stream::clone(
                &topology.spout("in", move || if follows { spout().follow() } else { spout() }),
            )
        };
        fs::write(job.path("in.txt"), lines(0..COUNT, "\n")).unwrap();
        job.run_a_little(job.start(1, source));
        fs::write(job.path("in.txt"), lines(1..COUNT + 1, "\n")).unwrap();
        let error = format!("{:#}", job.start(1, source).wait().map(drop).unwrap_err());
        assert!(error.contains("in.txt has changed since the checkpoint"), "{error}");
    }
}

/// Copies what `send` writes in two halves, through rollbacks and commits that seem to fail.
fn check_without_rewinding(
    source: impl Fn(&mut Topology) -> Stream<String>,
    mut send: impl FnMut(String),
) {
    let job = Job::new();
    let worker = job.start(2, source);
    for end in [COUNT / 4, COUNT / 2] {
        send(numbers(end - COUNT / 4..end).join("\n") + "\n");
        until("all is published", || job.copy().len() >= end);
    }
    assert!(worker.stop().unwrap().of("in").rollbacks > 0);
    assert!(job.copy() == numbers(0..COUNT / 2));
}

#[test]
fn a_tcp_client_stays_connected_through_rollbacks_and_loses_nothing() {
    let (address, mut client) = (free_address(), None);
    let spout = |topology: &mut Topology| {
        let address = address.clone();
        Stream::clone(&topology.spout("in", move || TcpSpout::new(&address)))
    };
    check_without_rewinding(spout, |text| {
        client.get_or_insert_with(|| connect(&address)).write_all(text.as_bytes()).unwrap();
    });
}

#[test]
fn zeromq_loses_nothing_in_rollbacks() {
    let address = format!("tcp://{}", free_address());
    let spout = |topology: &mut Topology| {
        let endpoint = Endpoint::bind(&address);
        Stream::clone(&topology.spout("in", move || ZeroMqSpout::pull(endpoint.clone())))
    };
    check_without_rewinding(spout, |text| Peer::send("PUSH", "connect", &address, text));
}

#[test]
fn a_pipe_loses_nothing_in_rollbacks() {
    let (folder, mut writer) = (tempfile::tempdir().unwrap(), None);
    let path = folder.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    let spout = |topology: &mut Topology| {
        let path = path.clone();
        Stream::clone(&topology.spout("in", move || FileSpout::new(&path)))
    };
    check_without_rewinding(spout, |text| {
        let pipe = writer.get_or_insert_with(|| fs::File::create(&path).unwrap());
        pipe.write_all(text.as_bytes()).unwrap();
    });
}

/// Commits only while its gate is not locked.
#[derive(Default)]
struct Gated(MemoryStore, Mutex<()>, AtomicBool);

impl CheckpointStore for Gated {
    fn put(&self, name: &str, bytes: Vec<u8>) -> squall::Result {
        self.0.put(name, bytes)
    }

    fn get(&self, name: &str) -> squall::Result<Vec<u8>> {
        self.0.get(name)
    }

    fn commit(&self, checkpoint: Checkpoint) -> squall::Result {
        self.2.store(true, SeqCst);
        drop(self.1.lock());
        self.0.commit(checkpoint)
    }

    fn latest(&self) -> squall::Result<Option<Vec<u8>>> {
        self.0.latest()
    }
}

#[test]
fn a_full_sink_brings_a_checkpoint_forward_and_holds_the_spout_while_its_commit_waits() {
    const MEGABYTES: u64 = 150;
    let (folder, store) = (tempfile::tempdir().unwrap(), Arc::new(Gated::default()));
    let (mut topology, path) = (Topology::new("copy"), folder.path().join("copy.txt"));
    topology.set(keys::CHECKPOINT_INTERVAL, 3_600_000).set(keys::MAX_PENDING, 2);
    let numbers = topology.spout("in", || IterSpout::new(0..MEGABYTES));
    let lines = numbers.map("line", |_| "x".repeat((1 << 20) - 1));
    let sink = move || FileSink::new(&path, Text::<String>::new());
    topology.bolt("out", sink).set(keys::STATEFUL, true).shuffle(&lines);

    let gate = store.1.lock().unwrap();
    let worker = topology.start_with(store.clone()).unwrap();
    let emitted = || worker.metrics().of("in").emitted;
    until("a commit waits", || store.2.load(SeqCst));
    until("the sink is full again", || emitted() >= 128);
    // Time for a spout that is not held to show it.
    std::thread::sleep(std::time::Duration::from_millis(500));
    assert!(emitted() < 140, "{} records", emitted());
    drop(gate);
    worker.wait().unwrap();
    assert_eq!(fs::metadata(folder.path().join("copy.txt")).unwrap().len(), MEGABYTES << 20);
}
