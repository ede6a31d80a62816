//! Warns of a bolt that emits only when its input ends, on a cluster, where it may never.

use std::time::{Duration, Instant};

use squall_dataplane::{Output, Task};

use crate::Values;

/// For a topology whose tuples never time out.
const PATIENCE: Duration = Duration::from_secs(30);

/// A bolt cannot tell whether its input will end, so it speaks up once that is slow to.
#[derive(Clone, Default)]
pub(super) struct Reminder(Option<Instant>);

impl Reminder {
    pub fn new(task: &Task) -> Self {
        let is_wanted = task.position_store().is_some() && task.index() == 0;
        task.waker().wake();
        Self(is_wanted.then(|| task.now() + task.message_timeout().unwrap_or(PATIENCE)))
    }

    pub fn wake(&mut self, advice: &str, out: &mut Output<Values>) {
        if self.0.take_if(|due| *due <= out.task().now()).is_some() {
            out.task().report_error(format_args!(
                "it has emitted nothing, and will not until its input ends; `squall kill` does not \
                 end it. For an endless input, {advice}"
            ));
        }
        self.0.into_iter().for_each(|due| out.wake_at(due));
    }
}
