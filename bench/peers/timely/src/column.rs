//! A container that holds many records without an allocation for each.

use std::io::Write;
use std::mem;

use columnar::bytes::stash::Stash;
use columnar::{Len, Push, Strings};
use timely::Accountable;
use timely::bytes::arc::Bytes;
use timely::dataflow::channels::ContainerBytes;

/// Byte strings end to end in one buffer, which are read in place even off the network.
#[derive(Clone, Default)]
pub struct Column(Stash<Strings, Bytes>);

impl Column {
    pub fn with_capacity(records: usize, bytes: usize) -> Column {
        let (bounds, values) = (Vec::with_capacity(records), Vec::with_capacity(bytes));
        Column(Stash::Typed(Strings { bounds, values }))
    }

    #[inline(always)]
    pub fn push(&mut self, record: &[u8]) {
        let Stash::Typed(records) = &mut self.0 else {
            unreachable!("a received column is only read")
        };
        records.push(record);
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let Strings { bounds, values } = self.0.borrow();
        let mut start = 0;
        bounds.iter().map(move |&end| &values[mem::replace(&mut start, end) as usize..end as usize])
    }
}

impl Accountable for Column {
    fn record_count(&self) -> i64 {
        self.0.len() as i64
    }
}

impl ContainerBytes for Column {
    fn from_bytes(bytes: Bytes) -> Column {
        Column(Stash::try_from_bytes(bytes).expect("the other process sends whole columns"))
    }

    fn length_in_bytes(&self) -> usize {
        self.0.length_in_bytes()
    }

    fn into_bytes<W: Write>(&self, writer: &mut W) {
        self.0.write_bytes(writer).expect("timely reserves the length");
    }
}
