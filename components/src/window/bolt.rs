//! The one bolt behind every window and join.

use std::sync::Arc;

use squall_dataplane::{
    Bolt, Finish, Input, Output, Result, Side, State, Task, Tuple, bail, ensure,
};

use super::open::{Open, Report};
use super::shape::LATE;
use super::{Aggregate, Window};

/// A tuple's key, which may have to be put together in the room that is lent for it.
pub(super) type KeyOf<T, K> = dyn for<'a> Fn(&'a <T as Tuple>::Ref<'a>, &'a mut Option<K>) -> <K as Tuple>::Ref<'a>
    + Send
    + Sync;
pub(super) type TimeOf<T> = dyn Fn(<T as Tuple>::Ref<'_>) -> Result<i64> + Send + Sync;
/// An error leaves the aggregate as it was.
pub(super) type Fold<T, A> = dyn Fn(&mut A, <T as Tuple>::Ref<'_>) -> Result + Send + Sync;

/// How the tuples of one input get into windows.
pub(super) struct Reader<T: Tuple, K: Tuple, A> {
    pub key: Arc<KeyOf<T, K>>,
    pub time: Option<Arc<TimeOf<T>>>,
    pub fold: Box<Fold<T, A>>,
    /// 1 for a join's right input, and otherwise 0.
    pub side: usize,
}

/// Folds tuples of `T` by a key `K` into aggregates `A`, and emits an `O` for each window that closes.
/// [`Window::over`](super::Window::over) makes it.
pub struct WindowBolt<T: Tuple, K: Tuple, A, O: Tuple> {
    reader: Arc<Reader<T, K, A>>,
    windows: Windows<K, A, O>,
    meaning: String,
    /// What is wrong with how it was put together.
    mistake: Option<String>,
}

struct Windows<K: Tuple, A, O: Tuple> {
    open: Open<K, A, O>,
    key: Option<K>,
    /// By side. They are state, so that a rollback counts no tuple twice.
    late: [u64; 2],
}

impl<T: Tuple, K: Tuple, A: Aggregate, O: Tuple> WindowBolt<T, K, A, O> {
    /// Checkpoints hold the `meaning` of the aggregates, so that no other windows take them over.
    pub(super) fn factory(
        (window, meaning): (Window, String),
        checked: Result,
        reader: Reader<T, K, A>,
        merge: impl Fn(&mut A, &A) + Send + Sync + 'static,
        report: Arc<Report<K, A, O>>,
    ) -> impl Fn() -> Self + Send + Sync + 'static {
        let mistake = checked.err().map(|error| error.to_string());
        let (is_event_time, reader, merge) =
            (reader.time.is_some(), Arc::new(reader), Arc::new(merge));
        let meaning = meaning + if is_event_time { " by event time" } else { "" };
        move || {
            let open = Open::new(window, is_event_time, merge.clone(), report.clone());
            let windows = Windows { open, key: None, late: [0; 2] };
            Self {
                reader: reader.clone(),
                windows,
                meaning: meaning.clone(),
                mistake: mistake.clone(),
            }
        }
    }

    /// Handles a tuple of a further input.
    pub(super) fn read<U: Tuple>(
        &mut self,
        reader: &Reader<U, K, A>,
        tuple: Input<U>,
        out: &mut Output<O>,
    ) -> Result {
        self.windows.read(reader, tuple, out)
    }
}

impl<K: Tuple, A: Aggregate, O: Tuple> Windows<K, A, O> {
    #[inline]
    fn read<U: Tuple>(
        &mut self,
        reader: &Reader<U, K, A>,
        tuple: Input<U>,
        out: &mut Output<O>,
    ) -> Result {
        let view = squall_dataplane::Emit::<U>::as_view(&tuple);
        let time = reader.time.as_ref().map(|time| time(view)).transpose()?;
        let key = (reader.key)(&view, &mut self.key);
        if !self.open.add(key, time, |aggregate| (reader.fold)(aggregate, view), out)? {
            out.side(Side::<U>::new(LATE[reader.side])).emit(tuple);
            self.late[reader.side] += 1;
            self.report_late(out);
        }
        Ok(())
    }

    fn report_late(&self, out: &mut Output<O>) {
        out.report_late(LATE.into_iter().zip(self.late));
    }
}

impl<T: Tuple, K: Tuple, A: Aggregate, O: Tuple> Bolt for WindowBolt<T, K, A, O> {
    type In = T;
    type Out = O;

    const STATEFUL: bool = true;

    fn prepare(&mut self, _: &Task) -> Result {
        self.mistake.take().map_or(Ok(()), |mistake| bail!(mistake))
    }

    fn state(&mut self, state: &mut State) -> Result {
        state.spread("shape", &mut self.meaning.clone(), |mut saved| {
            let (saved, meaning) = (saved.swap_remove(0), &self.meaning);
            ensure!(saved == *meaning, "it was saved with {saved}, and now has {meaning}");
            Ok(saved)
        })?;
        self.windows.open.state(state)?;
        let (index, tasks) = (state.task().index(), state.task().peers().len());
        state.spread("late", &mut self.windows.late, |saved| {
            let own = saved.into_iter().skip(index).step_by(tasks);
            Ok(own.fold([0; 2], |[left, right], more| [left + more[0], right + more[1]]))
        })
    }

    #[inline]
    fn execute(&mut self, tuple: Input<T>, out: &mut Output<O>) -> Result {
        self.windows.read(&self.reader, tuple, out)
    }

    fn wake(&mut self, out: &mut Output<O>) -> Result {
        self.windows.report_late(out);
        self.windows.open.close_due(out);
        Ok(())
    }

    fn finish(&mut self, out: &mut Output<O>) -> Result<Finish> {
        Ok(self.windows.open.close_all(out))
    }
}
