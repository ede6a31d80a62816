//! Steers the job `tally`, on this machine or on a cluster, and checks what it has committed.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use squall_control::api::TopologyPage;
use squall_drills::tally::{batch, set_limit};
use squall_drills::{Rig, Signal, binary, eventually, is_alive, signal, until};
use tempfile::TempDir;

pub struct Tally {
    pub random: fastrand::Rng,
    pub environment: Vec<(&'static str, String)>,
    seed: u64,
    events: u64,
    folder: TempDir,
}

impl Tally {
    pub fn new() -> Self {
        let seed = std::env::var("SEED").map_or(fastrand::u64(..), |seed| seed.parse().unwrap());
        println!("SEED={seed}");
        let (random, folder) = (fastrand::Rng::with_seed(seed), TempDir::new().unwrap());
        let this = Self { random, environment: Vec::new(), seed, events: 0, folder };
        this.set_limit(false);
        this
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn feed(&mut self, events: u64) {
        self.events += events;
        self.set_limit(false);
    }

    pub fn end_input(&self) {
        self.set_limit(true);
    }

    fn set_limit(&self, is_last: bool) {
        set_limit(self.folder.path(), self.events, is_last);
    }

    pub fn await_emitted(&self) {
        let reached = |task| fs::read_to_string(self.path(&format!("emitted-{task}")));
        let is_through = |task| reached(task).is_ok_and(|it| it == self.events.to_string());
        until("all is emitted", || (0..2).all(is_through));
    }

    /// Kills workers while events flow: at each delicate moment, and at random ones.
    pub fn harass(&mut self, workers: impl Fn() -> Vec<u32>) {
        let mut traps = [&["die-saving"][..], &["die-committing", "die-restoring"], &[], &[]];
        self.random.shuffle(&mut traps);
        for traps in traps {
            let victim = self.random.choice(workers()).unwrap();
            let events = self.random.u64(1000..3000);
            self.feed(events);
            std::thread::sleep(Duration::from_millis(self.random.u64(..80)));
            traps.iter().for_each(|trap| fs::write(self.path(trap), "").unwrap());
            until("the traps have sprung", || traps.iter().all(|trap| !self.path(trap).exists()));
            if traps.is_empty() {
                // The last trap may have got it.
                let _ = rustix::process::kill_process(pid(victim), Signal::KILL);
            }
            if self.random.bool() {
                self.expect_counts();
            }
        }
    }

    /// The whole lines that start with this, sorted.
    pub fn output(&self, start: &str) -> Vec<String> {
        let text = fs::read_to_string(self.path("out")).unwrap_or_default();
        let lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        let mut lines = Vec::from_iter(lines.filter(|it| it.starts_with(start)).map(String::from));
        lines.sort();
        lines
    }

    /// Starved of CPU the job crawls, so this gives up only when nothing more comes.
    #[track_caller]
    fn await_lines(&self, start: &str, count: usize) {
        let mut seen = 0;
        while seen < count {
            let more = || Some(self.output(start).len()).filter(|&lines| lines > seen);
            seen = eventually("more lines are out", more);
        }
    }

    /// Waits until there is a count for each event so far, and checks them.
    #[track_caller]
    pub fn expect_counts(&self) {
        self.await_lines("count", self.events as usize);
        self.assert_counts();
    }

    #[track_caller]
    pub fn assert_counts(&self) {
        assert_same(&self.output("count"), &batch(self.seed, self.events, false));
    }

    #[track_caller]
    pub fn expect_all(&self) {
        let expected = batch(self.seed, self.events, true);
        self.await_lines("", expected.len());
        assert_same(&self.output(""), &expected);
    }

    fn arguments(&self) -> [String; 2] {
        [self.folder.path().display().to_string(), self.seed.to_string()]
    }

    /// Starts a local run.
    pub fn start(&self, options: &[&str]) -> Run {
        let (log, mut command) = (TempDir::new().unwrap(), Command::new(binary("tally")));
        command.args(self.arguments()).args(options).env("XDG_STATE_HOME", self.path("home"));
        command.envs(self.environment.clone()).env_remove("RUST_LOG");
        command.stderr(File::create(log.path().join("log")).unwrap());
        Run { child: command.spawn().unwrap(), log }
    }

    /// Calls `run` with the arguments that submit it.
    pub fn submitting<T>(&self, options: &[&str], own: &[&str], run: impl Fn(&[&str]) -> T) -> T {
        let (job, [folder, seed]) = (binary("tally"), self.arguments());
        run(&[&["submit", job.to_str().unwrap()], options, &["--", &folder, &seed], own].concat())
    }

    #[track_caller]
    pub fn submit(&self, rig: &Rig, options: &[&str]) {
        self.submitting(options, &[], |arguments| rig.squall(arguments));
    }
}

pub fn status(rig: &Rig) -> TopologyPage {
    eventually("nimbus answers", || rig.report(&["status", "tally"]))
}

/// The process of each worker, once all are there.
pub fn workers(rig: &Rig) -> Vec<u32> {
    let alive = || status(rig).workers.iter().map(|it| it.pid.filter(|&it| is_alive(it))).collect();
    eventually("the workers run", alive)
}

fn pid(process: u32) -> rustix::process::Pid {
    rustix::process::Pid::from_raw(process as i32).unwrap()
}

#[track_caller]
fn assert_same(found: &[String], expected: &[String]) {
    let apart = found.iter().zip(expected).find(|(found, expected)| found != expected);
    assert_eq!((apart, found.len()), (None, expected.len()), "found, and expected");
}

pub struct Run {
    child: Child,
    log: TempDir,
}

impl Run {
    pub fn log(&self) -> String {
        fs::read_to_string(self.log.path().join("log")).unwrap()
    }

    pub fn workers(&self) -> Vec<u32> {
        eventually("the workers run", || (0..2).map(|it| self.living_worker(it)).collect())
    }

    fn living_worker(&self, index: usize) -> Option<u32> {
        let log = self.log();
        let (_, rest) = log.rsplit_once(&format!("worker {index} is process "))?;
        rest.split_once('\n')?.0.parse().ok().filter(|&process| is_alive(process))
    }

    pub fn signal(&self, which: Signal) {
        signal(self.child.id(), which);
    }

    /// Waits for it to end with this code, and to have said this.
    #[track_caller]
    pub fn ends(mut self, code: i32, words: &str) {
        assert_eq!(eventually("it ends", || self.child.try_wait().unwrap()).code(), Some(code));
        assert!(self.log().contains(words), "it did not say {words:?}");
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        // Shown if the test fails.
        println!("{}", self.log());
        if !std::thread::panicking() {
            // They hold the lock on the state, which the next run needs.
            until("its workers end", || (0..2).all(|it| self.living_worker(it).is_none()));
        }
    }
}
