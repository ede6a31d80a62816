//! The worker processes of a local run: started, restarted when they die, and ended with the run.

use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use squall_profiler::Profile;
use tempfile::TempDir;

use super::protocol::{self, Order, Report};
use super::{Launch, Notice};
use crate::{Backoff, Context, Location, Metrics, Plan, Result, ensure};

const RESTART: Backoff =
    Backoff { first: Duration::from_millis(10), most: Duration::from_millis(250) };
/// A worker that has lived this long is restarted at once, and its earlier crashes are forgotten.
const HEALTHY_LIFE: Duration = Duration::from_secs(10);
const MOST_CRASHES: u32 = 5;
/// A stopped worker must not hold up the progress line.
const REPORT_TIME: Duration = Duration::from_millis(500);
/// Naming the frames of a large executable takes seconds.
const PROFILE_TIME: Duration = Duration::from_secs(30);
/// More than a worker allows its tasks for closing.
const EXIT_TIME: Duration = Duration::from_secs(3);

pub struct Crew {
    roster: Arc<Roster>,
    #[cfg_attr(not(feature = "ui"), expect(dead_code, reason = "it is kept to be dropped"))]
    directory: TempDir,
}

struct Roster {
    state: Mutex<State>,
    changed: Condvar,
    start: Order,
    notices: Sender<Notice>,
}

#[derive(Default)]
struct State {
    members: Vec<Member>,
    has_input_ended: bool,
    has_lost_a_worker: bool,
    is_closing: bool,
}

#[derive(Default)]
struct Member {
    process: Option<u32>,
    stream: Option<Arc<UnixStream>>,
    metrics: Metrics,
    owes_metrics: bool,
    has_finished: bool,
    profile: Option<Profile>,
    owes_profile: bool,
}

impl Crew {
    pub fn start(plan: &Plan, store: Option<&Location>, notices: Sender<Notice>) -> Result<Self> {
        // A socket's path holds about 100 bytes, which a user's own TMPDIR may exceed.
        let mut directory = tempfile::Builder::new();
        directory
            .prefix("squall-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let directory = directory.tempdir_in("/tmp").context("cannot make a folder for sockets")?;
        let listener = UnixListener::bind(protocol::control_socket(directory.path()))?;

        let members = (0..plan.workers()).map(|_| Member::default()).collect();
        let state = Mutex::new(State { members, ..State::default() });
        let (settings, store) = (plan.description().settings, store.map(Location::to_string));
        let start = Order::Start { settings, store };
        let roster = Arc::new(Roster { state, changed: Condvar::new(), start, notices });

        let executable = std::env::current_exe()?;
        for worker in 0..plan.workers() {
            let command =
                Launch { worker, directory: directory.path().into() }.command(&executable);
            let roster = roster.clone();
            thread::spawn(move || {
                if let Err(error) = roster.keep(worker, command) {
                    roster.notify(Notice::Failed(format!("worker {worker}: {error:#}")));
                }
            });
        }
        let host = roster.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let host = host.clone();
                thread::spawn(move || host.listen(&Arc::new(stream)));
            }
        });
        Ok(Self { roster, directory })
    }

    pub fn metrics(&self) -> Metrics {
        let mut state = self.roster.lock();
        for member in state.members.iter_mut().filter(|member| !member.owes_metrics) {
            member.owes_metrics = member.order(&Order::Report);
        }
        let state = self.roster.wait_while(state, REPORT_TIME, |member| member.owes_metrics);
        Metrics { tasks: state.members.iter().flat_map(|it| it.metrics.tasks.clone()).collect() }
    }

    /// Ends the workers' sampling, and merges what they have found.
    pub fn profile(&self) -> Profile {
        let mut state = self.roster.lock();
        for member in &mut state.members {
            member.owes_profile = member.order(&Order::Profile);
        }
        let mut state = self.roster.wait_while(state, PROFILE_TIME, |member| member.owes_profile);
        let mut whole = Profile::default();
        if state.has_lost_a_worker || state.members.iter().any(|member| member.profile.is_none()) {
            whole.notes.insert("A worker was lost, and its samples with it.".into());
        }
        state.members.iter_mut().filter_map(|it| it.profile.take()).for_each(|it| whole.merge(it));
        whole
    }

    #[cfg(feature = "ui")]
    pub fn directory(&self) -> &std::path::Path {
        self.directory.path()
    }

    pub fn processes(&self) -> Vec<u32> {
        self.roster.lock().members.iter().filter_map(|member| member.process).collect()
    }

    /// Ends the workers. Returns whether one was lost on the way.
    pub fn close(self) -> bool {
        self.roster.lock().has_lost_a_worker
    }

    pub fn end_input(&self) {
        let mut state = self.roster.lock();
        state.has_input_ended = true;
        state.order_all(&Order::EndInput);
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        let mut state = self.roster.lock();
        state.is_closing = true;
        state.order_all(&Order::Close);
        let is_alive = |member: &Member| member.process.is_some();
        let state = self.roster.wait_while(state, EXIT_TIME, is_alive);
        for process in state.members.iter().filter_map(|member| member.process) {
            let _ = kill(Pid::from_raw(process as i32), Signal::SIGKILL);
        }
        drop(self.roster.wait_while(state, EXIT_TIME, is_alive));
    }
}

