//! Leads the dead letters of bolts to those that read a spout's.
//!
//! They could not go by way of the spout, whose barrier or end may be ahead of them.

use super::{Component, Subscription};
use crate::{DeadLetter, Side};

pub(crate) const DEAD_LETTERS: Side<DeadLetter> = Side::new("__dead_letters");

/// Subscribes each reader of a spout's dead letters to the bolts behind that spout as well. A bolt
/// behind several takes the first.
pub(super) fn extend_to_bolts(components: &mut [Component]) {
    let mut readers = Vec::new();
    for (reader, component) in components.iter().enumerate() {
        let inputs = (0..).zip(&component.inputs).filter(|(_, it)| it.reads_dead_letters());
        readers.extend(inputs.map(|(number, input)| (reader, number, input.clone())));
    }
    for bolt in 0..components.len() {
        let upstream = upstream_of(components, bolt, |input| !input.reads_dead_letters());
        let spouts = readers.iter().map(|(.., input)| input.source);
        let spout = spouts.filter(|&spout| spout != bolt && upstream[spout]).min();
        for (reader, number, input) in readers.iter().filter(|it| Some(it.2.source) == spout) {
            let would_cycle = upstream_of(components, bolt, |_| true)[*reader];
            if !would_cycle && !components[bolt].is_spout {
                let copy = Subscription { source: bolt, copy_of: Some(*number), ..input.clone() };
                components[*reader].inputs.push(copy);
            }
        }
    }
}

/// For each component, whether it is `start` or leads to it by inputs that are `followed`.
fn upstream_of(
    components: &[Component],
    start: usize,
    is_followed: impl Fn(&Subscription) -> bool,
) -> Vec<bool> {
    let (mut found, mut left) = (vec![false; components.len()], vec![start]);
    while let Some(next) = left.pop() {
        if !std::mem::replace(&mut found[next], true) {
            let inputs = components[next].inputs.iter().filter(|it| is_followed(it));
            left.extend(inputs.map(|input| input.source));
        }
    }
    found
}

impl Subscription {
    pub(crate) fn reads_dead_letters(&self) -> bool {
        self.side == Some(DEAD_LETTERS.name)
    }
}
