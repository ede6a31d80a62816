//! What a checkpoint consists of.
//!
//! ```text
//! | "squall checkpoint" | version: u32 | XXH3 of the rest: u64 | a `Manifest`, as a tuple |
//! ```

use anyhow::{Context, bail, ensure};
use xxhash_rust::xxh3::xxh3_64;

use super::CheckpointStore;
use crate::{Plan, Result, Tuple, keys, tuple};

const MAGIC: &[u8] = b"squall checkpoint";
/// Raise it with any change to these types, to entries or to the bytes of tuples, and go on reading
/// the versions before.
const VERSION: u32 = 1;

#[derive(Tuple)]
pub(crate) struct Manifest {
    pub id: u64,
    pub components: Vec<SavedComponent>,
}

#[derive(Clone, PartialEq, Tuple)]
pub(crate) struct SavedComponent {
    pub name: String,
    /// By the index of their task.
    pub parts: Vec<Part>,
}

/// What one task saved.
#[derive(Clone, PartialEq, Tuple)]
pub(crate) struct Part {
    pub standing: Standing,
    /// A spout whose input ends, and cannot be read again.
    pub is_one_off: bool,
    /// The highest watermark that the tuples of its streams have allowed.
    pub latest: i64,
    pub sections: Vec<Section>,
}

#[derive(Clone, Copy, Debug, PartialEq, Tuple)]
pub(crate) enum Standing {
    Running,
    /// A spout whose run is being stopped.
    Stopped,
    /// A spout whose input has ended, or a bolt that has finished.
    Finished,
}

/// One named state of a task.
#[derive(Clone, PartialEq, Tuple)]
pub(crate) struct Section {
    pub name: String,
    /// `None` for a single value.
    pub key_type: Option<String>,
    pub value_type: String,
    pub blob: Blob,
}

/// A section's entries: in an object, or right here if they are few.
#[derive(Clone, PartialEq, Tuple)]
pub(crate) struct Blob {
    pub length: u64,
    pub checksum: u64,
    pub object: Option<String>,
    pub inline: Vec<u8>,
}

impl Manifest {
    pub fn to_bytes(&self) -> Vec<u8> {
        with_header(&tuple::encode::<Self>(self))
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        const DAMAGED: &str = "its manifest is damaged";
        let versioned = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk);
        let (&version, rest) = versioned.context(DAMAGED)?;
        let version = u32::from_le_bytes(version);
        ensure!(
            version == VERSION,
            "its format is version {version}, and this Squall reads {VERSION}"
        );
        let (&checksum, body) = rest.split_first_chunk().context(DAMAGED)?;
        ensure!(u64::from_le_bytes(checksum) == xxh3_64(body), DAMAGED);
        Ok(Self::owned(tuple::decode::<Self>(body).context(DAMAGED)?))
    }

    pub fn component(&self, name: &str) -> Option<&SavedComponent> {
        self.components.iter().find(|component| component.name == name)
    }

    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.components.iter().flat_map(|component| &component.parts)
    }

    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.components.iter().flat_map(SavedComponent::blobs)
    }

    /// Refuses a topology that would leave a component's state behind.
    pub fn check_against(&self, plan: &Plan) -> Result {
        for SavedComponent { name, parts } in &self.components {
            let has_state = parts.iter().any(|part| !part.sections.is_empty());
            if has_state && plan.tasks_of(name).is_err() && !plan.tuning.discarded.contains(name) {
                bail!(
                    "it has state of `{name}`, which is no component of this topology; to do \
                     without that state, set {} to [{name:?}]",
                    keys::STATE_DISCARD
                );
            }
        }
        Ok(())
    }
}

fn with_header(body: &[u8]) -> Vec<u8> {
    [MAGIC, &VERSION.to_le_bytes(), &xxh3_64(body).to_le_bytes(), body].concat()
}

impl SavedComponent {
    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.parts.iter().flat_map(|part| &part.sections).map(|section| &section.blob)
    }
}

impl Blob {
    pub fn read(&self, store: &dyn CheckpointStore) -> Result<Vec<u8>> {
        let Some(name) = &self.object else { return Ok(self.inline.clone()) };
        let bytes = store.get(name).with_context(|| format!("cannot read the object {name}"))?;
        ensure!(xxh3_64(&bytes) == self.checksum, "the object {name} is damaged");
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::{self, damage};

    fn sample() -> Manifest {
        let blob = Blob { length: 1, checksum: 2, object: Some("3".into()), inline: vec![4] };
        let (name, key_type, value_type) = ("n".into(), Some("k".into()), "v".into());
        let sections = vec![Section { name, key_type, value_type, blob }];
        let parts =
            vec![Part { standing: Standing::Stopped, is_one_off: true, latest: 0, sections }];
        Manifest { id: 5, components: vec![SavedComponent { name: "c".into(), parts }] }
    }

    #[test]
    fn the_bytes_of_this_version_stay_as_they_are() {
        assert_eq!((VERSION, xxh3_64(&sample().to_bytes())), (1, 0x33ce9a09a6bc7f85));
    }

    proptest! {
        #![proptest_config(fuzz::config())]

        #[test]
        fn fuzz_checkpoints(damage in damage()) {
            let whole = sample().to_bytes();
            let damaged = damage.done_to(whole.clone());
            prop_assert_eq!(Manifest::parse(&damaged).is_ok(), damaged == whole);
        }

        #[test]
        fn fuzz_checkpoints_behind_the_checksum(damage in damage()) {
            let body = damage.done_to(tuple::encode::<Manifest>(sample()));
            if let Ok(found) = Manifest::parse(&with_header(&body)) {
                prop_assert!(Manifest::parse(&found.to_bytes()).unwrap().components == found.components);
            }
        }
    }
}
