//! Executors: threads that are pinned to a core and run many tasks in turn.
//!
//! A task that blocks is sent *away* to a thread of its own, and comes home when it has stopped
//! blocking. If it blocks without returning, the `watchdog` sends it away with the thread that it
//! is on, and a new thread takes over the executor.

mod agenda;
mod rota;
mod watchdog;

use std::io;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use crossbeam_utils::sync::Parker;

pub(crate) use agenda::Agenda;
pub(crate) use watchdog::watch;

use crate::activity::Badge;
use crate::task::{Runner, Step};
use crate::worker::{Phase, Shared};
use crate::{TaskId, lock, os};

pub(crate) struct Executor {
    pub shared: Arc<Shared>,
    pub index: usize,
    pub core: Option<usize>,
    /// Unlocked during each slice, so that another thread can take over.
    pub agenda: Mutex<Agenda>,
    /// By slot.
    pub seats: Vec<(TaskId, Mutex<Seat>)>,
}

pub(crate) struct Seat {
    pub runner: Runner,
    /// Where the task rests while it is away.
    pub parker: Parker,
}

impl Executor {
    pub fn spawn(self: &Arc<Self>) -> io::Result<()> {
        let this = self.clone();
        let thread = thread::Builder::new().name(format!("executor-{}", self.index));
        thread.spawn(move || this.drive()).map(drop)
    }

    fn drive(self: Arc<Self>) {
        if let Some(id) = self.core {
            core_affinity::set_for_current(core_affinity::CoreId { id });
        }
        let badge = Badge::of_thread();
        let (mut agenda, mut now) = (lock(&self.agenda), Instant::now());
        while let Some(slot) = agenda.wait_for_task(&mut now, || self.shared.phase() == Phase::Gone)
        {
            let (task, seat) = &self.seats[slot];
            let bell = self.shared.post.bell(*task);
            if !bell.enter() {
                bell.ring();
                continue;
            }
            let may_emit = !agenda.is_waiting(slot);
            drop(agenda);
            let mut seat = lock(seat);
            // A task that is declared to block leaves before its first slice.
            let step = match seat.runner.blocks() {
                true => Step::Busy,
                false => badge.during(*task, || seat.runner.run(&mut now, may_emit)),
            };
            let blocks = seat.runner.blocks();
            drop(seat);

            if !(if blocks { bell.send_away() } else { bell.leave() }) {
                return self.run_away(slot, &badge);
            }
            agenda = lock(&self.agenda);
            if blocks {
                self.spawn_away(slot);
            } else {
                agenda.note(slot, step);
            }
        }
    }

    fn spawn_away(self: &Arc<Self>, slot: usize) {
        let (this, task) = (self.clone(), self.seats[slot].0);
        let thread = thread::Builder::new().name(format!("task-{task}"));
        if let Err(error) = thread.spawn(move || this.run_away(slot, &Badge::of_thread())) {
            self.shared.abort(task, anyhow::Error::new(error).context("cannot start its thread"));
        }
    }

    /// Runs one task on this thread, unpinned, for as long as it blocks.
    fn run_away(&self, slot: usize, badge: &Badge) {
        os::set_affinity(&self.shared.affinity);
        let (task, seat) = &self.seats[slot];
        let mut seat = lock(seat);
        while seat.runner.blocks() && !seat.runner.is_closed() {
            match badge.during(*task, || seat.runner.run(&mut Instant::now(), true)) {
                _ if seat.runner.is_closed() => {}
                Step::Busy | Step::Eager => {}
                Step::Idle(Some(time)) => seat.parker.park_deadline(time),
                Step::Idle(None) => seat.parker.park(),
            }
        }
        let is_closed = seat.runner.is_closed();
        drop(seat);
        if !is_closed {
            self.shared.post.bell(*task).come_home();
        }
    }
}
