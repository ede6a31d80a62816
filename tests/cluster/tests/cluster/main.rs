//! Black-box tests of a cluster. They need what `tests/install` installs, and `cargo test
//! --workspace`.

mod dev_cluster;
mod doors;
mod drpc;
mod exactly_once;
mod faults;
mod files;
#[path = "../../../common/http.rs"]
mod http;
mod lifecycle;
mod profiling;
mod rest;
mod resuming;
mod s3;
mod scripts;
mod soak;
mod supervision;
mod tally;
mod watching;
mod zookeeper;

use std::io::Write;

use squall_drills::Rig;

/// Separate hosts, if this process may make them.
fn across_hosts(supervisors: usize) -> Option<Rig> {
    let rig = Rig::across_hosts(supervisors);
    if rig.is_none() {
        skip("making network namespaces");
    }
    rig
}

/// Says that a test lacks a privilege. In CI that is a failure.
fn skip(what: &str) {
    assert!(std::env::var_os("CI").is_none(), "{what} must be allowed in CI");
    // Past the test harness, which hides what a passing test prints.
    let _ = writeln!(std::io::stderr(), "SKIPPED: {what} needs root");
}
