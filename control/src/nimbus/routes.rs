//! Nimbus's routes: those of every site, and submissions. Any nimbus serves artifacts.

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{get, post, put};
use axum::{Json, Router};

use super::{Nimbus, commands, inheritance};
use crate::api::{Accepted, Submission};
use crate::credentials::read_token;
use crate::http::{PREFIX, Refusal, require_token};
use crate::nodes::{Commits, Digest, unix_now};
use crate::store::CHECKPOINTS;
use crate::web::{self, Tokens};
use crate::{artifacts, resources};

type Shared = State<Arc<Nimbus>>;

pub fn all(nimbus: &Arc<Nimbus>) -> Router {
    let (token, daemons) =
        (&nimbus.credentials.token, &nimbus.credentials.supervisor.login.password);
    let tokens = Tokens { full: token.clone(), reading: Some(read_token(token)) };
    let for_users =
        Router::new().route("/topology", post(submit)).route("/artifacts/{digest}", put(upload));
    let for_daemons_too = Router::new().route("/artifacts/{digest}", get(download));
    web::routes(nimbus, &tokens, for_users.with_state(nimbus.clone()))
        .nest(PREFIX, require_token(for_daemons_too.with_state(nimbus.clone()), &[token, daemons]))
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

async fn submit(
    State(nimbus): Shared,
    Json(submission): Json<Submission>,
) -> Result<Json<Accepted>, Refusal> {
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
    let state = submission.state.clone();
    let mut topology = commands::admit(&session.view, submission, unix_now())?;
    let id = session.new_id(&topology).await?;
    let commits = session.store()?.read(&format!("{CHECKPOINTS}/{}", topology.name)).await?;
    let (commits, usual) =
        (Commits::of(&commits.unwrap_or_default())?, &nimbus.settings.state_store);
    topology.checkpoints =
        inheritance::locate(&session.view, (&id, &topology), &state, &commits, usual.as_ref())?;
    session
        .create(&id, &topology, &nimbus.credentials.for_workers(&id, nimbus.settings.links_tls)?)
        .await?;
    Ok(Json(Accepted::new("submit", id)))
}
