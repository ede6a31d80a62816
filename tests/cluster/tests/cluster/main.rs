//! Black-box tests of a cluster. They need what `tests/install` installs, and `cargo test --workspace`.

mod dev_cluster;
mod doors;
mod faults;
mod lifecycle;
mod supervision;
mod zookeeper;

use squall_drills::Rig;

/// Separate hosts. Without the privilege for them a test is skipped, except in CI.
fn across_hosts(supervisors: usize) -> Option<Rig> {
    let rig = Rig::across_hosts(supervisors);
    if rig.is_none() {
        assert!(std::env::var_os("CI").is_none(), "CI must be able to make network namespaces");
        // Past the test harness, which hides what a passing test prints.
        std::io::Write::write_all(
            &mut std::io::stderr(),
            b"SKIPPED: making network namespaces needs root\n",
        )
        .unwrap();
    }
    rig
}
