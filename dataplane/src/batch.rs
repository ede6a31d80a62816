//! The bytes that carry tuples from one task to another, within a worker and between two.
//!
//! ```text
//! | tuples, back to back | ends | anchors | further anchors | how many of those three: u32 |
//!
//! an end:           | u32: where the tuple ends, plus 2^31 if it starts a run |
//! an anchor:        | root: u64 | edge: u64 |
//! a further anchor: | root: u64 | edge: u64 | run: u32 |
//! ```
//!
//! The tuples that one input caused are a *run*. Each run has an anchor, and a further one for each
//! further tree that it belongs to. Runs count from 1, and numbers are little-endian.

use anyhow::{Context, ensure};
use squall_acker::Root;

use crate::{Result, Tuple};

const STARTS_RUN: u32 = 1 << 31;

/// The root of tuples that belong to no tree. No task has id 0, so no table owns it.
pub(crate) const UNTRACKED: Root = Root(0);
/// The root of all that comes of `finish`, which cannot be replayed and must not be lost.
pub(crate) const FINAL: Root = Root(1);

/// A tree, and edges that are still to be XORed into it. Acks are lists of these too.
#[derive(Clone, Copy)]
pub(crate) struct Anchor {
    pub root: Root,
    pub edges: u64,
}

pub(crate) type AnchorBytes = [[u8; 8]; 2];

impl Anchor {
    #[inline]
    pub fn to_bytes(self) -> AnchorBytes {
        [self.root.0.to_le_bytes(), self.edges.to_le_bytes()]
    }

    #[inline]
    pub fn from_bytes(&[root, edges]: &AnchorBytes) -> Self {
        Self { root: Root(u64::from_le_bytes(root)), edges: u64::from_le_bytes(edges) }
    }

    #[inline]
    pub fn list(bytes: &[u8]) -> &[AnchorBytes] {
        bytes.as_chunks().0.as_chunks().0
    }
}

#[derive(Default)]
pub(crate) struct BatchWriter {
    /// The tuples so far, and after them the one being written.
    pub data: Vec<u8>,
    ends: Vec<[u8; 4]>,
    anchors: Vec<AnchorBytes>,
    further: Vec<u8>,
}

impl BatchWriter {
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Where the tuple being written starts.
    pub fn start(&self) -> usize {
        self.ends.last().map_or(0, offset)
    }

    /// Ends a tuple that belongs to the last run.
    #[inline]
    pub fn continue_run(&mut self) {
        self.ends.push((self.data.len() as u32).to_le_bytes());
    }

    /// Ends the first tuple of a new run.
    #[inline]
    pub fn start_run(&mut self, anchor: Anchor) {
        self.ends.push((self.data.len() as u32 | STARTS_RUN).to_le_bytes());
        self.anchors.push(anchor.to_bytes());
    }

    pub fn add_to_run(&mut self, anchor: Anchor) {
        self.further.extend_from_slice(anchor.to_bytes().as_flattened());
        self.further.extend_from_slice(&(self.anchors.len() as u32).to_le_bytes());
    }

    /// Completes the batch in `data`, which the caller then takes or empties.
    pub fn seal(&mut self) -> &mut Vec<u8> {
        let counts = [self.ends.len(), self.anchors.len(), self.further.len() / 20];
        self.data.extend_from_slice(self.ends.as_flattened());
        self.data.extend_from_slice(self.anchors.as_flattened().as_flattened());
        self.data.append(&mut self.further);
        self.data
            .extend_from_slice(counts.map(|count| (count as u32).to_le_bytes()).as_flattened());
        self.ends.clear();
        self.anchors.clear();
        &mut self.data
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    data: &'a [u8],
    ends: &'a [[u8; 4]],
    pub anchors: &'a [AnchorBytes],
    further: &'a [[u8; 20]],
}

impl<'a> Batch<'a> {
    #[inline]
    pub fn parse(mut data: &'a [u8]) -> Option<Self> {
        let mut take = |bytes: usize| data.split_off(data.len().checked_sub(bytes)?..);
        let [tuples, runs, further] = <[_; 3]>::try_from(take(12)?.as_chunks().0).ok()?;
        let count = |bytes| u32::from_le_bytes(bytes) as usize;
        let further = take(count(further) * 20)?.as_chunks().0;
        let anchors = Anchor::list(take(count(runs) * 16)?);
        let ends = take(count(tuples) * 4)?.as_chunks().0;
        Some(Self { data, ends, anchors, further })
    }

