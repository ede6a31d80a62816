//! `/drpc`: passes each call to a spout task that takes its function, and the answer back.

mod line;
mod switchboard;

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use futures_util::TryStreamExt;
use tokio::time::timeout;

use self::switchboard::Switchboard;
use super::{Outcome, Site};
use crate::http::{Refusal, SILENCE_LIMIT};

/// The longest arguments, as in Storm.
const ARGUMENT_BYTES: usize = 1 << 20;

type Shared<S> = State<Arc<Switchboard<S>>>;

pub fn routes<S: Site>(site: &Arc<S>) -> Router {
    let in_body = async |State(board): Shared<S>, Path(function): Path<String>, body: Body| {
        call(&board, &function, body).await
    };
    let in_path = async |State(board): Shared<S>,
                         Path((function, arguments)): Path<(String, String)>| {
        call(&board, &function, arguments.into()).await
    };
    Router::new()
        .route("/drpc/{function}", get(in_body).post(in_body))
        .route("/drpc/{function}/", get(in_body).post(in_body))
        .route("/drpc/{function}/{*arguments}", get(in_path))
        .with_state(Arc::new(Switchboard::new(site.clone())))
}

async fn call<S: Site>(board: &Arc<Switchboard<S>>, function: &str, body: Body) -> Outcome<String> {
    let size = body.size_hint();
    if size.lower() > ARGUMENT_BYTES as u64 {
        return Err(too_long());
    }
    // Before the body is read, so that a call which is turned away takes no memory.
    let bytes = size.upper().map_or(ARGUMENT_BYTES, |bytes| bytes as usize);
    match board.line(function).await.and_then(|line| Ok((line.reserve(bytes)?, line))) {
        Ok((place, line)) => line.call(place, read(body).await?).await,
        Err(refusal) => {
            discard(body).await;
            Err(refusal)
        }
    }
}

/// A caller who is still sending would get a reset connection in place of the refusal.
async fn discard(body: Body) {
    let chunks = body.into_data_stream().try_for_each(|_| std::future::ready(Ok(())));
    let _ = timeout(SILENCE_LIMIT, chunks).await;
}

async fn read(body: Body) -> Outcome<Bytes> {
    let read = timeout(SILENCE_LIMIT, axum::body::to_bytes(body, ARGUMENT_BYTES)).await;
    let late =
        |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the arguments were too slow to arrive");
    // Any other error is of a caller who has hung up.
    read.map_err(late)?.map_err(|_| too_long())
}

fn too_long() -> Refusal {
    let message = format!("a call's arguments are {ARGUMENT_BYTES} bytes at most");
    Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

fn unavailable(message: impl Into<String>) -> Refusal {
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message)
}
