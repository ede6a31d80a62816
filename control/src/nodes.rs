//! What the ZooKeeper nodes hold.
//!
//! Every job carries its own copy of these types, so they change with care: a field may be added if it
//! has a default, and anything else raises [`FORMAT`].

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The version of every document that passes between jobs, daemons and the command line.
pub const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    body: T,
}

/// Writes a document with its version.
pub fn encode(body: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&Versioned { version: FORMAT, body }).expect("documents are JSON objects")
}

/// Reads a document, refusing one of another version.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let Versioned { version, body: () } = serde_json::from_slice(bytes)?;
    ensure!(
        version == FORMAT,
        "it has format version {version}, and Squall {} needs version {FORMAT}",
        crate::RELEASE
    );
    Ok(serde_json::from_slice(bytes)?)
}

/// Seconds since 1970. These are for people: no decision compares two hosts' clocks.
pub fn unix_now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// `storms/<topology-id>`: what was submitted, and what it should be doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Topology {
    /// The name that commands take.
    pub name: String,
    /// When it was submitted.
    pub launched_at: u64,
    /// Rises with every change of status, so that a beat can say which status it answers.
    pub revision: u64,
    /// Where it is in its life.
    pub status: Status,
    /// How large it is.
    #[serde(flatten)]
    pub shape: Shape,
    /// What its workers run. This never changes.
    pub job: Job,
}

/// Where a topology is in its life. Spouts run only while it is `Active`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "UPPERCASE")]
pub enum Status {
    /// Waiting for every worker to be ready.
    Starting {
        /// The topology to take over from.
        replaces: Option<String>,
    },
    /// Spouts emit.
    Active,
    /// Spouts are paused.
    Inactive,
    /// Draining, to go on in another shape.
    Rebalancing {
        /// The shape to take.
        to: Shape,
        /// The longest that draining may take.
        wait_secs: u64,
        /// Whether spouts were running before.
        was_active: bool,
    },
    /// Draining, to hand over to a new build.
    Retiring {
        /// Whether spouts were running before.
        was_active: bool,
    },
    /// Draining, to be removed.
    Killed {
        /// The longest that draining may take.
        wait_secs: u64,
    },
    /// It could not start. It stays a short while, without workers, so that its submitter learns why.
    Failed {
        /// Usually a worker's last words.
        reason: String,
    },
}

impl Status {
    /// The name that commands show.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Starting { .. } => "STARTING",
            Self::Active => "ACTIVE",
            Self::Inactive => "INACTIVE",
            Self::Rebalancing { .. } => "REBALANCING",
            Self::Retiring { .. } => "RETIRING",
            Self::Killed { .. } => "KILLED",
            Self::Failed { .. } => "FAILED",
        }
    }

    /// `Active` or `Inactive`.
    pub fn running(active: bool) -> Self {
        if active { Self::Active } else { Self::Inactive }
    }

    /// Whether spouts run, if the topology is not in the middle of a change.
    pub fn settled(&self) -> Option<bool> {
        matches!(self, Self::Active | Self::Inactive).then(|| *self == Self::Active)
    }
}

impl Topology {
    /// The next revision, with another status.
    pub fn with_status(&self, status: Status) -> Self {
        Self { revision: self.revision + 1, status, ..self.clone() }
    }

    /// The topology that this one is about to take over from.
    pub fn replaces(&self) -> Option<&str> {
        match &self.status {
            Status::Starting { replaces } => replaces.as_deref(),
            _ => None,
        }
    }
}

/// The numbers that a rebalance can change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    /// How many worker processes.
    pub workers: usize,
    /// The components in task order: ids start at 1, in one block for each.
    pub parallelism: Vec<Component>,
}

impl Shape {
    /// The number of tasks in all.
    pub fn tasks(&self) -> usize {
        self.parallelism.iter().fold(0, |sum, component| sum.saturating_add(component.tasks))
    }
}

/// A spout or a bolt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Component {
    /// Its name in the topology.
    pub name: String,
    /// False for a bolt.
    pub spout: bool,
    /// How many instances run.
    pub tasks: usize,
    /// The most that its groupings allow, if they set a limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_tasks: Option<usize>,
}

