//! Makes a worker's parts from its assignment. Nothing runs yet.

use std::mem;
use std::sync::{Arc, Mutex};

use anyhow::ensure;
use crossbeam_utils::sync::{Parker, Unparker};

use super::shared::Home;
use super::{Clock, Desk, Fate, Phase, Shared};
use crate::checkpoint::Checkpoints;
use crate::executor::{Agenda, Executor, Seat};
use crate::post::{Bell, Mailbox, PostOffice};
use crate::task::Runner;
use crate::{Assignment, Cores, Plan, Result, Task, counted};

/// What a life of a worker starts from.
pub(crate) struct Beginning {
    pub plan: Arc<Plan>,
    pub fate: Arc<Fate>,
    pub phase: Phase,
    pub checkpoints: Option<Checkpoints>,
    /// The life before, whose desks this one goes on from.
    pub past: Option<Arc<Shared>>,
    /// Its executors' too, since they have the descriptors that surviving spouts watch.
    pub agendas: Vec<Agenda>,
}

impl Beginning {
    pub fn first(plan: Arc<Plan>, fate: Arc<Fate>, phase: Phase) -> Self {
        Self { plan, fate, phase, checkpoints: None, past: None, agendas: Vec::new() }
    }
}

pub(crate) fn assemble(
    assignment: &Assignment,
    mut beginning: Beginning,
    clock: Clock,
    watchdog: Unparker,
) -> Result<(Arc<Shared>, Vec<Arc<Executor>>)> {
    let Assignment { worker, placement, cores, .. } = assignment;
    let (plan, past) = (beginning.plan.clone(), beginning.past.take());
    let workers = assignment.network.as_ref().map_or(1, |network| network.peers.len());
    ensure!(
        placement.len() == plan.tasks().len()
            && placement.iter().chain([worker]).all(|&it| it < workers),
        "the assignment is not one of {} on {}",
        counted(plan.tasks().len() as u64, "task"),
        counted(workers as u64, "worker")
    );

    let local_tasks = placement.iter().filter(|it| *it == worker).count();
    let count = cores.count().min(local_tasks).max(1);
    let core = |executor: usize| match cores {
        Cores::Pinned(cores) => cores.get(executor).copied(),
        Cores::Shared(_) => None,
    };
    let mut agendas = mem::take(&mut beginning.agendas);
    for index in agendas.len()..count {
        agendas
            .push(Agenda::new((index..local_tasks).step_by(count).len(), core(index).is_some())?);
    }

    let link_bell = || {
        Bell::new(&agendas[0].doorbell, agendas[0].link_slot(), Parker::new().unparker().clone())
    };
    let peers: Vec<_> = (0..workers).map(|_| Mailbox::new(link_bell())).collect();

    // Local tasks are dealt to the executors in turn.
    let (mut mailboxes, mut homes, mut parkers) = (Vec::new(), Vec::new(), Vec::new());
    for (task, &owner) in plan.tasks().zip(placement) {
        if owner == *worker {
            let (executor, parker) = (parkers.len() % count, Parker::new());
            let agenda = &mut agendas[executor];
            let bell =
                Bell::new(&agenda.doorbell, agenda.mailboxes.len(), parker.unparker().clone());
            bell.ring();
            let mailbox = Mailbox::new(bell);
            agenda.mailboxes.push(mailbox.clone());
            mailboxes.push(mailbox);
            let desk =
                Desk::new(&plan, task, core(executor), past.as_ref().map(|it| &**it.desk(task)));
            homes.push(Home::Here { executor, desk });
            parkers.push((task, parker));
        } else {
            mailboxes.push(peers[owner].clone());
            homes.push(Home::Worker(owner));
        }
    }

    let post = PostOffice::new(mailboxes, peers);
    let shared = Arc::new(Shared::new(beginning, assignment, homes, post, clock, watchdog));

    let mut seats: Vec<Vec<_>> = (0..count).map(|_| Vec::new()).collect();
    for (executor, (task, parker)) in (0..count).cycle().zip(parkers) {
        shared.desk(task).lasting.follow(&shared);
        let runner = Runner::new(Task::new(task, &shared), local_tasks.div_ceil(count));
        seats[executor].push((task, Mutex::new(Seat { runner, parker })));
    }
    let executors = agendas.into_iter().zip(seats).enumerate().map(|(index, (agenda, seats))| {
        let (shared, agenda) = (shared.clone(), Mutex::new(agenda));
        Arc::new(Executor { shared, index, core: core(index), agenda, seats })
    });
    let executors = executors.collect();
    Ok((shared, executors))
}
