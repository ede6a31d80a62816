//! A worker's link to ZooKeeper: orders come in, beats, errors, positions and commits go out.
//!
//! It runs on a thread of its own and never makes the worker wait. While ZooKeeper is away there
//! are no orders, and the worker carries on as it was.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use squall_dataplane::{CheckpointStore, PositionStore};
use tokio::sync::{mpsc, watch};
use zookeeper_client::CreateMode;

use crate::checkpoints::{ClusterStore, Registrar, Request};
use crate::launch::Launch;
use crate::nodes::{Assignment, Beat, ErrorReport, Status, unix_now};
use crate::positions::Positions;
use crate::store::{ASSIGNMENTS, BEATS, STORMS, Store, Subscription};

/// Each component may record this many errors in [`ERROR_INTERVAL`], however many tasks it has
/// here.
const ERROR_BURST: usize = 5;
const ERROR_INTERVAL: Duration = Duration::from_secs(10);
const ERROR_CHARS: usize = 4000;
/// Errors that wait for ZooKeeper. More are only logged.
const ERROR_BACKLOG: usize = 64;

/// What the cluster wants of a worker.
pub enum Order {
    /// Keep running, like this.
    Run {
        /// Whether spouts should emit.
        active: bool,
        /// The topology's revision that says so.
        revision: u64,
        /// See [`Topology::is_standing_by`](crate::nodes::Topology::is_standing_by).
        is_standing_by: bool,
        /// Where the peers are.
        assignment: Assignment,
    },
    /// Stop for good, for this reason.
    Leave(&'static str),
}

/// The worker's handle on its agent.
pub struct Agent {
    launch: Arc<Launch>,
    started_at: u64,
    positions: Arc<Positions>,
    commits: mpsc::UnboundedSender<Request>,
    beats: watch::Sender<Beat>,
    errors: mpsc::Sender<(String, ErrorReport)>,
    /// When each component's current interval began, and its errors since.
    recent_errors: HashMap<String, (Instant, usize)>,
}

impl Agent {
    /// Starts the agent's thread, which calls `obey` with each order.
    pub fn start(launch: Arc<Launch>, obey: impl Fn(Order) + Send + 'static) -> Result<Self> {
        let (beats, mut beats_out) = watch::channel(Beat::default());
        let (errors, mut errors_out) = mpsc::channel(ERROR_BACKLOG);
        let positions = Arc::new(Positions::new(&launch.duty.topology.name));
        let (commits, requests) = mpsc::unbounded_channel();
        let mut registrar = Registrar::new(requests);
        let agent = Self {
            commits,
            positions: positions.clone(),
            launch: launch.clone(),
            started_at: unix_now(),
            beats,
            errors,
            recent_errors: HashMap::new(),
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::Builder::new().name("agent".into()).spawn(move || {
            let session = async |store: Arc<Store>| {
                tokio::select! {
                    biased;
                    reason = follow(&store, &launch, &positions, &obey) => reason,
                    never = registrar.serve(&store, &launch) => match never {},
                    never = report(&store, &launch, &positions, &mut beats_out, &mut errors_out) => match never {},
                }
            };
            let login = &launch.duty.credentials.login;
            obey(Order::Leave(runtime.block_on(Store::keep_connected(&launch.ensemble, login, session))));
        })?;
        Ok(agent)
    }

    /// Where the worker's sources save how far they have come.
    pub fn positions(&self) -> Arc<dyn PositionStore> {
        self.positions.clone()
    }

    /// Where the worker's checkpoints go, if it takes any.
    pub fn checkpoints(&self) -> Result<Option<Arc<dyn CheckpointStore>>> {
        let Some(location) = &self.launch.duty.topology.checkpoints else { return Ok(None) };
        Ok(Some(Arc::new(ClusterStore::open(self.launch.clone(), location, self.commits.clone())?)))
    }

    /// Publishes a beat, filling in who wrote it and when. One that is still unsent is dropped.
    pub fn beat(&self, beat: Beat) {
        self.beats.send_modify(|last| {
            *last = Beat {
                incarnation: self.launch.placement().incarnation,
                pid: std::process::id(),
                started_at: self.started_at,
                beat_at: unix_now(),
                sequence: last.sequence + 1,
                ..beat
            }
        });
    }

    /// Records a component's error, unless it has had too many lately.
    pub fn record(&mut self, component: &str, error: &str) {
        let (since, count) =
            self.recent_errors.entry(component.into()).or_insert((Instant::now(), 0));
        if since.elapsed() >= ERROR_INTERVAL {
            (*since, *count) = (Instant::now(), 0);
        }
        *count += 1;
        if *count <= ERROR_BURST {
            let error = error.chars().take(ERROR_CHARS).collect();
            let report = ErrorReport {
                error,
                at: unix_now(),
                worker: self.launch.placement().address.clone(),
            };
            let _ = self.errors.try_send((component.into(), report));
        }
    }
}

/// Passes on orders until the worker has to leave, and returns why.
async fn follow(
    store: &Store,
    launch: &Launch,
    positions: &Positions,
    obey: &impl Fn(Order),
) -> Result<&'static str> {
    let id = &launch.id;
    let (mut subscription, mut view) =
        Subscription::open(store, &[&format!("{STORMS}/{id}"), &format!("{ASSIGNMENTS}/{id}")])
            .await?;
    loop {
        if let (Some(topology), Some(assignment)) =
            (view.topologies.get(id), view.assignments.get(id))
        {
            if !launch.is_in(assignment) {
                return Ok("this worker has been replaced");
            }
            let active = topology.status == Status::Active;
            if active {
                positions.read_once(store).await?;
            }
            obey(Order::Run {
                active,
                revision: topology.revision,
                is_standing_by: topology.is_standing_by,
                assignment: assignment.clone(),
            });
        } else if !view.is_obscure(id) {
            // A ZooKeeper that has lost the whole tree says nothing about this topology.
            anyhow::ensure!(
                store.client.check_stat(STORMS).await?.is_some(),
                "the cluster's tree is missing"
            );
            return Ok("the topology has been removed");
        }
        let changes = subscription.changes().await?;
        subscription.catch_up(store, &mut view, changes).await?;
    }
}

/// Returns whether ZooKeeper has them now.
async fn write_positions(
    store: &Store,
    launch: &Launch,
    positions: &Positions,
    complains: bool,
) -> bool {
    let changes = positions.unwritten();
    let Some(key) = changes.keys().next() else { return true };
    let Err(error) = positions.write(store, &changes).await else { return true };
    if complains {
        let error =
            format!("cannot save its position, so a restart will repeat records: {error:#}");
        tracing::warn!("`{key}`: {error}");
        let report =
            ErrorReport { error, at: unix_now(), worker: launch.placement().address.clone() };
        // If this fails too, the log has it.
        let _ = store.record_error(&launch.id, key.split('/').next().unwrap_or(key), &report).await;
    }
    false
}

async fn report(
    store: &Store,
    launch: &Launch,
    positions: &Positions,
    beats: &mut watch::Receiver<Beat>,
    errors: &mut mpsc::Receiver<(String, ErrorReport)>,
) -> Infallible {
    let path = format!("{BEATS}/{}/{}", launch.id, launch.placement().slot());
    let mut positions_fail = false;
    loop {
        let written = tokio::select! {
            biased;
            Ok(()) = beats.changed() => {
                let beat = beats.borrow_and_update().clone();
                // A beat that says `drained` lets a successor start, so the positions go first.
                positions_fail = !write_positions(store, launch, positions, !positions_fail).await;
                store.put(&path, &beat, CreateMode::Persistent).await
            }
            Some((component, report)) = errors.recv() => store.record_error(&launch.id, &component, &report).await,
            else => std::future::pending().await,
        };
        // This is no reason to reconnect: if the topology is gone, `follow` has to get to see that.
        if let Err(error) = written {
            tracing::warn!("cannot report to ZooKeeper: {error:#}");
        }
    }
}
