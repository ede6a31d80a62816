use std::path::{Path, PathBuf};
use std::time::Instant;

use squall_dataplane::{Next, Result, Spout, SpoutOutput, State, Task};

use super::follow::{self, Follower};
use super::once::Once;
use super::pattern::Pattern;
use super::{RecordId, STANDARD_STREAM, lasting};
use crate::SavedPosition;
use crate::format::{Decode, Text};

/// Emits the records of a file, of the files that match a glob, or of standard input. Each is
/// tracked, and replayed until it is acked.
///
/// Files are UTF-8. A line ends with LF, CRLF, CR or the file, and a byte order mark is left out. A
/// record that cannot be read is [rejected](SpoutOutput::reject), with file and line.
///
/// ```no_run
/// # use squall_components::{FileSpout, Json};
/// # let mut topology = squall_dataplane::Topology::new("logs");
/// topology.spout("lines", || FileSpout::new("books/*.txt")).tasks(4);
/// topology.spout("pairs", || FileSpout::new("app.log").format(Json::<(String, u32)>::new()).follow());
/// ```
pub struct FileSpout<F = Text> {
    options: Options,
    format: F,
    reader: Reader<F>,
}

struct Options {
    path: PathBuf,
    follows: bool,
    resumes: Option<bool>,
    positions: PathBuf,
}

enum Reader<F> {
    Nothing,
    Once(Box<Once<F>>),
    Follower(Box<Follower<F>>),
}

impl FileSpout {
    /// Reads the lines of this file or glob, or of standard input for `-`, once. Its tasks share
    /// the files, and large ones too.
    pub fn new(path: impl AsRef<Path>) -> Self {
        let (path, positions) = (path.as_ref().into(), SavedPosition::FOLDER.into());
        let options = Options { path, follows: false, resumes: None, positions };
        Self { options, format: Text::new(), reader: Reader::Nothing }
    }
}

impl<F> FileSpout<F> {
    /// Reads [`Json`](crate::Json), [`Csv`](crate::Csv) or a format of your own.
    pub fn format<G: Decode>(self, format: G) -> FileSpout<G> {
        FileSpout { options: self.options, format, reader: Reader::Nothing }
    }

    /// Never ends: reads what is added to the files, and new files that match, through rotation
    /// and truncation. Only the first task reads.
    pub fn follow(mut self) -> Self {
        self.options.follows = true;
        self
    }

    /// Whether to save how far records are acked, and to go on from there after a restart. By
    /// default it does if it follows. Only the first task reads.
    pub fn resume(mut self, resumes: bool) -> Self {
        self.options.resumes = Some(resumes);
        self
    }

    /// Where a local run saves its position, in place of `.squall`. See [`SavedPosition`].
    pub fn positions_in(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.positions = folder.into();
        self
    }
}

pub(super) fn is_pipe(path: &Path) -> bool {
    path == Path::new(STANDARD_STREAM)
        || path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir())
}

impl<F: Decode> Spout for FileSpout<F> {
    type Out = F::Out;
    type Id = RecordId;

    const STAYS_ON_HOST: bool = true;

    fn open(&mut self, task: &Task) -> Result {
        let (Options { path, follows, resumes, positions }, format) =
            (&self.options, self.format.clone());
        let resumes = resumes.unwrap_or(*follows);
        if is_pipe(path) {
            self.reader = Reader::Once(Once::of_pipe(path, format, task)?.into());
        } else if !follows && !resumes {
            self.reader = Reader::Once(Once::of_files(Pattern::new(path)?, format, task)?.into());
        } else if task.index() == 0 {
            let saved = resumes.then(|| SavedPosition::new(task, positions));
            let must_last = *follows || task.is_checkpointed();
            let path = if must_last { lasting(path, task)? } else { std::path::absolute(path)? };
            let pattern = Pattern::new(&path)?;
            self.reader =
                Reader::Follower(Follower::new(pattern, format, *follows, saved, task)?.into());
        }
        Ok(())
    }

    fn state(&mut self, state: &mut State) -> Result {
        let is_pipe = is_pipe(&self.options.path);
        match &mut self.reader {
            _ if is_pipe => Ok(()),
            Reader::Once(once) => once.state(state),
            Reader::Follower(follower) => follower.state(state),
            Reader::Nothing => follow::keep(state, &mut None),
        }
    }

    fn committed(&mut self) -> Result {
        self.follower().into_iter().for_each(Follower::committed);
        Ok(())
    }

    #[inline]
    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        match &mut self.reader {
            Reader::Nothing => Ok(Next::End),
            Reader::Once(once) => once.next(out),
            Reader::Follower(follower) => follower.next(out),
        }
    }

    fn attend(&mut self, out: &mut SpoutOutput<Self>) -> Result<Option<Instant>> {
        self.follower().map_or(Ok(None), |follower| follower.attend(out.now()))
    }

    #[inline]
    fn ack(&mut self, id: RecordId) {
        self.follower().into_iter().for_each(|follower| follower.ack(id));
    }

    fn activate(&mut self) {
        self.follower().into_iter().for_each(|follower| follower.is_active = true);
    }

    fn deactivate(&mut self) {
        self.follower().into_iter().for_each(|follower| follower.is_active = false);
    }

    fn close(&mut self) -> Result {
        self.follower().map_or(Ok(()), Follower::close)
    }

    fn origin(&self, id: &RecordId) -> Option<String> {
        match &self.reader {
            Reader::Nothing => None,
            Reader::Once(once) => once.origin(id),
            Reader::Follower(follower) => follower.origin(id),
        }
    }

    fn is_finite(&self) -> bool {
        !self.options.follows && !is_pipe(&self.options.path)
    }

    fn is_one_off(&self) -> bool {
        is_pipe(&self.options.path)
    }
}

impl<F> FileSpout<F> {
    #[inline]
    fn follower(&mut self) -> Option<&mut Follower<F>> {
        if let Reader::Follower(follower) = &mut self.reader { Some(follower) } else { None }
    }
}
