//! The cluster, as the API sees it. All of it is the leader's to tell.

use axum::http::Method;
use serde::de::DeserializeOwned;

use super::{Nimbus, commands, summaries};
use crate::api::LogPiece;
use crate::http::{Payload, Peer, Refusal};
use crate::inquiry::{Answer, Inquiry, Tunnel};
use crate::nodes::{Placement, encode};
use crate::web::{Command, Daemons, RecordedErrors, Site, Standing, Watches};

impl Site for Nimbus {
    const MODE: &str = "cluster";

    fn watches(&self) -> &Watches {
        &self.watches
    }

    async fn trouble(&self) -> Option<String> {
        let session = self.session.lock().await;
        let is_connected = session.as_ref().is_some_and(|session| session.store().is_ok());
        (!is_connected).then(|| Refusal::not_leading(None).to_string())
    }

    async fn daemons(&self) -> Result<Daemons, Refusal> {
        let view = &self.leading().await?.view;
        Ok(Daemons {
            nimbuses: summaries::nimbuses(view, self.settings.upload_limit),
            supervisors: summaries::supervisors(view),
            configuration: self.settings.flat(),
        })
    }

    async fn topologies(&self) -> Result<Vec<Standing>, Refusal> {
        let session = self.leading().await?;
        Ok(commands::living(&session.view)
            .map(|(id, it)| summaries::standing(&session, id, it))
            .collect())
    }

    async fn topology(&self, wanted: &str) -> Result<Standing, Refusal> {
        let session = self.leading().await?;
        let (id, topology) = commands::find(&session.view, wanted)?;
        Ok(summaries::standing(&session, id, topology))
    }

    async fn errors(&self, id: &str) -> Result<RecordedErrors, Refusal> {
        let store = self.leading().await?.store()?;
        let reports = store.errors(id).await?.into_iter();
        Ok(reports.map(|(name, all)| (name, all.into_iter().map(Into::into).collect())).collect())
    }

    async fn log(&self, id: &str, worker: usize, offset: Option<u64>) -> Result<LogPiece, Refusal> {
        let (worker, supervisor) = self.locate(id, worker).await?;
        let offset = offset.map(|offset| format!("?offset={offset}")).unwrap_or_default();
        let route = format!("/logs/{id}/{}{offset}", worker.address.port);
        let piece = self.client.json(&supervisor, Method::GET, &route, None).await;
        piece.map_err(|error| {
            Refusal::bad_gateway(format!("supervisor at {}: {error:#}", supervisor.address))
        })
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        id: &str,
        worker: usize,
        inquiry: &Inquiry,
    ) -> Result<T, Refusal> {
        let (worker, supervisor) = self.locate(id, worker).await?;
        let route = format!("/inquiries/{id}/{}/{}", worker.address.port, worker.incarnation);
        let (client, payload) = (self.client.patient(inquiry.patience()), encode(inquiry));
        match client.json(&supervisor, Method::POST, &route, Some(Payload::Json(payload))).await {
            Ok(Answer { outcome }) => outcome.map_err(Refusal::conflict),
            Err(error) => Err(Refusal::bad_gateway(format!("{error:#}"))),
        }
    }

    async fn tunnel(&self, id: &str, worker: usize) -> Result<Tunnel, Refusal> {
        let (worker, supervisor) = self.locate(id, worker).await?;
        let route = format!("/tunnels/{id}/{}/{}", worker.address.port, worker.incarnation);
        Ok(self.client.tunnel(&supervisor, &route).await?)
    }

    async fn command(&self, wanted: &str, command: Command) -> Result<String, Refusal> {
        let mut session = self.leading().await?;
        let view = &session.view;
        let (id, topology) = commands::find(view, wanted)?;
        let decision = match command {
            Command::SetActive(active) => commands::set_active(id, topology, active)?,
            Command::Kill { wait } => commands::kill(view, id, wait),
            Command::Rebalance { request, wait } => {
                commands::rebalance(view, id, topology, request, wait)?
            }
        };
        let id = id.clone();
        session.commit(decision).await?;
        Ok(id)
    }
}

impl Nimbus {
    /// A worker's place, and the supervisor through which it is reached.
    async fn locate(&self, id: &str, index: usize) -> Result<(Placement, Peer), Refusal> {
        let view = &self.leading().await?.view;
        let worker = view.assignments.get(id).and_then(|assignment| assignment.workers.get(index));
        let worker =
            worker.ok_or_else(|| Refusal::not_found(format!("{id} has no worker {index}")))?;
        let away = || Refusal::bad_gateway(format!("supervisor {} is away", worker.node));
        let supervisor = view.supervisors.get(&worker.node).ok_or_else(away)?;
        Ok((worker.clone(), Peer::supervisor(&supervisor.address)))
    }
}
