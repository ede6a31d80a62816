//! Nimbus's HTTP API. Any nimbus serves artifacts; all else is the leader's.

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::{Path, Query, State};
use axum::http::{Method, StatusCode};
use axum::response::Response;
use axum::routing::{get, post, put};
use axum::{Json, Router};
use serde::Deserialize;

use super::reconcile::Decision;
use super::{Nimbus, commands, inquiries, pages};
use crate::api::{
    Accepted, Errors, LogPiece, LogQuery, Nimbuses, Rebalance, Submission, Supervisors, Topologies,
    TopologyPage,
};
use crate::http::{Refusal, require_token};
use crate::nodes::{Digest, Topology, unix_now};
use crate::store::View;
use crate::{artifacts, resources};

type Reply<T> = Result<Json<T>, Refusal>;
type Shared = State<Arc<Nimbus>>;

pub fn all(nimbus: &Arc<Nimbus>) -> Router {
    let for_users = Router::new()
        .route("/nimbus/summary", get(nimbuses))
        .route("/supervisor/summary", get(supervisors))
        .route("/topology", post(submit))
        .route("/topology/summary", get(topologies))
        .route("/topology/{id}", get(topology))
        .route("/topology/{id}/errors", get(errors))
        .route("/topology/{id}/flamegraph", get(inquiries::flamegraph))
        .route("/topology/{id}/logs/{worker}", get(logs))
        .route(
            "/topology/{id}/activate",
            post(async |nimbus, target| set_active(nimbus, target, true).await),
        )
        .route(
            "/topology/{id}/deactivate",
            post(async |nimbus, target| set_active(nimbus, target, false).await),
        )
        .route("/topology/{id}/kill", post(kill))
        .route("/topology/{id}/kill/{wait}", post(kill))
        .route("/topology/{id}/rebalance", post(rebalance))
        .route("/topology/{id}/rebalance/{wait}", post(rebalance))
        .route("/artifacts/{digest}", put(upload));
    let for_daemons_too = Router::new().route("/artifacts/{digest}", get(download));
    let (token, daemons) =
        (&nimbus.credentials.token, &nimbus.credentials.supervisor.login.password);
    require_token(for_users.with_state(nimbus.clone()), &[token])
        .merge(require_token(for_daemons_too.with_state(nimbus.clone()), &[token, daemons]))
}

async fn nimbuses(State(nimbus): Shared) -> Reply<Nimbuses> {
    Ok(Json(pages::nimbuses(&nimbus.leading().await?.view, nimbus.settings.upload_limit)))
}

async fn supervisors(State(nimbus): Shared) -> Reply<Supervisors> {
    Ok(Json(pages::supervisors(&nimbus.leading().await?.view)))
}

async fn topologies(State(nimbus): Shared) -> Reply<Topologies> {
    let session = nimbus.leading().await?;
    let summaries = commands::living(&session.view)
        .map(|(id, topology)| pages::summary(&session, id, topology));
    Ok(Json(Topologies { topologies: summaries.collect() }))
}

async fn topology(State(nimbus): Shared, Path(id): Path<String>) -> Reply<TopologyPage> {
    let session = nimbus.leading().await?;
    let (id, topology) = commands::find(&session.view, &id)?;
    Ok(Json(pages::topology(&session, id, topology)))
}

async fn errors(State(nimbus): Shared, Path(id): Path<String>) -> Reply<Errors> {
    let (store, id, name) = {
        let session = nimbus.leading().await?;
        let (id, topology) = commands::find(&session.view, &id)?;
        (session.store()?, id.clone(), topology.name.clone())
    };
    Ok(Json(pages::errors(name, store.errors(&id).await?)))
}

async fn logs(
    State(nimbus): Shared,
    Path((id, index)): Path<(String, usize)>,
    Query(query): Query<LogQuery>,
) -> Reply<LogPiece> {
    let (supervisor, route) = {
        let view = &nimbus.leading().await?.view;
        let (id, _) = commands::find(view, &id)?;
        let (worker, supervisor) = inquiries::locate(view, id, index)?;
        let offset = query.offset.map(|offset| format!("?offset={offset}")).unwrap_or_default();
        (supervisor, format!("/logs/{id}/{}{offset}", worker.address.port))
    };
    let piece = nimbus.client.json(&supervisor, Method::GET, &route, None).await;
    piece.map(Json).map_err(|error| {
        Refusal::new(
            StatusCode::BAD_GATEWAY,
            format!("supervisor at {}: {error:#}", supervisor.address),
        )
    })
}

async fn download(State(nimbus): Shared, Path(digest): Path<Digest>) -> Result<Response, Refusal> {
    nimbus.artifacts.serve(&digest).await
}

async fn upload(
    State(nimbus): Shared,
    Path(digest): Path<Digest>,
    body: Body,
) -> Result<StatusCode, Refusal> {
    artifacts::check_size(body.size_hint().lower(), nimbus.settings.upload_limit)?;
    nimbus.artifacts.receive(&digest, body, nimbus.settings.upload_limit).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn submit(State(nimbus): Shared, Json(submission): Json<Submission>) -> Reply<Accepted> {
    drop(nimbus.leading().await?);
    for digest in submission.job.artifacts() {
        if !nimbus.artifacts.has(digest).await {
            return Err(Refusal::invalid(format!(
                "the leading nimbus has no artifact {digest}; submit again to upload it"
            )));
        }
    }
    if let Some(digest) = &submission.job.resources {
        resources::check(&nimbus.artifacts.path(digest))
            .map_err(|error| Refusal::invalid(format!("{error:#}")))?;
    }
    let mut session = nimbus.leading().await?;
    let topology = commands::admit(&session.view, submission, unix_now())?;
    let id = session.new_id(&topology).await?;
    session
        .create(&id, &topology, &nimbus.credentials.for_workers(&id, nimbus.settings.links_tls)?)
        .await?;
    Ok(accepted("submit", id))
}

/// The topology that a command is for, and the longest it may drain.
#[derive(Deserialize)]
struct Target {
    id: String,
    wait: Option<u64>,
}

async fn set_active(
    State(nimbus): Shared,
    Path(target): Path<Target>,
    active: bool,
) -> Reply<Accepted> {
    let operation = if active { "activate" } else { "deactivate" };
    command(&nimbus, operation, &target.id, |_, id, topology| {
        commands::set_active(id, topology, active)
    })
    .await
}

async fn kill(State(nimbus): Shared, Path(target): Path<Target>) -> Reply<Accepted> {
    command(&nimbus, "kill", &target.id, |view, id, _| Ok(commands::kill(view, id, target.wait)))
        .await
}

async fn rebalance(
    State(nimbus): Shared,
    Path(target): Path<Target>,
    request: Option<Json<Rebalance>>,
) -> Reply<Accepted> {
    let Json(request) = request.unwrap_or_default();
    command(&nimbus, "rebalance", &target.id, |view, id, topology| {
        commands::rebalance(view, id, topology, request, target.wait)
    })
    .await
}

async fn command(
    nimbus: &Nimbus,
    operation: &str,
    wanted: &str,
    decide: impl FnOnce(&View, &str, &Topology) -> Result<Decision, Refusal>,
) -> Reply<Accepted> {
    let mut session = nimbus.leading().await?;
    let (id, topology) = commands::find(&session.view, wanted)?;
    let (decision, id) = (decide(&session.view, id, topology)?, id.clone());
    session.commit(decision).await?;
    Ok(accepted(operation, id))
}

fn accepted(operation: &str, topology_id: String) -> Json<Accepted> {
    Json(Accepted { topology_operation: operation.into(), topology_id, status: "success".into() })
}
