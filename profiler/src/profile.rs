//! Where the time went, as a tree of named frames.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Deeper frames count as their caller. It bounds every recursion over the tree.
const DEEPEST: usize = 300;

/// The time of threads and child processes, by component and call stack.
#[derive(Default, Serialize, Deserialize)]
pub struct Profile {
    /// For how long it was taken.
    pub duration: Duration,
    /// What a reader should know of its limits.
    pub notes: BTreeSet<String>,
    #[serde(rename = "frames")]
    pub(crate) root: Frame,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Outline", into = "Outline")]
pub(crate) struct Frame {
    /// Its callees' included.
    pub micros: u64,
    pub callees: BTreeMap<String, Frame>,
}

/// A tree as rows of depth, name and own time, since JSON may not nest as deeply as calls do.
type Outline = Vec<(usize, String, u64)>;

impl Profile {
    /// Adds time to a stack, whose outermost frame comes first.
    pub fn add<'a>(&mut self, stack: impl IntoIterator<Item = &'a str>, time: Duration) {
        self.root.add(stack, time.as_micros() as u64);
    }

    /// Adds the profile of another process, taken at the same time.
    pub fn merge(&mut self, other: Self) {
        self.duration = self.duration.max(other.duration);
        self.notes.extend(other.notes);
        self.root.add_outline(other.root.into());
    }
}

impl Frame {
    fn add<'a>(&mut self, stack: impl IntoIterator<Item = &'a str>, micros: u64) {
        if micros == 0 {
            return;
        }
        let mut frame = self;
        for name in stack.into_iter().take(DEEPEST) {
            frame.micros = frame.micros.saturating_add(micros);
            frame = frame.callees.entry(name.into()).or_default();
        }
        frame.micros = frame.micros.saturating_add(micros);
    }

    fn add_outline(&mut self, outline: Outline) {
        let mut stack = Vec::new();
        for (depth, name, micros) in &outline {
            stack.truncate(*depth);
            stack.push(name.as_str());
            self.add(stack.iter().copied(), *micros);
        }
    }

    fn list(self, depth: usize, outline: &mut Outline) {
        for (name, frame) in self.callees {
            let own =
                frame.callees.values().fold(frame.micros, |own, it| own.saturating_sub(it.micros));
            outline.push((depth, name, own));
            frame.list(depth + 1, outline);
        }
    }
}

impl From<Outline> for Frame {
    fn from(outline: Outline) -> Self {
        let mut root = Self::default();
        root.add_outline(outline);
        root
    }
}

impl From<Frame> for Outline {
    fn from(root: Frame) -> Self {
        let mut outline = Vec::new();
        root.list(0, &mut outline);
        outline
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn profile(stacks: &[(&str, u64)]) -> Profile {
        let mut profile = Profile::default();
        for (stack, micros) in stacks {
            profile.add(stack.split(' '), Duration::from_micros(*micros));
        }
        profile
    }

    #[test]
    fn profiles_travel_as_json_and_merge_by_stack() {
        let deep = ["f"; 2 * DEEPEST].join(" ");
        let sent = serde_json::to_string(&profile(&[("a b", 1), ("a", 2), (&deep, 4)])).unwrap();
        let mut merged = profile(&[("a b", 8), ("c b", 16)]);
        merged.merge(serde_json::from_str(&sent).unwrap());

        let whole = profile(&[("a b", 9), ("a", 2), ("c b", 16), (&deep, 4)]);
        assert_eq!(merged.root.micros, 31);
        assert_eq!(Outline::from(merged.root), Outline::from(whole.root));
    }
}
