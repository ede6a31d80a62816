//! `squall dev-cluster`: the real daemons and a real ZooKeeper, on this machine's loopback.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::select_all;
use serde_json::{Map, Value, json};
use squall_control::api::Supervisors;
use squall_control::http::{Access, Cluster};
use squall_control::nodes::Address;
use squall_control::settings::{STATE_STORE, Settings};
use squall_control::{credentials, dev, supervisor};
use tokio::process::{Child, Command};

use crate::output::print;
use crate::signals;

const HOST: &str = "127.0.0.1";
const SLOTS: usize = 4;
const START_LIMIT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Options {
    /// Where to keep the cluster's files. A cluster that was stopped there carries on
    #[arg(long)]
    dir: PathBuf,
    /// How many supervisors to run
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..=64))]
    supervisors: u8,
}

struct DevCluster {
    directory: PathBuf,
    /// Each with the name of its log.
    children: Vec<(String, Child)>,
    supervisors: Vec<Settings>,
}

pub async fn run(options: Options, overrides: &[(String, Value)]) -> Result<()> {
    let directory = std::path::absolute(&options.dir)?;
    fs::create_dir_all(&directory)
        .with_context(|| format!("cannot create {}", directory.display()))?;
    let lock = File::open(&directory)?;
    lock.try_lock()
        .with_context(|| format!("another dev-cluster runs in {}", directory.display()))?;
    // Its presence says that the cluster is ready, so one left by a crash has to go.
    let _ = fs::remove_file(directory.join("cluster.yaml"));
    let stop = signals::stop()?;

    let mut cluster = DevCluster { directory, children: Vec::new(), supervisors: Vec::new() };
    let outcome = tokio::select! {
        outcome = cluster.serve(options.supervisors.into(), overrides) => outcome,
        () = stop => Ok(()),
    };
    outcome.and(cluster.stop().await)
}

impl DevCluster {
    async fn serve(&mut self, supervisors: usize, overrides: &[(String, Value)]) -> Result<()> {
        let mut ports = self.ports(2 + supervisors * (1 + SLOTS))?.into_iter();
        let mut take = |count| ports.by_ref().take(count).collect::<Vec<_>>();
        let (zookeeper, nimbus_port) =
            (Address { host: HOST.into(), port: take(1)[0] }, take(1)[0]);
        let mut common = Map::from_iter([
            ("storm.zookeeper.servers".into(), json!([zookeeper.to_string()])),
            ("storm.local.hostname".into(), json!(HOST)),
            ("nimbus.seeds".into(), json!([HOST])),
            ("nimbus.port".into(), json!(nimbus_port)),
        ]);
        fs::create_dir_all(self.directory.join("state"))?;
        common.insert(STATE_STORE.into(), json!("state"));
        common.extend(overrides.iter().cloned());
        let (nimbus_file, settings) = self.write_settings("nimbus", &common)?;
        credentials::create_files(&settings)?;

        self.spawn(
            "zookeeper",
            dev::zookeeper(&self.directory.join("zookeeper"), &zookeeper, None)?.into(),
        )?;
        self.await_success(async || credentials::create_tree(&settings).await).await?;
        self.spawn_daemon("nimbus", "nimbus", &nimbus_file)?;
        // The supervisors stand for separate hosts, so each gets its own part of this one's cores.
        let cores = supervisor::available_cores()?;
        for index in 0..supervisors {
            let name = format!("supervisor-{}", index + 1);
            let mut own = common.clone();
            own.insert("storm.local.dir".into(), json!(name));
            own.insert("logviewer.port".into(), json!(take(1)[0]));
            own.insert("supervisor.slots.ports".into(), json!(take(SLOTS)));
            own.insert(
                "supervisor.cores".into(),
                cores.iter().copied().skip(index).step_by(supervisors).collect(),
            );
            let (file, settings) = self.write_settings(&name, &own)?;
            self.spawn_daemon(&name, "supervisor", &file)?;
            self.supervisors.push(settings);
        }
        let api = Cluster::new(&settings, Access::Full)?;
        self.await_success(async || {
            let registered = api.get::<Supervisors>("/supervisor/summary").await?.supervisors.len();
            anyhow::ensure!(
                registered >= supervisors,
                "only {registered} supervisors have registered"
            );
            Ok(())
        })
        .await?;

        let (file, _) = self.write_settings("cluster", &common)?;
        print(format!(
            "ZooKeeper is at {zookeeper} and nimbus at {HOST}:{nimbus_port}; supervisors: {supervisors}. Logs are in {}.\n\
             In another shell:\n\n    export SQUALL_CONFIG='{}'\n    squall submit JOB\n    squall ui\n\nCtrl-C stops the cluster.\n",
            self.directory.display(),
            file.display().to_string().replace('\'', r"'\''"),
        ))?;
        // Killing a daemon is a fair way to try the cluster out, so it does not end the others.
        while !self.children.is_empty() {
            eprintln!("{:#}", self.next_exit().await);
        }
        bail!("every daemon has ended")
    }

