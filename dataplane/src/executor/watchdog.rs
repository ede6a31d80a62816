//! Watches over slices from outside, since a slice reads no clock between its calls.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_utils::sync::Parker;

use super::Executor;
use crate::worker::{Phase, Shared};

const INTERVAL: Duration = Duration::from_millis(10);
/// A task that is in one call for this long loses its executor.
const STUCK: Duration = Duration::from_millis(30);

/// Runs until the worker is over, and sleeps for as long as every task does.
pub(crate) fn watch(shared: &Shared, executors: &[Arc<Executor>], parker: &Parker) {
    let seats = || {
        executors
            .iter()
            .flat_map(|executor| executor.seats.iter().map(move |seat| (executor, seat.0)))
    };
    let mut seen = vec![0; seats().count()];
    while shared.phase() != Phase::Gone {
        thread::sleep(INTERVAL);
        shared.let_watchdog_doze(true);
        let mut is_quiet = true;
        for ((executor, task), seen) in seats().zip(&mut seen) {
            let (desk, before) = (shared.desk(task), *seen);
            let (is_running, slices) = desk.slices();
            *seen = slices;
            is_quiet &= !is_running && slices == before;

            let in_call = desk.time_call((is_running && slices == before).then_some(INTERVAL));
            if !in_call.is_zero() {
                desk.pause();
            }
            if in_call >= STUCK
                && shared.post.bell(task).send_away()
                && let Err(error) = executor.spawn()
            {
                shared.abort(task, anyhow::Error::new(error).context("cannot replace its thread"));
            }
        }
        if is_quiet {
            parker.park();
        }
        shared.let_watchdog_doze(false);
    }
}
