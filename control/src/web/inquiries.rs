//! The routes that need an answer from a topology's live workers.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::IntoResponse;
use futures_util::future::try_join_all;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use squall_profiler::Profile;

use super::actions::parse;
use super::{Outcome, Reply, Shared, Site, Standing};
use crate::api::FlamegraphQuery;
use crate::http::Refusal;
use crate::inquiry::Inquiry;
use crate::logging::{Level, Levels};
use crate::nodes::unix_now;

const LEVELS: [&str; 6] = ["OFF", "ERROR", "WARN", "INFO", "DEBUG", "TRACE"];
const MOST_LOGGERS: usize = 100;

pub async fn flamegraph<S: Site>(
    State(site): Shared<S>,
    Path(wanted): Path<String>,
    Query(query): Query<FlamegraphQuery>,
) -> Outcome<impl IntoResponse> {
    let duration = query.duration().map_err(|error| Refusal::invalid(error.to_string()))?;
    let (topology, mut whole) = (site.topology(&wanted).await?, Profile::default());
    query.worker.map(|index| topology.worker(index)).transpose()?;
    let is_chosen = |index| query.worker.is_none_or(|only| only == index);
    for profile in ask(&*site, &topology, is_chosen, &Inquiry::Profile { duration }).await? {
        whole.merge(profile);
    }
    let only = query.worker.map(|index| format!(", worker {index}")).unwrap_or_default();
    Ok(([(header::CONTENT_TYPE, "image/svg+xml")], whole.flamegraph(&format!("{wanted}{only}"))))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PeekQuery {
    stream: Option<String>,
    count: Option<usize>,
    seconds: Option<f64>,
}

pub async fn peek<S: Site>(
    State(site): Shared<S>,
    Path((wanted, component)): Path<(String, String)>,
    Query(query): Query<PeekQuery>,
) -> Reply<Value> {
    let (count, seconds) = (query.count.unwrap_or(5), query.seconds.unwrap_or(2.0));
    if !(1..=100).contains(&count) || !(0.1..=60.0).contains(&seconds) {
        return Err(Refusal::invalid("a peek takes from 1 to 100 tuples, in 0.1 to 60 seconds"));
    }
    let topology = site.topology(&wanted).await?;
    let name = &topology.component(&component)?.id;
    let is_there = |index: usize| topology.workers[index].component_num_tasks.contains_key(name);
    let (stream, duration) =
        (query.stream.unwrap_or("default".into()), Duration::from_secs_f64(seconds));
    let inquiry = Inquiry::Peek { component, stream, count, duration };
    let caught: Vec<Vec<(u16, String)>> = ask(&*site, &topology, is_there, &inquiry).await?;
    // Each worker's in turn, so that none crowds the others out.
    let tuples = (0..count).flat_map(|turn| caught.iter().filter_map(move |it| it.get(turn)));
    let tuples = tuples.take(count).map(|(task, text)| json!({ "task": task, "text": text }));
    Ok(Json(json!({ "tuples": tuples.collect::<Vec<_>>() })))
}

pub async fn levels<S: Site>(State(site): Shared<S>, Path(wanted): Path<String>) -> Reply<Value> {
    let levels = current_levels(&*site, &site.topology(&wanted).await?);
    Ok(Json(json!({ "namedLoggerLevels": levels.loggers })))
}

fn current_levels(site: &impl Site, topology: &Standing) -> Levels {
    let mut levels = site.watches().with(&topology.id, |watch| watch.levels.clone());
    levels.loggers.retain(|_, level| !level.has_ended());
    levels
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LevelChanges {
    named_logger_levels: BTreeMap<String, LevelChange>,
}

#[derive(Deserialize)]
struct LevelChange {
    target_level: Option<String>,
    timeout: Option<u32>,
}

pub async fn set_levels<S: Site>(
    State(site): Shared<S>,
    Path(wanted): Path<String>,
    body: Bytes,
) -> Reply<Value> {
    let (changes, topology) = (parse::<LevelChanges>(&body)?, site.topology(&wanted).await?);
    let (mut levels, now) = (current_levels(&*site, &topology), unix_now());
    for (logger, LevelChange { target_level, timeout }) in changes.named_logger_levels {
        levels.loggers.remove(&logger);
        let Some(target_level) = target_level.map(|it| it.to_uppercase()) else { continue };
        if !LEVELS.contains(&&target_level[..]) {
            let known = LEVELS.join(", ");
            return Err(Refusal::invalid(format!(
                "{target_level:?} is none of the levels {known}"
            )));
        }
        let timeout = u64::from(timeout.unwrap_or(0));
        let timeout_epoch = if timeout > 0 { (now + 1 + timeout) * 1000 } else { 0 };
        levels.loggers.insert(logger, Level { target_level, timeout, timeout_epoch });
    }
    if levels.loggers.len() > MOST_LOGGERS {
        return Err(Refusal::invalid(format!("at most {MOST_LOGGERS} loggers can have levels")));
    }
    // By the clock, so that it is the latest even if this watch has not heard from the workers yet.
    levels.revision = (levels.revision + 1).max(now * 1000);
    ask::<()>(&*site, &topology, |_| true, &Inquiry::SetLevels(levels.clone())).await?;
    site.watches().with(&topology.id, |watch| watch.levels = levels.clone());
    Ok(Json(json!({ "namedLoggerLevels": levels.loggers })))
}

/// Asks the chosen workers at once. The answers are in their order, and the first worker that cannot
/// give one cancels the rest.
pub async fn ask<T: DeserializeOwned>(
    site: &impl Site,
    Standing { id, workers, .. }: &Standing,
    is_chosen: impl Fn(usize) -> bool,
    inquiry: &Inquiry,
) -> Outcome<Vec<T>> {
    if workers.is_empty() {
        return Err(Refusal::conflict(format!("{id} has no workers yet")));
    }
    let answers = (0..workers.len()).filter(|&index| is_chosen(index)).map(|index| async move {
        site.ask(id, index, inquiry).await.map_err(|why| {
            Refusal::new(why.status, format!("worker {index} on {}: {why}", workers[index].host))
        })
    });
    try_join_all(answers.collect::<Vec<_>>()).await
}
