//! The worker processes of one host.
//!
//! ```text
//! topologies/<id>/files/                         the resources, and the workers' current directory
//! topologies/<id>/sockets/                       links between its workers on this host
//! topologies/<id>/workers/<port>-<incarnation>/  launch.json, heartbeat and inquiries
//! ```
//!
//! The directories' names and the locks in them are all it takes to adopt a worker.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};
use tracing::{info, warn};

use super::family::kill_family;
use super::logs::Logs;
use super::reconcile::Seen;
use super::warden::{Charge, Warden};
use crate::disk;
use crate::heartbeat::{is_dismissed, vitals};
use crate::launch::{Handover, Launch, WORKER_FLAG};
use crate::nodes::WorkerId;

const TOPOLOGIES: &str = "topologies";

/// The directory of a worker, below its supervisor's.
pub fn directory(root: &Path, id: &WorkerId) -> PathBuf {
    root.join(TOPOLOGIES).join(&id.topology).join(format!("workers/{}-{}", id.port, id.incarnation))
}

#[derive(Default)]
struct Process {
    /// Absent for an adopted worker.
    warden: Option<Warden>,
    /// Also its process group.
    pid: Option<Pid>,
    cores: Vec<usize>,
    /// Why it ended, if that is known.
    fate: Option<String>,
}

pub struct Workers {
    /// The supervisor's directory.
    root: PathBuf,
    processes: BTreeMap<WorkerId, Process>,
}

impl Workers {
    /// Takes charge of the workers that an earlier supervisor left in `directory`, dead or alive.
    pub fn adopt(directory: &Path) -> Self {
        let mut workers = Self { root: directory.into(), processes: BTreeMap::new() };
        for (topology, path) in disk::entries(&directory.join(TOPOLOGIES)) {
            for (name, path) in disk::entries(&path.join("workers")) {
                let parsed = name.split_once('-').and_then(|(port, incarnation)| {
                    port.parse().ok().zip(incarnation.parse().ok())
                });
                let Some((port, incarnation)) = parsed else { continue };
                let id = WorkerId { topology: topology.clone(), port, incarnation };
                let cores = Launch::read(&path)
                    .map(|launch| launch.cores)
                    .inspect_err(|error| warn!("{error:#}"));
                if vitals(&path).is_none() {
                    warn!("nobody holds {}", path.join("heartbeat").display());
                }
                workers
                    .processes
                    .insert(id, Process { cores: cores.unwrap_or_default(), ..Process::default() });
            }
        }
        workers
    }

    /// The directory of a topology.
    pub fn home(&self, topology: &str) -> PathBuf {
        self.root.join(TOPOLOGIES).join(topology)
    }

    fn directory(&self, id: &WorkerId) -> PathBuf {
        directory(&self.root, id)
    }

    pub fn cores(&self, id: &WorkerId) -> Vec<usize> {
        self.processes.get(id).map(|process| process.cores.clone()).unwrap_or_default()
    }

    pub fn observe(&mut self) -> BTreeMap<WorkerId, Seen> {
        let looks: Vec<_> = self.processes.keys().map(|id| vitals(&self.directory(id))).collect();
        let mut seen = BTreeMap::new();
        for ((id, process), vitals) in self.processes.iter_mut().zip(looks) {
            process.pid = process.pid.or(vitals.as_ref().map(|vitals| vitals.pid));
            let alive = match process.warden.as_mut().map(Warden::fate) {
                Some(Some(fate)) => {
                    process.fate.get_or_insert(fate);
                    false
                }
                Some(None) => true,
                None => vitals.is_some(),
            };
            seen.insert(
                id.clone(),
                Seen {
                    alive,
                    pulse: vitals.and_then(|vitals| vitals.pulse),
                    cores: process.cores.clone(),
                },
            );
        }
        seen
    }

    /// Those that know themselves to be replaced or removed.
    pub fn dismissed(&self) -> impl Iterator<Item = &WorkerId> {
        self.processes.keys().filter(|id| is_dismissed(&self.directory(id)))
    }

    /// Starts a worker. If that fails, it is seen dead with the error as its fate.
    pub fn start(&mut self, id: &WorkerId, executable: &Path, launch: &Launch, logs: &Logs) {
        let (directory, home) = (self.directory(id), self.home(&id.topology));
        let spawn = || -> Result<_> {
            disk::private_directory(&directory)?;
            disk::private_directory(&launch.sockets)?;
            launch.write(&directory)?;
            Warden::start(&Charge {
                executable: executable.into(),
                name: launch.duty.topology.name.clone(),
                args: vec![WORKER_FLAG.into(), directory.clone().into()],
                directory: directory.clone(),
                current_dir: home.join("files"),
                log: logs.of(&id.topology, id.port),
            })
        };
        let mut process = Process { cores: launch.cores.clone(), ..Process::default() };
        match spawn() {
            Ok((warden, pid)) => {
                info!("started the {id}, pid {}", pid.as_raw_nonzero());
                (process.pid, process.warden) = (Some(pid), Some(warden));
            }
            Err(error) => process.fate = Some(format!("{error:#}")),
        }
        self.processes.insert(id.clone(), process);
    }

    /// Signals a worker that has just been seen alive.
    pub fn signal(&mut self, id: &WorkerId, signal: Signal, reason: Option<&str>) {
        if let Some(process) = self.processes.get_mut(id) {
            process.fate = reason.map(|reason| format!("it was killed because {reason}"));
            let _ = process.pid.map(|pid| kill_process(pid, signal));
        }
    }

    /// Ends all that a worker started, removes its directory, and returns its fate.
    pub fn bury(&mut self, id: &WorkerId) -> String {
        let process = self.processes.remove(id).unwrap_or_default();
        kill_family(&self.directory(id), process.pid);
        disk::discard(&self.directory(id));
        process.fate.unwrap_or("it ended".into())
    }

    /// Removes the directories of topologies that have no worker here and are not `wanted`.
    pub fn prune(&self, wanted: impl Fn(&str) -> bool) {
        for (topology, path) in disk::entries(&self.root.join(TOPOLOGIES)) {
            if !wanted(&topology) && self.processes.keys().all(|id| id.topology != topology) {
                disk::discard(&path);
            }
        }
    }
}
