//! Components that stay on their hosts, and the workers that are tied down with them.

use crate::nodes::{Assignment, Component, Shape};

use super::scheduler::Shortage;

/// The first workers of a topology, one for each host that some component stays on.
pub struct Homes {
    /// Each such worker's supervisor. `None` if any will do, because none has run it yet.
    nodes: Vec<Option<String>>,
    /// The worker of each task, in the order of their ids.
    worker_of_task: Vec<usize>,
}

impl Homes {
    /// A component's home is the host that it names, or else where it was in the `earlier`
    /// assignment. Those that have neither share the first worker's.
    pub fn new(
        shape: &Shape,
        earlier: Option<&Assignment>,
        node_called: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, Shortage> {
        let (mut nodes, mut homes) = (Vec::new(), Vec::new());
        for Component { name, stays_on_host, host, .. } in &shape.parallelism {
            let absent = |host| format!("a supervisor on {host}, where `{name}` is to run");
            let node = match host {
                Some(host) => Some(node_called(host).ok_or_else(|| absent(host))?),
                None => earlier.and_then(|it| node_of(it, name)).filter(|_| *stays_on_host),
            };
            if node.is_some() && !nodes.contains(&node) {
                nodes.push(node.clone());
            }
            homes.push(stays_on_host.then(|| nodes.iter().position(|it| *it == node).unwrap_or(0)));
        }
        if nodes.is_empty() && homes.iter().any(Option::is_some) {
            nodes.push(None);
        }
        if nodes.len() > shape.workers {
            return Err(format!(
                "{0} workers, since its components stay on {0} hosts",
                nodes.len()
            ));
        }

        // Dealing the other tasks in turn gives every worker its share of every component.
        let mut in_turn = (0..shape.workers).cycle().skip(nodes.len());
        let tasks = shape.parallelism.iter().zip(homes);
        let tasks = tasks.flat_map(|(component, home)| std::iter::repeat_n(home, component.tasks));
        let worker_of_task = tasks.filter_map(|home| home.or_else(|| in_turn.next())).collect();
        Ok(Self { nodes, worker_of_task })
    }

    pub fn node_of(&self, worker: usize) -> Option<&str> {
        self.nodes.get(worker)?.as_deref()
    }

    pub fn tasks_of(&self, worker: usize) -> Vec<u32> {
        (1..).zip(&self.worker_of_task).filter(|(_, it)| **it == worker).map(|it| it.0).collect()
    }
}

/// Each component that stays on its host, with the index of its worker.
pub fn settled(assignment: &Assignment) -> impl Iterator<Item = (&str, usize)> {
    let mut next_task = 1;
    assignment.parallelism.iter().filter_map(move |component| {
        let first = next_task;
        next_task += component.tasks as u32;
        let mut workers = assignment.workers.iter().filter(|_| component.stays_on_host);
        Some((&*component.name, workers.position(|worker| worker.tasks.contains(&first))?))
    })
}

fn node_of(assignment: &Assignment, component: &str) -> Option<String> {
    let (_, worker) = settled(assignment).find(|(name, _)| *name == component)?;
    Some(assignment.workers[worker].node.clone())
}
