//! The Kafka spout and sink against one real broker. Each test has topics and groups of its own.

mod checkpoints;
#[allow(dead_code)]
#[path = "../../../common/mod.rs"]
mod common;
mod faults;
mod kit;
mod reading;
mod security;
#[path = "../../../common/unsteady.rs"]
mod unsteady;
mod writing;
mod yaml;
