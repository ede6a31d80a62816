//! What the tree says of the cluster, in the API's terms.

use std::collections::BTreeMap;

use super::leader::Session;
use crate::api::{
    ComponentSummary, NimbusSummary, Nimbuses, SupervisorSummary, WorkerSummary, cpu_points,
};
use crate::confidential::Confidential;
use crate::nodes::{Component, Placement, Status, Topology, unix_now};
use crate::store::View;
use crate::text::storm_duration;
use crate::web::Standing;

fn uptime(started_at: u64) -> u64 {
    unix_now().saturating_sub(started_at)
}

pub fn nimbuses(view: &View, upload_limit: u64) -> Nimbuses {
    let nimbuses = view.nimbuses.values().enumerate().map(|(rank, nimbus)| NimbusSummary {
        host: nimbus.address.host.clone(),
        port: nimbus.address.port,
        status: if rank == 0 { "Leader" } else { "Not a Leader" }.into(),
        version: nimbus.release.clone(),
        nimbus_up_time: storm_duration(uptime(nimbus.started_at)),
        nimbus_up_time_seconds: uptime(nimbus.started_at),
    });
    Nimbuses { nimbuses: nimbuses.collect(), upload_limit }
}

pub fn supervisors(view: &View) -> Vec<SupervisorSummary> {
    let supervisors = view.supervisors.iter().map(|(id, supervisor)| {
        let cores_used = supervisor.workers.iter().map(|worker| worker.cores.len()).sum();
        SupervisorSummary {
            id: id.clone(),
            host: supervisor.address.host.clone(),
            uptime: storm_duration(uptime(supervisor.started_at)),
            uptime_seconds: uptime(supervisor.started_at),
            slots_total: supervisor.ports.len(),
            slots_used: supervisor.used_ports.len(),
            slots_free: supervisor.ports.len().saturating_sub(supervisor.used_ports.len()),
            total_cpu: cpu_points(supervisor.cores),
            used_cpu: cpu_points(cores_used),
            total_mem: 0.0,
            used_mem: 0.0,
            blacklisted: false,
            cores_total: supervisor.cores,
            cores_used,
            version: supervisor.release.clone(),
        }
    });
    supervisors.collect()
}

pub fn standing(session: &Session, id: &str, topology: &Topology) -> Standing {
    let (view, assignment) = (&session.view, session.view.assignments.get(id));
    let workers = assignment.map_or(&[][..], |assignment| &assignment.workers);
    let component = |Component { name, spout, tasks, .. }: &Component| {
        let mut summary = ComponentSummary::new(name, *spout, *tasks);
        let tasks = workers.iter().filter_map(|worker| view.beat(id, worker)?.stats.get(name));
        tasks.flatten().for_each(|task| summary.add(task));
        summary
    };
    let components = assignment.iter().flat_map(|assignment| &assignment.parallelism);
    let owners: Vec<_> = components.flat_map(|it| vec![&it.name; it.tasks]).collect();
    let worker = |(index, placement): (usize, &Placement)| {
        let (beat, supervised) = (view.beat(id, placement), view.supervised(id, placement));
        let uptime_seconds = beat.map(|beat| beat.beat_at.saturating_sub(beat.started_at));
        let mut component_num_tasks = BTreeMap::new();
        for &name in placement.tasks.iter().filter_map(|&task| owners.get(task as usize - 1)) {
            *component_num_tasks.entry(name.clone()).or_default() += 1;
        }
        WorkerSummary {
            index,
            topology_id: id.into(),
            topology_name: topology.name.clone(),
            supervisor_id: placement.node.clone(),
            host: placement.address.host.clone(),
            port: placement.address.port,
            tasks_total: placement.tasks.len(),
            executors_total: placement.tasks.len(),
            component_num_tasks,
            incarnation: placement.incarnation,
            pid: beat.map(|beat| beat.pid),
            ready: beat.is_some_and(|beat| beat.ready),
            uptime: storm_duration(uptime_seconds.unwrap_or(0)),
            uptime_seconds,
            cores: supervised.map(|supervised| supervised.cores.clone()),
            deaths: supervised.map_or(0, |supervised| supervised.deaths),
            trouble: None,
        }
    };
    let trouble = |(index, placement)| {
        let trouble = view.supervised(id, placement)?.trouble.clone()?;
        Some((index, Confidential::with_last_words(trouble)))
    };
    let scheduler_info = match &topology.status {
        Status::Failed { reason } => Some(reason.clone()),
        _ => session.reconciler.waiting_for(id).map(|shortage| format!("waiting for {shortage}")),
    };
    Standing {
        id: id.into(),
        name: topology.name.clone(),
        status: topology.status.name(),
        launched_at: topology.launched_at,
        workers_wanted: topology.shape.workers,
        copies: view.nimbuses.len(),
        scheduler_info: scheduler_info.map(Confidential::with_last_words),
        state_location: topology.checkpoints.clone(),
        rebalance_shortage: topology.rebalance_shortage.clone(),
        message_timeout_secs: topology.job.message_timeout_secs,
        settings: topology.job.settings.clone(),
        components: topology.shape.parallelism.iter().map(component).collect(),
        workers: workers.iter().enumerate().map(worker).collect(),
        troubles: workers.iter().enumerate().filter_map(trouble).collect(),
    }
}