/// A program, and all that it needs to build the same graph again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// The executable.
    pub artifact: Digest,
    /// A tar archive that becomes the workers' current directory.
    pub resources: Option<Digest>,
    /// What the executable runs on, as [`platform`] names it.
    pub platform: String,
    /// The job's own arguments.
    pub args: Vec<String>,
    /// The topology's settings.
    pub settings: BTreeMap<String, serde_json::Value>,
    /// Identifies the graph, task counts aside.
    pub fingerprint: String,
    /// How long a tuple may take, and so how long draining may.
    pub message_timeout_secs: u64,
    /// Cores that each worker must have to itself. Without it, a worker takes its slot's share.
    pub worker_cores: Option<usize>,
}

impl Job {
    /// Every file that a host needs for it.
    pub fn artifacts(&self) -> impl Iterator<Item = &Digest> {
        std::iter::once(&self.artifact).chain(&self.resources)
    }
}

/// The operating system and processor of this build, such as `linux-x86_64`.
pub fn platform() -> String {
    format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH)
}

/// A SHA-256 in lowercase hexadecimal, and therefore safe as a file name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest(String);

impl TryFrom<String> for Digest {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        let hexadecimal = text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        ensure!(
            text.len() == 64 && hexadecimal,
            "{text:?} is not a SHA-256 in lowercase hexadecimal"
        );
        Ok(Self(text))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Where a server listens.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Address {
    /// A name or an IP address.
    pub host: String,
    /// A TCP port.
    pub port: u16,
}

impl Address {
    /// Whether traffic to it stays on this host.
    pub fn is_loopback(&self) -> bool {
        self.host == "localhost"
            || self.host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
    }

    /// What to bind so as to be reached here. A host's own name often resolves to loopback on that
    /// host, so a name stands for all interfaces.
    pub fn to_bind(&self) -> std::net::SocketAddr {
        use std::net::Ipv4Addr;
        let named = if self.is_loopback() { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED };
        (self.host.parse().unwrap_or(std::net::IpAddr::V4(named)), self.port).into()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// `assignments/<topology-id>`: which tasks run where.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    /// Rises with every change.
    pub epoch: u64,
    /// The task counts that the ids below refer to.
    pub parallelism: Vec<Component>,
    /// The workers, by index.
    pub workers: Vec<Placement>,
}

/// One worker's place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    /// The supervisor that runs it.
    pub node: String,
    /// Where its peers reach it.
    #[serde(flatten)]
    pub address: Address,
    /// How many cores it should have.
    pub cores: usize,
    /// The epoch that put it here. A restart in place keeps it; a process with a lower one was replaced.
    pub incarnation: u64,
    /// When it was put here.
    pub since: u64,
    /// How often it was moved for failing.
    pub moves: u32,
    /// Its tasks' ids.
    pub tasks: Vec<u32>,
}

impl Placement {
    /// The name of its node under `workerbeats/<topology-id>`.
    pub fn slot(&self) -> String {
        format!("{}-{}", self.node, self.address.port)
    }

    /// The name by which its supervisor knows it.
    pub fn id(&self, topology: &str) -> WorkerId {
        WorkerId {
            topology: topology.into(),
            port: self.address.port,
            incarnation: self.incarnation,
        }
    }
}

/// Names a worker on its host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WorkerId {
    /// Its topology's id.
    pub topology: String,
    /// Its slot.
    pub port: u16,
    /// See [`Placement::incarnation`].
    pub incarnation: u64,
}

impl fmt::Display for WorkerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "worker of {} on port {}", self.topology, self.port)
    }
}

/// `supervisors/<supervisor-id>`, ephemeral: a host that takes workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Supervisor {
    /// Where it serves logs and artifacts.
    #[serde(flatten)]
    pub address: Address,
    /// Its slots.
    pub ports: Vec<u16>,
    /// The slots that have a worker.
    pub used_ports: Vec<u16>,
    /// How many cores it hands out.
    pub cores: usize,
    /// See [`platform`].
    pub platform: String,
    /// Its release of Squall.
    pub release: String,
    /// When it started, from which its uptime follows.
    pub started_at: u64,
    /// How its workers fare.
    pub workers: Vec<Supervised>,
}

