//! A cluster of real processes with default settings, driven through the `squall` command.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use serde::de::DeserializeOwned;
use squall_control::api::{Nimbuses, Supervisors, TopologyPage, WorkerSummary};
use squall_control::nodes::Address;
use tempfile::TempDir;

use crate::disk::Disk;
use crate::network::Network;
use crate::{Arrivals, ensemble, until};

const ZOOKEEPER_PORT: u16 = 7181;
const NIMBUS_PORT: u16 = 7627;

/// One of the rig's servers. Each supervisor has the host of its number, from 1. ZooKeeper and the
/// nimbuses share host 0, except in [`Rig::as_in_the_manual`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Daemon {
    ZooKeeper,
    /// The ZooKeeper server of this host.
    Member(usize),
    Nimbus(u16),
    Supervisor(usize),
}

/// The cluster. Dropping it ends every process.
pub struct Rig {
    /// What has reached the sink of `numbers`.
    pub arrivals: Arrivals,
    daemons: BTreeMap<Daemon, Child>,
    /// The first three bytes of its hosts' addresses on loopback, which no other rig has.
    subnet: String,
    network: Option<Network>,
    /// Further variables for the processes that it starts.
    pub environment: Vec<(&'static str, String)>,
    /// Whether ZooKeeper and nimbus run on the supervisors' hosts.
    spread: bool,
    disks: BTreeMap<PathBuf, Disk>,
    directory: TempDir,
}

/// Another executable of this workspace's build.
pub fn binary(name: &str) -> PathBuf {
    let own = std::env::current_exe().unwrap();
    let found =
        own.ancestors().skip(1).take(2).map(|folder| folder.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| {
        panic!("there is no `{name}` beside {}; build with --workspace", own.display())
    })
}

impl Rig {
    /// A cluster on loopback. `settings` are further lines for its settings file.
    pub fn on_loopback(supervisors: usize, settings: &str) -> Self {
        Self::start_all(None, false, supervisors, settings)
    }

    /// A cluster of separate hosts, with TLS everywhere, if this process may make network
    /// namespaces.
    pub fn across_hosts(supervisors: usize) -> Option<Self> {
        let network = Network::new(&format!("squall-{}", unique_number()), supervisors + 1)?;
        Some(Self::start_all(Some(network), false, supervisors, ""))
    }

    /// The three hosts of `docs/cluster-operations.md`, with its `zoo.cfg`. The first has the
    /// leaders of both ZooKeeper and nimbus.
    pub fn as_in_the_manual(settings: &str) -> Option<Self> {
        let network = Network::new(&format!("squall-{}", unique_number()), 4)?;
        Some(Self::start_all(Some(network), true, 3, settings))
    }

    fn start_all(
        network: Option<Network>,
        spread: bool,
        supervisors: usize,
        settings: &str,
    ) -> Self {
        let directory = tempfile::Builder::new().prefix("squall rig ").tempdir().unwrap();
        let [.., high, low] = unique_number().to_be_bytes();
        let arrivals = Arrivals::new(&directory.path().join("arrivals"));
        let mut rig = Self {
            arrivals,
            daemons: BTreeMap::new(),
            subnet: format!("127.{high}.{low}"),
            network,
            environment: Vec::new(),
            spread,
            disks: BTreeMap::new(),
            directory,
        };
        // The second nimbus is a seed too, for when the first is gone.
        let (first, second) = (rig.nimbus(0), rig.nimbus(1));
        let servers = match spread {
            true => (1..=3).map(|host| format!("{}:{}", rig.host(host), ensemble::PORT)).collect(),
            false => vec![rig.zookeeper().to_string()],
        };
        let common = format!(
            "storm.zookeeper.servers: {servers:?}\nnimbus.seeds: ['{first}', '{second}']\nlogviewer.port: 7800\n"
        );
        fs::write(rig.path("cluster.yaml"), common + settings).unwrap();
        rig.squall(&["init-cluster", "--credentials-only"]);
        let quorum: &[_] =
            if spread { &[Daemon::Member(1), Daemon::Member(2)] } else { &[Daemon::ZooKeeper] };
        quorum.iter().for_each(|&server| rig.start(server));
        until("ZooKeeper answers", || rig.attempt(&["init-cluster"]).status.success());
        if spread {
            rig.start(Daemon::Member(3));
            until("the third server follows", || ensemble::has_joined(&rig.log(Daemon::Member(3))));
        }
        rig.start(Daemon::Nimbus(0));
        (1..=supervisors).for_each(|host| rig.start(Daemon::Supervisor(host)));
        rig.await_supervisors(supervisors);
        rig
    }

    /// A file in the rig's directory.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.directory.path().join(name)
    }

    /// A daemon's `storm.local.dir`.
    pub fn local_dir(&self, daemon: Daemon) -> PathBuf {
        self.path(format!("{daemon:?}"))
    }

    /// What a daemon has logged, in all its lives.
    pub fn log(&self, daemon: Daemon) -> String {
        fs::read_to_string(self.path(format!("{daemon:?}.log"))).unwrap()
    }

