//! Keys as hash tables hold them.

use std::hash::{Hash, Hasher};
use std::hint::select_unpredictable;
use std::marker::PhantomData;

use rkyv::ser::allocator::Arena;

use super::{Emit, Tuple};

const SHORT_BYTES: usize = 12;

/// Gives a key's bytes as [`Tuple::write`] makes them, and copies only if it has to.
pub(crate) struct KeyBuffer<K> {
    bytes: Vec<u8>,
    arena: Arena,
    key: PhantomData<fn(K)>,
}

impl<K> Default for KeyBuffer<K> {
    fn default() -> Self {
        Self { bytes: Vec::new(), arena: Arena::new(), key: PhantomData }
    }
}

impl<K: Tuple> KeyBuffer<K> {
    #[inline(always)]
    pub fn bytes<'a>(&'a mut self, key: &'a impl Emit<K>) -> &'a [u8] {
        K::bare(key.as_view()).unwrap_or_else(|| {
            self.bytes.clear();
            K::write(key.as_view(), &mut self.bytes, &mut self.arena);
            &self.bytes
        })
    }
}

/// A key of 1 to 12 bytes, which is compared and hashed as two numbers.
///
/// ```text
/// | the first four | four in the middle | the last four | first, middle and last byte | length |
/// ```
///
/// Reads that overlap cover every length without a branch, which words' lengths would mislead.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ShortKey([u64; 2]);

impl ShortKey {
    #[inline(always)]
    pub fn of(key: &[u8]) -> Option<Self> {
        let len = key.len();
        if !(1..=SHORT_BYTES).contains(&len) {
            return None;
        }
        let long = select_unpredictable(len >= 4, key, &[0; 4]);
        let four = |at: usize| {
            // SAFETY: `long` has at least four bytes, and every `at` is at most its length less four.
            let bytes = unsafe { long.as_ptr().add(at).cast::<[u8; 4]>().read() };
            u64::from(u32::from_le_bytes(bytes))
        };
        let last = long.len() - 4;
        let few = u32::from_le_bytes([key[0], key[len / 2], key[len - 1], len as u8]);
        Some(Self([four(0) | four(last / 2) << 32, four(last) | u64::from(few) << 32]))
    }

    pub fn bytes(self, room: &mut [u8; SHORT_BYTES]) -> &[u8] {
        let bytes = self.0.map(u64::to_le_bytes);
        let &[first, middle, last, [a, b, c, len]] = bytes.as_flattened().as_chunks().0 else {
            unreachable!("sixteen bytes are four fours")
        };
        let len = usize::from(len);
        let end = len.saturating_sub(4);
        for (at, four) in [(0, first), (end / 2, middle), (end, last)] {
            room[at..at + 4].copy_from_slice(&four);
        }
        (room[0], room[len / 2], room[len - 1]) = (a, b, c);
        &room[..len]
    }
}

impl Hash for ShortKey {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u128(u128::from(self.0[0]) | u128::from(self.0[1]) << 64);
    }
}
