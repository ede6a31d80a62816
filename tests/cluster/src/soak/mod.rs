//! Random faults on the manual's three hosts, while `numbers` and `tally` run.
//!
//! A round causes up to four faults, lets them last a while, and ends them. The cluster must then
//! come to rest by itself, with every number there and every count exact. The seed decides the
//! faults, their order and their length, but not what the processes are doing at that moment.

mod counts;
mod damage;
mod schedule;
mod usage;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use squall_control::api::{Supervisors, Topologies, TopologyPage};

use self::counts::Counts;
use self::damage::Damage;
use self::schedule::{Job, Kind, Round, Schedule};
use self::usage::Usage;
use crate::process::Process;
use crate::{Daemon, Rig, binary, drills, within};

const HOSTS: [usize; 3] = [1, 2, 3];
/// Records in a second, for each job.
const RATE: u64 = 200;
/// Deaths come a hundred times as often as in life, so they are forgotten sooner too.
const SETTINGS: &str = "blacklist.scheduler.tolerance.time.secs: 20";

/// A run goes on until it has had both.
pub struct Length {
    /// Of all rounds together.
    pub time: Duration,
    /// The number of faults.
    pub faults: usize,
}

/// Prints each round and a summary, and panics if a check fails. It ends early, with all checks,
/// once `stop` is set. Returns nothing if this process may not make namespaces and mounts.
pub fn run(seed: u64, length: &Length, stop: &AtomicBool) -> Option<()> {
    println!("seed {seed}");
    let mut soak = Soak::start(seed)?;
    let (mut schedule, began) = (Schedule::new(seed), Instant::now());
    let (mut caused, mut slowest) = (BTreeMap::<Kind, usize>::new(), Duration::ZERO);
    while !stop.load(Ordering::Relaxed) {
        let by_faults = caused.values().sum::<usize>() as f64 / length.faults as f64;
        let progress = by_faults.min(began.elapsed().div_duration_f64(length.time));
        if progress >= 1.0 {
            break;
        }
        // A leak shows only in a process that lives long, so the last quarter lets some live.
        let round = schedule.next(progress >= 0.75);
        println!("{:5.0?} {:?} for {:.1?}", began.elapsed(), round.faults, round.length);
        round.faults.iter().for_each(|fault| *caused.entry(fault.kind).or_default() += 1);
        slowest = slowest.max(soak.play(&round));
    }
    let (total, time) = (caused.values().sum::<usize>(), began.elapsed());
    println!("{total} faults in {time:.0?}: {caused:?}\nthe slowest recovery took {slowest:.1?}");
    soak.finish();
    println!("seed {seed} has passed");
    Some(())
}

struct Soak {
    seed: u64,
    counts: Counts,
    usage: Usage,
    rig: Rig,
}

impl Soak {
    fn start(seed: u64) -> Option<Self> {
        let mut rig = Rig::as_in_the_manual(SETTINGS)?;
        let (shared, folder) = (shared_disk(&rig), rig.path("tally"));
        rig.mount(&shared).then_some(())?;
        // A daemon sees only the mounts that were there at its start.
        for supervisor in HOSTS.map(Daemon::Supervisor) {
            rig.kill(supervisor);
            rig.mount(&rig.local_dir(supervisor)).then(|| rig.start(supervisor))?;
        }
        fs::create_dir(&folder)
            .and_then(|()| symlink(shared.join("out"), folder.join("out")))
            .unwrap();

        let counts = Counts::start(seed, &folder, &shared.join("out"));
        let mut soak = Self { seed, counts, usage: Usage::default(), rig };
        Job::ALL.into_iter().for_each(|job| soak.insist(&soak.submission(job)));
        drills::start_standby(&mut soak.rig);
        soak.recover();
        Some(soak)
    }

    /// The arguments that submit a job, or replace it.
    fn submission(&self, job: Job) -> Vec<String> {
        let text = |path: PathBuf| path.display().to_string();
        let own = match job {
            Job::Numbers => {
                vec![
                    "--".into(),
                    text(self.rig.path("")),
                    format!("--rate={RATE}"),
                    "--strays".into(),
                ]
            }
            Job::Tally => vec![
                format!("-ctopology.state.store={}", text(shared_disk(&self.rig))),
                "-ctopology.state.checkpoint.interval.ms=250".into(),
                // A source that is taken for idle may come back with events that are late.
                "-ctopology.watermark.idle.timeout.secs=100000".into(),
                "--".into(),
                text(self.rig.path("tally")),
                self.seed.to_string(),
            ],
        };
        let submit = ["submit", &text(binary(job.name())), "--replace", "--workers=2"];
        submit.into_iter().map(String::from).chain(own).collect()
    }

