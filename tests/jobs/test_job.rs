//! The topologies that the tests of real processes run. They say what happens on standard output.
//!
//! Tasks are dealt to workers in turn, so the first component's first task is in worker 0.

mod flawed;
mod shares;

use std::time::Duration;
use std::{fs, process, thread};

use squall::prelude::*;

#[derive(clap::Args)]
struct Args {
    #[command(subcommand)]
    job: Job,
}

#[derive(clap::Subcommand)]
enum Job {
    /// Standard input to a bolt that obeys each line
    Obey,
    /// Endless numbers along two paths to one sink, and through a combiner to another
    Diamond,
    /// Tuples of one size, as fast as they are taken
    Flood { bytes: usize, count: Option<usize> },
    /// Two senders, and a bolt for each grouping that depends on who sends
    Routes,
    /// Tasks that say which cores they run on
    Cores,
    /// Bolts that spend known shares of their time on work, sleep, a socket and a child
    Shares,
    /// A pipeline with one flaw, for the web API to find
    Flawed { flaw: flawed::Flaw },
    /// Another graph in each process
    Unstable,
    /// No graph at all
    Unbuildable,
}

#[derive(clap::Args)]
struct Clashing {
    #[arg(long, alias = "workers")]
    staff: Option<usize>,
}

fn main() -> ExitCode {
    if std::env::args().any(|argument| argument == "--staff") {
        return squall::main(|_: Clashing| bail!("the clash was not noticed"));
    }
    squall::main(|Args { job }| {
        let mut topology = Topology::new("test");
        match job {
            Job::Obey => obey(&mut topology),
            Job::Diamond => diamond(&mut topology),
            Job::Flood { bytes, count } => flood(&mut topology, bytes, count),
            Job::Routes => routes(&mut topology),
            Job::Cores => {
                let once = topology.spout("once", || IterSpout::new([()]));
                topology.bolt("pinned", || Cores).tasks(64).all(&once);
                topology.bolt("blocking", || Cores).blocking().all(&once);
            }
            Job::Shares => shares::build(&mut topology),
            Job::Flawed { flaw } => flawed::build(&mut topology, flaw),
            Job::Unstable => {
                let once = topology.spout("once", || IterSpout::new([()]));
                once.sink(&format!("sink-{}", process::id()), |()| say("executed"));
            }
            Job::Unbuildable => bail!("on purpose"),
        }
        Ok(topology)
    })
}

/// One write, so that a line is whole even if its process is killed.
fn say(line: impl ToString) -> Result {
    print!("{}", line.to_string() + "\n");
    Ok(())
}

fn obey(topology: &mut Topology) {
    let lines = topology.spout("lines", || FileSpout::new("-"));
    topology.bolt("obey", Obey::default).shuffle(&lines).sink("last", |()| {
        say("lingering")?;
        loop {
            thread::park();
        }
    });
}

#[derive(Default)]
struct Obey {
    held: Vec<Held>,
    has_failed: bool,
    lingers: bool,
}

impl Bolt for Obey {
    type In = String;
    type Out = ();

    fn execute(&mut self, line: Input<String>, out: &mut Output<()>) -> Result {
        match *line {
            "fail" => bail!("on purpose"),
            "fail once" => ensure!(std::mem::replace(&mut self.has_failed, true), "on purpose"),
            "crash" => process::exit(9),
            "hold" => self.held.push(line.hold(out)),
            "linger" => self.lingers = true,
            _ => {}
        }
        say(line)
    }

    fn finish(&mut self, out: &mut Output<()>) -> Result<Finish> {
        if self.lingers {
            out.emit(());
        }
        say("finish").map(|()| Finish::Done)
    }

    fn cleanup(&mut self) -> Result {
        say("cleanup")
    }
}

fn diamond(topology: &mut Topology) {
    let numbers = topology.spout("numbers", Numbers::default);
    let path = |name| numbers.map(name, move |n| format!("{name} {n}")).tasks(2);
    let (left, right) = (path("left"), path("right"));
    left.sink("sink", |line| say(line)).tasks(2).fields(&right, |line, key| key.of(line));

    let unpack = |part: Input<(u64, Vec<u64>)>, _: &mut Output<()>| {
        part.1.iter().try_for_each(|n| say(format!("combined {n}")))
    };
    let packing = topology.bolt("unpack", move || bolt_fn(unpack)).tasks(2);
    packing.combine(&numbers.map("pass", |n| n).tasks(3), |n, lists| {
        lists.of(n % 7).push(n);
        Ok(())
    });
}

#[derive(Default)]
struct Numbers(u64);

impl Spout for Numbers {
    type Out = u64;
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        out.emit((), self.0);
        self.0 += 1;
        Ok(Next::At(out.now() + Duration::from_micros(500)))
    }

    fn close(&mut self) -> Result {
        say(format!("emitted {}", self.0))
    }
}

fn flood(topology: &mut Topology, bytes: usize, count: Option<usize>) {
    let payloads = move || (0..).map(move |n: usize| vec![n as u8; bytes]);
    let source = match count {
        Some(count) => topology.spout("source", move || IterSpout::new(payloads().take(count))),
        None => topology.spout("source", move || IterSpout::new(payloads())),
    };
    let mut seen = 0_usize;
    source.sink("sink", move |payload| {
        ensure!(payload == vec![seen as u8; bytes], "tuple {seen} is not as it was sent");
        seen += 1;
        if seen == 10 { say("flowing") } else { Ok(()) }
    });
}

fn routes(topology: &mut Topology) {
    let senders = topology.spout("once", || IterSpout::new([(), ()])).tasks(2);
    let numbers = senders.flat_map("numbers", |(), out: &mut Output<(u8, u32)>| {
        (0..8).for_each(|n| out.emit((n, process::id())));
        Ok(())
    });
    let numbers = numbers.tasks(2);
    let receiver = || {
        bolt_fn(|input: Input<(u8, u32)>, out: &mut Output<()>| {
            let ((n, sender), task) = (*input, out.task());
            let from = if sender == process::id() { "here" } else { "afar" };
            say(format!("{} {from} {n} {}", task.component(), task.index()))
        })
    };
    topology.bolt("fields", receiver).tasks(4).fields(&numbers, |(n, _), key| key.of(n));
    topology.bolt("local", receiver).tasks(4).local_or_shuffle(&numbers);
    topology.bolt("shuffle", receiver).tasks(4).shuffle(&numbers);
}

struct Cores;

impl Bolt for Cores {
    type In = ();
    type Out = ();

    fn prepare(&mut self, _: &Task) -> Result {
        thread::spawn(|| say_cores("spawned")).join().unwrap()
    }

    fn execute(&mut self, _: Input<()>, out: &mut Output<()>) -> Result {
        say_cores(out.task().component())?;
        say(format!("thread {}", thread::current().name().unwrap_or_default()))
    }
}

fn say_cores(who: &str) -> Result {
    let status = fs::read_to_string("/proc/thread-self/status")?;
    let cores = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
    say(format!("{who} {}", cores.context("no cores are listed")?.trim()))
}
