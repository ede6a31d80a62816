//! What a supervisor decides: a pure function from the workers that are wanted, those that are seen
//! and the time, to actions.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use squall_dataplane::Backoff;

use crate::nodes::WorkerId;
use crate::settings::Patience;

const RESTARTS: Backoff =
    Backoff { first: Duration::from_millis(100), most: Duration::from_secs(10) };

/// A worker that should run here.
#[derive(Clone)]
pub struct Wanted {
    pub cores: usize,
    /// Whether all is in place for it to start.
    pub prepared: bool,
    /// A topology whose cores it may take, because it is about to replace it.
    pub replaces: Option<String>,
}

/// A worker that has been started and not yet buried.
#[derive(Clone)]
pub struct Seen {
    pub alive: bool,
    /// The last touch of its heartbeat file. Only a change means anything.
    pub pulse: Option<SystemTime>,
    pub cores: Vec<usize>,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    /// Without cores it has to share.
    Start { cores: Vec<usize> },
    /// Ask it to stop.
    Terminate,
    /// Make it stop, for this reason.
    Kill(String),
    /// Clear away what a dead worker left. It `died` if it was still wanted.
    Bury { died: bool },
}

#[derive(Default)]
struct Memory {
    /// Its last pulse, and when that was first seen.
    pulse: Option<(Option<SystemTime>, Duration)>,
    terminated_at: Option<Duration>,
    deaths: Vec<Duration>,
}

pub struct Reconciler {
    patience: Patience,
    cores: Vec<usize>,
    memory: BTreeMap<WorkerId, Memory>,
}

impl Reconciler {
    pub fn new(patience: Patience, cores: Vec<usize>) -> Self {
        Self { patience, cores, memory: BTreeMap::new() }
    }

    /// How often a worker has died lately.
    pub fn deaths(&self, id: &WorkerId) -> usize {
        self.memory.get(id).map_or(0, |memory| memory.deaths.len())
    }

    /// Whether a worker has yet to give its first sign of life, since it was last started.
    pub fn is_starting(&self, id: &WorkerId) -> bool {
        self.memory.get(id).and_then(|memory| memory.pulse?.0).is_none()
    }

    /// A worker of a topology that is `unknown` is not wanted, but not known to be unwanted either.
    pub fn step(
        &mut self,
        wanted: &BTreeMap<WorkerId, Wanted>,
        unknown: impl Fn(&str) -> bool,
        seen: &BTreeMap<WorkerId, Seen>,
        now: Duration,
    ) -> Vec<(WorkerId, Action)> {
        self.memory.retain(|id, memory| {
            memory.deaths.retain(|&death| now - death < self.patience.death_window);
            wanted.contains_key(id) || seen.contains_key(id)
        });
        let mut actions = Vec::new();
        for (id, worker) in seen {
            let is_wanted = wanted.contains_key(id);
            if is_wanted || !worker.alive || !unknown(&id.topology) {
                actions.extend(
                    self.judge(id, worker, is_wanted, now).map(|action| (id.clone(), action)),
                );
            }
        }

        let staying =
            seen.iter().filter(|(id, _)| wanted.contains_key(id) || unknown(&id.topology));
        let mut owned: Vec<_> = staying.map(|(id, worker)| (id, worker.cores.clone())).collect();
        for (id, want) in wanted {
            // This also waits for an earlier worker to leave the slot.
            let occupied = seen.keys().any(|other| other.port == id.port);
            if want.prepared && !occupied && self.has_backed_off(id, now) {
                let others = owned
                    .iter()
                    .filter(|(other, _)| Some(&other.topology) != want.replaces.as_ref());
                let taken: BTreeSet<_> = others.flat_map(|(_, cores)| cores).collect();
                let mut cores: Vec<_> = self
                    .cores
                    .iter()
                    .filter(|core| !taken.contains(core))
                    .take(want.cores)
                    .copied()
                    .collect();
                if cores.len() < want.cores {
                    cores.clear();
                }
                owned.push((id, cores.clone()));
                actions.push((id.clone(), Action::Start { cores }));
            }
        }
        actions
    }

    fn judge(
        &mut self,
        id: &WorkerId,
        worker: &Seen,
        is_wanted: bool,
        now: Duration,
    ) -> Option<Action> {
        let Patience { supervisor_timeout, launch_timeout, stop_grace, .. } = self.patience;
        let memory = self.memory.entry(id.clone()).or_default();
        if !worker.alive {
            (memory.pulse, memory.terminated_at) = (None, None);
            memory.deaths.extend(is_wanted.then_some(now));
            return Some(Action::Bury { died: is_wanted });
        }
        if !is_wanted {
            let Some(terminated_at) = memory.terminated_at else {
                memory.terminated_at = Some(now);
                return Some(Action::Terminate);
            };
            return (now - terminated_at >= stop_grace)
                .then(|| Action::Kill(format!("it did not stop within {stop_grace:?}")));
        }
        memory.pulse.take_if(|(pulse, _)| *pulse != worker.pulse);
        let (_, since) = *memory.pulse.get_or_insert((worker.pulse, now));
        let limit = if worker.pulse.is_some() { supervisor_timeout } else { launch_timeout };
        (now - since >= limit)
            .then(|| Action::Kill(format!("its heartbeat stood still for {limit:?}")))
    }

    /// One death is followed by a restart at once, and further ones by a pause that doubles.
    fn has_backed_off(&self, id: &WorkerId, now: Duration) -> bool {
        let deaths = self.memory.get(id).and_then(|memory| memory.deaths.split_last());
        deaths.is_none_or(|(&last, earlier)| now - last >= RESTARTS.after(earlier.len() as u32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simulation::patience;

    fn id(port: u16) -> WorkerId {
        WorkerId { topology: "t".into(), port, incarnation: 1 }
    }

    fn wanted(ports: &[u16], cores: usize) -> BTreeMap<WorkerId, Wanted> {
        ports
            .iter()
            .map(|&port| (id(port), Wanted { cores, prepared: true, replaces: None }))
            .collect()
    }

    #[test]
    fn cores_are_exclusive_until_they_run_out() {
        let mut reconciler = Reconciler::new(patience(), vec![0, 1, 2, 3, 4]);
        let actions =
            reconciler.step(&wanted(&[1, 2, 3], 2), |_| false, &BTreeMap::new(), Duration::ZERO);
        let start = |port, cores: &[usize]| (id(port), Action::Start { cores: cores.into() });
        assert_eq!(actions, [start(1, &[0, 1]), start(2, &[2, 3]), start(3, &[])]);
    }

    #[test]
    fn restarts_back_off() {
        let mut reconciler = Reconciler::new(patience(), Vec::new());
        let dead = BTreeMap::from([(id(1), Seen { alive: false, pulse: None, cores: Vec::new() })]);
        let (mut now_ms, mut pauses_ms) = (0, Vec::new());
        for _ in 0..10 {
            let mut step = |seen, ms| {
                reconciler.step(&wanted(&[1], 1), |_| false, seen, Duration::from_millis(ms))
            };
            let nobody = BTreeMap::new();
            assert_eq!(step(&dead, now_ms), [(id(1), Action::Bury { died: true })]);
            let pause =
                (0..).step_by(100).find(|pause| !step(&nobody, now_ms + pause).is_empty()).unwrap();
            pauses_ms.push(pause);
            now_ms += pause;
        }
        assert_eq!(pauses_ms, [0, 100, 200, 400, 800, 1600, 3200, 6400, 10_000, 10_000]);
    }
}
