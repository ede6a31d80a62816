//! Checkpoints that earlier releases wrote can still be restored. Never write one of them anew: for
//! a new version of the format, add a folder, which the test fills if it is empty.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use squall_dataplane::{
    Bolt, Finish, Input, KeyedState, Next, Output, Result, Spout, SpoutOutput, State, Topology,
};
use squall_store::{DurableStore, Location};

/// How many numbers the checkpoints count.
const SAVED: u64 = 1000;

/// A sum, the numbers, and the first one as text if it is odd.
type Seen = (f64, Vec<u32>, Option<String>);
type All = BTreeMap<String, Seen>;

/// Keys are short and long, and enough for objects beside the manifest.
fn key(number: u64) -> String {
    format!("{}{}", "é".repeat(number as usize % 10), number % 200)
}

fn note(seen: &mut Seen, number: u64) {
    seen.0 += number as f64;
    seen.1.push(number as u32);
    seen.2 = seen.2.take().or((number % 2 == 1).then(|| number.to_string()));
}

struct Numbers {
    next: u64,
    end: u64,
}

impl Spout for Numbers {
    type Out = (String, u64);
    type Id = ();

    fn state(&mut self, state: &mut State) -> Result {
        state.value("next", &mut self.next)
    }

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        if self.next == self.end {
            return Ok(Next::Idle);
        }
        out.emit((), (key(self.next), self.next));
        self.next += 1;
        Ok(Next::More)
    }
}

#[derive(Clone, Default)]
struct Keep {
    seen: KeyedState<String, Seen>,
    all: Arc<Mutex<All>>,
}

impl Bolt for Keep {
    type In = (String, u64);
    type Out = ();
    const STATEFUL: bool = true;

    fn state(&mut self, state: &mut State) -> Result {
        state.keyed("seen", &mut self.seen)
    }

    fn execute(&mut self, input: Input<Self::In>, _: &mut Output<()>) -> Result {
        note(self.seen.of(input.0), input.1);
        Ok(())
    }

    fn finish(&mut self, _: &mut Output<()>) -> Result<Finish> {
        self.all.lock().unwrap().extend(self.seen.drain());
        Ok(Finish::Done)
    }
}

/// Runs until it has emitted so many `more`, and stops. Returns that state.
fn run(folder: &Path, tasks: usize, end: u64, more: u64) -> Result<All> {
    let (mut topology, keep) = (Topology::new("kept"), Keep::default());
    let (numbers, all) =
        (topology.spout("numbers", move || Numbers { next: 0, end }), keep.all.clone());
    topology
        .bolt("keep", move || keep.clone())
        .tasks(tasks)
        .fields(&numbers, |it, key| key.of(it.0));
    let worker =
        topology.start_with(Arc::new(DurableStore::open(Location::Folder(folder.into()))?))?;
    while worker.metrics().of("numbers").acked < more && !worker.is_over() {
        std::thread::sleep(Duration::from_millis(1));
    }
    assert_eq!(worker.stop()?.of("numbers").acked, more);
    Ok(all.lock().unwrap().clone())
}

#[test]
fn every_version_is_restored_at_any_task_count() -> Result {
    let mut expected = All::new();
    (0..2 * SAVED).for_each(|number| note(expected.entry(key(number)).or_default(), number));
    for version in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/checkpoints"))? {
        let version = version?.path();
        if fs::read_dir(&version)?.next().is_none() {
            run(&version, 2, SAVED, SAVED)?;
        }
        for tasks in [2, 3] {
            let copy = tempfile::tempdir()?;
            for file in fs::read_dir(&version)? {
                let file = file?;
                fs::copy(file.path(), copy.path().join(file.file_name()))?;
            }
            assert!(run(copy.path(), tasks, 2 * SAVED, SAVED)? == expected, "{version:?}");
        }
    }
    Ok(())
}
