//! Plain values for tests to start from.

use std::collections::BTreeMap;

use crate::api::Submission;
use crate::nodes::{Address, Component, FORMAT, Job, Shape, Supervisor, platform};
use crate::settings::{Patience, Settings};

pub fn patience() -> Patience {
    static DEFAULTS: std::sync::LazyLock<Patience> =
        std::sync::LazyLock::new(|| Settings::parse("", "/".as_ref(), &[]).unwrap().patience);
    *DEFAULTS
}

pub fn job() -> Job {
    Job {
        artifact: "0".repeat(64).try_into().ok(),
        resources: None,
        platform: Some(platform()),
        args: Vec::new(),
        settings: BTreeMap::new(),
        fingerprint: String::new(),
        message_timeout_secs: 30,
        worker_cores: None,
    }
}

pub fn shape(workers: usize, tasks: usize) -> Shape {
    Shape {
        workers,
        parallelism: vec![Component {
            name: "all".into(),
            spout: true,
            tasks,
            ..Component::default()
        }],
    }
}

pub fn submission(name: &str, workers: usize, replace: bool) -> Submission {
    Submission {
        version: FORMAT,
        name: name.into(),
        shape: shape(workers, 8),
        job: job(),
        replace,
        state: Default::default(),
    }
}

pub fn supervisor(host: usize, cores: usize) -> Supervisor {
    Supervisor {
        address: Address { host: format!("h{host}"), port: 8000 },
        ports: (6700..6704).collect(),
        used_ports: Vec::new(),
        cores,
        platform: platform(),
        release: String::new(),
        started_at: 0,
        workers: Vec::new(),
    }
}
