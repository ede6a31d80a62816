//! Windows and windowed joins.
//!
//! A [`Window`] is a `shape`. The `bolt` folds each tuple into its key's `panes`, and `open` closes
//! windows as timers come due. `typed` and `join` put such a bolt together from closures,
//! and `yaml` from options.

mod bolt;
mod dates;
mod join;
mod open;
mod panes;
mod shape;
mod typed;
mod yaml;

use squall_dataplane::Tuple;

pub use bolt::WindowBolt;
pub use dates::{format_time, parse_time};
pub use join::JoinNode;
pub use shape::Window;
pub use typed::{WindowNode, Windows};
pub(crate) use yaml::register;

/// What a window holds in place of its tuples.
pub trait Aggregate: Tuple + Clone + Default + Sync {}

impl<A: Tuple + Clone + Default + Sync> Aggregate for A {}

/// What one key's window has come to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Tuple)]
pub struct Windowed<K, V> {
    /// `()` for windows that have no key.
    pub key: K,
    /// In milliseconds since 1970, or the number of the key's tuples before the window.
    pub start: i64,
    /// The first time, or tuple, that is not in it.
    pub end: i64,
    /// The aggregate, or one pair of a join.
    pub value: V,
}