    /// Returns how long the cluster took to recover, from the end of the faults.
    fn play(&mut self, round: &Round) -> Duration {
        let mut damage = Damage::default();
        for fault in &round.faults {
            sleep(fault.delay);
            damage.cause(fault, self);
        }
        sleep(round.length);
        let (refused, ended) = (damage.end(&mut self.rig), Instant::now());
        self.recover();
        let recovery = ended.elapsed();
        println!("      recovered in {recovery:.1?}");
        for arguments in refused {
            self.insist(&arguments);
            self.recover();
        }
        self.usage.sample(self.processes());
        recovery
    }

    /// A command may be refused while the cluster finds itself, but not for good.
    fn insist(&self, arguments: &[String]) {
        let arguments = Vec::from_iter(arguments.iter().map(String::as_str));
        patiently(&format!("squall {arguments:?} succeeds"), || {
            let output = self.rig.attempt(&arguments);
            damage::tell_refusal(&output);
            output.status.success()
        });
    }

    fn recover(&mut self) {
        // ZooKeeper 3.8.0 can lose writes if its leader dies while another server is behind.
        patiently("ZooKeeper's servers are in step", || {
            let has_joined =
                |host| crate::ensemble::has_joined(&self.rig.log(Daemon::Member(host)));
            HOSTS.into_iter().all(has_joined)
        });
        patiently("each job is active, and has its workers and no others", || {
            self.is_at_rest() == Some(true)
        });
        self.rig.arrivals.flow();
        self.counts.flow();
    }

    fn is_at_rest(&self) -> Option<bool> {
        let listed: Topologies = self.rig.report(&["list"])?;
        let mut assigned = Vec::new();
        for job in Job::ALL {
            let page: TopologyPage = self.rig.report(&["status", job.name()])?;
            assigned.extend(page.workers.iter().map(|worker| worker.pid.filter(|_| worker.ready)));
        }
        let processes = self.processes().into_iter();
        let mut running =
            Vec::from_iter(processes.filter(Process::is_worker).map(|it| Some(it.pid)));
        assigned.sort();
        running.sort();
        let living = listed.topologies.iter().filter(|it| it.status != "FAILED");
        let hosts: Supervisors = self.rig.report(&["status"])?;
        Some(
            living.map(|it| &it.status).eq(["ACTIVE"; 2])
                && assigned == running
                && hosts.supervisors.len() == HOSTS.len(),
        )
    }

    fn processes(&self) -> Vec<Process> {
        HOSTS.into_iter().flat_map(|host| self.rig.network().processes(host)).collect()
    }

    fn finish(mut self) {
        println!("{} numbers, and none missing", self.rig.arrivals.reach());
        println!("{} events, with exact counts, totals and windows", self.counts.end());
        for job in Job::ALL {
            patiently("the job is killed", || {
                self.rig.attempt(&["kill", job.name()]);
                let error = self.rig.attempt(&["status", job.name()]).stderr;
                String::from_utf8_lossy(&error).contains("no topology is called")
            });
        }
        patiently("only the daemons are left", || {
            let mut roles = Vec::from_iter(self.processes().iter().map(|it| it.role().to_owned()));
            roles.sort();
            roles == [&["java"; 3][..], &["nimbus"; 2], &["supervisor"; 3]].concat()
        });
        self.usage.check();
    }
}

impl Drop for Soak {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let kept = tempfile::Builder::new().prefix("soak-").tempdir().unwrap().keep();
            for log in self.rig.logs() {
                let name = log.strip_prefix(self.rig.path("")).unwrap().display().to_string();
                let _ = fs::copy(&log, kept.join(name.replace("/supervisor/logs/", "-")));
            }
            eprintln!("seed {} has failed, and its logs are in {}", self.seed, kept.display());
        }
    }
}

/// Has the checkpoints and the output of `tally`.
fn shared_disk(rig: &Rig) -> PathBuf {
    rig.path("shared")
}

/// Several timeouts may have to pass, one after another. Each look starts processes, so they are
/// few.
#[track_caller]
fn patiently(what: &str, mut check: impl FnMut() -> bool) {
    within(Duration::from_secs(120), Duration::from_millis(250), what, || check().then_some(()));
}
