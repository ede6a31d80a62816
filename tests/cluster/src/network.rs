//! Separate hosts on one machine: network namespaces on a bridge, with no way out.

use std::process::Command;

use crate::process::Process;
use crate::{Signal, until};

pub struct Network {
    name: String,
    hosts: usize,
}

impl Network {
    /// Nothing, if this process lacks the privilege. The bridge is on host 0.
    pub fn new(name: &str, hosts: usize) -> Option<Self> {
        let network = Self { name: name.into(), hosts };
        let hub = network.namespace(0);
        if !Command::new("ip")
            .args(["netns", "add", &hub])
            .output()
            .is_ok_and(|output| output.status.success())
        {
            return None;
        }
        ip(&format!("-n {hub} link add eth0 type bridge"));
        for host in 0..hosts {
            let own = network.namespace(host);
            if host > 0 {
                ip(&format!("netns add {own}"));
                ip(&format!(
                    "-n {hub} link add name port{host} up master eth0 type veth peer name eth0 netns {own}"
                ));
            }
            ip(&format!("-n {own} address add {}/24 dev eth0", Self::address(host)));
            ip(&format!("-n {own} link set eth0 up"));
            ip(&format!("-n {own} link set lo up"));
        }
        // A bridge otherwise takes the address of one of its ports, and changes it when that one
        // leaves.
        ip(&format!("-n {hub} link set eth0 address 02:00:00:00:00:01"));
        Some(network)
    }

    pub fn address(host: usize) -> String {
        format!("10.77.0.{}", host + 1)
    }

    pub fn namespace(&self, host: usize) -> String {
        format!("{}-{host}", self.name)
    }

    /// A host that is cut off loses its packets in silence: its own link stays up.
    pub fn set_connected(&self, host: usize, connected: bool) {
        ip(&format!(
            "-n {} link set port{host} {}",
            self.namespace(0),
            if connected { "master eth0" } else { "nomaster" }
        ));
    }

    /// Lets `host` send to `other`, or not. All other ways stay as they are.
    pub fn set_route(&self, host: usize, other: usize, is_open: bool) {
        let (own, verb) = (self.namespace(host), if is_open { "delete" } else { "append" });
        ip(&format!("-n {own} route {verb} blackhole {}", Self::address(other)));
    }

    /// The processes that run on a host.
    pub fn processes(&self, host: usize) -> Vec<Process> {
        let pids = Command::new("ip").args(["netns", "pids", &self.namespace(host)]).output();
        let pids = String::from_utf8(pids.unwrap().stdout).unwrap();
        pids.lines().filter_map(|pid| Process::open(pid.parse().unwrap())).collect()
    }

    /// Kills them, and any that they start meanwhile.
    pub fn kill_processes(&self, host: usize) {
        until("the host's processes are gone", || {
            let left = self.processes(host);
            left.iter().for_each(|process| process.signal(Signal::KILL));
            left.is_empty()
        });
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        for host in 0..self.hosts {
            self.kill_processes(host);
            let _ = Command::new("ip").args(["netns", "delete", &self.namespace(host)]).output();
        }
    }
}

fn ip(arguments: &str) {
    let output = Command::new("ip").args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "ip {arguments}: {}", String::from_utf8_lossy(&output.stderr));
}
