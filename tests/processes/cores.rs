//! Which cores a job's threads may run on.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::job::*;

fn own_cores() -> String {
    Process::this().status("Cpus_allowed_list").unwrap()
}

/// The cores that executors are pinned to; none under a CPU quota.
fn usable_cores() -> Vec<String> {
    match squall::Cores::available() {
        squall::Cores::Pinned(cores) => cores.iter().map(usize::to_string).collect(),
        squall::Cores::Shared(_) => Vec::new(),
    }
}

#[track_caller]
fn assert_said<'a>(job: &Job, word: &str, expected: impl IntoIterator<Item = &'a String>) {
    assert_eq!(BTreeSet::from_iter(&job.said(word)), BTreeSet::from_iter(expected), "{word}");
}

fn run_under(wrapper: &mut Command) -> Job {
    let inner = test_job("cores");
    let mut job = Job::spawn(wrapper.arg(inner.get_program()).args(inner.get_args()));
    job.exits(0);
    job
}

#[test]
fn each_executor_has_a_core_while_spawned_threads_and_blocking_tasks_have_all() {
    let cores = usable_cores();
    let Some(two) = cores.get(..2) else { return eprintln!("skipped: it needs two whole cores") };
    for flags in ["--executors 2", "--workers 2 --executors 1"] {
        let mut job = Job::start(&format!("{flags} cores"));
        assert_said(job.exits(0), "pinned", two);
        assert_said(&job, "spawned", [&own_cores()]);
        assert_said(&job, "blocking", [&own_cores()]);
    }
}

#[test]
fn more_executors_than_cores_are_not_pinned() {
    let mut job = Job::start(&format!("--executors {} cores", usable_cores().len() + 1));
    assert_said(job.exits(0), "pinned", [&own_cores()]);
}

fn executors(job: &Job) -> BTreeSet<String> {
    job.said("thread").into_iter().filter(|name| name.starts_with("executor")).collect()
}

#[test]
fn a_job_stays_within_the_cores_that_taskset_gives_it() {
    let last = own_cores().rsplit([',', '-']).next().unwrap().to_owned();
    let job = run_under(Command::new("taskset").args(["--cpu-list", &last]));
    for who in ["pinned", "spawned", "blocking"] {
        assert_said(&job, who, [&last]);
    }
    assert_eq!(executors(&job).len(), 1);
}

/// A cgroup below this process's own, with a quota of one core.
struct Quota(tempfile::TempDir);

impl Quota {
    fn new() -> Option<Self> {
        let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
        memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            let file = match controllers {
                "" => "cpu.max",
                "cpu" | "cpu,cpuacct" => "cpu.cfs_quota_us",
                _ => return None,
            };
            let parent = Path::new("/sys/fs/cgroup").join(controllers).join(path);
            parent.join("cgroup.procs").exists().then_some(())?;
            let quota = Self(tempfile::tempdir_in(parent).ok()?);
            fs::write(quota.0.path().join(file), "100000").ok().map(|()| quota)
        })
    }
}

impl Drop for Quota {
    fn drop(&mut self) {
        // A cgroup goes with its files, which cannot be removed one by one.
        fs::remove_dir(&self.0).unwrap();
    }
}

#[test]
fn a_cpu_quota_sets_the_number_of_executors_and_none_is_pinned() {
    let Some(quota) = Quota::new() else { return eprintln!("skipped: it may not make a cgroup") };
    let join = r#"echo $$ > "$0/cgroup.procs" && exec "$@""#;
    let job = run_under(Command::new("sh").args(["-c", join]).arg(quota.0.path()));
    assert_said(&job, "pinned", [&own_cores()]);
    assert_eq!(executors(&job).len(), 1);
}
