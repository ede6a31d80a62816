//! Windows over a typed stream.

use std::ops::AddAssign;
use std::sync::Arc;
use std::time::Duration;

use squall_dataplane::{BoltNode, Element, Emit, Grouping, KeyPart, Result, Stream, Tuple, ensure};

use super::bolt::{KeyOf, Reader, TimeOf};
use super::open::Report;
use super::shape::Kind;
use super::{Aggregate, Window, WindowBolt, Windowed, WindowedRef};

/// The bolt that folds tuples of `T` into an `A` for each key and window, and emits a `V` of that.
pub type WindowNode<T, K, A, V = A> = BoltNode<WindowBolt<T, K, A, Windowed<K, V>>>;

/// A stream's windows. They have no key and go by the clock, until told otherwise. The last call
/// says what to compute, and adds a bolt of that name, whose input is grouped by the key.
#[must_use = "it adds nothing to the topology until it is told what to compute"]
pub struct Windows<T: Tuple, K: Tuple = ()> {
    pub(super) window: Window,
    pub(super) stream: Stream<T>,
    key: Arc<KeyOf<T, K>>,
    pub(super) time: Option<Arc<TimeOf<T>>>,
}

impl Window {
    /// Starts to describe these windows of a stream.
    pub fn over<T: Tuple>(self, stream: &Stream<T>) -> Windows<T> {
        Windows { window: self, stream: stream.clone(), key: Arc::new(|_, _| ()), time: None }
    }
}

impl<T: Tuple, K: Tuple> Windows<T, K> {
    /// Gives each key its own windows: `.by::<String>(|click| click.page)`.
    pub fn by<L: Tuple>(
        self,
        key: impl for<'a> Fn(&'a T::Ref<'a>) -> L::Ref<'a> + Send + Sync + 'static,
    ) -> Windows<T, L> {
        let Self { window, stream, time, .. } = self;
        Windows { window, stream, time, key: Arc::new(move |tuple, _| key(tuple)) }
    }

