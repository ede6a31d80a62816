//! Jobs as real processes, seen from outside: the examples, and those in `tests/jobs`.

#![cfg(target_os = "linux")]

#[path = "../common/mod.rs"]
mod common;
#[cfg(feature = "ui")]
#[path = "../common/http.rs"]
mod http;
mod job;

mod command_line;
mod cores;
mod examples;
mod flamegraphs;
mod signals;
#[cfg(feature = "ui")]
mod web;
mod workers;
