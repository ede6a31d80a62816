//! What the command says before there is a cluster. The tests with one are in `tests/cluster`.

use std::process::Command;

/// Runs `squall` with a settings file, and returns its exit code and all it wrote.
fn squall(settings: &str, arguments: &[&str]) -> (i32, String) {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("cluster.yaml"), settings).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_squall"));
    command
        .current_dir(&directory)
        .env("SQUALL_CONFIG", "cluster.yaml")
        .env("ZOOKEEPER_HOME", "nowhere");
    let output = command.args(arguments).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[test]
fn errors_say_what_to_do_next() {
    for (settings, arguments, code, expected) in [
        ("", &["list", "--config", "absent.yaml"][..], 1, "squall dev-cluster"),
        ("", &["list"], 1, "`squall init-cluster` makes it"),
        ("nimbus.sedes: [a]", &["list"], 1, "did you mean nimbus.seeds?"),
        ("", &["rebalance", "t", "-e", "count"], 2, "COMPONENT=N"),
        ("", &["dev-cluster", "--dir", "dev"], 1, "ZOOKEEPER_HOME"),
        (
            "nimbus.childopts: -Xmx1g",
            &["init-cluster", "--credentials-only"],
            0,
            "note: nimbus.childopts",
        ),
        ("", &["completions", "bash"], 0, "rebalance"),
    ] {
        let (found, text) = squall(settings, arguments);
        assert!(
            found == code && text.contains(expected),
            "{arguments:?} ended with {found}: {text}"
        );
    }
}