    /// The logs of the daemons, and those that the supervisors keep of their workers.
    pub(crate) fn logs(&self) -> Vec<PathBuf> {
        let of_workers = self.supervisors().map(|it| self.local_dir(it).join("supervisor/logs"));
        let folders = std::iter::once(self.path("")).chain(of_workers);
        let files = folders.flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
        files.filter(|path| path.extension().is_some_and(|extension| extension == "log")).collect()
    }

    fn supervisors(&self) -> impl Iterator<Item = Daemon> {
        (1..).map(Daemon::Supervisor).take_while(|&daemon| self.local_dir(daemon).exists())
    }

    /// A host's address.
    pub fn host(&self, host: usize) -> String {
        if self.network.is_some() {
            Network::address(host)
        } else {
            format!("{}.{}", self.subnet, host + 1)
        }
    }

    /// The number of a worker's host.
    pub fn host_of(&self, worker: &WorkerSummary) -> usize {
        (1..255).find(|&host| self.host(host) == worker.host).unwrap()
    }

    /// Where ZooKeeper listens.
    pub fn zookeeper(&self) -> Address {
        Address { host: self.host(0), port: ZOOKEEPER_PORT }
    }

    /// Where a nimbus listens.
    pub fn nimbus(&self, number: u16) -> Address {
        Address { host: self.host(self.host_of_nimbus(number)), port: NIMBUS_PORT + number }
    }

    fn host_of_nimbus(&self, number: u16) -> usize {
        if self.spread { usize::from(number) + 1 } else { 0 }
    }

    /// Cuts a host off from all others, or connects it again.
    pub fn set_connected(&self, host: usize, connected: bool) {
        self.network().set_connected(host, connected);
    }

    /// Cuts a host off from ZooKeeper and nimbus, but not from the other workers.
    pub fn cut_off_from_control(&self, host: usize) {
        self.network().set_route(host, 0, false);
    }

    pub(crate) fn network(&self) -> &Network {
        self.network.as_ref().expect("the rig has separate hosts")
    }

    /// Makes a folder a file system of its own for as long as the rig lasts, if this process may.
    pub fn mount(&mut self, folder: &Path) -> bool {
        Disk::mount(folder).map(|disk| self.disks.insert(folder.into(), disk)).is_some()
    }

    /// Fills what was mounted there, or frees it again.
    pub fn set_full(&self, folder: &Path, is_full: bool) {
        self.disks[folder].set_full(is_full);
    }

    /// A command that runs on a host, and knows the cluster.
    pub fn command(&self, host: usize, program: impl AsRef<OsStr>) -> Command {
        let mut command =
            Command::new(if self.network.is_some() { "ip".as_ref() } else { program.as_ref() });
        if let Some(network) = &self.network {
            command.args(["netns", "exec", &network.namespace(host)]).arg(program);
        }
        command.env("SQUALL_CONFIG", self.path("cluster.yaml")).stdin(Stdio::null());
        command.envs(self.environment.clone());
        command.env("SQUALL_CACHE", concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/cache"));
        command
    }

    fn on_host(&self, host: usize, java: &Command) -> Command {
        let mut command = self.command(host, java.get_program());
        command.args(java.get_args()).current_dir(java.get_current_dir().unwrap());
        command
    }

    /// A `squall` command with the settings of one daemon.
    pub fn as_daemon(&self, daemon: Daemon, subcommand: &str) -> Command {
        let (host, number) = match daemon {
            Daemon::Supervisor(host) => (host, 0),
            Daemon::Nimbus(number) => (self.host_of_nimbus(number), number),
            Daemon::ZooKeeper | Daemon::Member(_) => {
                unreachable!("ZooKeeper is not a part of `squall`")
            }
        };
        // Like those of `squall dev-cluster`, each supervisor has a core that is its alone, while
        // there are any.
        let cores: Vec<_> = squall_control::supervisor::available_cores()
            .unwrap()
            .into_iter()
            .skip(host.saturating_sub(1))
            .take(1)
            .collect();
        let mut command = self.command(host, binary("squall"));
        command.arg(subcommand).args([
            format!("-cstorm.local.dir={}", self.local_dir(daemon).display()),
            format!("-cstorm.local.hostname={}", self.host(host)),
            format!("-cnimbus.port={}", NIMBUS_PORT + number),
            format!("-csupervisor.cores={cores:?}"),
        ]);
        command
    }

    /// Starts a daemon, or starts it again.
    pub fn start(&mut self, daemon: Daemon) {
        let mut command = match daemon {
            Daemon::Nimbus(_) => self.as_daemon(daemon, "nimbus"),
            Daemon::Supervisor(_) => self.as_daemon(daemon, "supervisor"),
            Daemon::ZooKeeper => {
                let keystore =
                    self.network.as_ref().map(|_| self.path("credentials/zookeeper.pem"));
                let java = squall_control::dev::zookeeper(
                    &self.local_dir(daemon),
                    &self.zookeeper(),
                    keystore.as_deref(),
                )
                .unwrap();
                let mut command = self.on_host(0, &java);
                // A busy disk would stall it past its sessions, and no drill cuts the power. An
                // ensemble has to sync: without, 3.8.0 is apt to lose writes in an election.
                command.env("JAVA_TOOL_OPTIONS", "-Dzookeeper.forceSync=no");
                command
            }
            Daemon::Member(host) => {
                let java =
                    ensemble::member(host, &self.local_dir(daemon), &self.path("credentials"));
                self.on_host(host, &java)
            }
        };
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.path(format!("{daemon:?}.log")))
            .unwrap();
        squall_control::os::end_with_parent(
            command.stdout(log.try_clone().unwrap()).stderr(log).process_group(0),
        );
        assert!(
            self.daemons.insert(daemon, command.spawn().unwrap()).is_none(),
            "{daemon:?} was running"
        );
    }

