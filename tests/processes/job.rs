//! Starts a job and watches it.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

pub use nix::sys::signal::Signal::{self, *};
use nix::unistd::Pid;
use tempfile::{NamedTempFile, TempDir};

pub use crate::common::*;

/// The command for an example. `cargo test --test processes` does not build those by itself.
pub fn example(name: &str) -> Command {
    static BUILDING: Mutex<()> = Mutex::new(());
    let _alone = BUILDING.lock();
    let path =
        std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples").join(name);
    if is_fresh(&path) != Some(true) {
        let mut build = Command::new(env!("CARGO"));
        build.args(["build", "--examples"]).args((!cfg!(debug_assertions)).then_some("--release"));
        build.args(cfg!(feature = "ui").then_some("--features=ui"));
        assert!(build.status().unwrap().success());
    }
    Command::new(path)
}

fn is_fresh(executable: &Path) -> Option<bool> {
    let changed = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
    let (rule, built) =
        (fs::read_to_string(executable.with_extension("d")).ok()?, changed(executable)?);
    let mut sources = rule.split_whitespace().skip(1);
    Some(sources.all(|source| changed(source.as_ref()).is_some_and(|time| time <= built)))
}

/// The command for one of the test jobs. No timeout comes to the rescue of a tuple that is lost.
pub fn test_job(arguments: &str) -> Command {
    let mut command = example("test-job");
    let patient = "-c topology.message.timeout.secs=1000 -c topology.drain.timeout.secs=50";
    command.args(patient.split(' ')).args(arguments.split_whitespace());
    command
}

pub struct Job {
    child: Child,
    out: NamedTempFile,
    err: NamedTempFile,
    /// So that no job meets the checkpoints of another.
    _state: TempDir,
}

impl Job {
    pub fn start(arguments: &str) -> Self {
        Self::spawn(&mut test_job(arguments))
    }

    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_with(command, None)
    }

    /// Like `spawn`, with standard error on a terminal if one is given.
    pub fn spawn_with(command: &mut Command, terminal: Option<Stdio>) -> Self {
        let [out, err] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let append = |file| Stdio::from(File::options().append(true).open(file).unwrap());
        command.stdin(Stdio::piped()).stdout(append(&out)).stderr(terminal.unwrap_or(append(&err)));
        let _state = TempDir::new().unwrap();
        if command.get_envs().all(|(name, _)| name != "XDG_STATE_HOME") {
            command.env("XDG_STATE_HOME", _state.path());
        }
        let child = command.env_remove("RUST_LOG").process_group(0).spawn().unwrap();
        Self { child, out, err, _state }
    }

    pub fn out(&self) -> String {
        fs::read_to_string(&self.out).unwrap()
    }

    pub fn err(&self) -> String {
        fs::read_to_string(&self.err).unwrap()
    }

    /// The rest of each line of output that starts with this word.
    pub fn said(&self, word: &str) -> Vec<String> {
        let prefix = format!("{word} ");
        self.out().lines().filter_map(|line| line.strip_prefix(&prefix)).map(Into::into).collect()
    }

    #[track_caller]
    pub fn wait_for_line(&self, line: &str) {
        wait_until(|| self.out().lines().any(|it| it == line));
    }

    pub fn write(&mut self, input: impl AsRef<[u8]>) -> &mut Self {
        self.child.stdin.as_mut().unwrap().write_all(input.as_ref()).unwrap();
        self
    }

    /// Writes a line, and waits until it is echoed.
    #[track_caller]
    pub fn tell(&mut self, line: &str) -> &mut Self {
        self.write(format!("{line}\n")).wait_for_line(line);
        self
    }

    pub fn end_input(&mut self) -> &mut Self {
        self.child.stdin = None;
        self
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        wait_until(|| self.child.try_wait().unwrap().is_some());
        self.child.try_wait().unwrap()?.code()
    }

    #[track_caller]
    pub fn exits(&mut self, code: i32) -> &mut Self {
        assert_eq!(self.exit_code(), Some(code));
        self
    }

    pub fn process(&self) -> Process {
        Process(self.child.id() as i32)
    }

    /// Signals the job and its workers, as a terminal does.
    pub fn signal_group(&self, signal: Signal) {
        Process(-self.process().0).signal(signal);
    }

    /// Waits until a worker has been started so many times before, and returns that process.
    #[track_caller]
    pub fn worker(&self, index: usize, life: usize) -> Process {
        let announcement = format!("worker {index} is process ");
        let find = || self.err().split(&announcement).nth(life + 1)?.lines().next()?.parse().ok();
        wait_until(|| find().is_some());
        Process(find().unwrap())
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        // Shown if the test fails.
        println!("{}", self.err());
    }
}

#[derive(Clone, Copy)]
pub struct Process(i32);

impl Process {
    pub fn this() -> Self {
        Self(std::process::id() as i32)
    }

    /// Does nothing if the process has ended.
    pub fn signal(self, signal: Signal) {
        let _ = nix::sys::signal::kill(Pid::from_raw(self.0), signal);
    }

    pub fn status(self, field: &str) -> Option<String> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0)).ok()?;
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        Some(value?.trim().into())
    }

    pub fn has_ended(self) -> bool {
        self.status("State").is_none_or(|state| state.starts_with('Z'))
    }

    pub fn stop(self) {
        self.signal(SIGSTOP);
        wait_until(|| self.status("State").unwrap().starts_with('T'));
    }

    /// The folder in which a worker meets its peers.
    pub fn sockets(self) -> PathBuf {
        let arguments = || fs::read_to_string(format!("/proc/{}/cmdline", self.0)).unwrap();
        wait_until(|| arguments().contains("--squall-local-worker"));
        arguments().split('\0').nth(3).unwrap().into()
    }
}

pub fn seeded() -> fastrand::Rng {
    let seed = std::env::var("SEED").map_or(fastrand::u64(..), |seed| seed.parse().unwrap());
    println!("SEED={seed}");
    fastrand::Rng::with_seed(seed)
}
