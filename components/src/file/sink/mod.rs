mod journal;
mod receipts;
mod rolling;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use squall_dataplane::{Context, Result, Task, ensure};

use self::rolling::Rolling;
use super::{STANDARD_STREAM, lasting};
use crate::format::Encode;
use crate::sink::{Batch, Destination, Sink};

/// Appends each tuple to a file as a record, and acks it once it is synced to disk. After a crash
/// a record may be there twice, but never in part.
///
/// In a topology that takes checkpoints, records are appended once a checkpoint has them, and each
/// just once.
///
/// Any number of tasks and processes can write to one file.
///
/// ```no_run
/// # use squall_components::{FileSink, IterSpout, Json};
/// # let mut topology = squall_dataplane::Topology::new("pairs");
/// let pairs = topology.spout("pairs", || IterSpout::new([(1, 2), (3, 4)]));
/// let sink = || FileSink::new("out/pairs.jsonl", Json::new()).roll_at(100 << 20);
/// topology.bolt("out", sink).shuffle(&pairs);
/// ```
pub type FileSink<E> = Sink<E, Files>;

impl<E: Encode> FileSink<E> {
    /// Writes to this file, or to standard output for `-`, in a format such as
    /// [`Text`](crate::Text), [`Json`](crate::Json) or [`Csv`](crate::Csv).
    pub fn new(path: impl AsRef<Path>, format: E) -> Self {
        let rolling = Rolling { path: path.as_ref().into(), bytes: None, period: None };
        Self::to(Files { rolling, stream: None }, format)
    }

    /// Before the file would pass this size, renames it with the time and starts a new one.
    pub fn roll_at(self, bytes: u64) -> Self {
        self.configure(|files| files.rolling.bytes = Some(bytes))
    }

    /// Rolls the file whenever a period ends, such as at each full hour of UTC.
    pub fn roll_every(self, period: Duration) -> Self {
        self.configure(|files| files.rolling.period = Some(period))
    }
}

pub struct Files {
    rolling: Rolling,
    /// In place of a regular file.
    stream: Option<Stream>,
}

struct Stream {
    /// `None` for standard output.
    path: Option<PathBuf>,
    file: Option<File>,
    has_header: bool,
}

impl Stream {
    fn write(&mut self, batch: &Batch) -> io::Result<()> {
        let mut output: Box<dyn Write> = match (&self.path, &mut self.file) {
            (None, _) => Box::new(io::stdout().lock()),
            (_, Some(file)) => Box::new(file),
            // Opening a named pipe waits for its reader.
            (Some(path), file) => Box::new(file.insert(File::options().append(true).open(path)?)),
        };
        if let (Some(header), false) = (&batch.header, self.has_header) {
            output.write_all(&[header, &b"\n"[..]].concat())?;
            self.has_header = true;
        }
        output.write_all(&batch.bytes)?;
        output.flush()
    }
}

impl Destination for Files {
    const IS_LINES: bool = true;

    fn open(&mut self, task: &Task) -> Result {
        let Rolling { path, bytes, period } = &self.rolling;
        let (name, is_standard) = (path.display(), path == Path::new(STANDARD_STREAM));
        ensure!(*period != Some(Duration::ZERO), "a file cannot roll every 0 seconds");
        if is_standard || path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir()) {
            ensure!(bytes.is_none() && period.is_none(), "{name} is no file, so it cannot roll");
            let path = (!is_standard).then(|| path.clone());
            self.stream = Some(Stream { path, file: None, has_header: false });
            return Ok(());
        }

        let path = lasting(path, task)?;
        let check = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            File::options().append(true).create(true).open(&path)?;
            // Or rolling would rename a link, and leave its target to grow.
            if path.is_symlink() { path.canonicalize() } else { Ok(path.clone()) }
        };
        self.rolling.path = check().with_context(|| format!("cannot write {name}"))?;
        Ok(())
    }

    fn can_commit(&self) -> bool {
        self.stream.is_none()
    }

    fn write(&mut self, batch: &Batch, task: &Task) -> Result {
        let written = match &mut self.stream {
            Some(stream) => stream.write(batch),
            None => self.rolling.write(batch),
        };
        let name = match &self.stream {
            Some(Stream { path: None, .. }) => "to standard output".into(),
            _ => self.rolling.path.display().to_string(),
        };
        // No later try would fare better.
        if let Err(error) = &written
            && matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::InvalidData)
        {
            task.abort(squall_dataplane::anyhow!("cannot write {name}: {error}"));
        }
        written.with_context(|| format!("cannot write {name}"))
    }

    fn rest(&mut self) -> Result<Option<Duration>> {
        let name = self.rolling.path.display();
        self.rolling.roll_if_due().with_context(|| format!("cannot roll {name}"))
    }

    fn finish(&mut self) -> Result {
        let name = self.rolling.path.display();
        self.rolling.finish().with_context(|| format!("cannot roll {name}"))
    }
}
