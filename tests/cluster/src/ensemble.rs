//! Three ZooKeeper servers, set up as the manual says.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::network::Network;

const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/cluster-operations.md");

pub const PORT: u16 = 2281;

/// Whether a server's log says that its latest life is in step with the ensemble.
pub fn has_joined(log: &str) -> bool {
    let life = log.rsplit("Reading configuration from").next().unwrap_or(log);
    let state = life.lines().rfind(|line| line.contains("Peer state changed"));
    state.is_some_and(|state| state.ends_with("broadcast"))
}

/// The server on `host`, from 1. Ids count down, so that the first host wins the election.
pub fn member(host: usize, directory: &Path, credentials: &Path) -> Command {
    let manual = fs::read_to_string(MANUAL).unwrap();
    let (_, rest) = manual.split_once("zoo.cfg <<'END'\n").expect("the manual has a zoo.cfg");
    let mut config = rest[..rest.find("END\n").expect("and its end")]
        .replace("/var/lib/zookeeper", "./data")
        .replace("/etc/zookeeper/conf", credentials.to_str().unwrap());
    for (name, host) in [("alpha", 3), ("beta", 2), ("gamma", 1)] {
        config = config.replace(name, &Network::address(host));
    }
    fs::create_dir_all(directory.join("data")).unwrap();
    fs::write(directory.join("data/myid"), (4 - host).to_string()).unwrap();
    fs::write(directory.join("zoo.cfg"), config + "preAllocSize=1024\n").unwrap();
    let mut java = squall_control::dev::java(directory, "info").unwrap();
    java.arg("org.apache.zookeeper.server.quorum.QuorumPeerMain").arg("./zoo.cfg");
    java
}
