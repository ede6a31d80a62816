//! The one sentence that says how a topology is doing.
//!
//! Backpressure fills every queue above its cause, so a queue says little. What sets the cause apart
//! is its *load*: the share of the time in which it has work and is free to do it. The tasks that
//! only suffer spend that time blocked by a full output instead.

use super::{TaskWatch, Watch, live};
use crate::api::{Diagnosis, Finding};
use crate::http::Access;
use crate::text::{brief, gist, percent};

/// A load at which a task has nothing to spare, whoever feeds it.
const SATURATED: f64 = 0.9;
/// The share of the time from which a sender counts as held back.
const HELD_BACK: f64 = 0.3;
/// With less load than this, a task is not what holds its senders back.
const LEAST_LOAD: f64 = 0.2;
/// How many times the mean of its fellows' input makes a task's share skewed.
const SKEW: f64 = 2.0;
const STUCK_SECONDS: f64 = 5.0;
/// A worker that is being restarted misses a round or two.
const SILENT_ROUNDS: u32 = 3;
/// Failures below this share of the records matter less than a bottleneck.
const MANY_FAILURES: f64 = 0.01;

impl Watch {
    pub fn diagnosis(&self, access: Access) -> Diagnosis {
        let spouts = live(self.spouts());
        let many_fail = spouts.fail_rate >= MANY_FAILURES * spouts.rate;
        (self.unreachable().or_else(|| self.stuck(STUCK_SECONDS)))
            .or_else(|| self.failing(access).filter(|_| many_fail))
            .or_else(|| self.bottleneck())
            .or_else(|| self.failing(access))
            .unwrap_or_else(|| self.calm())
    }

    pub fn unreachable(&self) -> Option<Diagnosis> {
        self.workers.iter().enumerate().find_map(|(index, worker)| {
            let (_, why) = worker.silence.as_ref().filter(|it| it.0 >= SILENT_ROUNDS)?;
            Some(about(
                None,
                Finding::Unreachable,
                format!("Worker {index} does not report: {why}."),
            ))
        })
    }

    /// A spout may wait for input as long as it likes.
    pub fn stuck(&self, limit_seconds: f64) -> Option<Diagnosis> {
        let task = most(self.bolts(), |task| task.last.in_call).filter(|it| it.1 > limit_seconds);
        task.map(|(task, seconds)| {
            let sentence = format!("{} has been inside one call for {seconds:.0} s.", name(task));
            about(Some(task), Finding::Stuck, sentence)
        })
    }

    fn failing(&self, access: Access) -> Option<Diagnosis> {
        let rate = |count: fn(&super::Tally) -> u64| {
            move |task: &TaskWatch| task.lately().rate(count(&task.lately()))
        };
        let errors = rate(|it| it.errors);
        if let Some((task, _)) = most(self.tasks(), errors).filter(|it| it.1 > 0.0) {
            let component = &task.last.component;
            let total: f64 = self.tasks_of(component).map(errors).sum();
            let error = self.last_errors.get(component).map_or("", |it| gist(it.shown_to(access)));
            let sentence =
                format!("`{component}` fails {} tuples a second: {error:.200}", brief(total));
            return Some(about(Some(task), Finding::Failing, sentence));
        }
        let timeouts: f64 = self.spouts().map(rate(|it| it.timed_out)).sum();
        if timeouts > 0.0 {
            let lead = format!("{} records a second time out.", brief(timeouts));
            let cause = self.bottleneck().unwrap_or_else(|| {
                let guess = "No task is overloaded, so a bolt may hold tuples for too long.";
                about(None, Finding::Failing, guess.into())
            });
            let sentence = format!("{lead} {}", cause.sentence);
            return Some(Diagnosis { kind: Finding::Failing, sentence, ..cause });
        }
        let (task, _) = most(self.tasks(), rate(|it| it.broken_links)).filter(|it| it.1 > 0.0)?;
        let sentence = format!("A link of worker {} broke, so records are replayed.", task.worker);
        Some(about(None, Finding::Failing, sentence))
    }

