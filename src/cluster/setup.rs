//! Turns what a supervisor tells a worker into the engine's terms.

use std::fs::File;
use std::sync::Arc;

use squall_control::agent::Agent;
use squall_control::launch::Launch;
use squall_control::nodes::{self, Status};
use squall_control::os::short_path;
use squall_control::tls::MutualTls;

use crate::{
    Assignment, Context, Cores, Gate, Network, Peer, Plan, Result, Topology, ensure, keys,
};

/// The submitted topology, with the task counts of the assignment.
pub fn plan(launch: &Launch, mut topology: Topology) -> Result<Arc<Plan>> {
    const DIFFERENT: &str = "this worker built a different graph from the one that was submitted; \
        a job must build the same one from the same arguments, on every host";
    let (job, assignment) = (&launch.duty.topology.job, &launch.duty.assignment);
    for (key, value) in &job.settings {
        topology.set(key, value.clone());
    }
    topology.rename(&launch.duty.topology.name).set(keys::WORKERS, assignment.workers.len());
    for component in &assignment.parallelism {
        topology.set_tasks(&component.name, component.tasks);
    }
    let plan = topology.plan().context(DIFFERENT)?;
    ensure!(plan.description().fingerprint == job.fingerprint, DIFFERENT);
    Ok(plan)
}

pub fn assignment(
    launch: &Launch,
    plan: &Plan,
    sockets: &File,
    agent: &Agent,
) -> Result<Assignment> {
    let workers = &launch.duty.assignment.workers;
    let mut placement = vec![0; plan.tasks().len()];
    for (index, worker) in workers.iter().enumerate() {
        worker.tasks.iter().for_each(|&task| placement[task as usize - 1] = index);
    }
    let executors =
        plan.description().settings.get(keys::EXECUTORS)?.unwrap_or(launch.placement().cores);
    let tls = launch.duty.credentials.tunnel.as_ref().map(MutualTls::new).transpose()?;
    let gate = Gate {
        listen: launch.placement().address.to_bind().to_string(),
        realm: launch.id.clone(),
        guard: tls.map(|tls| Arc::new(tls) as _),
    };
    let network = || Network {
        directory: short_path(sockets),
        peers: peers(launch, &launch.duty.assignment),
        gate: Some(gate),
    };
    Ok(Assignment {
        worker: launch.index,
        placement,
        cores: launch
            .cores
            .get(..executors)
            .map_or(Cores::Shared(executors), |cores| Cores::Pinned(cores.into())),
        active: launch.duty.topology.status == Status::Active,
        network: (workers.len() > 1).then(network),
        positions: Some(agent.positions()),
        checkpoints: agent.checkpoints()?,
    })
}

pub fn peers(launch: &Launch, assignment: &nodes::Assignment) -> Vec<Peer> {
    let peer = |worker: &nodes::Placement| Peer {
        incarnation: worker.incarnation,
        address: (worker.node != launch.placement().node).then(|| worker.address.to_string()),
    };
    assignment.workers.iter().map(peer).collect()
}
