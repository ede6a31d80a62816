//! Stock spouts and bolts. They use nothing that a user's own component could not.
//!
//! ```
//! use squall_components::IterSpout;
//! use squall_dataplane::{Result, Topology};
//!
//! let mut topology = Topology::new("numbers");
//! topology.spout("numbers", || IterSpout::new(0..100_u32)).tasks(3).sink("ignore", |_| Ok(()));
//! assert_eq!(topology.run()?.of("numbers").acked, 100);
//! # Ok::<(), squall_dataplane::Error>(())
//! ```

// Derived code names the library that users depend on.
extern crate squall_dataplane as squall;

mod acked_prefix;
mod async_bolt;
pub mod drpc;
mod file;
mod format;
#[cfg(test)]
#[path = "../../tests/common/fuzz.rs"]
mod fuzz;
mod iter;
#[cfg(feature = "kafka")]
mod kafka;
mod load;
mod multilang;
mod registry;
mod saved_position;
mod share;
mod sink;
mod socket;
mod suggestion;
mod transforms;
mod value;
mod window;
#[cfg(feature = "yaml")]
mod yaml;

pub use acked_prefix::AckedPrefix;
pub use async_bolt::{AsyncBolt, PerWorker};
pub use file::{FileSink, FileSpout};
pub use format::{Bytes, Csv, Decode, Encode, Json, Text, Totals};
pub use iter::IterSpout;
#[cfg(feature = "kafka")]
pub use kafka::{
    Decoded, Kafka, KafkaId, KafkaRecord, KafkaRecordRef, KafkaSink, KafkaSpout, Outgoing,
};
pub use load::{Interval, Load, LoadPlan, Records, Replay, StandIn, Tally, Timeline};
pub use multilang::{FromRow, Script, Serializer, ShellBolt, ShellSpout, ToRow, streamparse};
pub use registry::{Added, Inlet, Link, Mistakes, Registry, Routing, Setup};
pub use saved_position::SavedPosition;
pub use sink::Sink;
pub use socket::{Endpoint, TcpSpout, ZeroMqSink, ZeroMqSpout};
pub use transforms::*;
pub use value::*;
pub use window::*;
#[cfg(feature = "yaml")]
pub use yaml::Sources;
