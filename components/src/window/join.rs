//! A join is a window whose aggregate is the tuples of both inputs.

use std::sync::Arc;

use squall_dataplane::{BoltNode, Element, Emit, Result, Tuple, ensure};

use super::open::Report;
use super::{WindowBolt, Windowed, WindowedRef, Windows};

pub(super) type Sides<L, R> = (Vec<L>, Vec<R>);
type Pairing<L, R, K, P> = Report<K, Sides<L, R>, Windowed<K, (L, P)>>;

/// The bolt that joins `L` with `R` by a key `K`, and emits pairs of an `L` and a `P`.
pub type JoinNode<L, R, K, P = R> = BoltNode<WindowBolt<L, K, Sides<L, R>, Windowed<K, (L, P)>>, R>;

impl<L: Element + Clone + Sync, K: Tuple> Windows<L, K> {
    /// When a window closes, emits each pair of a tuple from here and one of `right` that share its key.
    pub fn join<R: Element + Clone + Sync>(
        self,
        name: &str,
        right: Windows<R, K>,
    ) -> JoinNode<L, R, K> {
        self.pair(name, right, |partner| partner.map(R::as_view))
    }

    /// Like [`join`](Self::join), but a tuple from here that has no partner is emitted with `None`.
    pub fn left_join<R: Element + Clone + Sync>(
        self,
        name: &str,
        right: Windows<R, K>,
    ) -> JoinNode<L, R, K, Option<R>> {
        self.pair(name, right, |partner| Some(partner.map(R::as_view)))
    }

    /// `show` says what to emit for a partner or for the lack of one, if anything.
    fn pair<R: Element + Clone + Sync, P: Tuple>(
        self,
        name: &str,
        right: Windows<R, K>,
        show: impl for<'a> Fn(Option<&'a R>) -> Option<P::Ref<'a>> + Send + Sync + 'static,
    ) -> JoinNode<L, R, K, P> {
        let report: Arc<Pairing<L, R, K, P>> = Arc::new(move |key, span, sides, out| {
            let (key, start, end) = (key.as_view(), span.start, span.end);
            for (left, partner) in pairs(&sides) {
                if let Some(partner) = show(partner) {
                    let value = (left.as_view(), partner);
                    out.emit(WindowedRef::<K, (L, P)> { key, start, end, value });
                }
            }
        });
        let add_left = |sides: &mut Sides<L, R>, tuple: L::Ref<'_>| sides.0.push(L::owned(tuple));
        let reader = right.reader(1, |sides: &mut Sides<L, R>, it| sides.1.push(R::owned(it)));
        self.bolt(name, self.check_with(&right), add_left, merge, report)
            .on(move |bolt, tuple, out| bolt.read(&reader, tuple, out))
            .input(&right.stream, right.grouping())
    }

    fn check_with<R: Tuple>(&self, right: &Windows<R, K>) -> Result {
        self.check().and_then(|()| right.check())?;
        let (one, other) = (self.window, right.window);
        ensure!(one == other, "its left input has {one}, and its right {other}");
        ensure!(self.time.is_some() == right.time.is_some(), "only one input has an event time");
        Ok(())
    }
}

pub(super) fn merge<L: Clone, R: Clone>(sides: &mut Sides<L, R>, later: &Sides<L, R>) {
    sides.0.extend_from_slice(&later.0);
    sides.1.extend_from_slice(&later.1);
}

/// Each left tuple with each right one, or with none if there is none.
pub(super) fn pairs<L, R>((lefts, rights): &Sides<L, R>) -> impl Iterator<Item = (&L, Option<&R>)> {
    let partners = || (0..rights.len().max(1)).map(|index| rights.get(index));
    lefts.iter().flat_map(move |left| partners().map(move |partner| (left, partner)))
}
