//! The example against a real server, which has a directory of its own and listens only in there.

#[allow(dead_code)]
#[path = "../../../tests/common/mod.rs"]
mod common;

use std::io::Write;
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use common::{assert_has, wait_until};
use nix::unistd::{Uid, User};
use tempfile::TempDir;

struct Server(TempDir);

impl Server {
    fn start() -> Self {
        let server = Self(TempDir::new().unwrap());
        if let Some(user) = owner() {
            std::os::unix::fs::chown(&server.0, Some(user.uid.as_raw()), None).unwrap();
        }
        server.run("initdb", &["--no-sync", "--encoding=UTF8", "--no-locale", "--auth=trust"]);
        server.control("start");
        server
    }

    fn control(&self, action: &str) {
        let options = format!("-c listen_addresses= -c fsync=off -k {}", self.0.path().display());
        self.run("pg_ctl", &[action, "--mode=immediate", "--log=log", "-o", &options]);
    }

    fn query(&self, sql: &str) -> String {
        self.run("psql", &["--no-psqlrc", "--tuples-only", "--no-align", "-c", sql])
    }

    fn run(&self, program: &str, args: &[&str]) -> String {
        // Debian keeps the server's programs off the path.
        let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let programs = versions.map(|version| version.path().join("bin").join(program));
        let path = programs.filter(|path| path.exists()).max().unwrap_or(PathBuf::from(program));
        let mut command = Command::new(path);
        command.args(args).current_dir(&self.0).env("PGDATA", "data").env("PGHOST", self.0.path());
        command.env("PGDATABASE", "postgres").env_remove("PGUSER").env_remove("PGPORT");
        if let Some(user) = owner() {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        let output = command.output().expect("run `tests/install postgres`");
        assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    fn example(&self, database: &str) -> Child {
        let (host, user) = (self.0.path().display(), self.query("SELECT current_user"));
        let mut example = Command::new(env!("CARGO_BIN_EXE_orders-to-postgres"));
        example.env("DATABASE_URL", format!("host={host} user={user} dbname={database}"));
        // A restart can outlast the default number of tries on a busy machine.
        example.args(["-c", "topology.replay.max.tries=30", "-"]);
        example.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.control("stop");
    }
}

/// PostgreSQL refuses to run as root.
fn owner() -> Option<User> {
    Uid::effective().is_root().then(|| User::from_name("nobody").unwrap().unwrap())
}

fn send(example: &mut Child, ids: Range<u32>) {
    for id in ids {
        let line =
            format!(r#"{{"id": {id}, "customer": "'); DROP TABLE orders; --é", "cents": 5}}"#);
        writeln!(example.stdin.as_ref().unwrap(), "{line}").unwrap();
    }
}

#[test]
fn each_order_is_saved_once_over_one_pool_although_the_server_crashes() {
    let server = Server::start();
    let mut example = server.example("postgres");
    send(&mut example, 0..2_000);
    wait_until(|| server.query("SELECT to_regclass('orders')") == "orders");
    wait_until(|| server.query("SELECT count(*) FROM orders") == "2000");
    let clients = "SELECT count(*) - 1 FROM pg_stat_activity WHERE query LIKE '%INSERT%'";
    assert!((2..=16).contains(&server.query(clients).parse::<u32>().unwrap()));

    server.control("stop");
    send(&mut example, 1_900..2_400);
    server.control("start");
    let output = example.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let saved = server.query("SELECT count(*), sum(cents), customer FROM orders GROUP BY customer");
    assert_eq!(saved, "2400|12000|'); DROP TABLE orders; --é");

    let output = server.example("absent").wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(&String::from_utf8_lossy(&output.stderr), "database \"absent\" does not exist");
}
