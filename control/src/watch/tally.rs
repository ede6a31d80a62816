//! What one task or several did in some span of time.

use crate::report::TaskReport;

macro_rules! tally {
    (counts: $($count:ident)*; seconds: $($time:ident)*) => {
        #[derive(Clone, Default)]
        pub struct Tally {
            $(pub $count: u64,)*
            $(pub $time: f64,)*
            /// To each input that reads from the task.
            pub deliveries: Vec<u64>,
        }

        impl Tally {
            pub fn add(&mut self, other: &Self) {
                $(self.$count += other.$count;)*
                $(self.$time += other.$time;)*
                self.deliveries.resize(self.deliveries.len().max(other.deliveries.len()), 0);
                self.deliveries.iter_mut().zip(&other.deliveries).for_each(|(sum, it)| *sum += it);
            }

            pub fn since(&self, earlier: &Self) -> Self {
                let deliveries = self.deliveries.iter().enumerate();
                let deliveries = deliveries.map(|(edge, it)| it.saturating_sub(earlier.to(edge)));
                Self {
                    $($count: self.$count.saturating_sub(earlier.$count),)*
                    $($time: self.$time - earlier.$time,)*
                    deliveries: deliveries.collect(),
                }
            }
        }
    };
}

tally! {
    counts: emitted transferred executed acked failed timed_out dead_letters errors restarts
        broken_links rollbacks late timed;
    seconds: span busy blocked behind latency
}

impl Tally {
    /// All that a task has done in the `uptime` of its worker.
    pub fn of(task: &TaskReport, uptime: f64) -> Self {
        let counters = &task.counters;
        Self {
            emitted: counters.emitted,
            transferred: counters.transferred,
            executed: counters.executed,
            acked: counters.acked,
            failed: counters.failed,
            timed_out: counters.timed_out,
            dead_letters: counters.dead_letters,
            errors: counters.errors,
            restarts: counters.restarts,
            broken_links: counters.broken_links,
            rollbacks: counters.rollbacks,
            late: counters.late,
            timed: task.latency.count(),
            span: uptime,
            busy: task.busy,
            blocked: task.blocked,
            behind: task.behind,
            latency: task.latency.sum(),
            deliveries: task.deliveries.clone(),
        }
    }

    pub fn sum(parts: impl IntoIterator<Item = impl std::borrow::Borrow<Self>>) -> Self {
        let mut sum = Self::default();
        parts.into_iter().for_each(|part| sum.add(part.borrow()));
        sum
    }

    /// The deliveries on one edge.
    pub fn to(&self, edge: usize) -> u64 {
        self.deliveries.get(edge).copied().unwrap_or(0)
    }

    /// A spout's emits, or a bolt's inputs.
    pub fn handled(&self, is_spout: bool) -> u64 {
        if is_spout { self.emitted } else { self.executed }
    }

    /// How many were acked and failed. A bolt acks whatever it does not fail.
    pub fn outcomes(&self, is_spout: bool) -> (u64, u64) {
        match is_spout {
            true => (self.acked, self.failed),
            false => (self.executed.saturating_sub(self.errors), self.errors),
        }
    }

    /// Per second of one task's span.
    pub fn rate(&self, count: u64) -> f64 {
        if self.span > 0.0 { count as f64 / self.span } else { 0.0 }
    }

    /// Of one task's span.
    pub fn share(&self, seconds: f64) -> f64 {
        if self.span > 0.0 { (seconds / self.span).clamp(0.0, 1.0) } else { 0.0 }
    }
}