    /// Free ports, and those of the last run in this directory if they still are. They lie below
    /// the range for outgoing connections, which could otherwise take a slot while it has no
    /// worker.
    fn ports(&self, count: usize) -> Result<Vec<u16>> {
        let file = self.directory.join("first-port");
        let remembered = fs::read_to_string(&file).ok().and_then(|text| text.parse().ok());
        let first = remembered.unwrap_or_else(|| fastrand::u16(10_000..30_000));
        fs::write(file, first.to_string())?;
        let ports: Vec<_> = (first..=u16::MAX)
            .filter(|&port| TcpListener::bind((HOST, port)).is_ok())
            .take(count)
            .collect();
        anyhow::ensure!(ports.len() == count, "cannot find {count} free ports on {HOST}");
        Ok(ports)
    }

    fn write_settings(
        &self,
        name: &str,
        entries: &Map<String, Value>,
    ) -> Result<(PathBuf, Settings)> {
        let path = self.directory.join(format!("{name}.yaml"));
        let draft = path.with_extension("draft");
        fs::write(
            &draft,
            entries.iter().map(|(key, value)| format!("{key}: {value}\n")).collect::<String>(),
        )?;
        fs::rename(draft, &path)?;
        Settings::load(&path, &[]).map(|settings| (path, settings))
    }

    fn spawn_daemon(&mut self, name: &str, daemon: &str, settings: &Path) -> Result<()> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(daemon).arg("--config").arg(settings);
        // Workers outlive their supervisors, but must not outlive even a `kill -9` of this process.
        command.env(supervisor::warden::LIFELINE_VARIABLE, &self.directory);
        self.spawn(name, command)
    }

    fn spawn(&mut self, name: &str, mut command: Command) -> Result<()> {
        let log = File::create(self.directory.join(format!("{name}.log")))?;
        // In a group of its own, so that Ctrl-C reaches only this process, which stops all in
        // order.
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0);
        squall_control::os::end_with_parent(command.as_std_mut());
        let program = command.as_std().get_program().display().to_string();
        self.children.push((
            name.into(),
            command.spawn().with_context(|| format!("cannot run {program}; is it installed?"))?,
        ));
        Ok(())
    }

    /// Waits for a child to end, and describes that.
    async fn next_exit(&mut self) -> anyhow::Error {
        let (status, index, _) =
            select_all(self.children.iter_mut().map(|(_, child)| Box::pin(child.wait()))).await;
        let (name, _) = self.children.remove(index);
        let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
        anyhow::anyhow!(
            "{name} has ended ({status}); see {}",
            self.directory.join(name.clone() + ".log").display()
        )
    }

    /// Repeats `attempt` until it succeeds, a child ends, or time runs out.
    async fn await_success(&mut self, attempt: impl AsyncFn() -> Result<()>) -> Result<()> {
        let began = std::time::Instant::now();
        let repeat = async {
            loop {
                match attempt().await {
                    Err(_) if began.elapsed() < START_LIMIT => {
                        tokio::time::sleep(Duration::from_millis(50)).await
                    }
                    outcome => return outcome,
                }
            }
        };
        tokio::select! {
            outcome = repeat => outcome,
            exit = self.next_exit() => Err(exit),
        }
    }

    async fn stop(&mut self) -> Result<()> {
        let _ = fs::remove_file(self.directory.join("cluster.yaml"));
        for (_, child) in self.children.iter_mut().rev() {
            child.kill().await?;
        }
        self.supervisors
            .iter()
            .try_for_each(|settings| supervisor::kill_workers(settings).map(drop))
    }
}