/// A supervisor's account of one worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Supervised {
    /// Which worker.
    #[serde(flatten)]
    pub id: WorkerId,
    /// The cores that are its own; none if it has to share.
    pub cores: Vec<usize>,
    /// How often it has died lately.
    pub deaths: usize,
    /// Why it last died, or cannot be started.
    pub trouble: Option<String>,
}

/// `nimbuses/n<sequence>`, ephemeral: a candidate. The lowest leads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Nimbus {
    /// Where it serves the API.
    #[serde(flatten)]
    pub address: Address,
    /// Its release of Squall.
    pub release: String,
    /// When it started.
    pub started_at: u64,
}

/// `workerbeats/<topology-id>/<node>-<port>`: a worker's sign of life.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Beat {
    /// See [`Placement::incarnation`].
    pub incarnation: u64,
    /// Its process id.
    pub pid: u32,
    /// When the process started.
    pub started_at: u64,
    /// When it wrote this.
    pub beat_at: u64,
    /// Counts the process's beats, so that each differs from the last.
    pub sequence: u64,
    /// Whether all its tasks have opened.
    pub ready: bool,
    /// The topology's revision under which its spouts are paused with nothing pending.
    pub drained: Option<u64>,
    /// Its tasks' statistics, by component.
    pub stats: BTreeMap<String, Vec<TaskStats>>,
}

/// What a task has done since its worker started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskStats {
    /// Its id.
    pub task: u32,
    /// Tuples it emitted.
    pub emitted: u64,
    /// A bolt's inputs.
    pub executed: u64,
    /// A spout's completed trees.
    pub acked: u64,
    /// A spout's failed trees, or a bolt's errors.
    pub failed: u64,
    /// A spout's trees under way.
    pub pending: u64,
    /// Its median latency.
    pub p50_us: u64,
    /// Its 99th percentile latency.
    pub p99_us: u64,
}

/// `errors/<topology-id>/<component>/e<sequence>`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ErrorReport {
    /// What went wrong.
    pub error: String,
    /// When.
    pub at: u64,
    /// The worker it happened in.
    #[serde(flatten)]
    pub worker: Address,
}

/// `credentials/<topology-id>`: what lets a worker reach its own topology, and no other.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkerCredentials {
    /// For ZooKeeper.
    pub login: Login,
    /// For links between hosts, unless the cluster chose plain TCP.
    pub tunnel: Option<Identity>,
}

/// A ZooKeeper user.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Login {
    /// Its name.
    pub user: String,
    /// Its password.
    pub password: String,
    /// The ACL id of nimbus, who must be able to read and remove the nodes that this user makes.
    pub owner: String,
}

/// A TLS identity, in PEM.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    /// The DNS name that the certificate is valid for.
    pub name: String,
    /// The cluster's authority.
    pub authority: String,
    /// The certificate.
    pub certificate: String,
    /// Its private key.
    pub key: String,
}

/// How to reach ZooKeeper.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ensemble {
    /// Its members.
    pub servers: Vec<Address>,
    /// The node under which the cluster lives.
    pub root: String,
    /// The session timeout to ask for.
    pub session_timeout: Duration,
    /// The authority, in PEM, that signed the servers' certificates. Without it there is no TLS.
    pub authority: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_may_gain_fields_but_not_change_version() {
        let later = br#"{"version":1,"host":"a","port":1,"rack":"r1"}"#;
        assert_eq!(decode::<Address>(later).unwrap().to_string(), "a:1");
        let error = decode::<Address>(br#"{"version":2,"where":"a:1"}"#).unwrap_err();
        assert!(error.to_string().contains("format version 2"), "{error}");
    }

    #[test]
    fn a_digest_cannot_be_a_path() {
        assert!(Digest::try_from(format!("../{}", "a".repeat(61))).is_err());
        assert!(Digest::try_from("a".repeat(64)).is_ok());
    }
}
