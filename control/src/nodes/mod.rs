//! What the ZooKeeper nodes hold.
//!
//! Every job carries its own copy of these types, so they change with care: a field may be added if
//! it has a default, and anything else raises [`FORMAT`].

mod access;
mod checkpoints;
mod hosts;
mod reports;
mod topology;

use std::fmt;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::access::*;
pub use self::checkpoints::*;
pub use self::hosts::*;
pub use self::reports::*;
pub use self::topology::*;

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
