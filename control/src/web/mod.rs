//! The REST API, the metrics and the web UI's files, written once for every [`Site`].
//!
//! `routes` says which path leads where. A look (`looks`) takes the site's [`Standing`] of a topology
//! and the figures that the `observer` keeps, and makes one of the `pages` of them.

mod actions;
mod assets;
mod drpc;
mod inquiries;
pub mod local;
mod looks;
mod observer;
mod pages;
mod prometheus;
mod routes;
mod site;

use std::sync::Arc;

use axum::Json;
use axum::extract::State;

pub(crate) use self::observer::{Watches, observe};
pub(crate) use self::routes::routes;
pub(crate) use self::site::{Command, Daemons, RecordedError, RecordedErrors, Site, Standing};
use crate::http::Refusal;

type Outcome<T = ()> = Result<T, Refusal>;
type Reply<T> = Outcome<Json<T>>;
type Shared<S> = State<Arc<S>>;
