//! What users ask of nimbus, checked against the tree and turned into writes. Also pure.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use squall_dataplane::{Settings, keys};

use super::reconcile::{Decision, set_status};
use super::scheduler::Room;
use crate::api::{Rebalance, Submission};
use crate::http::Refusal;
use crate::nodes::{FORMAT, Job, Shape, Status, Topology, encode};
use crate::store::View;

/// Task ids have 16 bits.
const MAX_TASKS: usize = 65_534;

// A ZooKeeper node holds under 1 MiB. An assignment takes up to 7 bytes a task and some 200 a
// worker, and a beat up to 200 bytes a task.
const MAX_WORKERS: usize = 1_000;
const MAX_TASKS_PER_WORKER: usize = 4_000;
const MAX_TOPOLOGY_BYTES: usize = 100_000;
const MAX_NAME: usize = 64;

/// Finds a topology by id or by name. During a replacement the name means the old one.
pub fn find<'a>(view: &'a View, wanted: &str) -> Result<(&'a String, &'a Topology), Refusal> {
    let by_name = || named(view, wanted).min_by_key(|(_, topology)| topology.replaces().is_some());
    view.topologies.get_key_value(wanted).or_else(by_name).ok_or_else(|| {
        Refusal::not_found(format!(
            "no topology is called {wanted:?}; `squall list` shows those there are"
        ))
    })
}

/// All but the topologies that failed to start.
pub fn living(view: &View) -> impl Iterator<Item = (&String, &Topology)> {
    view.topologies.iter().filter(|(_, topology)| !matches!(topology.status, Status::Failed { .. }))
}

fn named<'a>(view: &'a View, name: &str) -> impl Iterator<Item = (&'a String, &'a Topology)> {
    living(view).filter(move |(_, topology)| topology.name == name)
}

/// The first revision of a submitted topology.
pub fn admit(view: &View, submission: Submission, unix_now: u64) -> Result<Topology, Refusal> {
    let Submission { version, name, shape, job, replace, state } = submission;
    require(version == FORMAT, || {
        format!("the job speaks format version {version}, and this cluster needs version {FORMAT}")
    })?;
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    require(plain && (1..=MAX_NAME).contains(&name.len()) && !name.starts_with('-'), || {
        format!(
            "{name:?} cannot name a topology: use up to {MAX_NAME} ASCII letters, digits, `_` and (not first) `-`"
        )
    })?;
    require(name != "summary", || {
        "the API lists all topologies under `summary`; choose another name with --name".into()
    })?;
    check_shape(&shape)?;
    let platforms: BTreeSet<_> =
        view.supervisors.values().map(|supervisor| &supervisor.platform).collect();
    require(platforms.is_empty() || platforms.iter().any(|it| job.runs_on(it)), || {
        let platform = job.platform.as_deref().unwrap_or_default();
        format!("the job is built for {platform}, and the supervisors run {platforms:?}")
    })?;

    let replaces = match named(view, &name).collect::<Vec<_>>()[..] {
        [] => None,
        [_] if !replace => {
            return Err(Refusal::conflict(format!(
                "{name} exists already; use --replace, or kill it first"
            )));
        }
        [(id, old)] => settled(old).map(|_| Some(id.clone()))?,
        _ => {
            return Err(Refusal::conflict(format!(
                "{name} is being replaced already; wait for that to end"
            )));
        }
    };
    let topology = Topology {
        name,
        launched_at: unix_now,
        revision: 1,
        rebalance_shortage: None,
        checkpoints: None,
        is_standing_by: state.is_checkpointed && replaces.is_some(),
        status: Status::Starting { replaces },
        shape,
        job,
    };
    check_job(&topology)?;
    Ok(topology)
}

fn check_job(topology: &Topology) -> Result<(), Refusal> {
    require(topology.job.worker_cores.is_none_or(|cores| (1..=4096).contains(&cores)), || {
        "a worker can have 1 to 4096 cores".into()
    })?;
    require(encode(topology).len() <= MAX_TOPOLOGY_BYTES, || {
        format!(
            "the job's arguments, settings and names take more than {MAX_TOPOLOGY_BYTES} bytes; ship large data as resources"
        )
    })
}

pub fn set_active(id: &str, topology: &Topology, active: bool) -> Result<Decision, Refusal> {
    settled(topology)?;
    Ok(Decision::new(
        id,
        if active { "activated" } else { "deactivated" },
        vec![set_status(id, topology, Status::running(active))],
    ))
}

/// Kills a topology, and with it one that was about to replace it.
pub fn kill(view: &View, id: &str, wait_secs: Option<u64>) -> Decision {
    let doomed = view
        .topologies
        .iter()
        .filter(|(other, topology)| *other == id || topology.replaces() == Some(id));
    let kill = |(id, topology): (&String, &Topology)| {
        let never_ran = matches!(topology.status, Status::Starting { .. });
        let wait_secs =
            if never_ran { 0 } else { wait_secs.unwrap_or(topology.job.message_timeout_secs) };
        set_status(id, topology, Status::Killed { wait_secs })
    };
    Decision::new(id, "killed", doomed.map(kill).collect())
}

