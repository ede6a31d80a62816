//! The Kafka spout and sink against one real broker. Each test has topics and groups of its own.

#[allow(dead_code)]
#[path = "../../../common/mod.rs"]
mod common;
mod faults;
mod kit;
mod reading;
mod security;
mod writing;
mod yaml;
