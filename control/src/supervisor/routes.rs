//! What nimbus may ask of a supervisor.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, Query, Request, State};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};

use super::{Host, workers};
use crate::api::{LogPiece, LogQuery};
use crate::http::{Access, PREFIX, Refusal, Tokens, splice};
use crate::inquiry::Contact;
use crate::nodes::{Digest, WorkerId};

type Shared = State<Arc<Host>>;

pub fn all(host: Arc<Host>, password: &str) -> Router {
    let routes = Router::new()
        .route("/tunnels/{topology}/{port}/{incarnation}", get(tunnel))
        .route("/inquiries/{topology}/{port}/{incarnation}", post(inquire))
        .route("/artifacts/{digest}", get(artifact))
        .route("/logs/{topology}/{port}", get(log));
    let daemons = Tokens::new([(Access::Full, password.into())]);
    Router::new().nest(PREFIX, daemons.guard(routes.with_state(host), &[]))
}

async fn artifact(State(host): Shared, Path(digest): Path<Digest>) -> impl IntoResponse {
    host.artifacts.serve(&digest).await
}

async fn log(
    State(host): Shared,
    Path((topology, port)): Path<(String, u16)>,
    Query(LogQuery { offset }): Query<LogQuery>,
) -> Result<Json<LogPiece>, Refusal> {
    Ok(Json(host.logs.of(&topology, port).read(offset)?))
}

async fn inquire(
    State(host): Shared,
    Path(id): Path<WorkerId>,
    line: Bytes,
) -> Result<Vec<u8>, Refusal> {
    Ok(contact(&host, &id).relay(line.into()).await?)
}

async fn tunnel(
    State(host): Shared,
    Path(id): Path<WorkerId>,
    request: Request,
) -> Result<impl IntoResponse, Refusal> {
    Ok(splice(request, contact(&host, &id).tunnel().await?))
}

fn contact(host: &Host, id: &WorkerId) -> Contact {
    Contact::Directory(workers::directory(&host.directory, id))
}
