//! The life of one worker process of a local run.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use squall_control::inquiry;
use squall_profiler::Profiler;

use super::protocol::{self, Order, Report};
use super::{Notice, web};
use crate::answers::answerer;
use crate::{Assignment, Context, DurableStore, Result, Topology, Worker, bail, os};

const FLAG: &str = "--squall-local-worker";

/// Which worker a process is to be, and where its run's sockets are.
#[derive(Clone)]
pub(crate) struct Launch {
    pub(super) worker: usize,
    pub(super) directory: PathBuf,
}

enum Heard {
    Order(Order),
    Notice(Notice),
}

impl Launch {
    /// This executable again, with its arguments after ours.
    pub(super) fn command(&self, executable: &PathBuf) -> Command {
        let mut command = Command::new(executable);
        command.arg(FLAG).arg(self.worker.to_string()).arg(&self.directory);
        command.args(std::env::args_os().skip(1));
        command
    }

    /// Takes what `command` added back out of a process's arguments.
    pub fn take_from(arguments: &mut Vec<OsString>) -> Option<Self> {
        let [_, flag, worker, directory, ..] = &arguments[..] else { return None };
        let worker = worker.to_str().filter(|_| flag == FLAG)?.parse().ok()?;
        let launch = Self { worker, directory: directory.into() };
        arguments.drain(1..4);
        Some(launch)
    }

    pub fn work(self, topology: Result<Topology>, is_profiled: bool) -> Result {
        os::continue_when_orphaned()?;
        let parent = UnixStream::connect(protocol::control_socket(&self.directory))
            .inspect_err(|_| self.clean_up())
            .context("the run that started this worker is gone")?;
        protocol::send(&parent, &Report::Hello { process: std::process::id() });

        let (sender, heard) = channel();
        let (this, orders, stream) = (self.clone(), sender.clone(), parent.try_clone()?);
        thread::spawn(move || {
            protocol::receive(&stream).for_each(|order| drop(orders.send(Heard::Order(order))));
            this.clean_up();
            std::process::exit(1);
        });
        if let Err(error) = self.obey(&parent, (sender, &heard), topology, is_profiled) {
            protocol::send(&parent, &Report::Failed(format!("{error:#}")));
            // The cause may be that the parent is gone, and then leaving would cut the clean-up short.
            heard.iter().find(|heard| matches!(heard, Heard::Order(Order::Close)));
        }
        Ok(())
    }

    fn obey(
        self,
        parent: &UnixStream,
        (sender, heard): (Sender<Heard>, &Receiver<Heard>),
        topology: Result<Topology>,
        is_profiled: bool,
    ) -> Result {
        let Self { worker, directory } = self;
        let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;

        let mut topology = topology?;
        let Heard::Order(Order::Start { settings, store }) = heard.recv()? else {
            bail!("the first order was not to start")
        };
        // Signals that came before that order have waited until now.
        let stops = sender.clone();
        thread::spawn(move || {
            // A hang-up is the parent's to heed. If that dies of it, its workers must clean up.
            let mut signals = signals.forever().filter(|&signal| signal != SIGHUP);
            signals.try_for_each(|_| stops.send(Heard::Notice(Notice::Stop)))
        });
        for (key, value) in settings.iter() {
            topology.set(key, value.clone());
        }
        let plan = topology.plan()?;
        let inquiries = web::inquiries(&directory, worker);
        let mut assignment = Assignment::local(&plan, worker, Some(directory));
        if let Some(location) = store {
            assignment.checkpoints = Some(Arc::new(DurableStore::join(location.parse()?)?));
        }
        let notify = move |event| drop(Notice::of(event).map(|it| sender.send(Heard::Notice(it))));
        let mut profiler = is_profiled.then(|| Profiler::start(&plan)).transpose()?;
        let worker = Worker::start(plan, assignment, notify)?;
        // An earlier life of this worker may have made it.
        let _ = std::fs::create_dir(&inquiries);
        inquiry::serve(&inquiries, answerer(&worker))?;

        let report = |report| protocol::send(parent, &report);
        for heard in heard {
            match heard {
                Heard::Order(Order::Report) => report(Report::Metrics(worker.metrics())),
                Heard::Order(Order::EndInput) => worker.end_input(),
                Heard::Order(Order::Profile) => report(Report::Profile(
                    profiler.take().context("it is not profiled")?.finish()?,
                )),
                Heard::Order(Order::Close | Order::Start { .. }) => break,
                Heard::Notice(Notice::Stop) => report(Report::Stop),
                Heard::Notice(Notice::Failed(error)) => report(Report::Failed(error)),
                Heard::Notice(Notice::RollingBack) => report(Report::RollingBack),
                Heard::Notice(Notice::Finished) => {
                    report(Report::Metrics(worker.metrics()));
                    report(Report::Finished);
                }
            }
        }
        Ok(())
    }

    /// A parent that was killed leaves this to its workers, of which one will succeed.
    fn clean_up(&self) {
        if protocol::control_socket(&self.directory).exists() {
            // A worker that is still starting adds sockets meanwhile.
            while std::fs::remove_dir_all(&self.directory)
                .is_err_and(|error| error.kind() == ErrorKind::DirectoryNotEmpty)
            {}
        }
    }
}
