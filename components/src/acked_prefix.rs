use std::collections::VecDeque;

/// How far a source may save its position: up to its oldest record that is not acked.
///
/// Positions only have to rise, so they may have gaps. Memory follows the number of pending
/// records, however many are acked behind one that is stuck.
///
/// ```
/// let mut prefix = squall_components::AckedPrefix::new(0);
/// [0, 1, 5, 9].into_iter().for_each(|offset| prefix.emitted(offset, offset + 1));
/// [9, 0, 1].into_iter().for_each(|offset| prefix.ack(offset));
/// assert_eq!(prefix.position(), 5);
/// prefix.ack(5);
/// assert_eq!(prefix.position(), 10);
/// ```
#[derive(Clone, Debug, Default)]
pub struct AckedPrefix<P> {
    /// Where each record starts, in order, and whether it is acked. The first never is.
    records: VecDeque<(P, bool)>,
    acked: usize,
    end: P,
}

impl<P: Copy + Ord> AckedPrefix<P> {
    /// For a source that starts reading at this position.
    pub fn new(start: P) -> Self {
        Self { records: VecDeque::new(), acked: 0, end: start }
    }

    /// Notes a record that lies from `start` to `end`, behind all earlier ones.
    #[inline]
    pub fn emitted(&mut self, start: P, end: P) {
        debug_assert!(self.records.back().is_none_or(|last| last.0 < start));
        self.records.push_back((start, false));
        self.end = end;
    }

    /// Notes that there is no further record before `end`, only such things as a header or a marker.
    #[inline]
    pub fn skip_to(&mut self, end: P) {
        self.end = self.end.max(end);
    }

    /// Notes the ack of the record at `start`. One that is not pending is ignored.
    #[inline]
    pub fn ack(&mut self, start: P) {
        if self.records.front().is_some_and(|first| first.0 == start) {
            self.records.pop_front();
            while self.records.front().is_some_and(|first| first.1) {
                self.records.pop_front();
                self.acked -= 1;
            }
        } else if let Ok(index) = self.records.binary_search_by_key(&start, |record| record.0) {
            self.acked += usize::from(!std::mem::replace(&mut self.records[index].1, true));
            if self.acked > self.pending() {
                self.records.retain(|record| !record.1);
                self.acked = 0;
            }
        }
    }

    /// Where to resume: every record before it is acked.
    pub fn position(&self) -> P {
        self.records.front().map_or(self.end, |first| first.0)
    }

    /// How many records wait for their ack.
    pub fn pending(&self) -> usize {
        self.records.len() - self.acked
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_position_is_the_oldest_pending_record(steps: Vec<(bool, u8)>) {
            let (mut prefix, mut pending, mut end) = (AckedPrefix::new(0), BTreeSet::new(), 0);
            for (is_ack, number) in steps {
                if is_ack {
                    let offset = u64::from(number) % (end + 1);
                    prefix.ack(offset);
                    pending.remove(&offset);
                } else {
                    let offset = end + u64::from(number % 2);
                    end = offset + 1;
                    prefix.emitted(offset, end);
                    pending.insert(offset);
                }
                prop_assert_eq!(prefix.position(), pending.first().copied().unwrap_or(end));
                prop_assert_eq!(prefix.pending(), pending.len());
            }
        }
    }

    #[test]
    fn acks_behind_a_stuck_record_take_no_memory() {
        let mut prefix = AckedPrefix::new(0);
        prefix.emitted(0, 1);
        for offset in 1..10_000 {
            prefix.emitted(offset, offset + 1);
            prefix.ack(offset);
        }
        assert!(prefix.records.capacity() < 10);
        assert_eq!(prefix.position(), 0);
        prefix.ack(0);
        prefix.skip_to(10_002);
        assert_eq!(prefix.position(), 10_002);
    }
}
