//! A worker's warden: a small process that is the worker's parent, and lives exactly as long.
//!
//! It does what must go on while no supervisor runs. It writes the worker's output to the log,
//! within the limit. And it inherits every orphan of the worker's, however that has detached
//! itself, so that it can kill them all when the worker ends.
//!
//! It says two things on standard output: the worker's pid, and then the worker's fate.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, WaitOptions, wait};
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};

use super::family::{FAMILY_VARIABLE, adopt_orphans, kill_children};
use super::logs::Log;
use crate::os::end_with_parent;

/// This `squall`, even after an upgrade has replaced its file.
pub(super) const OWN_EXECUTABLE: &str = "/proc/self/exe";

/// Names a file that somebody keeps locked. Workers end when that lock does.
pub const LIFELINE_VARIABLE: &str = "SQUALL_LIFELINE";

/// The longest wait for what cannot be killed, such as a process stuck in a disk's driver.
const GIVE_UP: Duration = Duration::from_secs(1);

/// What a warden looks after.
#[derive(Serialize, Deserialize)]
pub(super) struct Charge {
    pub executable: PathBuf,
    /// What process lists call it.
    pub name: String,
    pub args: Vec<OsString>,
    /// The worker's own directory.
    pub directory: PathBuf,
    pub current_dir: PathBuf,
    pub log: Log,
}

/// The supervisor's end of a warden.
pub(super) struct Warden {
    process: Child,
    says: BufReader<ChildStdout>,
}

impl Warden {
    /// Starts a warden, and returns it with its worker's pid.
    pub fn start(charge: &Charge) -> Result<(Self, Pid)> {
        let mut command = Command::new(OWN_EXECUTABLE);
        command.arg0("squall").arg("warden").process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.spawn().context("cannot start its warden")?;
        let told = serde_json::to_writer(process.stdin.take().expect("it is piped"), charge);
        let says = BufReader::new(process.stdout.take().expect("it is piped"));
        let mut warden = Self { process, says };
        let line = warden.next_line();
        match line.parse().ok().and_then(Pid::from_raw) {
            Some(pid) => Ok((warden, pid)),
            None => {
                warden.process.wait()?;
                told?;
                anyhow::bail!(line)
            }
        }
    }

    /// The worker's fate, once it and all that it started have ended.
    pub fn fate(&mut self) -> Option<String> {
        self.process.try_wait().ok()?.map(|_| self.next_line())
    }

    fn next_line(&mut self) -> String {
        (&mut self.says).lines().next().and_then(Result::ok).unwrap_or("its warden died".into())
    }
}

/// Is a warden, to the charge on standard input.
pub fn run() -> Result<()> {
    // A signal to all of a service's processes leaves the worker its time to stop.
    for kind in [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()] {
        drop(signal(kind)?);
    }
    let fate = guard(serde_json::from_reader(io::stdin())?);
    say(fate.unwrap_or_else(|error| format!("{error:#}")));
    Ok(())
}

/// The supervisor may be long gone.
fn say(line: impl std::fmt::Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

fn guard(charge: Charge) -> Result<String> {
    adopt_orphans()?;
    let (output, into_output) = io::pipe()?;
    let mut command = Command::new(charge.executable);
    command.arg0(charge.name).args(charge.args).env(FAMILY_VARIABLE, charge.directory);
    command.current_dir(charge.current_dir).process_group(0).stdin(Stdio::null());
    command.stdout(into_output.try_clone()?).stderr(into_output);
    end_with_parent(&mut command);
    let worker = Pid::from_child(&command.spawn().context("cannot execute the job")?);
    drop(command);
    say(worker.as_raw_nonzero());

    let (written, all_written) = std::sync::mpsc::channel();
    std::thread::spawn(move || written.send(charge.log.record(output)));
    if let Some(lifeline) = std::env::var_os(LIFELINE_VARIABLE) {
        std::thread::spawn(move || {
            let _ = File::open(lifeline).and_then(|file| file.lock_shared());
            let _ = rustix::process::kill_process(worker, rustix::process::Signal::KILL);
        });
    }
    // Orphans that end by themselves are reaped here too.
    let status = loop {
        match rustix::io::retry_on_intr(|| wait(WaitOptions::empty()))? {
            Some((pid, status)) if pid == worker => break status,
            _ => {}
        }
    };
    kill_children(GIVE_UP);
    let _ = all_written.recv_timeout(GIVE_UP);
    let status: std::process::ExitStatus =
        std::os::unix::process::ExitStatusExt::from_raw(status.as_raw());
    Ok(format!("it ended with {status}"))
}
