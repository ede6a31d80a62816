//! Tells the harness which commit it was built from.

use std::process::Command;

fn git(arguments: &str) -> Option<String> {
    let output = Command::new("git").args(arguments.split(' ')).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}

fn main() {
    if let Some(commit) = git("describe --always --dirty --abbrev=12") {
        println!("cargo::rustc-env=SQUALL_COMMIT={commit}");
    }
    // The log changes with the commit, and the sources decide whether it is dirty.
    let log = git("rev-parse --git-path logs/HEAD");
    let sources = ["src", "../src", "../acker/src", "../components/src", "../dataplane/src"];
    for path in sources.into_iter().chain(log.as_deref()) {
        println!("cargo::rerun-if-changed={path}");
    }
}
