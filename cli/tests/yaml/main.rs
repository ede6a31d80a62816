//! Topologies in YAML, through the `squall` command. Those on a cluster are in `tests/cluster`.

mod commands;
mod flamegraph;
mod format;
mod manual;
mod mistakes;
mod transforms;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

/// A working directory, with the topology in its folder `job`.
struct Project(TempDir);

struct Ran {
    code: i32,
    out: String,
    log: String,
}

impl Project {
    fn new(yaml: &str) -> Self {
        Self(tempfile::tempdir().unwrap()).with("job/t.yaml", yaml)
    }

    fn with(self, file: &str, content: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), content).unwrap();
        self
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn squall(&self, arguments: &[&str]) -> Ran {
        let mut command = Command::new(env!("CARGO_BIN_EXE_squall"));
        command.env("SEA", "north").env("HOME", self.0.path());
        Ran::of(command.current_dir(&self.0).args(arguments))
    }

    fn run(&self, flags: &[&str]) -> Ran {
        self.squall(&[&["run", "job/t.yaml"], flags].concat())
    }
}

impl Ran {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [out, log] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Self { code: output.status.code().unwrap(), out, log }
    }

    /// The standard output of a run that went well.
    #[track_caller]
    fn lines(&self) -> Vec<&str> {
        assert_eq!(self.code, 0, "{}", self.log);
        self.out.lines().collect()
    }

    #[track_caller]
    fn sorted(&self) -> Vec<&str> {
        let mut lines = self.lines();
        lines.sort_unstable();
        lines
    }

    #[track_caller]
    fn says(&self, code: i32, expected: &str) {
        assert!(self.code == code && self.log.contains(expected), "{}: {}", self.code, self.log);
    }
}
