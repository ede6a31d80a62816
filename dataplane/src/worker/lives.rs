//! Gives a worker one life after another, each from the last checkpoint.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use anyhow::{Context, ensure};

use super::assembly::Beginning;
use super::life::Life;
use super::{Fate, Phase};
use crate::checkpoint::{Cause, Checkpoints, Mail, Scribe};
use crate::{Assignment, Peer, Plan, Result, counted, lock, os};

/// Lets a failure reach its spout, which has to know the record again, before the links close.
const LAST_WORDS: Duration = Duration::from_millis(20);

pub(super) struct Lives {
    pub plan: Arc<Plan>,
    pub fate: Arc<Fate>,
    now: Mutex<Now>,
}

struct Now {
    life: Arc<Life>,
    /// With the peers as they are now.
    assignment: Assignment,
    /// What the owner wants, which the next life starts with.
    phase: Phase,
}

impl Lives {
    pub fn start(plan: Arc<Plan>, assignment: Assignment, fate: Fate) -> Result<Arc<Self>> {
        let (store, fate) = (assignment.checkpoints.clone(), Arc::new(fate));
        ensure!(
            !plan.is_checkpointed() || store.is_some() || assignment.network.is_none(),
            "its workers have no store for checkpoints"
        );
        let first = plan.is_checkpointed().then(|| Checkpoints::first(&plan, store));
        let (checkpoints, mail) = first.transpose()?.unzip();
        if let Some(id @ 1..) = checkpoints.as_ref().map(Checkpoints::restored_id) {
            tracing::info!("resuming from checkpoint {id}");
        }
        let phase = if assignment.active { Phase::Active } else { Phase::Inactive };
        let beginning =
            Beginning { checkpoints, ..Beginning::first(plan.clone(), fate.clone(), phase) };
        let life = Arc::new(Life::start(&assignment, beginning)?);

        let this = Arc::new(Self { plan, fate, now: Mutex::new(Now { life, assignment, phase }) });
        if let Some(mail) = mail {
            let lives = this.clone();
            let keep = move || lives.keep(mail).unwrap_or_else(|error| lives.fate.fail(error));
            thread::Builder::new().name("checkpoints".into()).spawn(keep)?;
        }
        Ok(this)
    }

    pub fn current(&self) -> Arc<Life> {
        self.lock().life.clone()
    }

    pub fn set_phase(&self, phase: Phase) {
        let mut now = self.lock();
        now.phase = now.phase.then(phase);
        now.life.shared.set_phase(phase);
    }

    pub fn set_peers(&self, peers: Vec<Peer>) {
        let mut now = self.lock();
        now.assignment.network.iter_mut().for_each(|network| network.peers.clone_from(&peers));
        now.life.set_peers(peers);
    }

    pub fn end(&self) {
        self.set_phase(Phase::Closing);
        let life = self.current();
        life.shared.checkpoints.iter().for_each(|checkpoints| checkpoints.tell(Mail::Close));
        life.end();
        life.close_survivors();
    }

    /// Writes checkpoints and rolls back, until the worker is closed.
    fn keep(&self, mut mail: Receiver<Mail>) -> Result {
        let (mut setbacks, mut errors) = (0, 0);
        loop {
            let life = self.current();
            let checkpoints = life.shared.checkpoints.as_ref().context("no checkpoints")?;
            let Some(cause) = Scribe::new(&life.shared, checkpoints).run(&mail) else {
                return Ok(());
            };
            self.fate.roll_back();
            thread::sleep(LAST_WORDS);
            life.end();
            let agendas = life.vacate()?;
            os::release_free_memory();

            if !matches!(cause, Cause::Peer) {
                setbacks += 1;
                thread::sleep(self.plan.tuning.backoff.after(setbacks));
            }
            let (next, next_mail) = checkpoints.next(&self.plan)?;
            let id = next.restored_id();
            if id > checkpoints.restored_id() {
                (setbacks, errors) = (0, 0);
            }
            if let (Cause::Error(error), true) = (cause, checkpoints.will_end.load(SeqCst)) {
                errors += 1;
                let tries = counted(errors.into(), "time");
                ensure!(errors < self.plan.tuning.max_tries, "{error} (tried {tries})");
            }

            let mut now = self.lock();
            if now.phase >= Phase::Closing || self.fate.outcome().is_err() {
                return Ok(());
            }
            match id {
                0 => tracing::warn!("rolling back to the start"),
                _ => tracing::warn!("rolling back to checkpoint {id}"),
            }
            let next = Beginning {
                checkpoints: Some(next),
                past: Some(life.shared.clone()),
                agendas,
                ..Beginning::first(self.plan.clone(), self.fate.clone(), now.phase)
            };
            (now.life, mail) = (Arc::new(Life::start(&now.assignment, next)?), next_mail);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Now> {
        lock(&self.now)
    }
}
