//! Local mode: a run on this machine, in this process or in a `crew` of worker processes.

mod crew;
mod display;
mod keeping;
mod launch;
mod protocol;
mod web;

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use squall_profiler::{Profiler, SvgFile};

use crate::flags::RunFlags;
use crate::{Assignment, Event, Metrics, Plan, Result, Worker, anyhow, bail};
use crew::Crew;
use display::StatusLine;
use keeping::Keeping;
pub(crate) use launch::Launch;
pub(crate) use web::WebFlags;

const INEXACT: u8 = 3;

/// What a run waits for.
enum Notice {
    Stop,
    Finished,
    RollingBack,
    Failed(String),
}

impl Notice {
    fn of(event: Event) -> Option<Self> {
        match event {
            Event::Finished => Some(Self::Finished),
            Event::RollingBack => Some(Self::RollingBack),
            Event::Fatal(error) => Some(Self::Failed(error)),
            _ => None,
        }
    }
}

enum Workers {
    Here(Worker),
    Crew(Crew),
}

/// A job's local run. It heeds `--for` and signals, and shows progress, while it is followed.
pub struct Run {
    /// When to drain and stop. `--for` sets it.
    pub time_limit: Option<Duration>,
    plan: Arc<Plan>,
    workers: Workers,
    /// After the workers, which have to be gone when it is dropped.
    keeping: Option<Keeping>,
    notices: Receiver<Notice>,
    started: Instant,
    /// Set once the input has been ended.
    drain_deadline: Option<Instant>,
    end: Option<Result>,
    status: Option<StatusLine>,
    flamegraph: Option<SvgFile>,
    /// Of this process. A crew's workers have their own.
    profiler: Option<Profiler>,
}

/// How a run that did not fail went.
pub struct Outcome {
    /// The final metrics.
    pub metrics: Metrics,
    /// Why totals may be wrong, if they may.
    pub doubt: Option<String>,
}

impl Outcome {
    /// 0, or 3 if there is a doubt.
    pub fn exit_code(&self) -> ExitCode {
        if self.doubt.is_some() { INEXACT.into() } else { ExitCode::SUCCESS }
    }
}

impl Run {
    pub(crate) fn start(plan: Arc<Plan>, flags: RunFlags) -> Result<Self> {
        let RunFlags { time_limit, flamegraph, identity, .. } = flags;
        let keeping =
            plan.is_checkpointed().then(|| Keeping::open(&plan, &identity)).transpose()?;
        let store = keeping.as_ref().map(|keeping| &keeping.store);
        let is_profiled = flamegraph.is_some() && plan.workers() == 1;
        let profiler = is_profiled.then(|| Profiler::start(&plan)).transpose()?;
        flags.web.warn_of_functions(&plan);
        let (sender, notices) = channel();
        listen_for_signals(sender.clone())?;
        #[cfg(feature = "ui")]
        let web = flags.web.listen()?.zip(Some(sender.clone()));
        let workers = match plan.workers() {
            1 => {
                let notify = move |event| drop(Notice::of(event).map(|notice| sender.send(notice)));
                let checkpoints = store.map(|store| store.clone() as _);
                let assignment = Assignment { checkpoints, ..Assignment::local(&plan, 0, None) };
                Workers::Here(Worker::start(plan.clone(), assignment, notify)?)
            }
            _ => Workers::Crew(Crew::start(&plan, store.map(|it| it.location()), sender)?),
        };
        let (started, status) = (Instant::now(), StatusLine::on_terminal());
        let run = Self {
            time_limit,
            plan,
            workers,
            keeping,
            notices,
            started,
            drain_deadline: None,
            end: None,
            status,
            flamegraph,
            profiler,
        };
        #[cfg(feature = "ui")]
        web.into_iter().try_for_each(|(listeners, notices)| run.serve(listeners, notices))?;
        Ok(run)
    }

    /// The metrics of all workers.
    pub fn metrics(&self) -> Metrics {
        match &self.workers {
            Workers::Here(worker) => worker.metrics(),
            Workers::Crew(crew) => crew.metrics(),
        }
    }

    /// The ids of the processes that run tasks.
    pub fn processes(&self) -> Vec<u32> {
        match &self.workers {
            Workers::Here(_) => vec![std::process::id()],
            Workers::Crew(crew) => crew.processes(),
        }
    }

