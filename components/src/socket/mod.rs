//! TCP lines in, and ZeroMQ in and out.

mod listening;
mod tcp;
mod yaml;
mod zeromq;

pub use self::zeromq::{Endpoint, ZeroMqSink, ZeroMqSpout};
pub use tcp::TcpSpout;
pub(crate) use yaml::register;

/// Further ones wait in the kernel's backlog. Most systems give a process 1,024 descriptors.
const MOST_CONNECTIONS: usize = 512;
