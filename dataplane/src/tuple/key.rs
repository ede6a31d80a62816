//! The hash of a key, which is the same in every process, language and release.
//!
//! It starts at 0. Each part of the key replaces it with `XXH3_64(bytes, seed = hash + tag)`.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Keys fall into this many groups, and a task owns a range of groups.
pub const KEY_GROUPS: usize = 4096;

#[derive(Clone, Copy)]
enum Tag {
    /// UTF-8.
    Text = 0,
    Bytes = 1,
    /// 16 bytes, little-endian, two's complement. A whole float counts as an integer.
    Integer = 2,
    /// The 8 bytes of an `f64`, little-endian.
    Float = 3,
    /// One byte, 0 or 1.
    Boolean = 4,
    /// No bytes.
    Null = 5,
    /// The length as 8 bytes, little-endian. The items follow as parts.
    List = 6,
    /// The wrapping sum of the entries' own hashes as 8 bytes, little-endian.
    Map = 7,
}

impl Tag {
    #[inline]
    fn chain(self, bytes: &[u8], hash: u64) -> u64 {
        xxh3_64_with_seed(bytes, hash.wrapping_add(self as u64))
    }
}

/// Handed to a grouping's closure, which answers with `key.of(...)`.
pub struct KeyWriter;

impl KeyWriter {
    /// The key made of one value, or of a tuple of several.
    #[inline]
    pub fn of(self, parts: impl KeyPart) -> Key {
        Key(parts.chain(0))
    }
}

/// The hash of a tuple's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(u64);

impl Key {
    /// The key's group: the hash's top 12 bits.
    #[inline]
    pub fn group(self) -> usize {
        (self.0 >> (u64::BITS - KEY_GROUPS.ilog2())) as usize
    }

    /// The index of the task that owns the key, among `tasks`.
    #[inline]
    pub fn task(self, tasks: usize) -> usize {
        self.group() * tasks / KEY_GROUPS
    }

    /// Another task, for the partial key grouping.
    pub(crate) fn second_task(self, tasks: usize) -> usize {
        (self.task(tasks) + 1 + self.0 as u32 as usize % (tasks - 1).max(1)) % tasks
    }
}

/// A value that can be part of a key. Equal values are one key, whatever their width or owner.
pub trait KeyPart {
    /// Adds this part to the hash of the parts before it.
    fn chain(&self, hash: u64) -> u64;
}

macro_rules! key_parts {
    ($($($part:ty),* => |$value:ident, $hash:ident| $chain:expr;)*) => {$($(
        impl KeyPart for $part {
            #[inline]
            fn chain(&self, $hash: u64) -> u64 {
                let $value = self;
                $chain
            }
        }
    )*)*};
}

key_parts! {
    str, String => |text, hash| Tag::Text.chain(text.as_bytes(), hash);
    char => |char, hash| char.encode_utf8(&mut [0; 4]).chain(hash);
    [u8], Vec<u8> => |bytes, hash| Tag::Bytes.chain(bytes, hash);
    i128 => |integer, hash| Tag::Integer.chain(&integer.to_le_bytes(), hash);
    i8, i16, i32, i64, isize, u8, u16, u32, u64, u128, usize => |n, hash| (*n as i128).chain(hash);
    f32 => |float, hash| f64::from(*float).chain(hash);
    f64 => |float, hash| match *float {
        whole if whole as i128 as f64 == whole => (whole as i128).chain(hash),
        nan if nan.is_nan() => Tag::Float.chain(&0x7ff8_0000_0000_0000_u64.to_le_bytes(), hash),
        float => Tag::Float.chain(&float.to_le_bytes(), hash),
    };
    bool => |boolean, hash| Tag::Boolean.chain(&[u8::from(*boolean)], hash);
    () => |_nothing, hash| hash;
}

impl<K: KeyPart + ?Sized> KeyPart for &K {
    #[inline]
    fn chain(&self, hash: u64) -> u64 {
        K::chain(self, hash)
    }
}

impl<K: KeyPart> KeyPart for Option<K> {
    fn chain(&self, hash: u64) -> u64 {
        self.as_ref().map_or_else(|| Tag::Null.chain(&[], hash), |part| part.chain(hash))
    }
}

impl<K: KeyPart, E: KeyPart> KeyPart for Result<K, E> {
    fn chain(&self, hash: u64) -> u64 {
        match self {
            Ok(part) => ("Ok", part).chain(hash),
            Err(part) => ("Err", part).chain(hash),
        }
    }
}

impl<K: KeyPart, const N: usize> KeyPart for [K; N] {
    fn chain(&self, hash: u64) -> u64 {
        chain_list(self.iter(), hash)
    }
}

/// Adds a list to a key, for an implementation of [`KeyPart`].
pub fn chain_list(items: impl ExactSizeIterator<Item: KeyPart>, hash: u64) -> u64 {
    let hash = Tag::List.chain(&(items.len() as u64).to_le_bytes(), hash);
    items.fold(hash, |hash, item| item.chain(hash))
}

/// Adds the entries of a map to a key, in whatever order they come.
pub fn chain_map(entries: impl Iterator<Item: KeyPart>, hash: u64) -> u64 {
    let sum = entries.map(|entry| entry.chain(0)).fold(0, u64::wrapping_add);
    Tag::Map.chain(&sum.to_le_bytes(), hash)
}
