//! Starts timely's two workers, as threads or as processes.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::process::Command;
use std::{env, io};

use anyhow::{Error, Result, ensure};
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::allocator::{AllocatorBuilder, ProcessBuilder};
use timely::communication::{Hooks, WorkerGuards};
use timely::worker::Worker;

/// Timely's workers, which are threads.
pub const WORKERS: usize = 2;

/// The option that marks the second process.
pub const CHILD_FLAG: &str = "child";

/// Which workers this process holds.
#[derive(Clone, Copy)]
pub enum Layout {
    Threads,
    Parent,
    Child,
}

impl Layout {
    /// Runs `work` on every worker, and returns the results of those in this process.
    pub fn execute<T: Send + 'static>(
        self,
        work: impl Fn(&mut Worker) -> T + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        match self {
            Layout::Threads => join(timely::execute(timely::Config::process(WORKERS), work)),
            Layout::Parent => {
                // The child inherits its end of the connection, so neither waits for the other.
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
                let childs_end = TcpStream::connect(listener.local_addr()?)?;
                let (socket, _) = listener.accept()?;
                let mut child = Command::new(env::current_exe()?)
                    .args(env::args_os().skip(1))
                    .arg(format!("--{CHILD_FLAG}"))
                    .stdin(OwnedFd::from(childs_end))
                    .spawn()?;
                let results = execute_over(socket, 0, work);
                let status = child.wait()?;
                ensure!(status.success(), "the second process ended with {status}");
                results
            }
            Layout::Child => {
                execute_over(io::stdin().as_fd().try_clone_to_owned()?.into(), 1, work)
            }
        }
    }
}

fn execute_over<T: Send + 'static>(
    socket: TcpStream,
    process: usize,
    work: impl Fn(&mut Worker) -> T + Send + Sync + 'static,
) -> Result<Vec<T>> {
    socket.set_nodelay(true)?;
    let mut sockets = vec![Some(socket)];
    sockets.insert(process, None);
    let hooks = Hooks::default();
    let local = ProcessBuilder::new_typed_vector(1, hooks.refill.clone(), None);
    let (builders, network) =
        initialize_networking_from_sockets(local, sockets, process, 1, hooks)?;
    let builders = builders.into_iter().map(AllocatorBuilder::Tcp).collect();
    join(timely::execute::execute_from(builders, Box::new(network), Default::default(), work))
}

fn join<T: Send>(started: Result<WorkerGuards<T>, String>) -> Result<Vec<T>> {
    started.and_then(|workers| workers.join().into_iter().collect()).map_err(Error::msg)
}
