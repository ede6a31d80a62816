//! TCP lines in, and ZeroMQ in and out.

mod listening;
mod tcp;
mod yaml;
mod zeromq;

pub use self::zeromq::{Endpoint, ZeroMqSink, ZeroMqSpout};
use squall_dataplane::{Failure, Retry};

pub use tcp::TcpSpout;
pub(crate) use yaml::register;

/// Further ones wait in the kernel's backlog. Most systems give a process 1,024 descriptors.
const MOST_CONNECTIONS: usize = 512;

/// Nothing can be read again from a socket, and no peer may stop a run by what it sends.
fn retry(why: &Failure) -> Retry {
    if *why == Failure::Unreadable { Retry::No } else { Retry::Yes }
}
