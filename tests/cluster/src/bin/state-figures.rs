//! Measures what large state costs: the stall in a checkpoint, and with `--workers 2` the recovery
//! from `kill -9`. The keys are texts such as `user-1234567`, and every one keeps changing.

use std::fmt::Write;
use std::time::{Duration, Instant, SystemTime};

use squall::prelude::*;
use squall::{Run, keys};
use squall_drills::{Signal, signal};

const STALL_CHECKPOINTS: u64 = 5;
const KILLS: usize = 6;
const LOOK: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
struct Args {
    /// How many keys there are
    keys: u64,
    /// The tasks that share them
    #[arg(long, default_value_t = 1)]
    tasks: usize,
}

fn main() -> ExitCode {
    let build = |Args { keys: count, tasks }| {
        let mut topology = Topology::new("state-figures");
        topology.set(keys::STATE_START, "scratch").set(keys::DRAIN_TIMEOUT, 60);
        let users = topology.spout("users", move || Users { count, ..Users::default() });
        topology.bolt("count", Count::default).tasks(tasks).fields(&users, |it, key| key.of(it));
        Ok(topology)
    };
    squall::drive(build, |mut run| {
        until(&mut run, |run| !reported(run, "gap_us").is_empty())?;
        if run.processes().len() == 1 {
            stall(&mut run)?
        } else {
            recovery(&mut run)?
        }
        run.time_limit = Some(Duration::ZERO);
        Ok(run.wait()?.exit_code())
    })
}

fn stall(run: &mut Run) -> Result {
    await_checkpoints(run, STALL_CHECKPOINTS + 1)?;
    let last = run.metrics().checkpoint().context("there is no checkpoint")?;
    let gap = Duration::from_micros(reported(run, "gap_us")[0]);
    let megabytes = last.bytes / 1_000_000;
    println!("longest stall {gap:.1?}; a checkpoint of {megabytes} MB took {:.2?}", last.took);
    Ok(())
}

fn recovery(run: &mut Run) -> Result {
    for kill in 0..KILLS {
        await_checkpoints(run, 2)?;
        let (workers, killed) = (run.processes(), unix_micros());
        signal(workers[kill % workers.len()], Signal::KILL);
        let tasks = reported(run, "flows_since").len();
        let flowing = |run: &Run| {
            Vec::from_iter(reported(run, "flows_since").into_iter().filter(|&it| it > killed))
        };
        until(run, |run| flowing(run).len() == tasks)?;
        let took = Duration::from_micros(flowing(run).into_iter().max().unwrap_or(0) - killed);
        let restored: u64 = reported(run, "restored").iter().sum();
        println!(
            "worker {}: {restored} keys are back, and tuples flow, after {took:.2?}",
            kill % workers.len()
        );
    }
    Ok(())
}

fn await_checkpoints(run: &mut Run, count: u64) -> Result {
    let id = |run: &Run| run.metrics().of("count").checkpoint;
    let last = id(run) + count;
    until(run, |run| id(run) >= last)
}

fn until(run: &mut Run, is_true: impl Fn(&Run) -> bool) -> Result {
    while !is_true(run) {
        ensure!(run.follow(LOOK), "the run has ended early");
    }
    Ok(())
}

fn reported(run: &Run, name: &str) -> Vec<u64> {
    run.metrics().tasks.iter().filter_map(|task| task.custom.get(name)?.as_u64()).collect()
}

fn unix_micros() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

/// Goes round all keys. From the second round on it notes the longest time between two calls,
/// which no stall of its executor or of the bolt's can be longer than.
#[derive(Default)]
struct Users {
    count: u64,
    emitted: u64,
    text: String,
    called: Option<Instant>,
    gap: Duration,
}

impl Spout for Users {
    type Out = String;
    type Id = ();

    fn state(&mut self, state: &mut State) -> Result {
        state.value("emitted", &mut self.emitted)
    }

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        if self.emitted >= self.count {
            let now = Instant::now();
            let gap = now - self.called.replace(now).unwrap_or(now);
            if gap > self.gap {
                self.gap = gap;
                out.task().report_metric("gap_us", gap.as_micros() as u64);
            }
        }
        self.text.clear();
        write!(self.text, "user-{}", self.emitted % self.count)?;
        out.emit((), &self.text);
        self.emitted += 1;
        Ok(Next::More)
    }
}

#[derive(Default)]
struct Count {
    counts: KeyedState<String, u64>,
    flows: bool,
}

impl Bolt for Count {
    type In = String;
    type Out = ();
    const STATEFUL: bool = true;

    fn state(&mut self, state: &mut State) -> Result {
        state.keyed("counts", &mut self.counts)
    }

    fn execute(&mut self, user: Input<String>, out: &mut Output<()>) -> Result {
        if !std::mem::replace(&mut self.flows, true) {
            out.task().report_metric("restored", self.counts.len());
            out.task().report_metric("flows_since", unix_micros());
        }
        *self.counts.of(user) += 1;
        Ok(())
    }
}
