//! Nimbus's routes: those of every site, and submissions. Any nimbus serves artifacts.

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{get, post, put};
use axum::{Json, Router};

use super::Nimbus;
use crate::api::{Accepted, Submission};
use crate::http::{Access, PREFIX, Refusal, Tokens};
use crate::nodes::Digest;
use crate::{artifacts, web};

type Shared = State<Arc<Nimbus>>;

pub fn all(nimbus: &Arc<Nimbus>) -> Router {
    let credentials = &nimbus.credentials;
    let users = Tokens::new(credentials.tokens());
    let fetchers = [&credentials.token, &credentials.supervisor.login.password];
    let fetchers = Tokens::new(fetchers.map(|token| (Access::Full, token.clone())));
    let for_users =
        Router::new().route("/topology", post(submit)).route("/artifacts/{digest}", put(upload));
    let for_daemons_too = Router::new().route("/artifacts/{digest}", get(download));
    web::routes(nimbus, &users, for_users.with_state(nimbus.clone()))
        .nest(PREFIX, fetchers.guard(for_daemons_too.with_state(nimbus.clone()), &[]))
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
    Ok(Json(Accepted::new("submit", nimbus.submit(submission).await?)))
}
