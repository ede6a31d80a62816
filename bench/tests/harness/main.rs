//! The load harness, as its users run it.

mod cluster;
mod compare;
mod own;
mod source;
mod sweep;
mod workloads;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

const BENCH: &str = env!("CARGO_BIN_EXE_squall-bench");

struct Ran {
    code: i32,
    output: String,
    log: String,
}

impl Ran {
    /// The last line of a run that succeeded.
    #[track_caller]
    fn json(&self) -> Value {
        assert_eq!(self.code, 0, "{}", self.log);
        serde_json::from_str(self.output.lines().last().unwrap()).unwrap()
    }

    #[track_caller]
    fn refused(&self, reason: &str) {
        assert!(self.code != 0 && self.log.contains(reason), "{}: {}", self.code, self.log);
    }
}

fn run(program: impl AsRef<Path>, folder: impl AsRef<Path>, arguments: &str) -> Ran {
    let mut command = Command::new(program.as_ref());
    let ran = command.current_dir(folder).args(arguments.split(' ')).output().unwrap();
    let [output, log] = [ran.stdout, ran.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { code: ran.status.code().unwrap(), output, log }
}

/// A shell writes it, since a file that this process has had open may be busy in another's fork.
fn script(path: &Path, body: &str) {
    let write = ["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "$2""#, "sh", body];
    assert!(Command::new("sh").args(write).arg(path).status().unwrap().success());
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}
