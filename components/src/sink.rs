//! What the stock sinks share: tuples are held until a thread has safely written their records.
//!
//! One batch is written while the next one fills. So a lone tuple leaves at once, and under load
//! many share the cost of a write.
//!
//! A sink that commits holds no tuples. Its records wait in the checkpoint, and are published once
//! that is committed, with a [`Receipt`] by which a restore knows whether they have been.

use std::mem;
use std::ops::Range;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::Duration;

use memchr::memchr2;
use serde::{Deserialize, Serialize};
use squall_dataplane::{
    Bolt, Context, Finish, Held, Input, Output, Result, State, Task, Tuple, bail,
};

use crate::format::Encode;

/// Input pauses while so much waits for the writer.
const MOST_BYTES: usize = 4 << 20;
const MOST_RECORDS: usize = 50_000;
/// The spouts wait for a checkpoint once a sink that commits has so much for it.
pub(crate) const MOST_UNCOMMITTED_BYTES: usize = 64 << 20;

/// Records, each followed by a line end.
#[derive(Default, Tuple)]
pub struct Batch {
    pub bytes: Vec<u8>,
    pub ends: Vec<usize>,
    pub header: Option<Vec<u8>>,
    /// For a sink that commits, what the destination has once it has all before this batch.
    pub follows: Option<Receipt>,
}

/// How much of one writer's output a destination has.
#[derive(Clone, Copy, Serialize, Deserialize, Tuple)]
pub struct Receipt {
    /// Stands for one life of one task, so that no other's output is ever taken for its own.
    pub writer: u64,
    pub records: u64,
}

impl Batch {
    /// Where each record is, without its line end.
    pub fn records(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, end)| start..end - 1)
    }
}

/// Where a sink writes. All but `open` are called on a thread of its own, and may wait.
pub trait Destination: Send + 'static {
    /// Whether only line ends keep records apart.
    const IS_LINES: bool;

    /// An error stops the run.
    fn open(&mut self, task: &Task) -> Result;

    /// Whether `write` keeps [`Receipt`]s, and leaves out the records that it already has.
    fn can_commit(&self) -> bool {
        false
    }

    /// Returns once the records are safe. An error fails their tuples.
    fn write(&mut self, batch: &Batch, task: &Task) -> Result;

    /// Called while there is nothing to write. Says when to call it again.
    fn rest(&mut self) -> Result<Option<Duration>> {
        Ok(None)
    }

    /// The input has ended. An error fails the run.
    fn finish(&mut self) -> Result {
        Ok(())
    }
}

enum Job {
    Write(Batch),
    Finish,
}

/// The ways to the writing thread and back.
type Writer = (Sender<Job>, Receiver<(Batch, Result)>);

/// A bolt that writes each tuple as a record, and acks it once that is safe. See
/// [`FileSink`](crate::FileSink) and [`ZeroMqSink`](crate::ZeroMqSink).
pub struct Sink<E, D> {
    format: E,
    /// Until the writer takes it.
    destination: Option<D>,
    writer: Option<Writer>,
    filling: Batch,
    spare: Batch,
    /// The tuples of the batch that fills, and of the one being written.
    held: Vec<Held>,
    writing: Vec<Held>,
    is_finishing: bool,
    wants_to_commit: bool,
    /// If it commits, what the destination will have before the batch that fills.
    receipt: Option<Receipt>,
    /// What the last checkpoint has.
    unpublished: Vec<Batch>,
}

impl<E, D> Sink<E, D> {
    pub(crate) fn to(destination: D, format: E) -> Self {
        Self {
            format,
            destination: Some(destination),
            writer: None,
            filling: Batch::default(),
            spare: Batch::default(),
            held: Vec::new(),
            writing: Vec::new(),
            is_finishing: false,
            wants_to_commit: true,
            receipt: None,
            unpublished: Vec::new(),
        }
    }

    /// Writes each record at once, also in a topology that takes checkpoints. A rollback then
    /// repeats those since the last one.
    pub fn at_least_once(self) -> Self {
        Self { wants_to_commit: false, ..self }
    }

    pub(crate) fn configure(mut self, change: impl FnOnce(&mut D)) -> Self {
        self.destination.as_mut().map(change);
        self
    }
}

impl<E: Encode, D: Destination> Sink<E, D> {
    fn append(&mut self, tuple: Input<E::In>) -> Result {
        let (bytes, start) =
            (&mut self.filling.bytes, self.filling.ends.last().map_or(0, |it| *it));
        // A tuple that failed may have left a part of its record.
        bytes.truncate(start);
        self.format.encode(tuple, bytes)?;
        let must_be_one_line = D::IS_LINES && !self.format.quotes_line_breaks();
        if must_be_one_line && memchr2(b'\n', b'\r', &bytes[start..]).is_some() {
            bail!("it has a line break, which would make two records of it; write JSON or CSV");
        }
        bytes.push(b'\n');
        self.filling.ends.push(bytes.len());
        Ok(())
    }

    fn writer(&self) -> &Writer {
        self.writer.as_ref().expect("it was prepared")
    }

    /// Takes the batch that fills, unless it is empty.
    fn seal(&mut self) -> Option<Batch> {
        let &end = self.filling.ends.last()?;
        self.spare.ends.clear();
        let mut batch = mem::replace(&mut self.filling, mem::take(&mut self.spare));
        batch.bytes.truncate(end);
        (batch.header, batch.follows) = (self.format.header().map(Vec::from), self.receipt);
        self.receipt.iter_mut().for_each(|receipt| receipt.records += batch.ends.len() as u64);
        Some(batch)
    }

