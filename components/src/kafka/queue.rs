//! librdkafka's queues, of which the `rdkafka` crate shows too little. All unsafe code is here.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_void};
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::Arc;
use std::task::Waker;

use rdkafka::bindings::*;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::{BaseProducer, Producer, ProducerContext};

/// librdkafka reads the clock for each call that takes records, however many.
const BATCH: usize = 64;

/// A queue that wakes a task when it stops being empty.
pub(super) struct Queue {
    queue: *mut rd_kafka_queue_t,
    client: *mut rd_kafka_t,
    /// Taken from `queue` but not yet popped, the next one last.
    ahead: Vec<Fetched>,
    /// It is only lent out, since it must not outlive the client.
    popped: Option<Fetched>,
    _waker: Box<Waker>,
    /// A queue must not outlive its client.
    _owner: Arc<dyn Send + Sync>,
}

// SAFETY: librdkafka's clients, queues and messages may be used from any thread.
unsafe impl Send for Queue {}

impl Queue {
    /// A new queue for a consumer's records, so that another thread can poll for its events.
    pub fn for_records<C: ConsumerContext + 'static>(
        consumer: &Arc<BaseConsumer<C>>,
        waker: Waker,
    ) -> Self {
        // SAFETY: the pointer is the owner's.
        unsafe { Self::new(rd_kafka_queue_new, consumer.client().native_ptr(), consumer, waker) }
    }

    /// The queue that a producer's `poll` serves.
    pub fn of_producer<C: ProducerContext + 'static>(
        producer: &Arc<BaseProducer<C>>,
        waker: Waker,
    ) -> Self {
        let client = producer.client().native_ptr();
        // SAFETY: the pointer is the owner's.
        unsafe { Self::new(rd_kafka_queue_get_main, client, producer, waker) }
    }

    /// # Safety
    /// `client` lives as long as `owner`.
    unsafe fn new(
        open: unsafe extern "C" fn(*mut rd_kafka_t) -> *mut rd_kafka_queue_t,
        client: *mut rd_kafka_t,
        owner: &Arc<impl Send + Sync + 'static>,
        waker: Waker,
    ) -> Self {
        unsafe extern "C" fn wake(_: *mut rd_kafka_t, waker: *mut c_void) {
            // SAFETY: this is the queue's box, which is freed only after the callback is removed.
            unsafe { &*waker.cast::<Waker>() }.wake_by_ref();
        }
        let waker = Box::new(waker);
        // SAFETY: the client is alive, and `drop` removes the callback.
        unsafe {
            let queue = open(client);
            rd_kafka_queue_cb_event_enable(
                queue,
                Some(wake),
                (&raw const *waker).cast_mut().cast(),
            );
            Self {
                queue,
                client,
                ahead: Vec::new(),
                popped: None,
                _waker: waker,
                _owner: owner.clone(),
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        // SAFETY: the queue is alive.
        unsafe { rd_kafka_queue_length(self.queue) == 0 }
    }

    /// Has a partition's records come here. Call it before the partition is assigned.
    pub fn receive(&mut self, topic: &str, partition: i32) {
        // They are from an earlier assignment, and may lie past where this one starts.
        self.ahead.retain(|it| (it.topic(), it.partition()) != (topic.as_bytes(), partition));
        let topic = CString::new(topic).expect("the name was a C string before");
        // SAFETY: the client and both queues are alive, and forwarding counts its own reference.
        unsafe {
            let source = rd_kafka_queue_get_partition(self.client, topic.as_ptr(), partition);
            assert!(!source.is_null(), "a consumer has a queue for any partition");
            rd_kafka_queue_forward(source, self.queue);
            rd_kafka_queue_destroy(source);
        }
    }

    /// Where a partition ended when it was last fetched.
    pub fn end_of(&self, topic: &str, partition: i32) -> Option<i64> {
        let (topic, mut start, mut end) = (CString::new(topic).ok()?, -1, -1);
        // SAFETY: the client is alive, and the pointers last for the call.
        unsafe {
            rd_kafka_get_watermark_offsets(
                self.client,
                topic.as_ptr(),
                partition,
                &mut start,
                &mut end,
            )
        };
        (end >= 0).then_some(end)
    }

    /// The next item of a queue [for records](Self::for_records), without waiting.
    pub fn pop(&mut self) -> Option<&Fetched> {
        if self.ahead.is_empty() {
            let mut batch = [ptr::null_mut(); BATCH];
            // SAFETY: the queue is alive, and there is room for so many.
            let count =
                unsafe { rd_kafka_consume_batch_queue(self.queue, 0, batch.as_mut_ptr(), BATCH) };
            let taken = batch[..count.max(0) as usize].iter().rev();
            self.ahead.extend(taken.filter_map(|it| NonNull::new(*it)).map(Fetched));
        }
        self.popped = self.ahead.pop();
        self.popped.as_ref()
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: this is the last use. The callback runs under the lock that its removal takes.
        unsafe {
            rd_kafka_queue_cb_event_enable(self.queue, None, ptr::null_mut());
            rd_kafka_queue_destroy(self.queue);
        }
    }
}

/// A record, an error, or the news that a partition has been read to its end.
pub(super) struct Fetched(NonNull<rd_kafka_message_t>);

impl Fetched {
    fn fields(&self) -> &rd_kafka_message_t {
        // SAFETY: the message is ours until `drop`.
        unsafe { self.0.as_ref() }
    }

    pub fn code(&self) -> RDKafkaErrorCode {
        self.fields().err.into()
    }

    /// The text of an error.
    pub fn reason(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.value().unwrap_or_default())
    }

    pub fn topic(&self) -> &[u8] {
        let topic = self.fields().rkt;
        if topic.is_null() {
            return &[];
        }
        // SAFETY: the message keeps its topic alive, whose name ends with a NUL.
        unsafe { CStr::from_ptr(rd_kafka_topic_name(topic)) }.to_bytes()
    }

    pub fn partition(&self) -> i32 {
        self.fields().partition
    }

    pub fn offset(&self) -> i64 {
        self.fields().offset
    }

    pub fn timestamp_ms(&self) -> Option<i64> {
        // SAFETY: the message is alive, and the timestamp's type need not be asked for.
        Some(unsafe { rd_kafka_message_timestamp(self.0.as_ptr(), ptr::null_mut()) })
            .filter(|time| *time != -1)
    }

    pub fn key(&self) -> Option<&[u8]> {
        // SAFETY: the message owns these bytes.
        unsafe { bytes(self.fields().key, self.fields().key_len) }
    }

    pub fn value(&self) -> Option<&[u8]> {
        // SAFETY: the message owns these bytes.
        unsafe { bytes(self.fields().payload, self.fields().len) }
    }

    pub fn headers(&self) -> Vec<(String, Option<Vec<u8>>)> {
        let mut headers = ptr::null_mut();
        // SAFETY: the message owns its headers, and each index is below their count. The first call
        // writes to the message, which no other thread has.
        unsafe {
            rd_kafka_message_headers(self.0.as_ptr(), &mut headers);
            let header = |index| {
                let (mut name, mut value, mut len) = (ptr::null(), ptr::null(), 0);
                rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut len);
                (CStr::from_ptr(name).to_string_lossy().into(), bytes(value, len).map(Vec::from))
            };
            (0..if headers.is_null() { 0 } else { rd_kafka_header_cnt(headers) })
                .map(header)
                .collect()
        }
    }
}

impl Drop for Fetched {
    fn drop(&mut self) {
        // SAFETY: this is the last use.
        unsafe { rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}

/// # Safety
/// `start` is null, or points to `len` bytes that last for `'a`.
unsafe fn bytes<'a>(start: *const c_void, len: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller vouches for the bytes.
    (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start.cast(), len) })
}
