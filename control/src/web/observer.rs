//! Asks every worker for its report each second, so that pages have a past and cost workers nothing.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::{Outcome, Site, Standing};
use crate::inquiry::Inquiry;
use crate::nodes::unix_now;
use crate::report::Report;
use crate::watch::Watch;

pub const ROUND: Duration = Duration::from_secs(1);
/// One worker that has frozen must not hold up the figures of the others.
pub const REPORT_PATIENCE: Duration = Duration::from_secs(2);

/// One for each topology, by id.
#[derive(Default)]
pub(crate) struct Watches(Mutex<BTreeMap<String, Watch>>);

impl Watches {
    fn all(&self) -> std::sync::MutexGuard<'_, BTreeMap<String, Watch>> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub(super) fn with<T>(&self, id: &str, look: impl FnOnce(&mut Watch) -> T) -> T {
        look(self.all().entry(id.into()).or_default())
    }
}

pub(crate) async fn observe(site: &impl Site) -> Infallible {
    let (began, mut rounds) = (Instant::now(), interval(ROUND));
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        rounds.tick().await;
        if let Ok(topologies) = site.topologies().await {
            site.watches().all().retain(|id, _| topologies.iter().any(|it| it.id == *id));
            join_all(topologies.iter().map(|topology| poll(site, topology, began))).await;
        }
    }
}

async fn poll(site: &impl Site, Standing { id, workers, .. }: &Standing, began: Instant) {
    let (levels, time) = (site.watches().with(id, |watch| watch.levels.clone()), unix_now());
    let ask = async |worker| {
        let report: Report = site.ask(id, worker, &Inquiry::Report).await?;
        if report.levels.revision < levels.revision {
            // Whoever set them has heard of a refusal already.
            let _: Outcome = site.ask(id, worker, &Inquiry::SetLevels(levels.clone())).await;
        }
        Outcome::Ok(report)
    };
    let answers = join_all((0..workers.len()).map(async |worker| {
        let answer = timeout(REPORT_PATIENCE, ask(worker)).await;
        answer.map_err(|_| "it does not answer".to_owned())?.map_err(|why| why.to_string())
    }));
    let answers = answers.await;
    site.watches().with(id, |watch| watch.record(answers, began.elapsed().as_secs_f64(), time));
}
