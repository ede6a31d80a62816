//! `squall dev-cluster`.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use squall_drills::{Signal, binary, is_alive, signal, until};

struct DevCluster(Child);

impl DevCluster {
    fn start(directory: &Path) -> Self {
        let mut command = Command::new(binary("squall"));
        let child = command
            .args(["dev-cluster", "--supervisors", "2", "--dir"])
            .arg(directory)
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let cluster = Self(child);
        until("it is ready", || directory.join("cluster.yaml").exists());
        cluster
    }
}

impl Drop for DevCluster {
    fn drop(&mut self) {
        signal(self.0.id(), Signal::INT);
        assert!(self.0.wait().unwrap().success() || std::thread::panicking());
    }
}

fn descendants(pid: u32) -> Vec<u32> {
    let parent_of = |child: u32| {
        let status = std::fs::read_to_string(format!("/proc/{child}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:\t")?.parse().ok())
    };
    let all = std::fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    all.filter(|&child| parent_of(child) == Some(pid))
        .flat_map(|child| [vec![child], descendants(child)].concat())
        .collect()
}

#[test]
fn it_runs_a_job_leaves_nothing_behind_and_carries_on_when_started_again() {
    let directory = tempfile::Builder::new().prefix("dev: cluster's ").tempdir().unwrap();
    let directory = directory.path();
    let arrived = || directory.join("arrivals").metadata().map_or(0, |file| file.len());
    let cluster = DevCluster::start(directory);
    let mut submit = Command::new(binary("squall"));
    submit
        .env("SQUALL_CONFIG", directory.join("cluster.yaml"))
        .arg("submit")
        .arg(binary("numbers"));
    assert!(
        submit.args(["--workers", "2", "--"]).arg(directory).output().unwrap().status.success()
    );
    until("numbers arrive", || arrived() > 0);
    let processes = descendants(cluster.0.id());
    assert_eq!(processes.len(), 6, "ZooKeeper, nimbus, two supervisors and two workers");
    drop(cluster);
    until("all are gone", || !processes.iter().copied().any(is_alive));

    let before = arrived();
    let _again = DevCluster::start(directory);
    until("numbers arrive again", || arrived() > before);
}
