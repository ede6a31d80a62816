//! Mutation fuzzing: a test makes valid bytes, and [`Damage`] edits them.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

/// The same few cases in every run, unless `PROPTEST_CASES` or `PROPTEST_RNG_SEED` say otherwise.
pub fn config() -> ProptestConfig {
    let usual = ProptestConfig::default();
    let rng_seed =
        if usual.rng_seed == RngSeed::Random { RngSeed::Fixed(0) } else { usual.rng_seed };
    ProptestConfig { rng_seed, failure_persistence: None, ..usual }
}

#[derive(Clone, Debug)]
pub struct Damage(Vec<(Index, Edit)>);

#[derive(Clone, Debug)]
enum Edit {
    Add(u8),
    Overwrite(Vec<u8>),
    Insert(Vec<u8>),
    Remove(usize),
    /// Inserts so many bytes from elsewhere.
    Copy(Index, usize),
    Cut,
}

pub fn damage() -> impl Strategy<Value = Damage> {
    let lengths =
        prop::sample::select(vec![0, 1, 0x7fff_ffff, 0x8000_0000, u32::MAX - 3, u32::MAX]);
    let piece = prop_oneof![
        prop::collection::vec(any::<u8>(), 1..4),
        lengths.prop_map(|length| length.to_le_bytes().into()),
        "[\"\\\\{}\\[\\],;:\r\n é0-]{1,2}".prop_map(Vec::from),
    ];
    let edit = prop_oneof![
        3 => prop::sample::select(vec![1, 2, 4, 8, 128, 248, 252, 255]).prop_map(Edit::Add),
        3 => piece.clone().prop_map(Edit::Overwrite),
        2 => piece.prop_map(Edit::Insert),
        1 => (1..9_usize).prop_map(Edit::Remove),
        1 => (any::<Index>(), 1..33_usize).prop_map(|(from, length)| Edit::Copy(from, length)),
        1 => Just(Edit::Cut),
    ];
    prop::collection::vec((any::<Index>(), edit), 1..4).prop_map(Damage)
}

impl Damage {
    pub fn done_to(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        for (place, edit) in &self.0 {
            let end = bytes.len();
            let span = |place: &Index, length: usize| {
                let start = place.index(end.max(1));
                start..end.min(start + length)
            };
            let (replaced, new) = match edit {
                Edit::Add(more) => {
                    let old = bytes[span(place, 1)].iter();
                    (1, old.map(|byte| byte.wrapping_add(*more)).collect())
                }
                Edit::Overwrite(piece) => (piece.len(), piece.clone()),
                Edit::Insert(piece) => (0, piece.clone()),
                Edit::Remove(length) => (*length, Vec::new()),
                Edit::Copy(from, length) => (0, bytes[span(from, *length)].into()),
                Edit::Cut => (end, Vec::new()),
            };
            bytes.splice(span(place, replaced), new);
        }
        bytes
    }
}
