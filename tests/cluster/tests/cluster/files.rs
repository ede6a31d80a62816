//! Files in a cluster: where their components run, and what their positions survive.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpStream;

use squall_control::api::{TopologyPage, WorkerSummary};
use squall_drills::{Daemon, Rig, Signal, binary, eventually, signal, until};

use crate::zookeeper::outside;

/// Writes numbers to the log, and checks the copy.
struct Copier {
    rig: Rig,
    written: usize,
}

impl Copier {
    fn new(supervisors: usize) -> Self {
        let rig = Rig::on_loopback(supervisors, "");
        File::create(rig.path("app.log")).unwrap();
        Self { rig, written: 0 }
    }

    fn submit(&self, options: &[&str], arguments: &[&str]) {
        let paths = [binary("copier"), self.rig.path("app.log"), self.rig.path("copy")];
        let [job, log, copy] = paths.each_ref().map(|path| path.to_str().unwrap());
        self.rig.squall(&[&["submit", job], options, &["--", log, copy], arguments].concat());
    }

    fn write(&mut self, count: usize) {
        let lines =
            String::from_iter((self.written..self.written + count).map(|n| format!("{n}\n")));
        let log = File::options().append(true).create(true).open(self.rig.path("app.log"));
        log.and_then(|mut log| log.write_all(lines.as_bytes())).unwrap();
        self.written += count;
    }

    fn copied(&self) -> Vec<usize> {
        let text = fs::read_to_string(self.rig.path("copy")).unwrap_or_default();
        let lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        let mut numbers = Vec::from_iter(lines.map(|line| line.parse().unwrap()));
        numbers.sort_unstable();
        numbers
    }

    #[track_caller]
    fn expect_each_once(&self) {
        until("the copy is complete", || self.copied().len() >= self.written);
        let copied = self.copied();
        let repeats = copied.windows(2).filter(|pair| pair[0] == pair[1]).count();
        assert!(
            copied.into_iter().eq(0..self.written),
            "lines were lost or repeated: {repeats} repeats among {} lines",
            self.written
        );
    }

    /// Waits until ZooKeeper knows of all that was written.
    fn await_position(&self) {
        let length = self.rig.path("app.log").metadata().unwrap().len();
        outside(&self.rig, "position_reaches", &[length.to_string()]);
    }

    fn status(&self) -> TopologyPage {
        eventually("nimbus answers", || self.rig.report(&["status", "copier"]))
    }

    fn worker(&self) -> WorkerSummary {
        eventually("it is ready", || self.status().workers.into_iter().next().filter(|it| it.ready))
    }

    /// Ends the first worker and its supervisor, and returns the number of their host.
    fn lose_host(&mut self) -> usize {
        let worker = self.worker();
        let host = self.rig.host_of(&worker);
        self.rig.kill(Daemon::Supervisor(host));
        signal(worker.pid.unwrap(), Signal::KILL);
        host
    }
}

#[test]
fn a_shared_log_is_taken_up_on_another_host_and_by_later_builds() {
    let mut copier = Copier::new(2);
    copier.submit(&[], &["--shared"]);
    (0..200).for_each(|_| copier.write(250));
    copier.expect_each_once();
    copier.await_position();

    // The log rotates while nobody reads it.
    let lost = copier.lose_host();
    copier.write(10);
    fs::rename(copier.rig.path("app.log"), copier.rig.path("app.log.1")).unwrap();
    copier.write(10);
    copier.expect_each_once();
    assert_ne!(copier.rig.host_of(&copier.worker()), lost);

    // Lines keep coming through each change, and a drained topology has saved them all.
    let log = copier.rig.path("app.log");
    let written = std::thread::scope(|scope| {
        let changes = scope.spawn(|| {
            copier.submit(&["--replace"], &["--shared"]);
            copier.rig.squall(&["rebalance", "copier", "-n", "2"]);
            copier.rig.squall(&["kill", "copier"]);
            copier.submit(&[], &["--shared"]);
        });
        let (mut log, mut number) =
            (File::options().append(true).open(log).unwrap(), copier.written);
        while !changes.is_finished() {
            log.write_all(format!("{number}\n").as_bytes()).unwrap();
            number += 1;
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        number
    });
    copier.written = written;
    copier.expect_each_once();
}

#[test]
fn a_local_log_waits_for_its_host() {
    let mut copier = Copier::new(2);
    let (host, port) = (copier.rig.host(2), format!("{}:7900", copier.rig.host(2)));
    copier.submit(&[], &["--host", &host, "--listen", &port]);
    // The new build names no host, and needs the old one's port.
    copier.submit(&["--replace"], &["--listen", &port]);
    assert_eq!(copier.worker().host, host);
    copier.write(100);
    copier.expect_each_once();
    copier.await_position();

    copier.lose_host();
    copier.write(100);
    let reason = eventually("nimbus has noticed", || copier.status().summary.scheduler_info);
    assert!(reason.contains(&format!("{host}, the host that `log` stays on")), "{reason}");
    assert_eq!(copier.copied().len(), 100);

    copier.rig.start(Daemon::Supervisor(2));
    copier.expect_each_once();
    until("it listens", || {
        TcpStream::connect(&port).and_then(|mut it| it.write_all(b"200\n")).is_ok()
    });
    copier.written += 1;
    copier.expect_each_once();
}

#[test]
fn nothing_is_written_or_followed_in_the_folder_that_goes_with_the_topology() {
    let rig = Rig::on_loopback(1, "");
    fs::create_dir(rig.path("job")).unwrap();
    let (job, outside) = (rig.path("job/copy.yaml"), rig.path("outside"));
    for (log, copy, refused) in [
        (outside.to_str().unwrap(), "out/copy", "out/copy"),
        (outside.to_str().unwrap(), "../copy", "../copy"),
        ("app.log", outside.to_str().unwrap(), "app.log"),
    ] {
        let yaml = format!(
            "name: copy
spouts: [{{id: log, use: file, with: {{path: {log}, follow: true}}}}]
bolts: [{{id: copy, use: file, with: {{path: {copy}}}}}]
streams: [{{from: log, to: copy}}]"
        );
        fs::write(&job, yaml).unwrap();
        let reason = format!("{refused} would be deleted with the topology's folder");
        rig.refused(&["submit", job.to_str().unwrap()], &reason);
    }
}
