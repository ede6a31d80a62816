//! The sender's side of a combining grouping.

use std::ops::Range;

use super::{Outbox, Partials};
use crate::{KeyWriter, Result, Tuple};

/// The most entries that are gathered, so that they stay in a core's cache.
const MOST_ENTRIES: usize = 1 << 14;

/// A [`Combiner`] whose keys, aggregates and closure are hidden.
pub(crate) trait Combine<T: Tuple>: Send {
    fn add(&mut self, outbox: &mut Outbox, tuple: T::Ref<'_>);

    /// A slice is passed in registers, where a large view would go through memory.
    ///
    /// # Safety
    /// As for [`Tuple::read`].
    unsafe fn add_bytes(&mut self, outbox: &mut Outbox, bytes: &[u8]) {
        // SAFETY: passed on to the caller.
        self.add(outbox, unsafe { T::read(bytes) });
    }

    /// Sends the aggregates of the open bundle, as a part of the current run.
    fn release(&mut self, outbox: &mut Outbox);
}

pub(crate) struct Combiner<K, V, F> {
    fold: F,
    lanes: Range<usize>,
    bundled: Partials<K, V>,
    /// For one tuple at a time, when its run cannot join a bundle.
    alone: Partials<K, V>,
    /// The weight of `bundled` past which the lanes are asked how much more they can take.
    limit: usize,
}

impl<K: Tuple, V: Tuple + Default, F> Combiner<K, V, F> {
    pub fn new(fold: F, lanes: Range<usize>) -> Self {
        Self { fold, lanes, bundled: Partials::new(), alone: Partials::new(), limit: 0 }
    }

    /// More than the windows take would wait too long in front of a slow bolt.
    #[cold]
    fn check_room(&mut self, outbox: &mut Outbox) {
        self.limit = outbox.room_in(self.lanes.clone()).min(MOST_ENTRIES);
        if self.bundled.weight() > self.limit {
            self.limit = usize::MAX;
            outbox.bundles.is_full = true;
            outbox.task.desk().pause();
        }
    }
}

impl<T: Tuple, K: Tuple, V: Tuple + Default, F> Combine<T> for Combiner<K, V, F>
where
    F: FnMut(T::Ref<'_>, &mut Partials<K, V>) -> Result + Send,
{
    #[inline(always)]
    fn add(&mut self, outbox: &mut Outbox, tuple: T::Ref<'_>) {
        let is_bundled = outbox.bundles.join(&mut outbox.runs);
        let partials = if is_bundled { &mut self.bundled } else { &mut self.alone };
        if let Err(error) = (self.fold)(tuple, partials) {
            outbox.fail_with(error);
        }
        if !is_bundled {
            send(&mut self.alone, &self.lanes, outbox);
        } else if self.bundled.weight() > self.limit {
            self.check_room(outbox);
        }
    }

    fn release(&mut self, outbox: &mut Outbox) {
        self.limit = 0;
        send(&mut self.bundled, &self.lanes, outbox);
    }
}

#[inline(never)]
fn send<K: Tuple, V: Tuple + Default>(
    partials: &mut Partials<K, V>,
    lanes: &Range<usize>,
    outbox: &mut Outbox,
) {
    partials.drain(|key, value| {
        outbox.push::<(K, V)>(lanes.start + KeyWriter.of(key).task(lanes.len()), &(key, value));
    });
}
