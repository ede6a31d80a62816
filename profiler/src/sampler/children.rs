//! Accounts for the time inside child processes, as far as that can be seen from outside.

use std::collections::HashMap;
use std::time::Duration;

use nix::libc::{SYS_epoll_pwait, SYS_epoll_wait, SYS_read, SYS_readv};
use squall_dataplane::TaskId;
use squall_dataplane::activity::Badge;

use super::ledger::{Ledger, Owner, WAITING};
use super::procfs::{self, Id, Sleep};

/// All descendants of this process.
pub struct Children(HashMap<Id, Child>);

struct Child {
    frame: String,
    task: Option<TaskId>,
    /// A wrapper's wait is only its child's time over again.
    has_children: bool,
    /// The CPU clock at the last look.
    cpu: Duration,
}

impl Children {
    pub fn present() -> Self {
        let mut children = Self(HashMap::new());
        children.search(&Badge::all());
        for (id, child) in &mut children.0 {
            child.cpu = procfs::process_cpu(*id).unwrap_or_default();
        }
        children
    }

    pub fn search(&mut self, badges: &HashMap<Id, Badge>) {
        let own = procfs::children(std::process::id());
        let mut unvisited: Vec<_> = own.into_iter().map(|id| (id, None)).collect();
        while let Some((id, inherited)) = unvisited.pop() {
            let Some(name) = procfs::name(id) else { continue };
            let task = badges.get(&id).and_then(Badge::task).or(inherited);
            let (frame, children) = (format!("[child process] {name}"), procfs::children(id));
            let cpu = self.0.get(&id).map_or(Duration::ZERO, |known| known.cpu);
            self.0.insert(id, Child { frame, task, has_children: !children.is_empty(), cpu });
            unvisited.extend(children.into_iter().map(|id| (id, task)));
        }
    }

    pub fn look(&mut self, elapsed: Duration, ledger: &mut Ledger) {
        self.0.retain(|&id, child| {
            let Some(cpu) = procfs::process_cpu(id) else { return false };
            let owner = child.task.map_or(Owner::Other("[other processes]"), Owner::Task);
            let used = cpu.saturating_sub(std::mem::replace(&mut child.cpu, cpu));
            ledger.credit(owner.clone().with(&[&child.frame]), used);
            if child.task.is_some() && !child.has_children && is_held_up(id) {
                ledger.credit(owner.with(&[&child.frame, WAITING]), elapsed);
            }
            true
        });
    }
}

/// Whether it sleeps for another reason than a lack of input.
fn is_held_up(process: Id) -> bool {
    procfs::sleep(process).is_some_and(|Sleep { call, first_argument, pc, .. }| {
        let reads =
            [SYS_read, SYS_readv].contains(&call) && procfs::is_pipe(process, first_argument);
        let has_exited = pc == 0;
        !(reads || has_exited || [SYS_epoll_wait, SYS_epoll_pwait].contains(&call))
    })
}
