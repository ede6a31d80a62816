//! The life of a worker in a cluster: it joins the engine to the agent and the supervisor.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use squall_control::agent::{Agent, Order};
use squall_control::heartbeat::{Heartbeat, mark_dismissed};
use squall_control::inquiry;
use squall_control::launch::{Handover, Launch};
use squall_control::nodes::{Beat, TaskStats};
use tracing::{info, warn};

use super::setup::{assignment, peers, plan};
use crate::answers::answerer;
use crate::{Event, Metrics, Result, Topology, Worker, bail};

/// How soon a worker that drains first looks whether it is done.
const FIRST_LOOK: Duration = Duration::from_millis(5);

enum Heard {
    Order(Order),
    Event(Event),
    Signal,
}

/// Why a worker stops without having failed.
enum End {
    /// For good, for this reason.
    Dismissed(&'static str),
    /// Its supervisor starts it again if it is still wanted.
    Signalled,
}

pub fn run(directory: &Path, build: impl FnOnce(&[String]) -> Result<Topology>) -> Result {
    let heartbeat = Heartbeat::claim(directory)?;
    let launch = Arc::new(Launch::read(directory)?);
    let topology = &launch.duty.topology;
    let plan = plan(&launch, build(&topology.job.args)?)?;
    let (sender, heard) = channel();
    let (orders, stops) = (sender.clone(), sender.clone());
    let agent = Agent::start(launch.clone(), move |order| drop(orders.send(Heard::Order(order))))?;
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    std::thread::spawn(move || signals.forever().try_for_each(|_| stops.send(Heard::Signal)));

    let sockets = File::open(&launch.sockets)?;
    let assignment = assignment(&launch, &plan, &sockets, &agent)?;
    info!(
        "worker {} of {} runs {} tasks on {:?}",
        launch.index,
        launch.id,
        launch.placement().tasks.len(),
        assignment.cores
    );
    if topology.is_standing_by {
        match stand_by(&launch, &agent, &heartbeat, &heard)? {
            Heard::Order(order @ Order::Run { .. }) => drop(sender.send(Heard::Order(order))),
            _ => return Ok(()),
        }
    }
    let mut life = Life {
        covered_by: None,
        stuck_after: plan.message_timeout(),
        paused: (!assignment.active).then(|| (topology.revision, Instant::now())),
        worker: Worker::start(plan, assignment, move |event| {
            drop(sender.send(Heard::Event(event)))
        })?,
        ready: false,
        finished: false,
        stuck: false,
        launch,
        heartbeat,
        agent,
    };
    // A full disk has no room for the socket, and must not keep tuples from flowing.
    if let Err(error) = inquiry::serve(directory, answerer(&life.worker)) {
        warn!("this worker cannot be watched or profiled: {error:#}");
    }
    match life.live(&heard)? {
        End::Signalled => info!("stopping on a signal"),
        End::Dismissed(reason) => {
            info!("stopping: {reason}");
            mark_dismissed(directory);
        }
    }
    life.worker.close().map(drop)
}

/// Waits until the state is this topology's, or the worker has to go, and returns what said so.
fn stand_by(
    launch: &Launch,
    agent: &Agent,
    heartbeat: &Heartbeat,
    heard: &Receiver<Heard>,
) -> Result<Heard> {
    info!("waiting for the state of another build");
    loop {
        agent.beat(Beat { standing_by: true, ..Beat::default() });
        heartbeat.pulse()?;
        match heard.recv_timeout(launch.beat_interval) {
            Ok(Heard::Order(Order::Run { is_standing_by: true, .. })) | Err(_) => {}
            Ok(heard) => return Ok(heard),
        }
    }
}

struct Life {
    launch: Arc<Launch>,
    worker: Worker,
    agent: Agent,
    heartbeat: Heartbeat,
    stuck_after: Option<Duration>,
    /// The revision of the topology that keeps spouts paused, and since when it has.
    paused: Option<(u64, Instant)>,
    /// The lowest checkpoint at which it was seen to have drained. A rollback lowers the numbers.
    covered_by: Option<u64>,
    ready: bool,
    finished: bool,
    stuck: bool,
}

impl Life {
    /// Beats and obeys until it has to leave, and returns why.
    fn live(&mut self, heard: &Receiver<Heard>) -> Result<End> {
        let mut next_beat = Instant::now();
        let mut reported = (false, None, None);
        loop {
            let metrics = self.worker.metrics();
            let drained = self.drained(&metrics);
            let checkpoint =
                metrics.tasks.iter().map(|it| it.counters.checkpoint).min().unwrap_or(0);
            self.covered_by = drained.map(|_| self.covered_by.unwrap_or(u64::MAX).min(checkpoint));
            let state = (self.ready, drained, drained.and(Some(checkpoint)));
            // Commands wait for these changes, so they do not wait for the next beat.
            if state != reported || Instant::now() >= next_beat {
                (reported, next_beat) = (state, Instant::now() + self.launch.beat_interval);
                self.agent.beat(Beat {
                    ready: state.0,
                    drained,
                    checkpoint,
                    covered_by: self.covered_by.unwrap_or(0),
                    stats: stats(&metrics),
                    ..Beat::default()
                });
                if !self.is_stuck(&metrics) {
                    self.heartbeat.pulse()?;
                }
            }
            let draining =
                self.paused.filter(|_| drained.is_none() || metrics.total().is_checkpointed);
            let next_look =
                draining.map_or(Duration::MAX, |(_, since)| FIRST_LOOK.max(since.elapsed() / 4));
            let first = heard
                .recv_timeout(next_look.min(next_beat.saturating_duration_since(Instant::now())));
            for heard in first.into_iter().chain(heard.try_iter()) {
                if let Some(end) = self.hear(heard)? {
                    return Ok(end);
                }
            }
        }
    }

