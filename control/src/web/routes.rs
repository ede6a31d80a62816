//! Which path does what, and for whom.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::middleware::{from_fn, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::access::{Access, Tokens};
use super::{Command, Outcome, Site, assets, component, discretion, inquiries, pages, prometheus};
use crate::RELEASE;
use crate::api::{
    Accepted, ComponentPage, Errors, History, LogPiece, LogQuery, Nimbuses, Rebalance, Supervisors,
    Topologies, TopologyPage,
};
use crate::http::{PREFIX, Refusal};
use crate::nodes::unix_now;
use crate::watch::{Watch, Window};

pub type Reply<T> = Outcome<Json<T>>;
pub type Shared<S> = State<Arc<S>>;

/// All routes. `commands` are the site's own further ones, which need the full token.
pub fn routes<S: Site>(site: &Arc<S>, tokens: &Tokens, commands: Router) -> Router {
    let switch = |active| {
        post(async move |site: Shared<S>, Path(id): Path<String>| {
            command(site, &id, Command::SetActive(active)).await
        })
    };
    let reading = Router::new()
        .route("/session", get(session::<S>))
        .route("/cluster/summary", get(cluster))
        .route("/cluster/configuration", get(configuration))
        .route("/nimbus/summary", get(nimbuses))
        .route("/supervisor", get(supervisor))
        .route("/supervisor/summary", get(supervisors))
        .route("/topology/summary", get(topologies))
        .route("/topology/{id}", get(topology))
        .route("/topology/{id}/component/{name}", get(component))
        .route("/topology/{id}/errors", get(errors))
        .route("/topology/{id}/history", get(history))
        .route("/topology/{id}/logconfig", get(inquiries::levels))
        .route_layer(from_fn(discretion::withhold));
    let acting = Router::new()
        .route("/topology/{id}/activate", switch(true))
        .route("/topology/{id}/deactivate", switch(false))
        .route("/topology/{id}/kill", post(kill))
        .route("/topology/{id}/kill/{wait}", post(kill))
        .route("/topology/{id}/rebalance", post(rebalance))
        .route("/topology/{id}/rebalance/{wait}", post(rebalance))
        .route("/topology/{id}/component/{name}/peek", get(inquiries::peek))
        .route("/topology/{id}/flamegraph", get(inquiries::flamegraph))
        .route("/topology/{id}/logconfig", post(inquiries::set_levels))
        .route("/topology/{id}/logs/{worker}", get(logs));
    let api = (tokens.guard(reading.with_state(site.clone()), Access::Read))
        .merge(tokens.guard(acting.with_state(site.clone()).merge(commands), Access::Full));
    Router::new()
        .nest(PREFIX, api)
        .merge(tokens.guard(metrics(site), Access::Read))
        .merge(tokens.guard(super::drpc::routes(site), Access::Full))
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

async fn session<S: Site>(Extension(access): Extension<Access>) -> Json<Value> {
    Json(json!({ "mayAct": access == Access::Full, "mode": S::MODE, "version": RELEASE }))
}

async fn cluster<S: Site>(State(site): Shared<S>) -> Reply<Value> {
    Ok(Json(pages::cluster(&site.daemons().await?.supervisors, &site.topologies().await?)))
}

async fn configuration<S: Site>(State(site): Shared<S>) -> Reply<Value> {
    Ok(Json(site.daemons().await?.configuration))
}

async fn nimbuses<S: Site>(State(site): Shared<S>) -> Reply<Nimbuses> {
    Ok(Json(site.daemons().await?.nimbuses))
}

async fn supervisors<S: Site>(State(site): Shared<S>) -> Reply<Supervisors> {
    Ok(Json(Supervisors { supervisors: site.daemons().await?.supervisors }))
}

#[derive(Deserialize)]
struct Whose {
    id: Option<String>,
    host: Option<String>,
}

async fn supervisor<S: Site>(State(site): Shared<S>, Query(whose): Query<Whose>) -> Reply<Value> {
    let mut supervisors = site.daemons().await?.supervisors;
    supervisors
        .retain(|it| Some(&it.id) == whose.id.as_ref() || Some(&it.host) == whose.host.as_ref());
    if supervisors.is_empty() {
        return Err(Refusal::not_found("no supervisor has that `id` or `host`"));
    }
    let workers = site.topologies().await?.into_iter().flat_map(|topology| topology.workers);
    let workers =
        workers.filter(|worker| supervisors.iter().any(|it| it.id == worker.supervisor_id));
    Ok(Json(json!({ "supervisors": supervisors, "workers": workers.collect::<Vec<_>>() })))
}

async fn topologies<S: Site>(State(site): Shared<S>) -> Reply<Topologies> {
    let topologies = site.topologies().await?;
    let summaries =
        topologies.iter().map(|it| site.watches().with(&it.id, |watch| pages::summary(it, watch)));
    Ok(Json(Topologies { topologies: summaries.collect() }))
}

#[derive(Deserialize)]
struct Span {
    #[serde(default)]
    window: Window,
}

async fn topology<S: Site>(
    State(site): Shared<S>,
    Path(wanted): Path<String>,
    Query(Span { window }): Query<Span>,
) -> Reply<TopologyPage> {
    let topology = site.topology(&wanted).await?;
    let id = topology.id.clone();
    // Commands wait on this page, and can do without the errors.
    let errors = site.errors(&id).await.unwrap_or_default();
    Ok(Json(site.watches().with(&id, |watch| pages::topology(topology, watch, errors, window))))
}

async fn component<S: Site>(
    State(site): Shared<S>,
    Path((wanted, name)): Path<(String, String)>,
    Query(Span { window }): Query<Span>,
) -> Reply<ComponentPage> {
    let topology = site.topology(&wanted).await?;
    let component = topology.component(&name)?;
    let errors = site.errors(&topology.id).await?.remove(&name).unwrap_or_default();
    let page = |watch: &mut Watch| component::page(&topology, component, watch, errors, window);
    Ok(Json(site.watches().with(&topology.id, page)))
}

async fn errors<S: Site>(State(site): Shared<S>, Path(wanted): Path<String>) -> Reply<Errors> {
    let topology = site.topology(&wanted).await?;
    let errors = site.errors(&topology.id).await?.into_iter();
    let errors =
        errors.map(|(name, reports)| (name, reports.into_iter().map(Into::into).collect()));
    Ok(Json(Errors { name: topology.name, component_errors: errors.collect() }))
}

#[derive(Deserialize)]
struct Past {
    component: Option<String>,
    seconds: Option<u64>,
}

async fn history<S: Site>(
    State(site): Shared<S>,
    Path(wanted): Path<String>,
    Query(Past { component, seconds }): Query<Past>,
) -> Reply<History> {
    let (topology, seconds) = (site.topology(&wanted).await?, seconds.unwrap_or(600));
    component.as_ref().map(|name| topology.component(name)).transpose()?;
    let points = site.watches().with(&topology.id, |it| it.history(component, seconds, unix_now()));
    Ok(Json(History { points }))
}

async fn logs<S: Site>(
    State(site): Shared<S>,
    Path((wanted, worker)): Path<(String, usize)>,
    Query(LogQuery { offset }): Query<LogQuery>,
) -> Reply<LogPiece> {
    let topology = site.topology(&wanted).await?;
    Ok(Json(site.log(&topology.id, topology.worker(worker)?.index, offset).await?))
}

/// The topology that a command is for, and the longest it may drain.
#[derive(Deserialize)]
struct Target {
    id: String,
    wait: Option<u64>,
}

async fn kill<S: Site>(
    site: Shared<S>,
    Path(Target { id, wait }): Path<Target>,
) -> Reply<Accepted> {
    command(site, &id, Command::Kill { wait }).await
}

async fn rebalance<S: Site>(
    site: Shared<S>,
    Path(Target { id, wait }): Path<Target>,
    body: Bytes,
) -> Reply<Accepted> {
    let request = match body.trim_ascii() {
        b"" => Rebalance::default(),
        _ => {
            let mut body: Value = parse(&body)?;
            // Storm's form has the same request one level down.
            let request = body.get_mut("rebalanceOptions").map(Value::take).unwrap_or(body);
            serde_json::from_value(request).map_err(unreadable)?
        }
    };
    command(site, &id, Command::Rebalance { request, wait }).await
}

async fn command<S: Site>(
    State(site): Shared<S>,
    wanted: &str,
    command: Command,
) -> Reply<Accepted> {
    let operation = match command {
        Command::SetActive(true) => "activate",
        Command::SetActive(false) => "deactivate",
        Command::Kill { .. } => "kill",
        Command::Rebalance { .. } => "rebalance",
    };
    Ok(Json(Accepted::new(operation, site.command(wanted, command).await?)))
}

/// Reads a body as JSON whatever its declared type, since `curl -d` declares another.
pub fn parse<T: serde::de::DeserializeOwned>(body: &[u8]) -> Outcome<T> {
    serde_json::from_slice(body).map_err(unreadable)
}

fn unreadable(error: serde_json::Error) -> Refusal {
    Refusal::invalid(format!("cannot read the request's body: {error}"))
}
