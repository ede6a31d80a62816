//! The cluster's settings file: flat YAML, with Storm's key wherever Storm has the setting.

mod reader;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use squall_store::Location;

use self::reader::{Reader, is_host};
use crate::nodes::{Address, Ensemble};

/// The key that says where topologies keep their checkpoints.
pub const STATE_STORE: &str = "squall.state.store";

/// Everything that the daemons and the command line can be told. `docs/cluster-settings.md`
/// explains each key.
#[derive(Clone, Debug)]
pub struct Settings {
    zookeeper_servers: Vec<Address>,
    zookeeper_root: String,
    zookeeper_session: Duration,
    zookeeper_tls: bool,
    zookeeper_authority: Option<PathBuf>,
    /// Where the credentials are.
    pub credentials_dir: PathBuf,
    /// Where daemons keep their files.
    pub local_dir: PathBuf,
    /// Where topologies keep their checkpoints, unless they name a place.
    pub(crate) state_store: Option<Location>,
    /// The name by which other hosts reach this one.
    pub(crate) hostname: String,
    /// Where to look for nimbus.
    pub(crate) nimbus_seeds: Vec<Address>,
    /// Where nimbus listens.
    pub(crate) nimbus_port: u16,
    /// Where a supervisor listens.
    pub(crate) supervisor_port: u16,
    /// A supervisor's slots.
    pub(crate) slots: Vec<u16>,
    /// The cores a supervisor hands out, if not all that it may run on.
    pub(crate) cores: Option<Vec<usize>>,
    /// Whether links between hosts use TLS.
    pub(crate) links_tls: bool,
    /// The largest artifact, in bytes.
    pub(crate) upload_limit: u64,
    /// The space for one worker's log, in bytes.
    pub(crate) log_limit: u64,
    /// When a worker counts as lost.
    pub(crate) patience: Patience,
    /// Remarks on keys that were accepted and have no effect.
    pub notes: Vec<String>,
}

/// The timeouts by which the reconcilers judge workers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience {
    /// The time between a worker's beats.
    pub(crate) beat_interval: Duration,
    /// After this much silence a supervisor restarts a worker.
    pub(crate) supervisor_timeout: Duration,
    /// After this much nimbus moves it. It is the longer, so that only one of the two acts.
    pub(crate) nimbus_timeout: Duration,
    /// How long a worker may take to start.
    pub(crate) launch_timeout: Duration,
    /// The time between SIGTERM and SIGKILL.
    pub(crate) stop_grace: Duration,
    /// A worker that dies this often within `death_window` keeps dying.
    pub(crate) death_limit: usize,
    /// How long a death is held against a worker.
    pub(crate) death_window: Duration,
}

impl Settings {
    /// Reads and checks a settings file. Relative paths in it start from its folder.
    pub fn load(path: &Path, overrides: &[(String, serde_json::Value)]) -> Result<Self> {
        let load = || {
            let folder =
                std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
            Self::parse(&std::fs::read_to_string(path)?, &folder, overrides)
        };
        load().with_context(|| format!("settings file {}", path.display()))
    }