    /// Goes by the time in each tuple, in milliseconds since 1970. A window closes once every source
    /// is `lateness` past its end.
    pub fn event_time(
        self,
        lateness: Duration,
        time: impl Fn(T::Ref<'_>) -> i64 + Clone + Send + Sync + 'static,
    ) -> Self {
        let stamp = time.clone();
        self.stream.event_time(lateness, move |tuple| Some(stamp(tuple)));
        self.upstream_time(time)
    }

    /// Goes by the time in each tuple, and by the watermarks that come from upstream: from another
    /// window, or from a [`Stream::event_time`].
    pub fn upstream_time(self, time: impl Fn(T::Ref<'_>) -> i64 + Send + Sync + 'static) -> Self {
        Self { time: Some(Arc::new(move |tuple| Ok(time(tuple)))), ..self }
    }

    /// Counts the tuples.
    pub fn count(self, name: &str) -> WindowNode<T, K, u64> {
        self.sum(name, |_| 1)
    }

    /// Adds up a number.
    pub fn sum<N: Aggregate + Copy + AddAssign>(
        self,
        name: &str,
        number: impl Fn(T::Ref<'_>) -> N + Send + Sync + 'static,
    ) -> WindowNode<T, K, N> {
        self.fold(name, move |sum: &mut N, tuple| *sum += number(tuple), |sum, more| *sum += *more)
    }

    /// Finds the least value. A NaN counts only if there is nothing else.
    pub fn min<N: Aggregate + PartialOrd>(
        self,
        name: &str,
        value: impl Fn(T::Ref<'_>) -> N + Send + Sync + 'static,
    ) -> WindowNode<T, K, Option<N>, N> {
        self.best(name, value, N::lt)
    }

    /// Finds the greatest value. A NaN counts only if there is nothing else.
    pub fn max<N: Aggregate + PartialOrd>(
        self,
        name: &str,
        value: impl Fn(T::Ref<'_>) -> N + Send + Sync + 'static,
    ) -> WindowNode<T, K, Option<N>, N> {
        self.best(name, value, N::gt)
    }

    /// Finds the mean of a number.
    pub fn mean(
        self,
        name: &str,
        number: impl Fn(T::Ref<'_>) -> f64 + Send + Sync + 'static,
    ) -> WindowNode<T, K, (f64, u64), f64> {
        let merge =
            |all: &mut (f64, u64), more: &(f64, u64)| *all = (all.0 + more.0, all.1 + more.1);
        let add = move |all: &mut (f64, u64), tuple: T::Ref<'_>| merge(all, &(number(tuple), 1));
        self.fold_to(name, add, merge, |(sum, count)| sum / count as f64)
    }

    /// Finds the `n` tuples with the highest scores, the highest first. Ties come out the same in
    /// whatever order the tuples came.
    pub fn top(
        self,
        name: &str,
        n: usize,
        score: impl Fn(T::Ref<'_>) -> f64 + Send + Sync + 'static,
    ) -> WindowNode<T, K, Ranking<T>, Vec<T>>
    where
        T: Element + Clone + Sync,
    {
        self.fold_to(
            name,
            move |top: &mut Ranking<T>, tuple| rank(top, n, score(tuple), tuple),
            move |top, more| more.iter().for_each(|it| rank(top, n, it.0, it.1.as_view())),
            |top| top.into_iter().map(|it| it.1).collect(),
        )
    }

    /// Computes an aggregate of your own, which starts as its default. `merge` adds to it the
    /// aggregate of later tuples.
    pub fn fold<A: Aggregate>(
        self,
        name: &str,
        add: impl Fn(&mut A, T::Ref<'_>) + Send + Sync + 'static,
        merge: impl Fn(&mut A, &A) + Send + Sync + 'static,
    ) -> WindowNode<T, K, A> {
        self.fold_to(name, add, merge, |aggregate| aggregate)
    }

    /// Like [`fold`](Self::fold), but emits what `result` makes of the aggregate.
    pub fn fold_to<A: Aggregate, V: Tuple>(
        self,
        name: &str,
        add: impl Fn(&mut A, T::Ref<'_>) + Send + Sync + 'static,
        merge: impl Fn(&mut A, &A) + Send + Sync + 'static,
        result: impl Fn(A) -> V + Send + Sync + 'static,
    ) -> WindowNode<T, K, A, V> {
        let report: Arc<Report<K, A, Windowed<K, V>>> =
            Arc::new(move |key, span, aggregate, out| {
                let value = result(aggregate);
                let (key, value) = (key.as_view(), value.as_view());
                out.emit(WindowedRef::<K, V> { key, start: span.start, end: span.end, value });
            });
        self.bolt(name, self.check(), add, merge, report)
    }

    fn best<N: Aggregate + PartialOrd>(
        self,
        name: &str,
        value: impl Fn(T::Ref<'_>) -> N + Send + Sync + 'static,
        beats: fn(&N, &N) -> bool,
    ) -> WindowNode<T, K, Option<N>, N> {
        let keep = move |best: &mut Option<N>, new: N| {
            if best.as_ref().is_none_or(|old| beats(&new, old) || old.partial_cmp(old).is_none()) {
                *best = Some(new);
            }
        };
        self.fold_to(
            name,
            move |best, tuple| keep(best, value(tuple)),
            move |best, other| other.iter().for_each(|other| keep(best, other.clone())),
            Option::unwrap_or_default,
        )
    }

    pub(super) fn check(&self) -> Result {
        self.window.check()?;
        let has_time = self.time.is_some();
        ensure!(!has_time || self.window.kind != Kind::Tuples, "windows of tuples go by no time");
        ensure!(
            !has_time || self.stream.has_event_time(),
            "no watermarks come from upstream; use `event_time`, which states a lateness"
        );
        Ok(())
    }

    pub(super) fn bolt<A: Aggregate, O: Tuple>(
        &self,
        name: &str,
        checked: Result,
        add: impl Fn(&mut A, T::Ref<'_>) + Send + Sync + 'static,
        merge: impl Fn(&mut A, &A) + Send + Sync + 'static,
        report: Arc<Report<K, A, O>>,
    ) -> BoltNode<WindowBolt<T, K, A, O>> {
        let shape = (self.window, self.window.to_string());
        let factory = WindowBolt::factory(shape, checked, self.reader(0, add), merge, report);
        self.stream.topology().bolt(name, factory).input(&self.stream, self.grouping())
    }

    pub(super) fn reader<A>(
        &self,
        side: usize,
        add: impl Fn(&mut A, T::Ref<'_>) + Send + Sync + 'static,
    ) -> Reader<T, K, A> {
        let fold = Box::new(move |aggregate: &mut A, tuple: T::Ref<'_>| {
            add(aggregate, tuple);
            Ok(())
        });
        Reader { key: self.key.clone(), time: self.time.clone(), fold, side }
    }

    pub(super) fn grouping(&self) -> Grouping<T> {
        let key_of = self.key.clone();
        Grouping::Fields(Arc::new(move |tuple, key| key.of(key_of(&tuple.as_view(), &mut None))))
    }
}

/// Tuples with their scores, the highest first.
pub(super) type Ranking<T> = Vec<(f64, T)>;

/// Adds a tuple, if it is among the `n` highest. Ties go by the tuples' hashes, and a NaN is last.
pub(super) fn rank<T: Tuple>(top: &mut Ranking<T>, n: usize, score: f64, tuple: T::Ref<'_>) {
    let score = score.max(f64::NEG_INFINITY);
    let is_above = |(other, rival): &(f64, T)| {
        *other > score || *other == score && rival.as_view().chain(0) <= tuple.chain(0)
    };
    if top.len() < n || top.last().is_some_and(|last| !is_above(last)) {
        top.truncate(n - 1);
        top.insert(top.partition_point(is_above), (score, T::owned(tuple)));
    }
}
