//! ZeroMQ sockets that others connect to, or that connect to others.
//!
//! The `zeromq` crate has no limit on frames, does not reconnect PUSH and PULL, drops a peer that
//! sends heartbeats, and does not say when a message has left. So its sockets listen in a private
//! folder, `endpoint` makes the real connections, and `relay` carries the frames between the two.

mod endpoint;
mod relay;
mod sink;
mod spout;

use std::thread;

use squall_dataplane::{Result, Task};
use tokio::sync::oneshot;

pub use endpoint::Endpoint;
pub use sink::ZeroMqSink;
pub use spout::ZeroMqSpout;

/// Runs `work` on a thread of its own until the handle is dropped. An error stops the run.
fn spawn<F: Future<Output = Result>>(
    task: &Task,
    work: impl FnOnce(Task) -> F + Send + 'static,
) -> Result<Running> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ((stop, stopped), task) = (oneshot::channel(), task.clone());
    let thread = thread::Builder::new().name("zeromq".into()).spawn(move || {
        runtime.block_on(async {
            tokio::select! {
                Err(error) = work(task.clone()) => task.abort(error),
                _ = stopped => {}
            }
        });
    })?;
    Ok(Running(Some((stop, thread))))
}

struct Running(Option<(oneshot::Sender<()>, thread::JoinHandle<()>)>);

/// Waits, so that the port is free and the private folder gone when the task has closed.
impl Drop for Running {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
