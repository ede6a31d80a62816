//! Causes the faults of a round, and ends them. A fault may meet what an earlier one has left.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::{Child, Output, Stdio};

use super::schedule::{Fault, Job, Kind};
use super::{HOSTS, Soak, shared_disk};
use crate::process::Process;
use crate::{Daemon, Rig, Signal, binary};

#[derive(Default)]
pub struct Damage {
    killed: Vec<Daemon>,
    stopped: Vec<Process>,
    cut_off: Vec<usize>,
    cut_links: BTreeSet<(usize, usize)>,
    filled: Vec<PathBuf>,
    commands: Vec<(Vec<String>, Child)>,
}

impl Damage {
    pub fn cause(&mut self, fault: &Fault, soak: &mut Soak) {
        let &Fault { host, job, workers, tasks, .. } = fault;
        let (supervisor, zookeeper) = (Daemon::Supervisor(host), Daemon::Member(host));
        // The third host has none.
        let nimbus = Daemon::Nimbus((host as u16 - 1) % 2);
        match fault.kind {
            Kind::KillWorker => worker(fault, soak).iter().for_each(|it| it.signal(Signal::KILL)),
            Kind::StopWorker => self.stop(worker(fault, soak)),
            Kind::KillSupervisor => self.kill(&mut soak.rig, [supervisor]),
            Kind::StopSupervisor => self.stop(process_of(&soak.rig, supervisor)),
            Kind::KillNimbus => self.kill(&mut soak.rig, [nimbus]),
            Kind::StopNimbus => self.stop(process_of(&soak.rig, nimbus)),
            Kind::KillZooKeeper => self.kill(&mut soak.rig, [zookeeper]),
            Kind::StopZooKeeper => self.stop(process_of(&soak.rig, zookeeper)),
            Kind::KillAllZooKeepers => self.kill(&mut soak.rig, HOSTS.map(Daemon::Member)),
            Kind::KillHost => {
                soak.rig.network().kill_processes(host);
                self.kill(&mut soak.rig, [supervisor, zookeeper]);
                self.kill(&mut soak.rig, (host < 3).then_some(nimbus));
            }
            Kind::StopHost => self.stop(soak.rig.network().processes(host)),
            Kind::CutOffHost => {
                soak.rig.set_connected(host, false);
                self.cut_off.push(host);
            }
            Kind::CutLink => {
                let other = host % HOSTS.len() + 1;
                for (from, to) in [(host, other), (other, host)] {
                    if self.cut_links.insert((from, to)) {
                        soak.rig.network().set_route(from, to, false);
                    }
                }
            }
            Kind::Rebalance => {
                let components = match job {
                    Job::Numbers => ["the relay", "sink"],
                    Job::Tally => ["count", "window"],
                };
                let mut arguments =
                    vec!["rebalance".into(), job.name().into(), format!("-n{workers}")];
                arguments.extend(components.map(|component| format!("-e{component}={tasks}")));
                self.command(&soak.rig, arguments);
            }
            Kind::Replace => self.command(&soak.rig, soak.submission(job)),
            Kind::FillHostDisk => self.fill(&soak.rig, soak.rig.local_dir(supervisor)),
            Kind::FillSharedDisk => self.fill(&soak.rig, shared_disk(&soak.rig)),
        }
    }

    fn kill(&mut self, rig: &mut Rig, daemons: impl IntoIterator<Item = Daemon>) {
        for daemon in daemons {
            if rig.has(daemon) {
                rig.kill(daemon);
                self.killed.push(daemon);
            }
        }
    }

    fn stop(&mut self, processes: impl IntoIterator<Item = Process>) {
        self.stopped.extend(processes.into_iter().inspect(|process| process.signal(Signal::STOP)));
    }

    fn fill(&mut self, rig: &Rig, disk: PathBuf) {
        rig.set_full(&disk, true);
        self.filled.push(disk);
    }

    /// It runs beside the other faults.
    fn command(&mut self, rig: &Rig, arguments: Vec<String>) {
        let mut command = rig.command(0, binary("squall"));
        command.args(&arguments).stdout(Stdio::null()).stderr(Stdio::piped());
        self.commands.push((arguments, command.spawn().unwrap()));
    }

    /// Returns the arguments of the commands that did not succeed.
    pub fn end(self, rig: &mut Rig) -> Vec<Vec<String>> {
        self.filled.iter().for_each(|disk| rig.set_full(disk, false));
        self.cut_off.iter().for_each(|&host| rig.set_connected(host, true));
        self.cut_links.iter().for_each(|&(from, to)| rig.network().set_route(from, to, true));
        self.stopped.iter().for_each(|process| process.signal(Signal::CONT));
        self.killed.iter().for_each(|&daemon| rig.start(daemon));
        let refused = |(arguments, command): (_, Child)| {
            let output = command.wait_with_output().unwrap();
            tell_refusal(&output);
            (!output.status.success()).then_some(arguments)
        };
        self.commands.into_iter().filter_map(refused).collect()
    }
}

pub fn tell_refusal(output: &Output) {
    if !output.status.success() {
        println!("      refused: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
}

fn process_of(rig: &Rig, daemon: Daemon) -> Option<Process> {
    rig.has(daemon).then(|| Process::open(rig.pid(daemon)))?
}

fn worker(fault: &Fault, soak: &Soak) -> Option<Process> {
    let mut workers = soak.processes();
    workers.retain(|process| process.is_worker() && process.role() == fault.job.name());
    workers.sort_by_cached_key(Process::started);
    let youngest = workers.len().checked_sub(1)?;
    Some(workers.swap_remove(fault.worker.map_or(youngest, |it| it % (youngest + 1))))
}
