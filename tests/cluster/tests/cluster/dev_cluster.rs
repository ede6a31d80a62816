//! `squall dev-cluster`.

use std::collections::BTreeSet;
use std::fs;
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
    let all = fs::read_dir("/proc")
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

#[test]
fn it_runs_a_topology_in_yaml_from_the_folder_that_it_is_in() {
    let directory = tempfile::tempdir().unwrap();
    let (project, counts) = (directory.path().join("project"), directory.path().join("counts"));
    let main = "includes: [../outside.yaml]
spouts: [{id: lines, use: file, with: {path: data/text, shared: true}}]
bolts:
  - {id: split, use: split, with: {separator: '${separator}'}}
  - {id: count, use: count, with: {running: true}, parallelism: 2}
streams:
  - {from: lines, to: split}
  - {from: split, to: count, grouping: {type: FIELDS, args: [word]}}
  - {from: count, to: out}";
    let outside = "bolts: [{id: out, use: file, with: {path: '${ENV-COUNTS}'}}]";
    for (file, text) in [
        ("words.yaml", main),
        ("../outside.yaml", outside),
        ("data/text", "tick;tock;tick"),
        ("venv/pyvenv.cfg", ""),
        (".git/HEAD", ""),
    ] {
        fs::create_dir_all(project.join(file).parent().unwrap()).unwrap();
        fs::write(project.join(file), text).unwrap();
    }
    let cluster = DevCluster::start(&project.join("dev"));
    let mut submit = Command::new(binary("squall"));
    submit.current_dir(&project).env("COUNTS", &counts).args(["--config", "dev/cluster.yaml"]);
    let output =
        submit.args(["submit", "words.yaml", "-Dseparator=;", "--workers=2"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let arrived = || fs::read_to_string(&counts).unwrap_or_default();
    until("the counts arrive", || ["tick\t2", "tock\t1"].iter().all(|it| arrived().contains(it)));
    let mut folders = descendants(cluster.0.id())
        .into_iter()
        .filter_map(|pid| fs::read_link(format!("/proc/{pid}/cwd")).ok());
    let files = folders.find(|folder| folder.ends_with("files")).unwrap();
    let names = fs::read_dir(files).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(
        BTreeSet::from_iter(names),
        [".squall", "data", "words.yaml"].map(Into::into).into()
    );
}