    fn bottleneck(&self) -> Option<Diagnosis> {
        let (edges, blocked) = (self.edges(), |task: &TaskWatch| live([task]).blocked);
        let inputs = |bolt: &str| edges.iter().filter(|it| it.to == bolt).collect::<Vec<_>>();
        // The component that each bolt holds back most, if any, worked out once for all its tasks.
        let candidates = self.tasks.iter().filter_map(|(bolt, tasks)| {
            let (task, load) = most(tasks.values().filter(|it| !it.is_spout), load)?;
            let senders = inputs(bolt).into_iter().flat_map(|it| self.tasks_of(&it.input.source));
            let held = most(senders, blocked).filter(|it| it.1 >= HELD_BACK);
            (load >= SATURATED || (held.is_some() && load >= LEAST_LOAD))
                .then_some((task, load, held))
        });
        let (task, load, held) = candidates.max_by(|a, b| a.1.total_cmp(&b.1))?;

        let (own, all) = (live([task]), live(self.tasks_of(&task.last.component)));
        let fellows = self.tasks_of(&task.last.component).count() as f64 - 1.0;
        let mut components = self.description.iter().flat_map(|it| &it.components);
        let is_keyed = components.any(|it| it.is_keyed && it.name == task.last.component);
        let is_skewed = is_keyed && own.rate * fellows > SKEW * (all.rate - own.rate);
        let effort = match own.busy >= load / 2.0 {
            true => format!("is busy {} of the time", percent(own.busy)),
            // It waits for its turn on a core, or for work that it has started elsewhere.
            false => format!(
                "has tuples waiting {} of the time, though it is busy only {}",
                percent(load),
                percent(own.busy)
            ),
        };
        let effect = held.map_or(String::new(), |(sender, share)| {
            format!(", and holds `{}` back {} of the time", sender.last.component, percent(share))
        });
        let (kind, sentence) = match is_skewed {
            true => {
                let (share, even) = (percent(own.rate / all.rate), percent(1.0 / (fellows + 1.0)));
                let lead = format!("gets {share} of the tuples where {even} would be even");
                (Finding::Skew, format!("Keys are skewed: {} {lead}. It", name(task)))
            }
            false => (Finding::Bottleneck, format!("{} is the bottleneck: it", name(task))),
        };
        Some(about(Some(task), kind, format!("{sentence} {effort}{effect}.")))
    }

    fn calm(&self) -> Diagnosis {
        let (spouts, busy) = (live(self.spouts()), |task: &TaskWatch| live([task]).busy);
        let (kind, sentence) = match most(self.tasks().filter(|it| it.is_heard()), busy) {
            None => (Finding::Unknown, "No worker has reported yet.".into()),
            Some(_) if live(self.tasks()).rate == 0.0 && spouts.pending > 0 => {
                let cause = "a bolt holds them, or they wait for a replay";
                (Finding::Stuck, format!("No tuples flow, though records are pending: {cause}."))
            }
            Some(_) if live(self.tasks()).rate == 0.0 => (Finding::Idle, "No tuples flow.".into()),
            Some(_) if spouts.blocked >= HELD_BACK && self.workers.len() > 1 => {
                let cause = "though no bolt is overloaded: the links between workers set the pace";
                (Finding::Bottleneck, format!("The spouts are held back, {cause}."))
            }
            Some((task, busy)) => {
                let busiest = format!("{}, at {}", name(task), percent(busy));
                (Finding::Healthy, format!("The bolts keep up. The busiest task is {busiest}."))
            }
        };
        about(None, kind, sentence)
    }

    fn bolts(&self) -> impl Iterator<Item = &TaskWatch> {
        self.tasks().filter(|task| !task.is_spout && task.is_heard())
    }
}

fn load(task: &TaskWatch) -> f64 {
    let lately = task.lately();
    lately.share(lately.busy + lately.behind)
}

fn most<'a>(
    tasks: impl Iterator<Item = &'a TaskWatch>,
    measure: impl Fn(&TaskWatch) -> f64,
) -> Option<(&'a TaskWatch, f64)> {
    tasks.map(|task| (task, measure(task))).max_by(|a, b| a.1.total_cmp(&b.1))
}

fn about(task: Option<&TaskWatch>, kind: Finding, sentence: String) -> Diagnosis {
    let (component, task) = task.map(|it| (it.last.component.clone(), it.last.id)).unzip();
    Diagnosis { kind, sentence, component, task }
}

fn name(task: &TaskWatch) -> String {
    format!("`{}` (task {})", task.last.component, task.last.id)
}