    /// `kill -9`.
    pub fn kill(&mut self, daemon: Daemon) {
        let mut child = self.daemons.remove(&daemon).unwrap();
        child.kill().and_then(|()| child.wait()).unwrap();
    }

    /// Whether a daemon has been started, and not killed through [`Self::kill`] since.
    pub fn has(&self, daemon: Daemon) -> bool {
        self.daemons.contains_key(&daemon)
    }

    /// A daemon's process id.
    pub fn pid(&self, daemon: Daemon) -> u32 {
        self.daemons[&daemon].id()
    }

    /// Runs `squall`, whatever comes of it.
    pub fn attempt(&self, arguments: &[&str]) -> Output {
        self.command(0, binary("squall")).args(arguments).output().unwrap()
    }

    /// Runs `squall`, which must succeed, and returns its standard output.
    #[track_caller]
    pub fn squall(&self, arguments: &[&str]) -> String {
        let output = self.attempt(arguments);
        assert!(
            output.status.success(),
            "squall {arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs `squall`, which must fail with `expected` in its message.
    #[track_caller]
    pub fn refused(&self, arguments: &[&str], expected: &str) {
        let output = self.attempt(arguments);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(1) && message.contains(expected),
            "squall {arguments:?} ({}): {message}",
            output.status
        );
    }

    /// The result of a reporting command, if a nimbus answers.
    pub fn report<T: DeserializeOwned>(&self, arguments: &[&str]) -> Option<T> {
        let output = self.attempt(&[arguments, &["--json"]].concat());
        output.status.success().then(|| serde_json::from_slice(&output.stdout).unwrap())
    }

    /// Waits until exactly so many supervisors are registered.
    pub fn await_supervisors(&self, count: usize) {
        until("the supervisors are registered", || {
            self.report(&["status"])
                .is_some_and(|found: Supervisors| found.supervisors.len() == count)
        });
    }

    /// The ports of the registered nimbuses, the leader's first.
    pub fn nimbus_ports(&self) -> Vec<u16> {
        self.report(&["status"]).map_or(Vec::new(), |found: Nimbuses| {
            found.nimbuses.iter().map(|nimbus| nimbus.port).collect()
        })
    }

    /// Calls `run` with the arguments that submit `numbers` with these further ones.
    pub fn submitting<T>(
        &self,
        options: &[&str],
        job_arguments: &[&str],
        run: impl FnOnce(&[&str]) -> T,
    ) -> T {
        let (job, directory) = (binary("numbers"), self.directory.path().to_str().unwrap());
        run(&[&["submit", job.to_str().unwrap()], options, &["--", directory], job_arguments]
            .concat())
    }

    /// Submits `numbers`, and waits for them to flow.
    #[track_caller]
    pub fn submit(&mut self, options: &[&str], job_arguments: &[&str]) {
        self.submitting(options, job_arguments, |arguments| self.squall(arguments));
        self.arrivals.flow();
    }

    /// The status of `numbers`.
    pub fn status(&self) -> TopologyPage {
        crate::eventually("nimbus reports on the topology", || self.report(&["status", "numbers"]))
    }

    /// The workers of `numbers`, once all are ready. The first has the spout.
    pub fn workers(&self) -> Vec<WorkerSummary> {
        let is_up =
            |worker: &WorkerSummary| worker.ready && worker.pid.is_some_and(crate::is_alive);
        crate::eventually("all workers are ready", || {
            Some(self.status().workers).filter(|workers| workers.iter().all(is_up))
        })
    }

    /// Their process ids.
    pub fn pids(&self) -> Vec<u32> {
        self.workers().iter().flat_map(|worker| worker.pid).collect()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.daemons
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
            .for_each(|daemon| self.kill(daemon));
        for supervisor in self.supervisors() {
            let _ = self.as_daemon(supervisor, "kill-workers").output();
        }
        if std::thread::panicking() {
            for log in self.logs() {
                let text = fs::read_to_string(&log).unwrap_or_default();
                let lines: Vec<_> = text.lines().collect();
                eprintln!(
                    "==> {} <==\n{}",
                    log.display(),
                    lines[lines.len().saturating_sub(30)..].join("\n")
                );
            }
        }
    }
}

/// Differs between the rigs of this process and, in its low 16 bits, almost always from those of
/// another.
fn unique_number() -> u32 {
    static RIGS: AtomicU32 = AtomicU32::new(0);
    std::process::id().wrapping_mul(251).wrapping_add(RIGS.fetch_add(1, Ordering::Relaxed))
}
