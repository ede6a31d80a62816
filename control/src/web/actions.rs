//! The routes that change a topology.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use serde::Deserialize;
use serde_json::Value;

use super::{Command, Outcome, Reply, Shared, Site};
use crate::api::{Accepted, Rebalance};
use crate::http::Refusal;

/// The topology that a command is for, and the longest it may drain.
#[derive(Deserialize)]
pub struct Target {
    id: String,
    wait: Option<u64>,
}

pub async fn activate<S: Site>(site: Shared<S>, Path(id): Path<String>) -> Reply<Accepted> {
    command(site, &id, Command::SetActive(true)).await
}

pub async fn deactivate<S: Site>(site: Shared<S>, Path(id): Path<String>) -> Reply<Accepted> {
    command(site, &id, Command::SetActive(false)).await
}

pub async fn kill<S: Site>(
    site: Shared<S>,
    Path(Target { id, wait }): Path<Target>,
) -> Reply<Accepted> {
    command(site, &id, Command::Kill { wait }).await
}

pub async fn rebalance<S: Site>(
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
