//! Which path does what, and for whom.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;

use super::{Shared, Site, actions, assets, drpc, inquiries, looks, prometheus};
use crate::http::{Access, PREFIX, Refusal, Tokens};

/// All routes. `commands` are the site's own further ones, which need the full token.
pub fn routes<S: Site>(site: &Arc<S>, tokens: &Tokens, commands: Router) -> Router {
    // A caller has to find the leader too.
    let finding = Router::new().route("/nimbus/summary", get(looks::nimbuses));
    let reading = Router::new()
        .route("/session", get(looks::session::<S>))
        .route("/cluster/summary", get(looks::cluster))
        .route("/cluster/configuration", get(looks::configuration))
        .route("/supervisor", get(looks::supervisor))
        .route("/supervisor/summary", get(looks::supervisors))
        .route("/topology/summary", get(looks::topologies))
        .route("/topology/{id}", get(looks::topology))
        .route("/topology/{id}/component/{name}", get(looks::component))
        .route("/topology/{id}/errors", get(looks::errors))
        .route("/topology/{id}/history", get(looks::history))
        .route("/topology/{id}/logconfig", get(inquiries::levels));
    let acting = Router::new()
        .route("/topology/{id}/activate", post(actions::activate))
        .route("/topology/{id}/deactivate", post(actions::deactivate))
        .route("/topology/{id}/kill", post(actions::kill))
        .route("/topology/{id}/kill/{wait}", post(actions::kill))
        .route("/topology/{id}/rebalance", post(actions::rebalance))
        .route("/topology/{id}/rebalance/{wait}", post(actions::rebalance))
        .route("/topology/{id}/component/{name}/peek", get(inquiries::peek))
        .route("/topology/{id}/flamegraph", get(inquiries::flamegraph))
        .route("/topology/{id}/logconfig", post(inquiries::set_levels))
        .route("/topology/{id}/logs/{worker}", get(looks::logs));
    let api = Router::new()
        .merge(tokens.guard(finding.with_state(site.clone()), &[Access::Read, Access::Call]))
        .merge(tokens.guard(reading.with_state(site.clone()), &[Access::Read]))
        .merge(tokens.guard(acting.with_state(site.clone()).merge(commands), &[]));
    Router::new()
        .nest(PREFIX, api)
        .merge(tokens.guard(metrics(site), &[Access::Read]))
        .merge(tokens.guard(drpc::routes(site), &[Access::Call]))
        .merge(health(site))
        .merge(assets::routes())
        .layer(map_response(refuse_in_json))
        .layer(map_response(assets::confine))
}

pub fn metrics<S: Site>(site: &Arc<S>) -> Router {
    Router::new().route("/metrics", get(prometheus::scrape)).with_state(site.clone())
}

pub fn health<S: Site>(site: &Arc<S>) -> Router {
    let check = async |State(site): Shared<S>| match site.trouble().await {
        None => (StatusCode::OK, Json(json!({ "status": "ok" }))),
        Some(trouble) => (StatusCode::SERVICE_UNAVAILABLE, Json(json!({ "status": trouble }))),
    };
    Router::new().route("/health", get(check)).with_state(site.clone())
}

/// The router's own refusals, of a bad query or an unknown path, get the form of all others.
async fn refuse_in_json(response: Response) -> Response {
    let (status, kind) = (response.status(), response.headers().get(header::CONTENT_TYPE));
    if !status.is_client_error() || kind.is_some_and(|kind| kind == "application/json") {
        return response;
    }
    let text = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    let message = match text.is_empty() {
        true => "there is no such route, or it takes another method".into(),
        false => String::from_utf8_lossy(&text),
    };
    Refusal::new(status, message).into_response()
}
