//! The bytes that carry tuples from one task to another, within a worker and between two.
//!
//! ```text
//! | tuples, back to back | where each ends: u32 | anchors | tuple count: u32 | anchor count: u32 |
//!                                 an anchor: | root: u64 | edge: u64 | first tuple: u32 |
//! ```
//!
//! The tuples that one input caused are a *run*, which lasts from its anchors' first tuple to the
//! next run's. A run has one anchor for each tree that it belongs to. Numbers are little-endian.

use anyhow::{Context, ensure};
use squall_acker::Root;

use crate::{Result, Tuple};

type Index = [u8; 4];
type AnchorBytes = [[u8; 4]; 5];

/// The root of tuples that belong to no tree. No task has id 0, so no table owns it.
pub(crate) const UNTRACKED: Root = Root(0);
/// The root of all that comes of `finish`, which cannot be replayed and must not be lost.
pub(crate) const FINAL: Root = Root(1);

/// A tree, and edges that are still to be XORed into it.
#[derive(Clone, Copy)]
pub(crate) struct Anchor {
    pub root: Root,
    pub edges: u64,
}

impl Anchor {
    #[inline]
    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.edges) << 64 | u128::from(self.root.0)).to_le_bytes()
    }

    #[inline]
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let both = u128::from_le_bytes(bytes);
        Self { root: Root(both as u64), edges: (both >> 64) as u64 }
    }
}

#[derive(Default)]
pub(crate) struct BatchWriter {
    /// The tuples so far, and after them the one being written.
    pub data: Vec<u8>,
    ends: Vec<Index>,
    anchors: Vec<[u8; 20]>,
}

impl BatchWriter {
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Where the tuple being written starts.
    pub fn start(&self) -> usize {
        self.ends.last().map_or(0, index)
    }

    /// Adds an anchor to the run that starts with the tuple being written.
    #[inline]
    pub fn anchor(&mut self, anchor: Anchor) {
        let mut bytes = [0; 20];
        bytes[..16].copy_from_slice(&anchor.to_bytes());
        bytes[16..].copy_from_slice(&(self.len() as u32).to_le_bytes());
        self.anchors.push(bytes);
    }

    #[inline]
    pub fn end_tuple(&mut self) {
        self.ends.push((self.data.len() as u32).to_le_bytes());
    }

    /// Completes the batch in `data`, which the caller then takes or empties.
    pub fn seal(&mut self) -> &mut Vec<u8> {
        let counts = [self.ends.len(), self.anchors.len()].map(|n| (n as u32).to_le_bytes());
        self.data.extend_from_slice(self.ends.as_flattened());
        self.data.extend_from_slice(self.anchors.as_flattened());
        self.data.extend_from_slice(counts.as_flattened());
        self.ends.clear();
        self.anchors.clear();
        &mut self.data
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    data: &'a [u8],
    ends: &'a [Index],
    anchors: &'a [AnchorBytes],
}

impl<'a> Batch<'a> {
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (rest, anchors) = bytes.split_last_chunk()?;
        let (rest, tuples) = rest.split_last_chunk()?;
        let (rest, anchors) = rest.split_at(rest.len().checked_sub(index(anchors) * 20)?);
        let (data, ends) = rest.split_at(rest.len().checked_sub(index(tuples) * 4)?);
        Some(Self { data, ends: ends.as_chunks().0, anchors: anchors.as_chunks().0.as_chunks().0 })
    }

    /// Validates bytes from another process as a batch of `T`.
    pub fn check<T: Tuple>(bytes: &[u8]) -> Result<Batch<'_>> {
        let batch = Batch::parse(bytes).context("the batch is cut short")?;
        let ends = || batch.ends.iter().map(index);
        let firsts = || batch.anchors.iter().map(|anchor| index(&anchor[4]));
        ensure!(
            ends().is_sorted() && ends().next_back() == Some(batch.data.len()),
            "the batch's tuples are out of place"
        );
        ensure!(
            firsts().is_sorted()
                && firsts().next() == Some(0)
                && firsts().next_back() < Some(batch.len()),
            "the batch's runs are out of place"
        );
        T::check(batch.data, ends())?;
        Ok(batch)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// The bytes of each tuple from the `first` on.
    #[inline]
    pub fn tuples_from(self, first: usize) -> impl Iterator<Item = &'a [u8]> {
        let mut start = self.ends[..first].last().map_or(0, index);
        let ends = self.ends[first..].iter().map(index);
        ends.map(move |end| &self.data[std::mem::replace(&mut start, end)..end])
    }

    #[inline]
    pub fn anchor(&self, position: usize) -> Anchor {
        let bytes = self.anchors[position].as_flattened();
        Anchor::from_bytes(*bytes.first_chunk().expect("an anchor has 20 bytes"))
    }

    /// The first tuple of an anchor's run; past the last anchor, the batch's length.
    #[inline]
    pub fn first_tuple(&self, position: usize) -> usize {
        self.anchors.get(position).map_or(self.len(), |anchor| index(&anchor[4]))
    }

    pub fn has_final_output(&self) -> bool {
        (0..self.anchors.len()).any(|position| self.anchor(position).root == FINAL)
    }
}

#[inline]
fn index(bytes: &Index) -> usize {
    u32::from_le_bytes(*bytes) as usize
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::tuple::encode;

    fn sealed<T: Tuple>(tuples: &[T]) -> Vec<u8> {
        let mut writer = BatchWriter::default();
        for tuple in tuples {
            writer.data.extend(encode::<T>(tuple));
            writer.anchor(Anchor { root: Root(7), edges: 9 });
            writer.end_tuple();
        }
        writer.seal().clone()
    }

    fn read<T: Tuple>(bytes: &[u8]) -> Result<Vec<T>> {
        let tuples = Batch::check::<T>(bytes)?.tuples_from(0);
        // SAFETY: checked on the line above.
        Ok(tuples.map(|tuple| T::owned(unsafe { T::read(tuple) })).collect())
    }

    proptest! {
        #[test]
        fn a_batch_reads_back(tuples in prop::collection::vec(any::<(Vec<String>, u64)>(), 1..4)) {
            prop_assert_eq!(read::<(Vec<String>, u64)>(&sealed(&tuples)).unwrap(), tuples);
        }

        #[test]
        fn damage_is_refused_or_leaves_valid_tuples(
            words in prop::collection::vec("\\PC{0,12}", 1..6),
            place: prop::sample::Index,
            flip in 1..=u8::MAX,
        ) {
            let damaged = |mut bytes: Vec<u8>| {
                *place.get_mut(&mut bytes) ^= flip;
                bytes
            };
            let plain = read::<String>(&damaged(sealed(&words)));
            let nested = read::<Vec<String>>(&damaged(sealed(&[words])));
            for word in plain.iter().flatten().chain(nested.iter().flatten().flatten()) {
                prop_assert!(str::from_utf8(word.as_bytes()).is_ok());
            }
        }
    }

    #[test]
    fn a_string_cut_inside_a_character_is_refused() {
        let halves = sealed(&[vec![0xc3_u8], vec![0xa9]]);
        let error = read::<String>(&halves).unwrap_err();
        assert_eq!(error.to_string(), "a string ends inside a character");
    }
}
