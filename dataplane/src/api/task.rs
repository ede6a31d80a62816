use std::fmt::Display;
use std::ops::Range;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use mio::Interest;

use crate::checkpoint::Part;
use crate::post::Kind;
use crate::settings::Tuning;
use crate::topology::Planned;
use crate::worker::{Desk, Shared};
use crate::{Description, Error, PositionStore, Result, Settings, ensure, keys};

/// A task's number in its topology. Ids start at 1, in one block for each component, in the order
/// in which the components were added.
pub type TaskId = u16;

/// One running instance of a component: who it is, and its ways to be woken. Cheap to clone.
#[derive(Clone)]
pub struct Task(Arc<Identity>);

struct Identity {
    id: TaskId,
    shared: Arc<Shared>,
}

impl Task {
    pub(crate) fn new(id: TaskId, shared: &Arc<Shared>) -> Self {
        Self(Arc::new(Identity { id, shared: shared.clone() }))
    }

    /// The task's id in the topology.
    pub fn id(&self) -> TaskId {
        self.0.id
    }

    /// The task's place among its component's tasks, from 0.
    pub fn index(&self) -> usize {
        usize::from(self.id() - self.peers().start)
    }

    /// The ids of all its component's tasks, its own included.
    pub fn peers(&self) -> Range<TaskId> {
        self.planned().tasks.clone()
    }

    /// The ids of a component's tasks.
    pub fn tasks_of(&self, component: &str) -> Result<Range<TaskId>> {
        self.shared().plan.tasks_of(component)
    }

    /// Its component's name.
    pub fn component(&self) -> &str {
        &self.planned().component.name
    }

    /// Its topology's name.
    pub fn topology(&self) -> &str {
        self.shared().plan.name()
    }

    /// The topology's settings, with the component's own on top.
    pub fn settings(&self) -> &Settings {
        &self.planned().settings
    }

    /// The most bytes that a tuple may take.
    pub fn max_tuple_bytes(&self) -> usize {
        self.tuning().max_tuple_bytes
    }

    /// How long a tuple's tree may take; `None` if tuples never time out.
    pub fn message_timeout(&self) -> Option<Duration> {
        let tuning = self.tuning();
        (tuning.acking && tuning.timeouts_enabled).then_some(tuning.message_timeout)
    }

    /// Whether the topology takes checkpoints, and so rolls back where another would replay.
    pub fn is_checkpointed(&self) -> bool {
        self.shared().checkpoints.is_some()
    }

    /// The time, which in a [`Simulation`](crate::testing::Simulation) is simulated.
    #[inline]
    pub fn now(&self) -> Instant {
        self.shared().clock.now()
    }

    /// The wall clock, in milliseconds since 1970. A simulation starts at 0.
    pub fn millis(&self) -> i64 {
        self.shared().clock.millis()
    }

    /// Lets any thread or future ask for a call of `Spout::next` or `Bolt::wake`.
    pub fn waker(&self) -> Waker {
        self.0.clone().into()
    }

    /// Wakes the task whenever more arrives on a non-blocking descriptor, until that is closed.
    /// Read it until it would block: data that was already there does not wake the task again.
    pub fn watch(&self, source: impl AsFd) -> Result {
        Ok(self.shared().post.bell(self.id()).watch(source.as_fd(), Interest::READABLE)?)
    }

    /// Wakes the task whenever a non-blocking descriptor that was full has room again.
    pub fn watch_for_room(&self, sink: impl AsFd) -> Result {
        Ok(self.shared().post.bell(self.id()).watch(sink.as_fd(), Interest::WRITABLE)?)
    }

    /// Stops watching a descriptor.
    pub fn unwatch(&self, source: impl AsFd) -> Result {
        Ok(self.shared().post.bell(self.id()).unwatch(source.as_fd())?)
    }

    /// For a bolt whose work is done elsewhere: the time that each of so many tuples took. The
    /// metrics then show these times, in place of those of `execute`.
    pub fn report_latency(&self, each: Duration, tuples: u64) {
        self.0.at_present(|life, id| life.desk(id).report_latency(each, tuples));
    }

    /// Sets a figure of the component's own, which appears in its task's metrics.
    pub fn report_metric(&self, name: &str, value: impl Into<serde_json::Value>) {
        self.0.at_present(|life, id| life.desk(id).report_metric(name, value.into()));
    }

    /// The cluster's store for the positions of sources. A local run has none.
    pub fn position_store(&self) -> Option<&dyn PositionStore> {
        self.shared().positions.as_deref()
    }

    /// The topology that the task is a part of.
    pub fn description(&self) -> Description {
        self.shared().plan.description()
    }

    /// Reports trouble that fails no tuple, such as a lost connection, among the component's errors.
    pub fn report_error(&self, error: impl Display) {
        self.0.at_present(|life, id| life.report_error(id, &format!("{error:#}")));
    }

    /// Sends bytes against the stream, to [`Spout::hear`](crate::Spout::hear) of an ephemeral spout's
    /// task. They do not wait behind tuples, and are lost if a link breaks.
    pub fn reply(&self, spout: TaskId, reply: &[u8]) -> Result {
        let (shared, limit) = (self.shared(), self.max_tuple_bytes());
        ensure!(shared.plan.is_ephemeral(spout), "task {spout} waits for no replies");
        ensure!(
            reply.len() <= limit,
            "the reply is longer than {limit} bytes ({})",
            keys::MAX_TUPLE_BYTES
        );
        shared.post.notify(Kind::Reply, self.id(), spout, reply);
        Ok(())
    }

    /// Fails the run, for a cause that no replay and no rebuilt task would cure.
    pub fn abort(&self, error: Error) {
        self.shared().abort(self.id(), error);
    }

    /// Sets [`Counters::lag`](crate::Counters::lag).
    pub fn report_lag(&self, records: u64) {
        self.0.at_present(|life, id| life.desk(id).set_lag(records));
    }

    #[inline]
    pub(crate) fn shared(&self) -> &Shared {
        &self.0.shared
    }

    pub(crate) fn desk(&self) -> &Arc<Desk> {
        self.shared().desk(self.id())
    }

    pub(crate) fn planned(&self) -> &Planned {
        self.shared().plan.component_of(self.id())
    }

    /// What its component's tasks saved in the checkpoint that it started from.
    pub(crate) fn restored_parts(&self) -> &[Part] {
        let manifest = self.shared().checkpoints.as_ref().and_then(|it| it.restored.as_ref());
        let saved = manifest.and_then(|manifest| manifest.component(self.component()));
        saved.map_or(&[], |component| &component.parts)
    }

    pub(crate) fn tuning(&self) -> &Tuning {
        &self.planned().tuning
    }
}

impl Identity {
    /// A spout that survives a rollback still has the handles that it got before.
    fn at_present(&self, act: impl FnOnce(&Shared, TaskId)) {
        let heir = self.shared.is_doomed().then(|| self.shared.desk(self.id).lasting.heir());
        act(heir.flatten().as_ref().unwrap_or(&self.shared), self.id);
    }
}

impl Wake for Identity {
    fn wake(self: Arc<Self>) {
        self.at_present(|life, id| life.post.bell(id).wake());
    }
}
