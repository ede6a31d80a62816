//! Gives a worker one life after another, each from the last checkpoint.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use anyhow::{Context, ensure};

use super::assembly::Beginning;
use super::life::Life;
use super::{Fate, Phase};
use crate::checkpoint::{Cause, Checkpoints, Mail, Manifest, Scribe, Suspects};
use crate::{Assignment, MemoryStore, Metrics, Peer, Plan, Result, Start, counted, lock};

/// Lets a failure reach its spout, which has to know the record again, before the links close.
const LAST_WORDS: Duration = Duration::from_millis(20);

pub(super) struct Lives {
    pub plan: Arc<Plan>,
    pub fate: Arc<Fate>,
    suspects: Arc<Suspects>,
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
    pub fn start(plan: Arc<Plan>, mut assignment: Assignment, fate: Fate) -> Result<Arc<Self>> {
        let are_temporary = assignment.checkpoints.is_none() || plan.tuning.start == Start::Scratch;
        if !plan.is_checkpointed() {
            assignment.checkpoints = None;
        } else if assignment.checkpoints.is_none() {
            ensure!(assignment.network.is_none(), "its workers have no store for checkpoints");
            assignment.checkpoints = Some(Arc::new(MemoryStore::default()));
        }
        let (fate, suspects) = (Arc::new(fate), Arc::default());
        let (mut beginning, mail) = prepare(&plan, &assignment, &fate, &suspects)?;
        let phase = if assignment.active { Phase::Active } else { Phase::Inactive };
        beginning.phase = phase;
        beginning.checkpoints.iter_mut().for_each(|it| it.are_temporary = are_temporary);
        if let Some(id @ 1..) = beginning.checkpoints.as_ref().map(Checkpoints::restored_id) {
            tracing::info!("resuming from checkpoint {id}");
        }
        let life = Arc::new(Life::start(&assignment, beginning)?);

        let now = Mutex::new(Now { life, assignment, phase });
        let this = Arc::new(Self { plan, fate, suspects, now });
        if this.plan.is_checkpointed() {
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
            life.close_links();

            if !matches!(cause, Cause::Peer) {
                setbacks += 1;
                thread::sleep(self.plan.tuning.backoff.after(setbacks));
            }
            let assignment = self.lock().assignment.clone();
            let (mut next, next_mail) =
                prepare(&self.plan, &assignment, &self.fate, &self.suspects)?;
            let id = next.checkpoints.as_ref().map_or(0, Checkpoints::restored_id);
            if id > checkpoints.restored_id() {
                (setbacks, errors) = (0, 0);
            }
            if let (Cause::Error(error), true) = (cause, checkpoints.is_finite.load(SeqCst)) {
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
            next.checkpoints.iter_mut().for_each(|it| it.are_temporary = checkpoints.are_temporary);
            (next.phase, next.past) = (now.phase, life.shared.metrics());
            (now.life, mail) = (Arc::new(Life::start(&now.assignment, next)?), next_mail);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Now> {
        lock(&self.now)
    }
}

/// Reads the last checkpoint's manifest. Each task reads its own state, when it starts.
fn prepare(
    plan: &Arc<Plan>,
    assignment: &Assignment,
    fate: &Arc<Fate>,
    suspects: &Arc<Suspects>,
) -> Result<(Beginning, Receiver<Mail>)> {
    let (scribe, mail) = channel();
    let checkpoints = assignment.checkpoints.as_ref().map(|store| {
        let restored = store.latest()?.as_deref().map(Manifest::parse).transpose()?;
        restored.iter().try_for_each(|manifest| manifest.check_against(plan))?;
        Result::<_>::Ok(Checkpoints::new(store.clone(), restored, suspects.clone(), scribe))
    });
    let checkpoints = checkpoints.transpose().context("cannot restore the last checkpoint")?;
    let (plan, fate, past) = (plan.clone(), fate.clone(), Metrics::default());
    Ok((Beginning { plan, fate, phase: Phase::Inactive, checkpoints, past }, mail))
}
