//! `squall dev-cluster`.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use squall_drills::{Signal, binary, is_alive, parent_of, signal, until};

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
        if self.0.try_wait().unwrap().is_none() {
            signal(self.0.id(), Signal::INT);
            assert!(self.0.wait().unwrap().success() || std::thread::panicking());
        }
    }
}

fn descendants(pid: u32) -> Vec<u32> {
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
    assert_eq!(processes.len(), 8, "ZooKeeper, nimbus, and two supervisors, wardens and workers");
    drop(cluster);
    until("all are gone", || !processes.iter().copied().any(is_alive));

    let before = arrived();
    let mut again = DevCluster::start(directory);
    until("numbers arrive again", || arrived() > before);

    let processes = descendants(again.0.id());
    again.0.kill().and_then(|()| again.0.wait()).unwrap();
    until("not even `kill -9` leaves any", || !processes.iter().copied().any(is_alive));
}
