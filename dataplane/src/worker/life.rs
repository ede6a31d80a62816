//! A worker's threads and sockets, from its start or a rollback to the next rollback or its end.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{mem, thread};

use anyhow::Context;
use crossbeam_utils::sync::Parker;

use super::assembly::{Beginning, assemble};
use super::{Clock, Phase, Shared};
use crate::executor::{self, Agenda, Executor};
use crate::link::{Link, Peers};
use crate::post::Doorbell;
use crate::{Assignment, Peer, Result, lock};

/// After the drain's deadline, what `close` and `cleanup` still get.
const CLOSING_TIME: Duration = Duration::from_secs(2);

pub(super) struct Life {
    pub shared: Arc<Shared>,
    peers: Peers,
    doorbells: Vec<Arc<Doorbell>>,
    executors: Vec<Arc<Executor>>,
}

impl Life {
    pub fn start(assignment: &Assignment, beginning: Beginning) -> Result<Self> {
        let watchdog = Parker::new();
        let (shared, executors) =
            assemble(assignment, beginning, Clock::Real, watchdog.unparker().clone())?;
        let peers =
            Peers::new(assignment.network.as_ref().map_or(Vec::new(), |it| it.peers.clone()));
        if let Some(network) = assignment.network.clone() {
            let mut agenda = lock(&executors[0].agenda);
            let link = Link::start(&shared, network, &peers, &agenda.poll);
            agenda.link = Some(link.context("cannot start the links to other workers")?);
        }

        let doorbells = executors.iter().map(|it| lock(&it.agenda).doorbell.clone()).collect();
        let life = Self { shared: shared.clone(), peers, doorbells, executors: executors.clone() };
        executors.iter().try_for_each(|executor| executor.spawn())?;
        let watch = move || executor::watch(&shared, &executors, &watchdog);
        thread::Builder::new().name("watchdog".into()).spawn(watch)?;
        Ok(life)
    }

    pub fn set_peers(&self, peers: Vec<Peer>) {
        self.peers.send_replace(peers);
        self.doorbells[0].interrupt();
    }

    pub fn end(&self) {
        if self.shared.phase() != Phase::Gone {
            self.shared.set_phase(Phase::Closing);
            // A task that never returns from a call keeps its thread, and is left behind.
            self.shared.wait_until_closed(CLOSING_TIME);
            self.shared.set_phase(Phase::Gone);
            self.doorbells.iter().for_each(|doorbell| doorbell.interrupt());
        }
        // At once, or closing its sockets might remove the paths of those that take their place.
        drop(lock(&self.executors[0].agenda).link.take());
    }

    /// After its end, takes from it what the next life needs, which a thread that is left behind
    /// would keep: the surviving spouts and the agendas.
    pub fn vacate(&self) -> Result<Vec<Agenda>> {
        let vacate = |executor: &Arc<Executor>| {
            for (task, seat) in &executor.seats {
                if self.shared.desk(*task).lasting.is_in_use()
                    && let Ok(mut seat) = seat.try_lock()
                {
                    seat.runner.run(&mut Instant::now(), false);
                }
            }
            let blank = Agenda::new(executor.seats.len(), false)?;
            let mut agenda = mem::replace(&mut *lock(&executor.agenda), blank);
            agenda.mailboxes.clear();
            Ok(agenda)
        };
        self.executors.iter().map(vacate).collect()
    }

    /// Closes the spouts that were left for a life that will not come.
    pub fn close_survivors(&self) {
        for task in self.shared.local_tasks() {
            if let Some(Err(error)) = self.shared.desk(task).lasting.take().map(|mut it| it.close())
            {
                self.shared.abort(task, error);
            }
        }
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        self.end();
    }
}
