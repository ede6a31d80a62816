//! Knows when every tuple that grew from one record has been processed, in 16 bytes a record.
//!
//! Each delivery of a tuple gets a random 64-bit *edge* id. That id is XORed into the tree's
//! checksum twice: by whoever sent the tuple, and by whoever finished with it. So the checksum is
//! zero when nothing is outstanding, in whatever order the reports arrive, and at any other moment
//! only by a chance of one in 2^64.
//!
//! ```
//! use squall_acker::Table;
//!
//! let (line, first_word, second_word) = (0b001, 0b010, 0b100);
//! let mut table = Table::new(1, 0);
//!
//! // The spout sends a line.
//! let root = table.plant(30_000);
//! assert!(!table.xor(root, line));
//! // One word is counted before the splitter has even reported it.
//! assert!(!table.xor(root, first_word));
//! // The splitter reports its input and its children in one step.
//! assert!(!table.xor(root, line ^ first_word ^ second_word));
//! // The last word completes the tree.
//! assert!(table.xor(root, second_word));
//! ```
//!
//! A [`Table`] has one writer, the spout task that owns it, so nothing can come between checking a
//! slot's generation and changing its checksum. Other threads hand it their reports in batches
//! through a lock-free [`Inbox`], which costs one atomic operation a batch and none a tuple.

mod inbox;
mod root;
mod table;

pub use inbox::{Inbox, Letter, Letters};
pub use root::Root;
pub use table::Table;
