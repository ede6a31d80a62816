//! What a checkpoint has of a sink.

use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use squall_dataplane::Tuple;

/// What librdkafka adds to a record's size at most, and to each of its headers'.
const RECORD_OVERHEAD: usize = 36;
const HEADER_OVERHEAD: usize = 10;

/// One task's records of one checkpoint.
#[derive(Tuple)]
pub struct Parcel {
    /// The transactional id.
    pub sender: String,
    /// Stands for one life of that task, so that no other's checkpoints are taken for its own.
    pub life: u64,
    pub checkpoint: u64,
    pub records: Vec<Record>,
}

#[derive(Default, Tuple)]
pub struct Record {
    pub topic: String,
    pub partition: Option<i32>,
    pub timestamp_ms: Option<i64>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Record {
    pub fn of(record: BaseRecord<[u8], [u8], usize>) -> Self {
        let headers = record.headers.iter().flat_map(Headers::iter);
        Self {
            topic: record.topic.into(),
            // To librdkafka these two numbers mean that none is given.
            partition: record.partition.filter(|it| *it != -1),
            timestamp_ms: record.timestamp.filter(|it| *it != 0),
            key: record.key.map(Vec::from),
            value: record.payload.map(Vec::from),
            headers: headers.map(|it| (it.key.into(), it.value.map(Vec::from))).collect(),
        }
    }

    pub fn bytes(&self) -> usize {
        let length = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
        let headers =
            self.headers.iter().map(|(name, value)| HEADER_OVERHEAD + name.len() + length(value));
        RECORD_OVERHEAD + length(&self.key) + length(&self.value) + headers.sum::<usize>()
    }

    pub fn outgoing(&self) -> BaseRecord<'_, [u8], [u8]> {
        let add = |headers: OwnedHeaders, (key, value): &(String, Option<Vec<u8>>)| {
            headers.insert(Header { key, value: value.as_deref() })
        };
        BaseRecord {
            topic: &self.topic,
            partition: self.partition,
            payload: self.value.as_deref(),
            key: self.key.as_deref(),
            timestamp: self.timestamp_ms,
            headers: (!self.headers.is_empty())
                .then(|| self.headers.iter().fold(OwnedHeaders::new(), add)),
            delivery_opaque: (),
        }
    }
}
