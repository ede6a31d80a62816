//! Compiles and runs the manual's Rust. Its YAML and Python are run by `cli/tests/yaml/manual.rs`.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));