    fn wait_for(&mut self, job: Job) -> Result {
        let (jobs, results) = self.writer();
        let done = jobs.send(job).ok().and_then(|()| results.recv().ok());
        let (batch, result) = done.context("its writer has gone")?;
        self.spare = batch;
        result
    }
}

impl<E: Encode, D: Destination> Bolt for Sink<E, D> {
    type In = E::In;
    type Out = ();

    const STAYS_ON_HOST: bool = true;

    fn prepare(&mut self, task: &Task) -> Result {
        let mut destination = self.destination.take().context("it was prepared twice")?;
        destination.open(task)?;
        let commits = self.wants_to_commit && task.is_checkpointed() && destination.can_commit();
        self.receipt = commits.then(|| Receipt { writer: fastrand::u64(..), records: 0 });
        let ((jobs, to_do), (done, results), task) = (channel(), channel(), task.clone());
        thread::Builder::new().name("sink".into()).spawn(move || {
            while let Some(job) = next_job(&to_do, &mut destination, &task) {
                // Nobody listens if the bolt has gone.
                let _ = done.send(match job {
                    Job::Write(batch) => {
                        let written = destination.write(&batch, &task);
                        (batch, written)
                    }
                    Job::Finish => (Batch::default(), destination.finish()),
                });
                task.waker().wake();
            }
        })?;
        self.writer = Some((jobs, results));
        Ok(())
    }

    fn state(&mut self, state: &mut State) -> Result {
        let task = state.task().clone();
        if !task.is_checkpointed() {
            return Ok(());
        }
        let sealed = self.receipt.and_then(|_| self.seal());
        self.unpublished.extend(sealed);
        state.spread("unpublished", &mut self.unpublished, |saved| {
            Ok(saved.into_iter().skip(task.index()).step_by(task.peers().len()).flatten().collect())
        })?;
        state.spread("finished", &mut self.is_finishing, |saved| Ok(!saved.contains(&false)))?;
        if state.is_restoring() { self.committed() } else { Ok(()) }
    }

    fn committed(&mut self) -> Result {
        let mut batches = mem::take(&mut self.unpublished).into_iter();
        batches.try_for_each(|batch| self.wait_for(Job::Write(batch)))
    }

    #[inline]
    fn execute(&mut self, tuple: Input<E::In>, out: &mut Output<()>) -> Result {
        self.append(tuple)?;
        if self.receipt.is_some() {
            let Batch { bytes, ends, .. } = &self.filling;
            if bytes.len() + size_of_val(&ends[..]) >= MOST_UNCOMMITTED_BYTES {
                out.hurry_checkpoint();
            }
            return Ok(());
        }
        self.held.push(tuple.hold(out));
        if self.held.len() == 1 && self.writing.is_empty() {
            // The batch leaves after this slice, with whatever else has come by then.
            out.task().waker().wake();
        }
        if self.filling.bytes.len() >= MOST_BYTES || self.held.len() >= MOST_RECORDS {
            out.pause_input();
        }
        Ok(())
    }

    fn wake(&mut self, out: &mut Output<()>) -> Result {
        if self.receipt.is_some() {
            return Ok(());
        }
        if !self.writing.is_empty() {
            let Ok((batch, written)) = self.writer().1.try_recv() else { return Ok(()) };
            match written {
                Ok(()) => self.writing.drain(..).for_each(|held| out.ack(held)),
                Err(error) => self.writing.drain(..).for_each(|held| held.fail(&error)),
            }
            self.spare = batch;
        }
        if let Some(batch) = self.seal() {
            mem::swap(&mut self.held, &mut self.writing);
            self.writer().0.send(Job::Write(batch)).ok().context("its writer has gone")?;
            out.resume_input();
        }
        Ok(())
    }

    fn finish(&mut self, _: &mut Output<()>) -> Result<Finish> {
        if self.receipt.is_some() {
            self.is_finishing = true;
            return Ok(Finish::Done);
        }
        if !self.held.is_empty() || !self.writing.is_empty() {
            return Ok(Finish::Later);
        }
        if !mem::replace(&mut self.is_finishing, true) {
            self.writer().0.send(Job::Finish).ok().context("its writer has gone")?;
        }
        match self.writer().1.try_recv() {
            Ok((_, finished)) => finished.map(|()| Finish::Done),
            Err(_) => Ok(Finish::Later),
        }
    }

    /// The last records are published after `finish`.
    fn cleanup(&mut self) -> Result {
        let is_due = self.receipt.is_some() && self.is_finishing;
        if is_due { self.wait_for(Job::Finish) } else { Ok(()) }
    }
}

fn next_job(jobs: &Receiver<Job>, destination: &mut impl Destination, task: &Task) -> Option<Job> {
    const AFTER_AN_ERROR: Duration = Duration::from_secs(1);
    loop {
        if let Ok(job) = jobs.try_recv() {
            return Some(job);
        }
        let pause = destination.rest().unwrap_or_else(|error| {
            task.report_error(error);
            Some(AFTER_AN_ERROR)
        });
        match jobs.recv_timeout(pause.unwrap_or(Duration::MAX)) {
            Err(RecvTimeoutError::Timeout) => {}
            job => return job.ok(),
        }
    }
}
