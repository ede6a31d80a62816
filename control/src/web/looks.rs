//! The routes that only look.

use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{RecordedError, Reply, Shared, Site, Standing, pages};
use crate::RELEASE;
use crate::api::{
    ComponentError, ComponentPage, Errors, History, LogPiece, LogQuery, Nimbuses, Supervisors,
    Topologies, TopologyPage,
};
use crate::http::{Access, Refusal};
use crate::nodes::unix_now;
use crate::watch::{Watch, Window};

pub async fn session<S: Site>(Extension(access): Extension<Access>) -> Json<Value> {
    Json(json!({ "mayAct": access == Access::Full, "mode": S::MODE, "version": RELEASE }))
}

pub async fn cluster<S: Site>(State(site): Shared<S>) -> Reply<Value> {
    Ok(Json(pages::cluster(&site.daemons().await?.supervisors, &site.topologies().await?)))
}

pub async fn configuration<S: Site>(State(site): Shared<S>) -> Reply<Value> {
    Ok(Json(site.daemons().await?.configuration))
}

pub async fn nimbuses<S: Site>(State(site): Shared<S>) -> Reply<Nimbuses> {
    Ok(Json(site.daemons().await?.nimbuses))
}

pub async fn supervisors<S: Site>(State(site): Shared<S>) -> Reply<Supervisors> {
    Ok(Json(Supervisors { supervisors: site.daemons().await?.supervisors }))
}

#[derive(Deserialize)]
pub struct Whose {
    id: Option<String>,
    host: Option<String>,
}

pub async fn supervisor<S: Site>(
    State(site): Shared<S>,
    Query(whose): Query<Whose>,
    Extension(access): Extension<Access>,
) -> Reply<Value> {
    let mut supervisors = site.daemons().await?.supervisors;
    supervisors
        .retain(|it| Some(&it.id) == whose.id.as_ref() || Some(&it.host) == whose.host.as_ref());
    if supervisors.is_empty() {
        return Err(Refusal::not_found("no supervisor has that `id` or `host`"));
    }
    let workers = site.topologies().await?.into_iter().flat_map(|it| pages::workers(&it, access));
    let workers =
        workers.filter(|worker| supervisors.iter().any(|it| it.id == worker.supervisor_id));
    Ok(Json(json!({ "supervisors": supervisors, "workers": workers.collect::<Vec<_>>() })))
}

pub async fn topologies<S: Site>(
    State(site): Shared<S>,
    Extension(access): Extension<Access>,
) -> Reply<Topologies> {
    let topologies = site.topologies().await?;
    let summary =
        |it: &Standing| site.watches().with(&it.id, |watch| pages::summary(it, watch, access));
    Ok(Json(Topologies { topologies: topologies.iter().map(summary).collect() }))
}

#[derive(Deserialize)]
pub struct Span {
    #[serde(default)]
    window: Window,
}

pub async fn topology<S: Site>(
    State(site): Shared<S>,
    Path(wanted): Path<String>,
    Query(Span { window }): Query<Span>,
    Extension(access): Extension<Access>,
) -> Reply<TopologyPage> {
    let topology = site.topology(&wanted).await?;
    let id = topology.id.clone();
    // Commands wait on this page, and can do without the errors.
    let errors = site.errors(&id).await.unwrap_or_default();
    let page = |watch: &mut Watch| pages::topology(topology, watch, &errors, window, access);
    Ok(Json(site.watches().with(&id, page)))
}

pub async fn component<S: Site>(
    State(site): Shared<S>,
    Path((wanted, name)): Path<(String, String)>,
    Query(Span { window }): Query<Span>,
    Extension(access): Extension<Access>,
) -> Reply<ComponentPage> {
    let topology = site.topology(&wanted).await?;
    let component = topology.component(&name)?;
    let errors = shown(site.errors(&topology.id).await?.remove(&name).unwrap_or_default(), access);
    let page = |watch: &mut Watch| pages::component(&topology, component, watch, errors, window);
    Ok(Json(site.watches().with(&topology.id, page)))
}

pub async fn errors<S: Site>(
    State(site): Shared<S>,
    Path(wanted): Path<String>,
    Extension(access): Extension<Access>,
) -> Reply<Errors> {
    let topology = site.topology(&wanted).await?;
    let errors = site.errors(&topology.id).await?.into_iter();
    let errors = errors.map(|(name, errors)| (name, shown(errors, access)));
    Ok(Json(Errors { name: topology.name, component_errors: errors.collect() }))
}

fn shown(errors: Vec<RecordedError>, access: Access) -> Vec<ComponentError> {
    errors.iter().map(|error| pages::error(error, access)).collect()
}

#[derive(Deserialize)]
pub struct Past {
    component: Option<String>,
    seconds: Option<u64>,
}

pub async fn history<S: Site>(
    State(site): Shared<S>,
    Path(wanted): Path<String>,
    Query(Past { component, seconds }): Query<Past>,
) -> Reply<History> {
    let (topology, seconds) = (site.topology(&wanted).await?, seconds.unwrap_or(600));
    component.as_ref().map(|name| topology.component(name)).transpose()?;
    let points = site.watches().with(&topology.id, |it| it.history(component, seconds, unix_now()));
    Ok(Json(History { points }))
}

pub async fn logs<S: Site>(
    State(site): Shared<S>,
    Path((wanted, worker)): Path<(String, usize)>,
    Query(LogQuery { offset }): Query<LogQuery>,
) -> Reply<LogPiece> {
    let topology = site.topology(&wanted).await?;
    Ok(Json(site.log(&topology.id, topology.worker(worker)?.index, offset).await?))
}
