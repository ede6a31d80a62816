//! What may be listened on, and what to do if it is taken.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use squall_dataplane::{Context, Result, Task, ensure};

pub const TRY_AGAIN_AFTER: Duration = Duration::from_millis(50);
const TRIES_IN_SILENCE: u32 = 200;

/// Reads `HOST:PORT`, where `*` is every interface, or a port on loopback. Anyone who can connect
/// can send or take records, so anything but loopback has to be asked for.
pub fn resolve(address: &str, is_network_trusted: bool) -> Result<SocketAddr> {
    let full = match address.strip_prefix("*:") {
        Some(port) => format!("0.0.0.0:{port}"),
        None if address.parse::<u16>().is_ok() => format!("127.0.0.1:{address}"),
        None => address.into(),
    };
    let found = full.to_socket_addrs().with_context(|| format!("cannot listen on {address}"))?;
    // `localhost` may name both kinds, and more clients try IPv4.
    let found = found.min_by_key(SocketAddr::is_ipv6).context("the host has no address")?;
    ensure!(
        found.ip().is_loopback() || is_network_trusted,
        "{address} can be reached from other hosts, with no authentication or encryption; \
         listen on 127.0.0.1, or say `trusted_network`"
    );
    Ok(found)
}

/// Tries to get an address. In a cluster, the build that this one replaces keeps it for a while.
#[derive(Default)]
pub struct Tries(u32);

impl Tries {
    /// `None` means to try again.
    pub fn judge<T>(&mut self, bound: io::Result<T>, name: &str, task: &Task) -> Result<Option<T>> {
        let is_in_cluster = task.position_store().is_some();
        match bound {
            Err(error) if is_in_cluster && error.kind() == ErrorKind::AddrInUse => {
                self.0 += 1;
                if self.0.is_multiple_of(TRIES_IN_SILENCE) {
                    task.report_error(format_args!("cannot listen on {name} yet: {error}"));
                }
                Ok(None)
            }
            bound => bound.map(Some).with_context(|| format!("cannot listen on {name}")),
        }
    }
}
