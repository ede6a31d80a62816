//! What the stock sinks share: tuples are held until a thread has safely written their records.
//!
//! One batch is written while the next one fills. So a lone tuple leaves at once, and under load
//! many share the cost of a write.

use std::mem;
use std::ops::Range;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::Duration;

use memchr::memchr2;
use squall_dataplane::{Bolt, Context, Finish, Held, Input, Output, Result, Task, bail};

use crate::format::Encode;

/// Input pauses while so much waits for the writer.
const MOST_BYTES: usize = 4 << 20;
const MOST_RECORDS: usize = 50_000;

/// Records, each followed by a line end.
#[derive(Default)]
pub struct Batch {
    pub bytes: Vec<u8>,
    pub ends: Vec<usize>,
    pub header: Option<Vec<u8>>,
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
        }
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
}

impl<E: Encode, D: Destination> Bolt for Sink<E, D> {
    type In = E::In;
    type Out = ();

    const STAYS_ON_HOST: bool = true;

    fn prepare(&mut self, task: &Task) -> Result {
        let mut destination = self.destination.take().context("it was prepared twice")?;
        destination.open(task)?;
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

    #[inline]
    fn execute(&mut self, tuple: Input<E::In>, out: &mut Output<()>) -> Result {
        self.append(tuple)?;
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
        if !self.writing.is_empty() {
            let Ok((batch, written)) = self.writer().1.try_recv() else { return Ok(()) };
            match written {
                Ok(()) => self.writing.drain(..).for_each(|held| out.ack(held)),
                Err(error) => self.writing.drain(..).for_each(|held| held.fail(&error)),
            }
            self.spare = batch;
        }
        if let Some(&end) = self.filling.ends.last() {
            self.spare.ends.clear();
            let mut batch = mem::replace(&mut self.filling, mem::take(&mut self.spare));
            batch.bytes.truncate(end);
            batch.header = self.format.header().map(Vec::from);
            mem::swap(&mut self.held, &mut self.writing);
            self.writer().0.send(Job::Write(batch)).ok().context("its writer has gone")?;
            out.resume_input();
        }
        Ok(())
    }

    fn finish(&mut self, _: &mut Output<()>) -> Result<Finish> {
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
