//! Files and sockets, in whole topologies. The ZeroMQ tests need what `tests/install` installs.

// Derived code names the library that users depend on.
extern crate squall_dataplane as squall;

mod checkpoints;
mod counts;
mod following;
mod formats;
mod lines;
mod sinks;
mod tcp;
#[path = "../../../tests/common/unsteady.rs"]
mod unsteady;
#[cfg(feature = "yaml")]
mod yaml;
mod zeromq;

use std::net::TcpListener;
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use squall::{Stream, Tuple};

/// For a busy machine. It says nothing about speed.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Tuple, Serialize, Deserialize)]
struct Order {
    order_id: u32,
    item: String,
    price: Option<f64>,
}

fn order(order_id: u32, item: &str, price: Option<f64>) -> Order {
    Order { order_id, item: item.into(), price }
}

/// The tuples of a stream, as they come.
struct Tap<T>(Receiver<T>);

impl<T: Tuple> Tap<T> {
    fn on(stream: &Stream<T>, name: &str) -> Self {
        let (sender, tuples) = channel();
        stream.sink(name, move |tuple| sender.send(T::owned(tuple)).or(Ok(())));
        Self(tuples)
    }

    #[track_caller]
    fn take(&self, count: usize) -> Vec<T> {
        (0..count).map_while(|_| self.0.recv_timeout(PATIENCE).ok()).collect()
    }
}

#[track_caller]
fn until(what: &str, mut check: impl FnMut() -> bool) {
    let began = Instant::now();
    while !check() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// An address on loopback that no other test, and no outgoing connection, will take.
fn free_address() -> String {
    static TAKEN: std::sync::atomic::AtomicU8 = std::sync::atomic::AtomicU8::new(2);
    let host = TAKEN.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    let [.., high, low] = std::process::id().to_be_bytes();
    let own = TcpListener::bind(format!("127.{high}.{low}.{host}:0"));
    own.or_else(|_| TcpListener::bind("127.0.0.1:0")).unwrap().local_addr().unwrap().to_string()
}

/// Each file's name and text, by name.
fn files_in(folder: &Path) -> Vec<(String, String)> {
    let entries = std::fs::read_dir(folder).unwrap().map(Result::unwrap);
    let mut files = Vec::from_iter(entries.filter_map(|entry| {
        Some((entry.file_name().into_string().ok()?, std::fs::read_to_string(entry.path()).ok()?))
    }));
    files.sort();
    files
}

fn numbers(range: std::ops::Range<usize>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}
