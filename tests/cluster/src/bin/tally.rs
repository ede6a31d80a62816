//! Keyed counts and event-time windows of seeded events, which go to the file `out`.
//!
//! Files in its folder steer it. `limit` says how many events there are so far, and with an `end`
//! after the number that there will be no more. A worker that finds `die-saving`, `die-restoring`
//! or `die-committing` at that moment takes the file and kills itself.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use squall::prelude::*;
use squall::{FileSink, Text, Window, keys};
use squall_drills::tally::{LATENESS, WINDOW, event};
use squall_drills::{Signal, signal};

#[derive(clap::Args)]
struct Args {
    folder: PathBuf,
    seed: u64,
    /// Of the counter and of the windows
    #[arg(long, default_value_t = 2)]
    tasks: usize,
    /// Keep the counts as another type
    #[arg(long)]
    retyped: bool,
    /// Save no position
    #[arg(long)]
    one_off: bool,
}

fn main() -> ExitCode {
    squall::main(|Args { folder, seed, tasks, retyped, one_off }| {
        let mut topology = Topology::new("tally");
        topology.set(keys::CHECKPOINT_INTERVAL, 20).set(keys::WORKERS, 2);
        topology.set(keys::DRAIN_TIMEOUT, 45).set(keys::IDLE_TIMEOUT, 1000);
        let source = Events { folder: folder.clone(), seed, one_off, ..Events::default() };
        let events = topology.spout("events", move || source.clone()).tasks(2);

        let counter = Count { folder: folder.clone(), counts: KeyedState::new(), retyped };
        let counts = topology.bolt("count", move || counter.clone()).tasks(tasks);
        let counts = counts.fields(&events, |(id, _), key| key.of(id));
        let windows = Window::tumbling(Duration::from_millis(WINDOW as u64))
            .over(&events)
            .by::<u64>(|event| event.0)
            .event_time(LATENESS, |(_, time)| time)
            .count("window")
            .tasks(tasks)
            .map("text", |it| format!("window {} {} {}", it.key, it.start, it.value));

        let out = move || FileSink::new(folder.join("out"), Text::new());
        topology.bolt("out", out).tasks(2).shared().shuffle(&counts).shuffle(&windows);
        Ok(topology)
    })
}

#[derive(Clone, Default)]
struct Events {
    folder: PathBuf,
    seed: u64,
    one_off: bool,
    next: u64,
    limit: u64,
    /// The last limit that it has said it reached.
    noted: Option<u64>,
}

impl Spout for Events {
    type Out = (u64, i64);
    type Id = ();

    fn open(&mut self, task: &Task) -> Result {
        self.next = task.index() as u64;
        Ok(())
    }

    fn state(&mut self, state: &mut State) -> Result {
        if self.one_off { Ok(()) } else { state.value("next", &mut self.next) }
    }

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        if self.next >= self.limit {
            let text = fs::read_to_string(self.folder.join("limit"))?;
            self.limit = text.trim_end_matches(" end").parse()?;
            if self.next >= self.limit {
                if self.noted.replace(self.limit) != Some(self.limit) {
                    let note = self.folder.join(format!("emitted-{}", self.next % 2));
                    fs::write(note, self.limit.to_string())?;
                }
                let later = Next::At(out.now() + Duration::from_millis(5));
                return Ok(if text.ends_with("end") { Next::End } else { later });
            }
        }
        out.emit((), event(self.seed, self.next));
        self.next += 2;
        Ok(Next::More)
    }

    fn is_finite(&self) -> bool {
        self.one_off
    }
}

#[derive(Clone)]
struct Count {
    folder: PathBuf,
    counts: KeyedState<u64, u64>,
    retyped: bool,
}

impl Bolt for Count {
    type In = (u64, i64);
    type Out = String;
    const STATEFUL: bool = true;

    fn state(&mut self, state: &mut State) -> Result {
        trap(&self.folder, if state.is_restoring() { "die-restoring" } else { "die-saving" });
        match self.retyped {
            true => state.keyed("counts", &mut KeyedState::<u64, String>::new()),
            false => state.keyed("counts", &mut self.counts),
        }
    }

    fn committed(&mut self) -> Result {
        trap(&self.folder, "die-committing");
        Ok(())
    }

    fn execute(&mut self, event: Input<(u64, i64)>, out: &mut Output<String>) -> Result {
        let count = self.counts.of(event.0);
        *count += 1;
        out.emit(format!("count {} {count}", event.0));
        Ok(())
    }

    fn finish(&mut self, out: &mut Output<String>) -> Result<Finish> {
        self.counts.drain().for_each(|(key, total)| out.emit(format!("total {key} {total}")));
        Ok(Finish::Done)
    }
}

fn trap(folder: &Path, name: &str) {
    if fs::remove_file(folder.join(name)).is_ok() {
        signal(std::process::id(), Signal::KILL);
    }
}