    /// Follows the run for a time. Returns false if it is over or stopping by then.
    pub fn follow(&mut self, time: Duration) -> bool {
        self.follow_until(Some(Instant::now() + time));
        self.end.is_none() && self.drain_deadline.is_none()
    }

    /// Follows the run to its end, closes the workers and prints the table of components.
    pub fn wait(mut self) -> Result<Outcome> {
        self.follow_until(None);
        self.status = None;
        let (metrics, took) = (self.metrics(), self.started.elapsed());
        let drawn = self.draw_flamegraph();
        let (closed, lost_a_worker) = match self.workers {
            Workers::Here(worker) => (worker.close().map(drop), false),
            Workers::Crew(crew) => (Ok(()), crew.close()),
        };
        if metrics.total().emitted > 0 {
            eprint!("{}", display::table(&metrics, took));
        }
        let ended = self.end.unwrap_or(Ok(())).and(closed);
        let has_input_ended = ended.is_ok() && !metrics.total().suspended;
        let kept = self.keeping.map_or(Ok(()), |keeping| keeping.close(has_input_ended));
        ended.and(kept).and(drawn)?;

        let lost_a_worker =
            lost_a_worker && (!self.plan.is_checkpointed() || metrics.total().cannot_rewind);
        let doubt = lost_a_worker.then(|| "a worker was lost".into()).or(metrics.doubt());
        let doubt = match metrics.total().partial {
            true => Some("the run was stopped before its input ended".into()),
            false => doubt.filter(|_| !self.plan.replays_are_harmless()),
        };
        if let Some(doubt) = &doubt {
            eprintln!("warning: totals may be inexact, because {doubt}");
        }
        Ok(Outcome { metrics, doubt })
    }

    fn draw_flamegraph(&mut self) -> Result {
        let Some(file) = &self.flamegraph else { return Ok(()) };
        let profile = match &self.workers {
            Workers::Here(_) => {
                self.profiler.take().map_or(Ok(Default::default()), Profiler::finish)?
            }
            Workers::Crew(crew) => crew.profile(),
        };
        file.write(profile.flamegraph(self.plan.name()))
    }

    fn follow_until(&mut self, until: Option<Instant>) {
        while self.end.is_none() && until.is_none_or(|until| Instant::now() < until) {
            let limit = self.drain_deadline.or(self.time_limit.map(|limit| self.started + limit));
            let redraw = self.status.as_ref().map(StatusLine::next_redraw);
            let next = [until, limit, redraw].into_iter().flatten().min();
            let timeout = next.map_or(Duration::MAX, |next| next - Instant::now());
            let is_due = |time: Option<Instant>| time.is_some_and(|time| time <= Instant::now());
            match self.notices.recv_timeout(timeout) {
                Ok(Notice::Finished) => self.end = Some(Ok(())),
                Ok(Notice::Failed(error)) => self.end = Some(Err(anyhow!(error))),
                Ok(Notice::RollingBack) => {}
                Ok(Notice::Stop) => self.end_input(),
                Err(_) if is_due(self.drain_deadline) => self.end = Some(self.give_up()),
                Err(_) if is_due(limit) => self.end_input(),
                Err(_) if is_due(redraw) => {
                    let metrics = self.metrics();
                    self.status.iter_mut().for_each(|status| status.draw(&metrics));
                }
                Err(_) => {}
            }
        }
    }

    fn end_input(&mut self) {
        self.drain_deadline.get_or_insert(Instant::now() + self.plan.drain_timeout());
        match &self.workers {
            Workers::Here(worker) => worker.end_input(),
            Workers::Crew(crew) => crew.end_input(),
        }
    }

    fn give_up(&self) -> Result {
        bail!(self.metrics().not_drained(self.plan.drain_timeout()))
    }
}

fn listen_for_signals(notices: Sender<Notice>) -> Result {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    thread::Builder::new().name("signals".into()).spawn(move || {
        let mut signals = signals.forever();
        signals.next();
        tracing::info!("draining; a second signal stops at once");
        // Nobody listens if the run is over already.
        let _ = notices.send(Notice::Stop);
        signals.next();
        StatusLine::remove();
        // Workers exit when they see their parent gone.
        std::process::exit(1);
    })?;
    Ok(())
}
