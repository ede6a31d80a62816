//! The routes that need an answer from a topology's live workers.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::http::{Method, StatusCode, header};
use axum::response::IntoResponse;
use futures_util::future::try_join_all;
use serde::de::DeserializeOwned;
use squall_profiler::Profile;

use super::{Nimbus, commands};
use crate::api::FlamegraphQuery;
use crate::http::{Payload, Peer, Refusal};
use crate::inquiry::{Answer, Inquiry};
use crate::nodes::{Placement, encode};
use crate::store::View;

pub async fn flamegraph(
    State(nimbus): State<Arc<Nimbus>>,
    Path(topology): Path<String>,
    Query(query): Query<FlamegraphQuery>,
) -> Result<impl IntoResponse, Refusal> {
    let duration: Duration =
        query.duration().map_err(|error| Refusal::invalid(error.to_string()))?;
    let mut whole = Profile::default();
    for profile in ask(&nimbus, &topology, query.worker, &Inquiry::Profile { duration }).await? {
        whole.merge(profile);
    }
    let only = query.worker.map(|index| format!(", worker {index}")).unwrap_or_default();
    Ok(([(header::CONTENT_TYPE, "image/svg+xml")], whole.flamegraph(&format!("{topology}{only}"))))
}

/// Asks all of a topology's workers at once, or `only` one. The answers are in their order, and the
/// first worker that cannot give one cancels the rest.
async fn ask<T: DeserializeOwned>(
    nimbus: &Nimbus,
    topology: &str,
    only: Option<usize>,
    inquiry: &Inquiry,
) -> Result<Vec<T>, Refusal> {
    let routes = {
        let view = &nimbus.leading().await?.view;
        let (id, _) = commands::find(view, topology)?;
        let count = view.assignments.get(id).map_or(0, |assignment| assignment.workers.len());
        if count == 0 {
            return Err(Refusal::conflict(format!("{id} has no workers yet")));
        }
        let route = |index| {
            let (worker, supervisor) = locate(view, id, index)?;
            let route = format!("/inquiries/{id}/{}/{}", worker.address.port, worker.incarnation);
            Ok((index, supervisor, route))
        };
        let chosen = only.map_or(0..=count - 1, |index| index..=index);
        chosen.map(route).collect::<Result<Vec<_>, Refusal>>()?
    };
    let answers = routes.iter().map(|(index, supervisor, route)| async move {
        let (client, payload) = (nimbus.client.patient(inquiry.patience()), encode(inquiry));
        let answer = client.json(supervisor, Method::POST, route, Some(Payload::Json(payload)));
        let (status, why) = match answer.await {
            Ok(Answer { outcome: Ok(answer) }) => return Ok(answer),
            Ok(Answer { outcome: Err(why) }) => (StatusCode::CONFLICT, why),
            Err(error) => (StatusCode::BAD_GATEWAY, format!("{error:#}")),
        };
        Err(Refusal::new(status, format!("worker {index} on {}: {why}", supervisor.address.host)))
    });
    try_join_all(answers).await
}

/// A worker's place, and the supervisor through which it is reached.
pub fn locate<'a>(
    view: &'a View,
    id: &str,
    index: usize,
) -> Result<(&'a Placement, Peer), Refusal> {
    let worker = view.assignments.get(id).and_then(|assignment| assignment.workers.get(index));
    let missing = || Refusal::new(StatusCode::NOT_FOUND, format!("{id} has no worker {index}"));
    let worker = worker.ok_or_else(missing)?;
    let away =
        || Refusal::new(StatusCode::BAD_GATEWAY, format!("supervisor {} is away", worker.node));
    Ok((worker, Peer::supervisor(&view.supervisors.get(&worker.node).ok_or_else(away)?.address)))
}