    pub(crate) fn parse(
        yaml: &str,
        folder: &Path,
        overrides: &[(String, serde_json::Value)],
    ) -> Result<Self> {
        let mut file = Reader::new(yaml, overrides)?;
        let zookeeper_port = file.get("storm.zookeeper.port")?.unwrap_or(2181);
        let zookeeper_servers = file.addresses("storm.zookeeper.servers", zookeeper_port)?;
        let remote_zookeeper = !zookeeper_servers.iter().all(Address::is_loopback);
        let nimbus_port = file.get("nimbus.port")?.unwrap_or(6627);
        let system_hostname = || rustix::system::uname().nodename().to_string_lossy().into_owned();
        let settings = Self {
            zookeeper_servers,
            zookeeper_root: file.get("storm.zookeeper.root")?.unwrap_or("/squall".into()),
            zookeeper_session: file.time("storm.zookeeper.session.timeout", 6000.0)? / 1000,
            zookeeper_tls: file.get("storm.zookeeper.ssl.enable")?.unwrap_or(remote_zookeeper),
            zookeeper_authority: file.path("storm.zookeeper.ssl.truststore.path", folder)?,
            credentials_dir: file
                .path("squall.credentials.dir", folder)?
                .unwrap_or(folder.join("credentials")),
            local_dir: file.path("storm.local.dir", folder)?.unwrap_or(folder.join("squall-local")),
            state_store: file.location(STATE_STORE, folder)?,
            hostname: file.get("storm.local.hostname")?.unwrap_or_else(system_hostname),
            nimbus_seeds: file.addresses("nimbus.seeds", nimbus_port)?,
            nimbus_port,
            supervisor_port: file.get("logviewer.port")?.unwrap_or(8000),
            slots: file.get("supervisor.slots.ports")?.unwrap_or((6700..=6703).collect()),
            cores: file.get("supervisor.cores")?,
            links_tls: file.get("storm.messaging.netty.tls.enable")?.unwrap_or(true),
            upload_limit: file.count("nimbus.upload.limit.mb", 1024)? << 20,
            log_limit: file.count("logviewer.max.per.worker.logs.size.mb", 64)? << 20,
            patience: Patience {
                beat_interval: file.time("task.heartbeat.frequency.secs", 1.0)?,
                supervisor_timeout: file.time("supervisor.worker.timeout.secs", 5.0)?,
                nimbus_timeout: file.time("nimbus.task.timeout.secs", 9.0)?,
                launch_timeout: file.time("nimbus.task.launch.secs", 120.0)?,
                stop_grace: file.time("supervisor.worker.shutdown.sleep.secs", 3.0)?,
                death_limit: file.count("blacklist.scheduler.tolerance.count", 3)? as usize,
                death_window: file.time("blacklist.scheduler.tolerance.time.secs", 300.0)?,
            },
            notes: file.leftovers()?,
        };
        settings.check()?;
        Ok(settings)
    }

    fn check(&self) -> Result<()> {
        let Patience { beat_interval, supervisor_timeout, nimbus_timeout, .. } = self.patience;
        ensure!(
            supervisor_timeout >= 2 * beat_interval,
            "supervisor.worker.timeout.secs ({supervisor_timeout:?}) must be at least twice task.heartbeat.frequency.secs ({beat_interval:?})"
        );
        ensure!(
            nimbus_timeout >= supervisor_timeout + 2 * beat_interval,
            "nimbus.task.timeout.secs ({nimbus_timeout:?}) must exceed supervisor.worker.timeout.secs ({supervisor_timeout:?}) \
             by two heartbeats, or both daemons would replace the same worker"
        );
        ensure!(
            self.zookeeper_session >= Duration::from_secs(1),
            "storm.zookeeper.session.timeout is in milliseconds, and at least 1000"
        );
        let root = &self.zookeeper_root;
        ensure!(
            root.starts_with('/')
                && root[1..].split('/').all(|segment| !matches!(segment, "" | "." | "..")),
            "storm.zookeeper.root must be a path such as /squall, not {root:?}"
        );
        ensure!(
            is_host(&self.hostname),
            "storm.local.hostname: {:?} is not a host name or an IP address",
            self.hostname
        );
        let mut ports = BTreeSet::new();
        for &port in self.slots.iter().chain([&self.nimbus_port, &self.supervisor_port]) {
            ensure!(
                port != 0 && ports.insert(port),
                "port {port}: supervisor.slots.ports, nimbus.port and logviewer.port must all differ, and none may be 0"
            );
        }
        let cores = self.cores.as_deref().unwrap_or_default();
        ensure!(
            BTreeSet::from_iter(cores).len() == cores.len(),
            "supervisor.cores names a core twice"
        );
        Ok(())
    }

    /// Those that bear on nimbus, by their keys.
    pub(crate) fn flat(&self) -> serde_json::Value {
        let texts = |all: &[Address]| all.iter().map(Address::to_string).collect::<Vec<_>>();
        serde_json::json!({
            "storm.zookeeper.servers": texts(&self.zookeeper_servers),
            "storm.zookeeper.root": self.zookeeper_root,
            "storm.zookeeper.session.timeout": self.zookeeper_session.as_millis() as u64,
            "storm.zookeeper.ssl.enable": self.zookeeper_tls,
            "storm.local.dir": self.local_dir.to_string_lossy(),
            "storm.local.hostname": self.hostname,
            "storm.messaging.netty.tls.enable": self.links_tls,
            "nimbus.seeds": texts(&self.nimbus_seeds),
            "nimbus.port": self.nimbus_port,
            "nimbus.upload.limit.mb": self.upload_limit >> 20,
            "nimbus.task.timeout.secs": self.patience.nimbus_timeout.as_secs_f64(),
            "nimbus.task.launch.secs": self.patience.launch_timeout.as_secs_f64(),
        })
    }

