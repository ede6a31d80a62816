//! The commands' way to the API: it finds the nimbus that leads.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use axum::body::Body;
use axum::http::{Method, Request, StatusCode};
use futures_util::TryStreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use squall_dataplane::call::LONGEST_TIMEOUT;

use super::client::{Unreachable, read};
use super::{Access, Client, Payload, Peer, Refusal, SILENCE_LIMIT};
use crate::api::Nimbuses;
use crate::artifacts;
use crate::credentials::{ClientCredentials, token_for};
use crate::nodes::{Address, Digest};
use crate::settings::Settings;
use crate::text::escape;

/// Long enough for an election with default settings.
const LEADER_SEARCH: Duration = Duration::from_secs(15);

/// The API of whichever nimbus leads.
pub struct Cluster {
    client: Client,
    /// Whom to ask, in order. The last to answer comes first.
    candidates: Mutex<Vec<Address>>,
}

impl Cluster {
    /// Prepares to ask the cluster of these settings for what `needed` allows.
    pub fn new(settings: &Settings, needed: Access) -> Result<Self> {
        let ClientCredentials { token, authority } =
            ClientCredentials::load(&settings.credentials_dir, needed)?;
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
            client: Client::without_tls(token),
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
        // Or a nimbus that has frozen would get all that patience.
        self.leader().await?;
        let client = self.client.patient(patience + SILENCE_LIMIT);
        let get =
            async |leader: &Peer| read(client.send(leader, Method::GET, route, None).await?).await;
        Ok(self.ask_leader(true, get).await?.into())
    }

    /// Posts to a route under `/api/v1`.
    pub async fn post<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> Result<T> {
        let json = serde_json::to_vec(body)?;
        // Finding the leader by a question keeps a command away from a nimbus that has frozen.
        self.leader().await?;
        let post = async |leader: &Peer| {
            self.client.json(leader, Method::POST, route, Some(Payload::Json(json.clone()))).await
        };
        self.ask_leader(false, post).await
    }

    /// Calls a topology's function once, and waits for as long as that takes.
    pub async fn call(&self, function: &str, arguments: String) -> Result<String> {
        let request = Request::post(format!("/drpc/{}", escape(function)));
        let (leader, client) =
            (Peer::nimbus(&self.leader().await?), self.client.patient(LONGEST_TIMEOUT));
        let reply = client.exchange(&leader, request, Some(Payload::Text(arguments))).await?;
        Ok(String::from_utf8(read(reply.into_body()).await?.into())?)
    }

    /// Asks a quick question, after which the leader is the first candidate.
    async fn leader(&self) -> Result<Address> {
        self.get::<Nimbuses>("/nimbus/summary").await?;
        Ok(self.candidates.lock().expect("nothing panics under this lock")[0].clone())
    }

    /// A link to the leader's web UI, which signs its holder in.
    pub async fn link(&self, access: Access) -> Result<String> {
        let leader = self.leader().await?;
        let scheme = if leader.is_loopback() { "http" } else { "https" };
        Ok(format!("{scheme}://{leader}/#token={}", token_for(access, &self.client.token)))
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
