//! The small components that a pipeline needs between its source and its sink.

mod split;

pub use split::Split;

use crate::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.bolt("split", split::add);
}
