//! Runs one bolt, or a whole topology, inside a `#[test]`: on one thread and a simulated clock.
//!
//! ```
//! # use squall_dataplane::*;
//! use squall_dataplane::testing::BoltTest;
//!
//! let mut test = BoltTest::new(|| {
//!     bolt_fn(|text: Input<String>, out: &mut Output<u8>| {
//!         out.emit(text.parse::<u8>()?);
//!         Ok(())
//!     })
//! })?;
//! assert_eq!(test.send("42")?, [42]);
//! assert_eq!(test.send("420").unwrap_err().to_string(), "bolt: number too large to fit in target type");
//! # Ok::<(), squall_dataplane::Error>(())
//! ```

mod bolt_test;
mod ends;
mod simulation;

pub use bolt_test::BoltTest;
pub use ends::{Collected, Feed, collect, feed};
pub use simulation::Simulation;
