//! A script's process, which ends with its worker, and all that it has started with it.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use squall_dataplane::activity::Badge;
use squall_dataplane::{Context, Result};
use tempfile::TempDir;

use crate::multilang::script::{Script, append_to_variable};

const CLIENTS: [(&str, &str); 3] = [
    ("storm.py", include_str!("../scripts/storm.py")),
    ("storm.js", include_str!("../scripts/storm.js")),
    ("find-storm.js", include_str!("../scripts/find-storm.js")),
];

/// Leads the script's process group, and reads a pipe that only the worker has open. However the
/// worker ends, the kernel closes that pipe.
const GUARD: &str = r#"trap '' HUP INT TERM; read -r nothing; rm -rf "$1"; kill -KILL 0"#;

const LAST_LINES: usize = 20;
const LONGEST_LINE: u64 = 8 << 10;

pub(super) struct Process {
    script: Child,
    guard: Guard,
    /// Yields the last lines of standard error, once that is closed.
    last_words: Receiver<String>,
    home: TempDir,
    _badge: Badge,
}

struct Guard(Child);

impl Process {
    /// Starts the script, with its own variables on top of `environment`. What it writes to standard
    /// error is logged under `label`.
    pub fn start(
        script: &Script,
        environment: BTreeMap<String, String>,
        label: &str,
    ) -> Result<(Self, ChildStdin, ChildStdout)> {
        let home = TempDir::with_prefix("squall-script-").context("cannot make its folder")?;
        let mut command = script.command(environment)?;
        offer_clients(&mut command, &home.path().join("clients"))?;
        let guard = Guard::start(home.path())?;

        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let program = command.get_program().display().to_string();
        let spawned = command.process_group(guard.group().as_raw()).spawn();
        let mut script = spawned.with_context(|| format!("cannot run `{program}`"))?;
        let pipes = (script.stdin.take(), script.stdout.take(), script.stderr.take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            unreachable!("all are piped")
        };

        let ((sender, last_words), label) = (channel(), label.to_owned());
        let process = Self { _badge: Badge::of_child(&script), script, guard, last_words, home };
        fs::create_dir(process.pid_folder())?;
        let logger = thread::Builder::new().name("script-stderr".into());
        logger.spawn(move || sender.send(log_lines(stderr, &label)))?;
        Ok((process, stdin, stdout))
    }

    /// Where Storm's protocol has the script leave its process id.
    pub fn pid_folder(&self) -> PathBuf {
        self.home.path().join("pids")
    }

    pub fn has_exited(&mut self) -> bool {
        !matches!(self.script.try_wait(), Ok(None))
    }

    /// Gives it time to exit, and kills what is left. Returns how it ended, and its last words.
    pub fn end(&mut self, patience: Duration) -> (String, String) {
        let last_words = self.last_words.recv_timeout(patience);
        self.kill();
        let status = self.script.wait().map_or_else(|it| it.to_string(), |it| it.to_string());
        // A daemon that it started may keep standard error open for ever.
        let late = |_| self.last_words.recv_timeout(Duration::from_millis(100));
        (status, last_words.or_else(late).unwrap_or_default())
    }

    fn kill(&mut self) {
        self.guard.kill_group();
        // It may have left the group. An error means that it is gone.
        let _ = self.script.kill();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        let _ = self.script.wait();
    }
}

impl Guard {
    fn start(home: &Path) -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", GUARD, "squall-guard"]).arg(home).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self(shell.spawn().context("cannot run /bin/sh")?))
    }

    /// The id cannot go to another process, since the guard is only reaped when this is dropped.
    fn group(&self) -> Pid {
        Pid::from_raw(self.0.id() as i32)
    }

    fn kill_group(&self) {
        let _ = killpg(self.group(), Signal::SIGKILL);
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.kill_group();
        let _ = self.0.wait();
    }
}

/// Puts the client modules last on the paths, so that a script's own copies come first.
fn offer_clients(command: &mut Command, folder: &Path) -> Result {
    fs::create_dir(folder)?;
    CLIENTS.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
    append_to_variable(command, "PYTHONPATH", ":", folder);
    let preload = format!("--require {:?}", folder.join("find-storm.js"));
    append_to_variable(command, "NODE_OPTIONS", " ", preload);
    Ok(())
}

/// Runs on a thread of its own, so that the pipe is drained even while the task is held back.
fn log_lines(stderr: ChildStderr, label: &str) -> String {
    let (mut stderr, mut line, mut last) = (BufReader::new(stderr), Vec::new(), VecDeque::new());
    while let Ok(1..) = stderr.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line) {
        let text = String::from_utf8_lossy(line.trim_ascii_end()).into_owned();
        tracing::info!("{label}: {text}");
        if last.len() == LAST_LINES {
            last.pop_front();
        }
        last.push_back(text);
        line.clear();
    }
    Vec::from(last).join("\n")
}