    /// A port on this host, as others reach it.
    pub(crate) fn here(&self, port: u16) -> Address {
        Address { host: self.hostname.clone(), port }
    }

    /// The hosts of ZooKeeper.
    pub(crate) fn zookeeper_hosts(&self) -> Vec<String> {
        self.zookeeper_servers.iter().map(|server| server.host.clone()).collect()
    }

    /// How to reach ZooKeeper. Unless the settings name another, its certificates come from
    /// `authority`.
    pub(crate) fn ensemble(&self, authority: &str) -> Result<Ensemble> {
        let authority = match &self.zookeeper_authority {
            _ if !self.zookeeper_tls => None,
            Some(path) => Some(
                std::fs::read_to_string(path)
                    .with_context(|| format!("cannot read {} as PEM", path.display()))?,
            ),
            None => Some(authority.into()),
        };
        if let Some(pem) = &authority {
            crate::tls::Connector::trusting(pem).context("storm.zookeeper.ssl.truststore.path")?;
        }
        let (servers, root) = (self.zookeeper_servers.clone(), self.zookeeper_root.clone());
        Ok(Ensemble { servers, root, session_timeout: self.zookeeper_session, authority })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(yaml: &str) -> Result<Settings> {
        Settings::parse(yaml, Path::new("/etc/squall"), &[])
    }

    #[test]
    fn a_storm_file_is_read_with_notes() {
        let yaml = "\u{feff}storm.zookeeper.servers:\r\n  - zk1\r\n  - \"[::1]:2\"\r\nworker.childopts: -Xmx1g\r\nstorm.local.dir: data\r\n";
        let settings = parse(yaml).unwrap();
        let servers: Vec<_> = settings.zookeeper_servers.iter().map(Address::to_string).collect();
        assert_eq!(servers, ["zk1:2181", "[::1]:2"]);
        assert_eq!(settings.local_dir, Path::new("/etc/squall/data"));
        assert_eq!(
            settings.notes,
            ["worker.childopts only means something to Storm's JVMs, and is ignored"]
        );
    }

    #[test]
    fn values_may_be_quoted_or_in_older_yaml() {
        let clean = "nimbus.seeds: [a, 'b:1']\nnimbus.port: 7\nsupervisor.slots.ports: [8]\n\
                     storm.messaging.netty.tls.enable: false\nnimbus.task.timeout.secs: 9.5";
        let loose = "nimbus.seeds: a, b:1\nnimbus.port: '7'\nsupervisor.slots.ports: ['8']\n\
                     storm.messaging.netty.tls.enable: No\nnimbus.task.timeout.secs: '9.5'";
        let [clean, loose] = [clean, loose].map(|yaml| format!("{:?}", parse(yaml).unwrap()));
        assert_eq!(clean, loose);
    }

    #[test]
    fn tls_is_on_for_a_zookeeper_on_another_host() {
        assert!(!parse("").unwrap().zookeeper_tls);
        assert!(parse("storm.zookeeper.servers: [zk1]").unwrap().zookeeper_tls);
    }

    #[test]
    fn mistakes_are_named() {
        for (yaml, expected) in [
            ("nimbus.seed: [a]", "did you mean nimbus.seeds?"),
            (
                "storm.messaging.netty.tls.enabled: false",
                "did you mean storm.messaging.netty.tls.enable?",
            ),
            ("nimbus:\n  seeds: [a]", "written out in full"),
            ("topology.workers: 2", "squall submit -c"),
            ("nimbus.port: 70000", "nimbus.port"),
            ("nimbus.port: ''", "nimbus.port"),
            ("storm.local.dir: ~/squall", "write the path out"),
            ("storm.zookeeper.session.timeout: 6", "in milliseconds"),
            ("nimbus.port: 1\nnimbus.port: 2", "duplicate"),
            ("nimbus.seeds: ['a,b']", "not a host"),
            ("supervisor.slots.ports: [6700, 6700]", "port 6700"),
            ("nimbus.task.timeout.secs: -1", "must be between"),
            ("supervisor.worker.timeout.secs: 30", "both daemons"),
            ("storm.zookeeper.root: squall", "such as /squall"),
        ] {
            let error = format!("{:#}", parse(yaml).unwrap_err());
            assert!(error.contains(expected), "{yaml}: {error}");
        }
    }
}