    /// Validates bytes from another process as a batch of `T`.
    pub fn check<T: Tuple>(bytes: &[u8]) -> Result<Batch<'_>> {
        let batch = Batch::parse(bytes).context("the batch is cut short")?;
        let (ends, runs) = (batch.ends, batch.anchors.len());
        ensure!(ends.last().map(offset) == Some(batch.data.len()), "the batch has stray bytes");
        // A sum has no early exit, and so can use vector instructions.
        let backward = ends.iter().zip(&ends[1..]).map(|(a, b)| u32::from(offset(a) > offset(b)));
        ensure!(backward.sum::<u32>() == 0, "the batch's tuples are out of order");
        ensure!(
            starts_run(&ends[0]) == 1
                && ends.iter().map(starts_run).sum::<u32>() as usize == runs
                && batch.further().map(|(run, _)| run).is_sorted()
                && batch.further().all(|(run, _)| (1..=runs).contains(&run)),
            "the batch's runs are out of place"
        );
        T::check(batch.data, ends.iter().map(offset))?;
        Ok(batch)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// The bytes of each tuple from the `first` on, and 1 if it starts a run.
    #[inline]
    pub fn tuples_from(self, first: usize) -> impl Iterator<Item = (&'a [u8], u32)> {
        let mut start = self.ends[..first].last().map_or(0, offset);
        self.ends[first..].iter().map(move |end| {
            let range = std::mem::replace(&mut start, offset(end))..offset(end);
            (&self.data[range], starts_run(end))
        })
    }

    /// Whether this tuple belongs to the same run as the one before it.
    pub fn continues_run(&self, tuple: usize) -> bool {
        self.ends.get(tuple).is_some_and(|end| starts_run(end) == 0)
    }

    /// Each further anchor, after its run.
    pub fn further(&self) -> impl Iterator<Item = (usize, Anchor)> {
        self.further.iter().map(|&[ref anchor @ .., a, b, c, d]| {
            (
                u32::from_le_bytes([a, b, c, d]) as usize,
                Anchor::from_bytes(&Anchor::list(anchor)[0]),
            )
        })
    }

    pub fn has_final_output(&self) -> bool {
        self.anchors.iter().any(|anchor| Anchor::from_bytes(anchor).root == FINAL)
            || self.further().any(|(_, anchor)| anchor.root == FINAL)
    }
}

#[inline]
fn offset(end: &[u8; 4]) -> usize {
    (u32::from_le_bytes(*end) & !STARTS_RUN) as usize
}

#[inline]
fn starts_run(end: &[u8; 4]) -> u32 {
    u32::from_le_bytes(*end) / STARTS_RUN
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::{self, Damage, damage};
    use crate::tuple::encode;

    fn sealed<T: Tuple>(tuples: &[T]) -> Vec<u8> {
        let mut writer = BatchWriter::default();
        for tuple in tuples {
            writer.data.extend(encode::<T>(tuple));
            writer.start_run(Anchor { root: Root(7), edges: 9 });
            writer.add_to_run(Anchor { root: Root(8), edges: 10 });
        }
        writer.seal().clone()
    }

    fn read<T: Tuple>(bytes: &[u8]) -> Result<Vec<T>> {
        let tuples = Batch::check::<T>(bytes)?.tuples_from(0);
        // SAFETY: checked on the line above.
        Ok(tuples.map(|(tuple, _)| T::owned(unsafe { T::read(tuple) })).collect())
    }

    type Scalars = (Option<char>, Result<bool, String>);

    fn maps() -> impl Strategy<Value = BTreeMap<u16, [i16; 2]>> {
        prop::collection::btree_map(any::<u16>(), any::<[i16; 2]>(), 0..3)
    }

    /// Whatever passes the check can be read whole, and is as good as a batch that we wrote.
    fn survives<T: Tuple + PartialEq + std::fmt::Debug>(tuples: &[T], damage: &Damage) {
        assert_eq!(read::<T>(&sealed(tuples)).unwrap(), tuples);
        let bytes = damage.done_to(sealed(tuples));
        let Ok(found) = read::<T>(&bytes) else { return };
        assert_eq!(read::<T>(&sealed(&found)).unwrap(), found);
        let batch = Batch::parse(&bytes).unwrap();
        let runs = batch.tuples_from(0).map(|(_, starts)| starts as usize).sum::<usize>();
        assert!(runs == batch.anchors.len() && batch.further().all(|(run, _)| run - 1 < runs));
    }

    proptest! {
        #![proptest_config(fuzz::config())]

        #[test]
        fn fuzz_batches_of_texts(words in vec("\\PC{0,12}", 1..6), damage in damage()) {
            survives(&words, &damage);
            survives(&[(words, 7_u64)], &damage);
        }

        #[test]
        fn fuzz_batches_of_archives(
            tuples in vec((any::<Scalars>(), vec(any::<u8>(), 0..9), maps()), 1..3),
            damage in damage(),
        ) {
            survives(&tuples, &damage);
        }
    }

    #[test]
    fn output_of_finish_is_noticed_when_it_is_joined_with_a_record() {
        let mut writer = BatchWriter::default();
        writer.start_run(Anchor { root: Root(7), edges: 9 });
        writer.add_to_run(Anchor { root: FINAL, edges: 10 });
        assert!(Batch::parse(writer.seal()).unwrap().has_final_output());
    }

    #[test]
    fn a_string_cut_inside_a_character_is_refused() {
        let halves = sealed(&[vec![0xc3_u8], vec![0xa9]]);
        let error = read::<String>(&halves).unwrap_err();
        assert_eq!(error.to_string(), "a string ends inside a character");
    }
}
