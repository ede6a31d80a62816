//! One request to one daemon.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use axum::body::Body;
use axum::http::request::Builder;
use axum::http::{Method, Request, StatusCode, header};
use axum::response::Response;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;

use super::daemon::TUNNEL_PROTOCOL;
use super::{PREFIX, REPLY_BYTES, Refusal, SILENCE_LIMIT};
use crate::credentials::{NIMBUS_NAME, SUPERVISOR_NAME};
use crate::inquiry::Tunnel;
use crate::nodes::Address;
use crate::tls::{Connector, dial};

const CONNECT_LIMIT: Duration = Duration::from_secs(2);

/// A daemon, and the role it has to prove.
#[derive(Clone)]
pub struct Peer {
    pub address: Address,
    role: &'static str,
}

impl Peer {
    pub fn nimbus(address: &Address) -> Self {
        Self { address: address.clone(), role: NIMBUS_NAME }
    }

    pub fn supervisor(address: &Address) -> Self {
        Self { address: address.clone(), role: SUPERVISOR_NAME }
    }
}

/// A request that certainly had no effect.
#[derive(Debug)]
pub struct Unreachable;

impl std::fmt::Display for Unreachable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("cannot connect")
    }
}

/// What a request carries.
pub enum Payload {
    Json(Vec<u8>),
    Text(String),
    File { content: Body, size: u64 },
}

#[derive(Clone)]
pub struct Client {
    /// A local run has none.
    pub(super) tls: Option<Connector>,
    pub(super) token: String,
    /// How long a reply may take to begin.
    patience: Duration,
}

impl Client {
    pub fn new(authority: &str, token: &str) -> Result<Self> {
        Ok(Self {
            tls: Some(Connector::trusting(authority)?),
            token: token.into(),
            patience: SILENCE_LIMIT,
        })
    }

    pub fn without_tls(token: &str) -> Self {
        Self { tls: None, token: token.into(), patience: SILENCE_LIMIT }
    }

    /// For requests that take this long by their nature.
    pub fn patient(&self, time: Duration) -> Self {
        Self { patience: self.patience + time, ..self.clone() }
    }

    async fn connect(&self, peer: &Peer) -> Result<SendRequest<Body>> {
        async fn speak(
            stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        ) -> Result<SendRequest<Body>> {
            let (sender, connection) = handshake(TokioIo::new(stream)).await?;
            tokio::spawn(connection.with_upgrades());
            Ok(sender)
        }
        match self.tls.as_ref().filter(|_| !peer.address.is_loopback()) {
            Some(tls) => speak(tls.connect(&peer.address, peer.role).await?).await,
            None => speak(dial(&peer.address).await?).await,
        }
    }

    /// Returns the body of a successful reply. Any other is a [`Refusal`].
    pub async fn send(
        &self,
        peer: &Peer,
        method: Method,
        route: &str,
        payload: Option<Payload>,
    ) -> Result<Body> {
        let request = Request::builder().method(method).uri(format!("{PREFIX}{route}"));
        Ok(self.exchange(peer, request, payload).await?.into_body())
    }

    /// Has a supervisor join this connection to one of its workers.
    pub async fn tunnel(&self, peer: &Peer, route: &str) -> Result<Tunnel> {
        let request = Request::get(format!("{PREFIX}{route}"))
            .header(header::CONNECTION, "upgrade")
            .header(header::UPGRADE, TUNNEL_PROTOCOL);
        let reply = self.exchange(peer, request, None).await?;
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(reply).await?)))
    }

    pub async fn exchange(
        &self,
        peer: &Peer,
        request: Builder,
        payload: Option<Payload>,
    ) -> Result<Response> {
        let connected = timeout(CONNECT_LIMIT, self.connect(peer))
            .await
            .unwrap_or_else(|_| Err(anyhow!("timed out")));
        let mut sender = connected.context(Unreachable)?;
        let request = request
            .header(header::HOST, peer.address.to_string())
            .header(header::AUTHORIZATION, format!("Bearer {}", self.token));
        let (request, patience) = match payload {
            None => (request.body(Body::empty()), self.patience),
            Some(Payload::Text(text)) => (request.body(text.into()), self.patience),
            Some(Payload::Json(json)) => (
                request.header(header::CONTENT_TYPE, "application/json").body(json.into()),
                self.patience,
            ),
            // An upload may crawl along at 16 KiB/s.
            Some(Payload::File { content, size }) => (
                request.header(header::CONTENT_LENGTH, size).body(content),
                self.patience + Duration::from_secs(size >> 14),
            ),
        };
        let reply =
            timeout(patience, sender.send_request(request?)).await.context("no reply")??;
        let (status, reply) = (reply.status(), reply.map(Body::new));
        if status.is_success() || status == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(reply);
        }
        let bytes = read(reply.into_body()).await?;
        let plain =
            |_| Refusal::new(status, format!("{status} {}", String::from_utf8_lossy(&bytes)));
        bail!(Refusal { status, ..serde_json::from_slice(&bytes).unwrap_or_else(plain) })
    }

    pub async fn json<T: DeserializeOwned>(
        &self,
        peer: &Peer,
        method: Method,
        route: &str,
        payload: Option<Payload>,
    ) -> Result<T> {
        let bytes = read(self.send(peer, method, route, payload).await?).await?;
        serde_json::from_slice(&bytes).with_context(|| {
            format!("{} does not answer as Squall {} does", peer.address, crate::RELEASE)
        })
    }
}

pub async fn read(body: Body) -> Result<axum::body::Bytes> {
    Ok(timeout(SILENCE_LIMIT, axum::body::to_bytes(body, REPLY_BYTES))
        .await
        .context("the reply stalled")??)
}
