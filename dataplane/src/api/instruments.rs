//! A component's own metrics. Each is a handle that it keeps, so that recording looks nothing up.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use crate::{Distribution, Task, lock};

/// Of each kind. Names that are made of data would otherwise fill the memory, and Prometheus's.
const MOST_NAMES: usize = 256;

/// A count that only grows. See [`Task::counter`]. The default one is reported nowhere.
#[derive(Clone, Default)]
pub struct Counter(Arc<AtomicU64>);

/// A level that rises and falls. See [`Task::gauge`]. The default one is reported nowhere.
#[derive(Clone, Default)]
pub struct Gauge(Arc<AtomicU64>);

/// The spread of some values. See [`Task::histogram`]. The default one is reported nowhere.
#[derive(Clone, Default)]
pub struct Histogram(Arc<Mutex<Distribution>>);

impl Counter {
    /// Counts so many more.
    #[inline]
    pub fn add(&self, count: u64) {
        self.0.fetch_add(count, Relaxed);
    }
}

impl Gauge {
    /// Sets the level, if it is finite.
    #[inline]
    pub fn set(&self, value: f64) {
        if value.is_finite() {
            self.0.store(value.to_bits(), Relaxed);
        }
    }
}

impl Histogram {
    /// Records a value, if it is finite.
    pub fn record(&self, value: f64) {
        lock(&self.0).record(value, 1);
    }
}

impl Task {
    /// The task's counter of this name. It outlasts panics and rollbacks.
    pub fn counter(&self, name: &str) -> Counter {
        self.instrument(name, |all| &mut all.counters)
    }

    /// The task's gauge of this name.
    pub fn gauge(&self, name: &str) -> Gauge {
        self.instrument(name, |all| &mut all.gauges)
    }

    /// The task's histogram of this name.
    pub fn histogram(&self, name: &str) -> Histogram {
        self.instrument(name, |all| &mut all.histograms)
    }

    fn instrument<T: Clone + Default>(
        &self,
        name: &str,
        kind: fn(&mut Instruments) -> &mut BTreeMap<String, T>,
    ) -> T {
        let mut all = lock(&self.desk().lasting.instruments);
        let named = kind(&mut all);
        match named.get(name) {
            Some(known) => known.clone(),
            None if named.len() < MOST_NAMES => named.entry(name.into()).or_default().clone(),
            None => {
                drop(all);
                self.report_error(format_args!(
                    "the metric {name:?} is not reported: a task has {MOST_NAMES} of a kind at most"
                ));
                T::default()
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Instruments {
    counters: BTreeMap<String, Counter>,
    gauges: BTreeMap<String, Gauge>,
    histograms: BTreeMap<String, Histogram>,
}

/// What a task's counters, gauges and histograms read, by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct Readings {
    pub counters: BTreeMap<String, u64>,
    pub gauges: BTreeMap<String, f64>,
    pub histograms: BTreeMap<String, Distribution>,
}

impl Readings {
    /// Adds another task's. Gauges are summed too.
    pub fn add(&mut self, other: &Self) {
        fn merge<T: Default>(
            sum: &mut BTreeMap<String, T>,
            more: &BTreeMap<String, T>,
            add: fn(&mut T, &T),
        ) {
            more.iter().for_each(|(name, it)| add(sum.entry(name.clone()).or_default(), it));
        }
        merge(&mut self.counters, &other.counters, |sum, more| *sum = sum.saturating_add(*more));
        merge(&mut self.gauges, &other.gauges, |sum, more| *sum += more);
        merge(&mut self.histograms, &other.histograms, Distribution::add);
    }
}

fn each<A, B>(named: &BTreeMap<String, A>, convert: fn(&A) -> B) -> BTreeMap<String, B> {
    named.iter().map(|(name, it)| (name.clone(), convert(it))).collect()
}

impl Instruments {
    pub fn read(&self) -> Readings {
        Readings {
            counters: each(&self.counters, |it| it.0.load(Relaxed)),
            gauges: each(&self.gauges, |it| f64::from_bits(it.0.load(Relaxed))),
            histograms: each(&self.histograms, |it| lock(&it.0).clone()),
        }
    }
}
