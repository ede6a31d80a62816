//! From a call of `emit` to a posted batch.
//!
//! An [`Output`] finds the stream, its `routes` pick the tasks, and the [`Outbox`] writes the tuple
//! into the `lane` of each, as part of the current one of its `runs`. A `combiner` folds tuples into
//! `partials` first, and `bundles` tracks those.

mod bundles;
mod combiner;
mod held;
mod journal;
mod lane;
mod ledger;
mod outbox;
mod output;
mod partials;
mod reports;
mod routes;
mod runs;
mod spout_output;
mod stamp;
mod turns;
mod window;

pub(crate) use combiner::Combiner;
pub use held::Held;
pub(crate) use journal::Journal;
pub(crate) use ledger::Record;
pub(crate) use outbox::{Mark, Outbox};
pub use output::{Emission, Output};
pub use partials::Partials;
pub use routes::Targets;
pub(crate) use routes::{AnyRoutes, ChooseFn, KeyFn, Routes};
pub(crate) use runs::RunId;
pub(crate) use spout_output::Rejected;
pub use spout_output::{SpoutEmission, SpoutOutput};
pub(crate) use stamp::EventTime;
