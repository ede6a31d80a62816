//! The API's reports, drawn from the tree. A job's arguments and settings stay out: they may be
//! secret.

use std::collections::BTreeMap;

use super::leader::Session;
use crate::api::{
    ComponentError, ComponentSummary, Errors, NimbusSummary, Nimbuses, SupervisorSummary,
    Supervisors, TopologyPage, TopologySummary, WorkerSummary,
};
use crate::nodes::{Component, ErrorReport, Placement, Status, Topology, unix_now};
use crate::store::View;

fn uptime(started_at: u64) -> u64 {
    unix_now().saturating_sub(started_at)
}

pub fn nimbuses(view: &View, upload_limit: u64) -> Nimbuses {
    let nimbuses = view.nimbuses.values().enumerate().map(|(rank, nimbus)| NimbusSummary {
        host: nimbus.address.host.clone(),
        port: nimbus.address.port,
        status: if rank == 0 { "Leader" } else { "Not a Leader" }.into(),
        version: nimbus.release.clone(),
        nimbus_up_time_seconds: uptime(nimbus.started_at),
    });
    Nimbuses { nimbuses: nimbuses.collect(), upload_limit }
}

pub fn supervisors(view: &View) -> Supervisors {
    let supervisors = view.supervisors.iter().map(|(id, supervisor)| SupervisorSummary {
        id: id.clone(),
        host: supervisor.address.host.clone(),
        uptime_seconds: uptime(supervisor.started_at),
        slots_total: supervisor.ports.len(),
        slots_used: supervisor.used_ports.len(),
        cores_total: supervisor.cores,
        cores_used: supervisor.workers.iter().map(|worker| worker.cores.len()).sum(),
        version: supervisor.release.clone(),
    });
    Supervisors { supervisors: supervisors.collect() }
}

pub fn summary(session: &Session, id: &str, topology: &Topology) -> TopologySummary {
    let waiting_for = session.reconciler.waiting_for(id);
    TopologySummary {
        id: id.into(),
        name: topology.name.clone(),
        status: topology.status.name().into(),
        uptime_seconds: uptime(topology.launched_at),
        tasks_total: topology.shape.tasks(),
        workers_total: topology.shape.workers,
        scheduler_info: match &topology.status {
            Status::Failed { reason } => Some(reason.clone()),
            _ => waiting_for.map(|shortage| format!("waiting for {shortage}")),
        },
    }
}

pub fn topology(session: &Session, id: &str, topology: &Topology) -> TopologyPage {
    let view = &session.view;
    let workers = view.assignments.get(id).map_or(&[][..], |assignment| &assignment.workers);
    let component = |component: &Component| {
        let mut summary = ComponentSummary {
            id: component.name.clone(),
            component_type: if component.spout { "spout" } else { "bolt" }.into(),
            tasks: component.tasks,
            ..ComponentSummary::default()
        };
        for task in workers
            .iter()
            .filter_map(|worker| view.beat(id, worker)?.stats.get(&component.name))
            .flatten()
        {
            summary.emitted += task.emitted;
            summary.executed += task.executed;
            summary.acked += task.acked;
            summary.failed += task.failed;
            summary.pending += task.pending;
            summary.lag += task.lag;
            summary.p99_us = summary.p99_us.max(task.p99_us);
        }
        summary
    };
    let worker = |placement: &Placement| {
        let (beat, supervised) = (view.beat(id, placement), view.supervised(id, placement));
        WorkerSummary {
            supervisor_id: placement.node.clone(),
            host: placement.address.host.clone(),
            port: placement.address.port,
            tasks_total: placement.tasks.len(),
            incarnation: placement.incarnation,
            pid: beat.map(|beat| beat.pid),
            ready: beat.is_some_and(|beat| beat.ready),
            uptime_seconds: beat.map(|beat| beat.beat_at.saturating_sub(beat.started_at)),
            cores: supervised.map(|supervised| supervised.cores.clone()),
            deaths: supervised.map_or(0, |supervised| supervised.deaths),
            trouble: supervised.and_then(|supervised| supervised.trouble.clone()),
        }
    };
    TopologyPage {
        rebalance_shortage: topology.rebalance_shortage.clone(),
        summary: summary(session, id, topology),
        components: topology.shape.parallelism.iter().map(component).collect(),
        workers: workers.iter().map(worker).collect(),
    }
}

pub fn errors(name: String, reports: BTreeMap<String, Vec<ErrorReport>>) -> Errors {
    let error = |ErrorReport { error, at, worker }| ComponentError {
        error,
        error_time: at,
        error_host: worker.host,
        error_port: worker.port,
    };
    let components = reports
        .into_iter()
        .map(|(component, reports)| (component, reports.into_iter().map(error).collect()));
    Errors { name, component_errors: components.collect() }
}
