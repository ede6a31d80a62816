//! Which task each thread and child process works for, so that a profiler can tell.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use crossbeam_utils::CachePadded;

use crate::{TaskId, lock, os};

/// Ids start at 1.
const NO_TASK: TaskId = 0;

type Mark = CachePadded<AtomicU16>;

thread_local! {
    // Constant and without a destructor, so that a signal handler can read it.
    static TASK: Cell<TaskId> = const { Cell::new(NO_TASK) };
}

/// By the id of the thread or process.
static BADGES: Mutex<Vec<(u32, Weak<Mark>)>> = Mutex::new(Vec::new());

/// Shows other threads whom a thread or process works for, until it is dropped.
pub struct Badge(Arc<Mark>);

impl Badge {
    /// For this thread, which runs tasks.
    pub(crate) fn of_thread() -> Self {
        Self::new(os::thread_id(), NO_TASK)
    }

    /// For a child process of the task that calls. Its time, and its own children's, is that task's.
    pub fn of_child(child: &std::process::Child) -> Self {
        Self::new(child.id(), TASK.get())
    }

    fn new(id: u32, task: TaskId) -> Self {
        let mark = Arc::new(Mark::new(task.into()));
        let mut badges = lock(&BADGES);
        badges.retain(|(_, mark)| mark.strong_count() > 0);
        badges.push((id, Arc::downgrade(&mark)));
        Self(mark)
    }

    #[inline]
    pub(crate) fn during<T>(&self, task: TaskId, slice: impl FnOnce() -> T) -> T {
        self.0.store(task, Relaxed);
        let result = on_behalf_of(task, slice);
        self.0.store(NO_TASK, Relaxed);
        result
    }

    /// The badges that are worn now, by the id of the thread or process.
    pub fn all() -> HashMap<u32, Self> {
        lock(&BADGES).iter().filter_map(|(id, mark)| Some((*id, Self(mark.upgrade()?)))).collect()
    }

    /// The task that its wearer works for at this moment.
    pub fn task(&self) -> Option<TaskId> {
        Some(self.0.load(Relaxed)).filter(|task| *task != NO_TASK)
    }
}

/// Has a future's CPU time count as that of the task that calls, whichever thread polls it.
pub fn for_this_task<F: Future>(future: F) -> impl Future<Output = F::Output> {
    let task = TASK.get();
    async move {
        let mut future = std::pin::pin!(future);
        std::future::poll_fn(|context| on_behalf_of(task, || future.as_mut().poll(context))).await
    }
}

#[inline]
fn on_behalf_of<T>(task: TaskId, call: impl FnOnce() -> T) -> T {
    struct Restore(TaskId);
    impl Drop for Restore {
        fn drop(&mut self) {
            TASK.set(self.0);
        }
    }
    let _restore = Restore(TASK.replace(task));
    call()
}

/// The task that this thread works for at this moment. A signal handler may ask.
pub fn current_task() -> Option<TaskId> {
    Some(TASK.get()).filter(|task| *task != NO_TASK)
}
