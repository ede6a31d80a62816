//! The job that the drills run: endless numbers from a source that can resume, through a relay,
//! into a file. Its flags make it misbehave.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use squall::prelude::*;

#[derive(clap::Args, Clone)]
struct Args {
    /// Holds the source's position, and the sink's file
    directory: PathBuf,
    /// The most numbers in a second
    #[arg(long, default_value_t = 2000)]
    rate: u32,
    /// What the sink writes beside each number
    #[arg(long, default_value = "first")]
    build: String,
    /// The relay prints this file as it starts, and cannot start without it
    #[arg(long)]
    greeting: Option<PathBuf>,
    /// The relay starts processes that try to outlive it, and notes their pids in `strays-*`
    #[arg(long)]
    strays: bool,
    /// The relay fails every tuple, and says so at length, until there is a file `relent`
    #[arg(long)]
    complain: bool,
    /// The relay has another name in a worker than it has at submission
    #[arg(long)]
    fickle: bool,
}

struct Numbers {
    position: Option<File>,
    path: PathBuf,
    next: u64,
    pending: BTreeSet<u64>,
    interval: Duration,
    due: Instant,
}

impl Spout for Numbers {
    type Out = u64;
    type Id = u64;

    // Not in `open`: a build that replaces another is opened while that one still advances.
    fn activate(&mut self) {
        self.position.get_or_insert_with(|| {
            self.next =
                fs::read_to_string(&self.path).ok().and_then(|text| text.parse().ok()).unwrap_or(0);
            File::options().create(true).write(true).truncate(false).open(&self.path).unwrap()
        });
    }

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        if out.now() >= self.due {
            self.due = out.now() + self.interval;
            self.pending.insert(self.next);
            out.emit(self.next, self.next);
            self.next += 1;
        }
        Ok(Next::At(self.due))
    }

    fn ack(&mut self, number: u64) {
        self.pending.remove(&number);
        let resume_at = self.pending.first().unwrap_or(&self.next);
        self.position
            .as_ref()
            .unwrap()
            .write_all_at(format!("{resume_at:020}").as_bytes(), 0)
            .unwrap();
    }
}

struct Relay(Args);

impl Relay {
    /// Whichever task removes the file never returns.
    fn hang_if_told_to(&self, file: &str) {
        if fs::remove_file(self.0.directory.join(file)).is_ok() {
            std::thread::sleep(Duration::MAX);
        }
    }
}

impl Bolt for Relay {
    type In = u64;
    type Out = u64;

    fn prepare(&mut self, task: &Task) -> Result {
        println!(
            "relaying for {}, mood {:?}",
            task.topology(),
            task.settings().get::<String>("mood")?
        );
        self.hang_if_told_to("hang-in-prepare");
        if let Some(path) = &self.0.greeting {
            println!(
                "{}",
                fs::read_to_string(path).map_err(|error| squall::anyhow!(
                    "no greeting in {}: {error}",
                    path.display()
                ))?
            );
        }
        if self.0.strays {
            // All are orphans that ignore SIGTERM. They leave the process group, or forget their
            // environment, or both.
            let script = "trap '' TERM; for how in setsid 'env -i' 'setsid env -i'; do $how sleep 600 & echo $! >>\"strays-$how\"; done";
            Command::new("sh").args(["-c", script]).current_dir(&self.0.directory).status()?;
        }
        Ok(())
    }

    fn execute(&mut self, number: Input<u64>, out: &mut Output<u64>) -> Result {
        if number.is_multiple_of(100) {
            self.hang_if_told_to("hang");
        }
        if self.0.complain && !self.0.directory.join("relent").exists() {
            eprintln!("{}", "no! ".repeat(250));
            squall::bail!("{} is \u{1b}[31mrefused", *number);
        }
        out.emit(number);
        Ok(())
    }
}

fn main() -> ExitCode {
    squall::main(|args: Args| {
        let mut topology = Topology::new("numbers");
        let path = args.directory.join("position");
        let source = move || Numbers {
            position: None,
            path: path.clone(),
            next: 0,
            pending: BTreeSet::new(),
            interval: Duration::from_secs(1) / args.rate,
            due: Instant::now(),
        };
        let numbers = topology.spout("source", source);
        let in_worker = std::env::var_os("SQUALL_WORKER_DIR").is_some();
        let (name, relay_args) =
            (if args.fickle && in_worker { "other" } else { "the relay" }, args.clone());
        let relayed =
            topology.bolt(name, move || Relay(relay_args.clone())).tasks(2).shuffle(&numbers);
        let arrivals = std::sync::Arc::new(
            File::options().create(true).append(true).open(args.directory.join("arrivals"))?,
        );
        let write_down = move |number: Input<u64>, _: &mut Output<()>| {
            let micros = SystemTime::UNIX_EPOCH.elapsed()?.as_micros();
            // A kill can cut a write where it crosses a page, which lines of 64 bytes never do.
            let line = format!("{:<20} {micros:<20} {:<21}\n", *number, args.build);
            Ok((&*arrivals).write_all(line.as_bytes())?)
        };
        topology
            .bolt("sink", move || squall::bolt_fn(write_down.clone()))
            .tasks(2)
            .fields(&relayed, |number, key| key.of(number));
        Ok(topology)
    })
}
