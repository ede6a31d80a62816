//! What it takes to get in. Secrets have no `Debug`, so that they cannot slip into a log.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Address;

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