pub fn rebalance(
    view: &View,
    id: &str,
    topology: &Topology,
    request: Rebalance,
    wait_secs: Option<u64>,
) -> Result<Decision, Refusal> {
    let was_active = settled(topology)?;
    let mut to = topology.shape.clone();
    let mut job = with_settings(&topology.job, request.settings)?;
    job.worker_cores = request.cores.or(job.worker_cores);
    check_job(&Topology { job: job.clone(), ..topology.clone() })?;
    to.workers = request.workers.unwrap_or(to.workers);
    for (name, tasks) in request.tasks {
        let Some(component) = to.parallelism.iter_mut().find(|component| component.name == name)
        else {
            let known: Vec<_> = to.parallelism.iter().map(|component| &component.name).collect();
            return Err(Refusal::invalid(format!(
                "{} has no component {name:?}; it has {known:?}",
                topology.name
            )));
        };
        component.tasks = tasks;
    }
    check_shape(&to)?;
    if let Err(shortage) = Room::new(view, 0).assign(&job, &to, view.assignments.get(id), None) {
        return Err(Refusal::conflict(format!("that does not fit: it needs {shortage}")));
    }
    let wait_secs = wait_secs.unwrap_or(topology.job.message_timeout_secs);
    let job = (job != topology.job).then(|| job.into());
    Ok(Decision::new(
        id,
        "rebalancing",
        vec![set_status(id, topology, Status::Rebalancing { to, job, wait_secs, was_active })],
    ))
}

/// The engine judges the settings here, since a mistake would otherwise stop every worker.
fn with_settings(job: &Job, changes: BTreeMap<String, Value>) -> Result<Job, Refusal> {
    require(!changes.contains_key(keys::WORKERS), || {
        format!("change {} with `rebalance --workers`", keys::WORKERS)
    })?;
    require(!changes.contains_key(keys::STATE_STORE), || {
        format!("{} cannot change while a topology runs", keys::STATE_STORE)
    })?;
    let drain_limit = |job: &Job| {
        let mut settings = Settings::default();
        job.settings.iter().for_each(|(key, value)| settings.set(key, value.clone()));
        settings.drain_limit().map_err(|error| Refusal::invalid(format!("{error:#}")))
    };
    let (before, mut job) = (drain_limit(job).ok(), job.clone());
    job.settings.extend(changes);
    let after = drain_limit(&job)?;
    if before != Some(after) {
        job.message_timeout_secs = after.as_secs().max(1);
    }
    Ok(job)
}

fn settled(topology: &Topology) -> Result<bool, Refusal> {
    let Topology { name, status, .. } = topology;
    status.settled().ok_or_else(|| {
        Refusal::conflict(format!("{name} is {}; wait for that to end, or kill it", status.name()))
    })
}

fn check_shape(shape: &Shape) -> Result<(), Refusal> {
    let (workers, tasks) = (shape.workers, shape.tasks());
    for component in &shape.parallelism {
        require(component.tasks > 0, || format!("{:?} needs at least one task", component.name))?;
        let limit = component.max_tasks.unwrap_or(usize::MAX);
        require(component.tasks <= limit, || {
            format!("{:?} is grouped by key, which allows {limit} tasks at most", component.name)
        })?;
    }
    require((1..=MAX_WORKERS).contains(&workers), || {
        format!("a topology can have 1 to {MAX_WORKERS} workers, not {workers}")
    })?;
    let hosts: BTreeSet<_> = shape.parallelism.iter().flat_map(|it| &it.host).collect();
    require(hosts.len() <= workers, || {
        format!(
            "its components run on {hosts:?}, which takes {} workers, not {workers}",
            hosts.len()
        )
    })?;
    require(tasks <= MAX_TASKS, || {
        format!("a topology can have up to {MAX_TASKS} tasks, not {tasks}")
    })?;
    require(workers <= tasks, || format!("{workers} workers are too many for {tasks} tasks"))?;
    require(tasks.div_ceil(workers) <= MAX_TASKS_PER_WORKER, || {
        format!(
            "a worker can have up to {MAX_TASKS_PER_WORKER} tasks; {tasks} tasks need more workers than {workers}"
        )
    })
}

fn require(condition: bool, message: impl FnOnce() -> String) -> Result<(), Refusal> {
    if condition { Ok(()) } else { Err(Refusal::invalid(message())) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simulation::{job, shape, submission, supervisor};

    #[test]
    fn bad_submissions_are_refused_by_cause() {
        let view =
            View { supervisors: [("h0".into(), supervisor(0, 4))].into(), ..View::default() };
        let good = || submission("good", 1, false);
        for (bad, expected) in [
            (Submission { version: FORMAT + 1, ..good() }, "format version 2"),
            (submission("../up", 1, false), "cannot name a topology"),
            (submission("", 1, false), "cannot name a topology"),
            (submission("summary", 1, false), "choose another name"),
            (Submission { shape: shape(0, 4), ..good() }, "1 to 1000 workers"),
            (Submission { shape: shape(5, 4), ..good() }, "too many for 4 tasks"),
            (Submission { shape: shape(1, usize::MAX), ..good() }, "up to 65534 tasks"),
            (Submission { shape: shape(1, 5000), ..good() }, "up to 4000 tasks"),
            (
                Submission {
                    job: Job { platform: Some("linux-riscv64".into()), ..job() },
                    ..good()
                },
                "built for linux-riscv64",
            ),
            (
                Submission { job: Job { args: vec!["x".repeat(200_000)], ..job() }, ..good() },
                "as resources",
            ),
        ] {
            let refusal = admit(&view, bad, 0).unwrap_err().to_string();
            assert!(refusal.contains(expected), "{refusal}");
        }
        assert!(admit(&view, good(), 0).is_ok());
    }
}
