//! The asking side.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use axum::body::Body;
use axum::http::request::Builder;
use axum::http::{Method, Request, StatusCode, header};
use axum::response::Response;
use futures_util::TryStreamExt;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use serde::Serialize;
use serde::de::DeserializeOwned;
use squall_dataplane::call::LONGEST_TIMEOUT;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;

use super::daemon::TUNNEL_PROTOCOL;
use super::{PREFIX, REPLY_BYTES, Refusal, SILENCE_LIMIT};
use crate::api::Nimbuses;
use crate::artifacts;
use crate::credentials::{ClientCredentials, NIMBUS_NAME, SUPERVISOR_NAME, read_token};
use crate::inquiry::Tunnel;
use crate::nodes::{Address, Digest};
use crate::settings::Settings;
use crate::tls::{Connector, dial};

const CONNECT_LIMIT: Duration = Duration::from_secs(2);
/// Long enough for an election with default settings.
const LEADER_SEARCH: Duration = Duration::from_secs(15);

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
struct Unreachable;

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

/// Sends one request to one daemon.
#[derive(Clone)]
pub struct Client {
    /// A local run has none.
    tls: Option<Connector>,
    token: String,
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

    async fn exchange(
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

async fn read(body: Body) -> Result<axum::body::Bytes> {
    Ok(timeout(SILENCE_LIMIT, axum::body::to_bytes(body, REPLY_BYTES))
        .await
        .context("the reply stalled")??)
}

/// The API of whichever nimbus leads.
pub struct Cluster {
    client: Client,
    /// Whom to ask, in order. The last to answer comes first.
    candidates: Mutex<Vec<Address>>,
}

impl Cluster {
    /// Prepares to ask the cluster of these settings.
    pub fn new(settings: &Settings) -> Result<Self> {
        let ClientCredentials { token, authority } =
            ClientCredentials::load(&settings.credentials_dir)?;
        Ok(Self {
            client: Client::new(&authority, &token)?,
            candidates: settings.nimbus_seeds.clone().into(),
        })
    }

    /// Prepares to ask the local run that printed this link.
    pub fn local(link: &str) -> Result<Self> {
        let parts = link.trim().strip_prefix("http://").and_then(|it| it.split_once("/#token="));
        let parts = parts.and_then(|(at, token)| Some((at.parse::<SocketAddr>().ok()?, token)));
        let (at, token) =
            parts.context("a local run's link is like http://127.0.0.1:PORT/#token=TOKEN")?;
        Ok(Self {
            client: Client { tls: None, token: token.into(), patience: SILENCE_LIMIT },
            candidates: vec![Address { host: at.ip().to_string(), port: at.port() }].into(),
        })
    }

    /// Gets a route under `/api/v1`.
    pub async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.ask_leader(true, async |leader| {
            self.client.json(leader, Method::GET, route, None).await
        })
        .await
    }

    /// Gets the bytes of a route for which nimbus itself waits up to `patience`.
    pub async fn get_slowly(&self, route: &str, patience: Duration) -> Result<Vec<u8>> {
        // A nimbus that has frozen is passed over by a quick question.
        self.get::<Nimbuses>("/nimbus/summary").await?;
        let client = self.client.patient(patience + SILENCE_LIMIT);
        let get =
            async |leader: &Peer| read(client.send(leader, Method::GET, route, None).await?).await;
        Ok(self.ask_leader(true, get).await?.into())
    }

    /// Posts to a route under `/api/v1`.
    pub async fn post<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> Result<T> {
        let json = serde_json::to_vec(body)?;
        // Finding the leader by a question keeps a command away from a nimbus that has frozen.
        self.get::<Nimbuses>("/nimbus/summary").await?;
        let post = async |leader: &Peer| {
            self.client.json(leader, Method::POST, route, Some(Payload::Json(json.clone()))).await
        };
        self.ask_leader(false, post).await
    }

    /// Calls a topology's function once, and waits for as long as that takes.
    pub async fn call(&self, function: &str, arguments: String) -> Result<String> {
        let request = Request::post(format!("/drpc/{}", crate::store::escape(function)));
        let (leader, client) =
            (Peer::nimbus(&self.leader().await?), self.client.patient(LONGEST_TIMEOUT));
        let reply = client.exchange(&leader, request, Some(Payload::Text(arguments))).await?;
        Ok(String::from_utf8(read(reply.into_body()).await?.into())?)
    }

    async fn leader(&self) -> Result<Address> {
        self.get::<Nimbuses>("/nimbus/summary").await?;
        Ok(self.candidates.lock().expect("nothing panics under this lock")[0].clone())
    }

    /// A link to the leader's web UI, which signs its holder in.
    pub async fn link(&self, only_reads: bool) -> Result<String> {
        let leader = self.leader().await?;
        let scheme = if leader.is_loopback() { "http" } else { "https" };
        let token = &self.client.token;
        let token = if only_reads { &read_token(token) } else { token };
        Ok(format!("{scheme}://{leader}/#token={token}"))
    }

    /// The most bytes that nimbus takes in one upload.
    pub async fn upload_limit(&self) -> Result<u64> {
        Ok(self.get::<Nimbuses>("/nimbus/summary").await?.upload_limit)
    }

    /// Uploads a file unless nimbus has it, telling `progress` how many bytes have gone.
    pub async fn upload(
        &self,
        path: &Path,
        progress: impl Fn(u64) + Send + Sync + 'static,
    ) -> Result<Digest> {
        let size = path.metadata()?.len();
        artifacts::check_size(size, self.upload_limit().await?)?;
        let digest = artifacts::digest_of(path)?;
        let (route, progress) = (artifacts::route(&digest), Arc::new(progress));
        let upload = async |leader: &Peer| {
            if self.client.send(leader, Method::HEAD, &route, None).await.is_ok() {
                return Ok(());
            }
            let (progress, mut sent) = (progress.clone(), 0);
            let content = Body::from_stream(
                artifacts::stream(std::fs::File::open(path)?).inspect_ok(move |chunk| {
                    sent += chunk.len() as u64;
                    progress(sent);
                }),
            );
            self.client
                .send(leader, Method::PUT, &route, Some(Payload::File { content, size }))
                .await
                .map(drop)
        };
        self.ask_leader(true, upload).await?;
        Ok(digest)
    }

    /// Tries one nimbus after another. A request that may have been carried out is sent again only
    /// if it is `repeatable`.
    async fn ask_leader<T>(
        &self,
        repeatable: bool,
        ask: impl AsyncFn(&Peer) -> Result<T>,
    ) -> Result<T> {
        let candidates = || self.candidates.lock().expect("nothing panics under this lock");
        let began = Instant::now();
        loop {
            let mut queue = candidates().clone();
            let (mut failures, mut somebody_home) = (Vec::new(), false);
            while let Some(address) = queue.get(failures.len()).cloned() {
                let error = match ask(&Peer::nimbus(&address)).await {
                    Ok(reply) => {
                        queue.swap(0, failures.len());
                        *candidates() = queue;
                        return Ok(reply);
                    }
                    Err(error) => error,
                };
                match error.downcast_ref::<Refusal>() {
                    Some(refusal) if refusal.status == StatusCode::SERVICE_UNAVAILABLE => {
                        somebody_home = true;
                        let unknown =
                            refusal.leader.clone().filter(|leader| !queue.contains(leader));
                        queue.extend(unknown);
                    }
                    Some(_) => return Err(error),
                    None if repeatable || error.is::<Unreachable>() => {}
                    None => {
                        return Err(error.context(
                            "the command may or may not have been carried out; see `squall list`",
                        ));
                    }
                }
                failures.push(format!("{address}: {error:#}"));
            }
            if !somebody_home || began.elapsed() > LEADER_SEARCH {
                ensure!(
                    self.client.tls.is_some(),
                    "the local run is not there ({})",
                    failures.concat()
                );
                let advice = match somebody_home {
                    true => "check that most of ZooKeeper's servers run, and see nimbus's log",
                    false => "check nimbus.seeds, and that `squall nimbus` runs there",
                };
                bail!("found no leading nimbus ({}); {advice}", failures.join("; "));
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}