impl Roster {
    /// Keeps one worker running until the run closes.
    fn keep(&self, worker: usize, mut command: Command) -> Result {
        let (mut deaths, mut crashes) = (0, 0);
        loop {
            let mut state = self.lock();
            if state.is_closing {
                return Ok(());
            }
            let (mut child, started) =
                (command.spawn().context("cannot start it")?, Instant::now());
            state.members[worker].process = Some(child.id());
            drop(state);
            tracing::info!("worker {worker} is process {}", child.id());

            let status = child.wait()?;
            let mut state = self.lock();
            let metrics = std::mem::take(&mut state.members[worker].metrics);
            state.members[worker] = Member { metrics, ..Member::default() };
            self.changed.notify_all();
            if state.is_closing {
                return Ok(());
            }
            state.has_lost_a_worker = true;
            drop(state);

            if started.elapsed() > HEALTHY_LIFE {
                (deaths, crashes) = (0, 0);
            }
            crashes += u32::from(!was_killed(status));
            ensure!(crashes < MOST_CRASHES, "it has crashed {crashes} times in a row ({status})");
            tracing::warn!("worker {worker} has died ({status}) and is restarted");
            thread::sleep(RESTART.after(deaths));
            deaths += 1;
        }
    }

    /// Handles one worker's reports until it is gone.
    fn listen(&self, stream: &Arc<UnixStream>) {
        let mut sender = None;
        for report in protocol::receive(stream) {
            if let Report::Hello { process } = report {
                sender = Some(process);
            }
            let mut state = self.lock();
            let (has_input_ended, is_closing) = (state.has_input_ended, state.is_closing);
            let member = state.members.iter_mut().find(|member| member.process == sender);
            match (report, member) {
                (Report::Failed(error), _) => self.notify(Notice::Failed(error)),
                (Report::Stop, _) => self.notify(Notice::Stop),
                (_, None) => {}
                (Report::Hello { .. }, Some(member)) => {
                    member.stream = Some(stream.clone());
                    member.order(&self.start);
                    let missed = [(has_input_ended, Order::EndInput), (is_closing, Order::Close)];
                    for (_, order) in missed.iter().filter(|(is_missed, _)| *is_missed) {
                        member.order(order);
                    }
                }
                (Report::Metrics(metrics), Some(member)) => {
                    (member.metrics, member.owes_metrics) = (metrics, false);
                    self.changed.notify_all();
                }
                (Report::Profile(profile), Some(member)) => {
                    (member.profile, member.owes_profile) = (Some(profile), false);
                    self.changed.notify_all();
                }
                (Report::RollingBack, Some(member)) => member.has_finished = false,
                (Report::Finished, Some(member)) => {
                    member.has_finished = true;
                    if state.members.iter().all(|member| member.has_finished) {
                        self.notify(Notice::Finished);
                    }
                }
            }
        }
    }

    fn notify(&self, notice: Notice) {
        // Nobody listens once the run is over.
        let _ = self.notices.send(notice);
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics while it holds the roster")
    }

    /// Waits for as long as `is_true` holds for any member, up to a time.
    fn wait_while<'a>(
        &self,
        state: MutexGuard<'a, State>,
        time: Duration,
        is_true: impl Fn(&Member) -> bool,
    ) -> MutexGuard<'a, State> {
        let waited =
            self.changed.wait_timeout_while(state, time, |it| it.members.iter().any(&is_true));
        waited.expect("nothing panics while it holds the roster").0
    }
}

impl State {
    fn order_all(&self, order: &Order) {
        for member in &self.members {
            member.order(order);
        }
    }
}

impl Member {
    /// Returns whether the worker is there to hear it.
    fn order(&self, order: &Order) -> bool {
        self.stream.as_ref().inspect(|stream| protocol::send(stream, order)).is_some()
    }
}

/// A kill from outside says nothing about the job, so it is survived any number of times.
fn was_killed(status: ExitStatus) -> bool {
    status.signal() == Some(Signal::SIGKILL as i32)
}
