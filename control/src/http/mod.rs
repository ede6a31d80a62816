//! HTTP between the command line, nimbus and the supervisors.
//!
//! Every request carries a bearer token. Servers speak TLS, and on loopback also plain HTTP.

mod access;
#[cfg(feature = "daemons")]
mod client;
#[cfg(feature = "daemons")]
mod cluster;
#[cfg(feature = "daemons")]
mod daemon;
mod server;

use std::fmt;
use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};

pub use self::access::Access;
pub(crate) use self::access::{Tokens, secret};
#[cfg(feature = "daemons")]
pub use self::cluster::Cluster;
pub(crate) use self::server::serve_plainly;
#[cfg(feature = "daemons")]
pub(crate) use self::{
    client::{Client, Payload, Peer},
    daemon::{Server, splice},
};
use crate::nodes::Address;

pub(crate) const PREFIX: &str = "/api/v1";
pub(crate) const REPLY_BYTES: usize = 64 << 20;

/// The longest that the other end may say nothing.
pub(crate) const SILENCE_LIMIT: Duration = Duration::from_secs(10);

/// A reply that says no, with the two fields that Storm's have.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Refusal {
    #[serde(skip)]
    pub(crate) status: StatusCode,
    error: String,
    error_message: String,
    /// Whom to ask instead, from a nimbus that does not lead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    leader: Option<Address>,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, error: status.to_string(), error_message: message.into(), leader: None }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    pub(crate) fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    /// A worker or its supervisor cannot be reached.
    pub(crate) fn bad_gateway(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_GATEWAY, message)
    }

    #[cfg(feature = "daemons")]
    pub(crate) fn not_leading(leader: Option<Address>) -> Self {
        let message = match &leader {
            Some(leader) => format!("this nimbus does not lead; ask {leader}"),
            None => "this nimbus is not connected to ZooKeeper".into(),
        };
        Self { leader, ..Self::new(StatusCode::SERVICE_UNAVAILABLE, message) }
    }

    /// Whether `error` says that there is no such thing.
    pub fn is_not_found(error: &anyhow::Error) -> bool {
        error.downcast_ref::<Self>().is_some_and(|refusal| refusal.status == StatusCode::NOT_FOUND)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error_message.fmt(f)
    }
}

impl std::error::Error for Refusal {}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(|error| {
            Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
        })
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}