    fn hear(&mut self, heard: Heard) -> Result<Option<End>> {
        match heard {
            Heard::Order(Order::Run { active, revision, assignment, .. }) => {
                self.worker.set_peers(peers(&self.launch, &assignment));
                self.paused = (!active).then(|| (revision, Instant::now()));
                if active { self.worker.activate() } else { self.worker.deactivate() }
            }
            Heard::Order(Order::Leave(reason)) => return Ok(Some(End::Dismissed(reason))),
            Heard::Signal => return Ok(Some(End::Signalled)),
            Heard::Event(Event::Replaced) => {
                return Ok(Some(End::Dismissed("a peer knows of its replacement")));
            }
            Heard::Event(Event::Fatal(error)) => bail!(error),
            Heard::Event(Event::Error { component, error, .. }) => {
                self.agent.record(&component, &error)
            }
            Heard::Event(Event::RollingBack) => self.finished = false,
            Heard::Event(Event::Ready) => self.ready = true,
            Heard::Event(Event::Finished) => {
                info!("the input has ended; this worker stays until the topology is killed");
                self.finished = true;
            }
            Heard::Event(_) => {}
        }
        Ok(None)
    }

    fn drained(&self, metrics: &Metrics) -> Option<u64> {
        self.paused.filter(|_| self.finished || metrics.is_drained()).map(|(revision, _)| revision)
    }

    /// A call cannot be interrupted, so the cure for a stuck task is to let the heartbeat go stale.
    fn is_stuck(&mut self, metrics: &Metrics) -> bool {
        let (limit, name) = match self.ready {
            true => (self.stuck_after.unwrap_or(Duration::MAX), "message timeout"),
            false => (self.launch.launch_timeout, "launch timeout"),
        };
        // A spout that has opened may wait for input as long as it likes.
        let mut timed = metrics.tasks.iter().filter(|task| !(task.is_spout && self.ready));
        let stuck = timed.find(|task| task.in_call > limit);
        if let Some(task) = stuck.filter(|_| !self.stuck) {
            let error = format!(
                "task {} is stuck in one call for longer than the {name} of {limit:?}",
                task.id
            );
            warn!("{}: {error}", task.component);
            self.agent.record(&task.component, &error);
        }
        self.stuck = stuck.is_some();
        self.stuck
    }
}

fn stats(metrics: &Metrics) -> BTreeMap<String, Vec<TaskStats>> {
    let mut stats = BTreeMap::<_, Vec<_>>::new();
    for task in &metrics.tasks {
        let own =
            TaskStats::new(task.id, task.is_spout, &task.counters, |it| task.latency.quantile(it));
        stats.entry(task.component.clone()).or_default().push(own);
    }
    stats
}
