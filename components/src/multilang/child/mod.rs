//! The conversation with one process. Only its start and its checkpoints ever wait.

mod handshake;
mod pipes;
mod process;
mod reports;

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::mem;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use squall_dataplane::{Context, Error, Result, Task, TaskId, anyhow, ensure};

use self::handshake::handshake;
use self::pipes::{FromChild, READ_BYTES, ToChild};
use self::process::Process;
use super::message::Message;
use super::{Script, Serializer};
use crate::{Pairs, Value, Values};

const TIMEOUT: &str = "topology.subprocess.timeout.secs";
const ENVIRONMENT: &str = "topology.environment";
const SERIALIZER: &str = "topology.multilang.serializer";

/// How often a child is checked on.
pub(super) const PULSE: Duration = Duration::from_secs(1);
/// How long a child has to exit once its input is closed, as in Storm.
const GRACE: Duration = Duration::from_secs(3);
const QUOTED_BYTES: usize = 300;

pub(super) struct Child {
    /// What one of our own clients wants to be called for; `None` for any other.
    handles: Option<Vec<String>>,
    /// What it last reported as an error, which is the likely cause if it then fails or exits.
    pub last_error: Option<String>,
    /// Messages that came before the answer to `save`, and are still to be received.
    pub set_aside: VecDeque<Values>,
    name: String,
    label: String,
    task: Task,
    process: Process,
    serializer: Serializer,
    to: ToChild,
    from: FromChild,
    is_watched: bool,
    has_shaken_hands: bool,
    /// Whether it has ever asked for task ids, and so may be waiting for us at any time.
    has_asked: bool,
    last_progress: Instant,
    timeout: Duration,
}

impl Child {
    /// Starts the script, and waits for as long as it takes to shake hands.
    pub fn start(script: &Script, task: &Task) -> Result<Self> {
        let seconds = task.settings().get(TIMEOUT)?.unwrap_or(30.0);
        let timeout = Duration::try_from_secs_f64(seconds).ok().filter(|time| !time.is_zero());
        let timeout =
            timeout.with_context(|| format!("the setting {TIMEOUT} cannot be {seconds}"))?;
        let serializer = script.serializer.map_or_else(|| serializer_of(task), Ok)?;
        let environment = task.settings().get(ENVIRONMENT)?.unwrap_or_default();
        let label = format!("`{}` (task {})", task.component(), task.id());
        let (process, stdin, stdout) = Process::start(script, environment, &label)?;
        for pipe in [stdin.as_fd(), stdout.as_fd()] {
            fcntl(pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        }
        task.watch_for_room(&stdin)?;
        task.watch(&stdout)?;

        let mut hello = Values::new();
        hello.push_serialized(&handshake(script, task, &process.pid_folder())?)?;
        let mut child = Self {
            handles: None,
            last_error: None,
            set_aside: VecDeque::new(),
            name: script.name(),
            label,
            task: task.clone(),
            process,
            serializer,
            to: ToChild::new(stdin),
            from: FromChild::new(stdout),
            is_watched: true,
            has_shaken_hands: false,
            has_asked: false,
            last_progress: Instant::now(),
            timeout,
        };
        serializer.write(hello.view().field(0)?, &mut child.to.queue)?;
        child.await_pid()?;
        child.has_shaken_hands = true;
        Ok(child)
    }

    fn await_pid(&mut self) -> Result {
        let mut buffer = Values::new();
        loop {
            let message = if self.skip_stray_lines() { self.receive(&mut buffer)? } else { None };
            match message {
                Some(Message::Pid { handles }) => {
                    self.handles = handles.map(|it| it.iter().map(|it| it.to_string()).collect());
                    return Ok(());
                }
                Some(Message::Log { .. } | Message::Error { .. }) => {}
                Some(_) => return Err(self.blame(anyhow!("its pid has to come first"))),
                None => self.await_start()?,
            }
        }
    }

    /// Logs what a library prints as it is imported, before any client could prevent that. Returns
    /// whether a message may come next.
    fn skip_stray_lines(&mut self) -> bool {
        while self.serializer == Serializer::Json && !self.from.unread().starts_with(b"{") {
            let Some(line) = self.from.take_line() else { return false };
            tracing::info!("{}: {}", self.label, String::from_utf8_lossy(line));
        }
        true
    }

    /// A start may take any time, but one that never ends must not be a riddle.
    fn await_start(&mut self) -> Result {
        if self.last_progress.elapsed() > self.timeout {
            let (label, name, format) = (&self.label, &self.name, self.serializer);
            tracing::warn!("{label}: `{name}` has yet to answer its first {format:?} messages");
            self.last_progress = Instant::now();
        }
        self.wait()
    }

    /// Waits for more output, for a pulse at most.
    fn wait(&mut self) -> Result {
        self.flush();
        let room = self.to.full_pipe().map(|pipe| PollFd::new(pipe, PollFlags::POLLOUT));
        let output = PollFd::new(self.from.pipe.as_fd(), PollFlags::POLLIN);
        // After an interruption we just look early.
        let _ =
            poll(&mut Vec::from_iter(room.into_iter().chain([output])), PULSE.as_millis() as u16);
        if self.fill()? { Ok(()) } else { self.check_on(None) }
    }

    /// Waits until the child has said something other than a log line or a metric, and leaves that
    /// to be received.
    pub fn await_answer(&mut self) -> Result {
        let mut buffer = Values::new();
        loop {
            match self.receive(&mut buffer)? {
                None => self.await_start()?,
                Some(Message::Log { .. } | Message::Error { .. } | Message::Metric { .. }) => {}
                Some(_) => break,
            }
        }
        self.from.put_back_message();
        Ok(())
    }

    /// Waits for more of the answer to a request. For one at its start, that may take any time.
    pub fn await_more(&mut self, asked: Option<Instant>) -> Result {
        match asked {
            Some(_) => self.wait().and_then(|()| self.check_on(asked)),
            None => self.await_start(),
        }
    }

    pub fn is_ours(&self) -> bool {
        self.handles.is_some()
    }

    /// Whether it has asked for a call that only our own clients know.
    pub fn handles(&self, call: &str) -> bool {
        self.handles.iter().flatten().any(|name| name == call)
    }

    /// Whether it wants a call of Storm's, which only our own clients can decline.
    pub fn hears(&self, call: &str) -> bool {
        !self.is_ours() || self.handles(call)
    }

    /// Refuses a value that the format can hold, but on which this client might die.
    pub fn check(&self, value: Value) -> Result {
        if self.is_ours() { Ok(()) } else { self.serializer.check_standard(value) }
    }

    /// Queues a message.
    pub fn send<const N: usize>(&mut self, entries: [(&str, Value); N]) -> Result {
        let entries = entries.map(|(key, value)| [key.into(), value]);
        self.serializer.write(Pairs::new(entries.as_flattened()).into(), &mut self.to.queue)
    }

    pub fn send_task_ids(&mut self, tasks: &[TaskId]) -> Result {
        self.has_asked = true;
        let mut send =
            |ids: &[Value]| self.serializer.write(Value::List(ids.into()), &mut self.to.queue);
        match tasks {
            [only] => send(&[(*only).into()]),
            _ => send(&Vec::from_iter(tasks.iter().map(|&task| task.into()))),
        }
    }

    pub fn unsent_bytes(&self) -> usize {
        self.to.unsent_bytes()
    }

    /// Writes as much as the pipe takes.
    pub fn flush(&mut self) {
        if self.to.flush() {
            self.last_progress = Instant::now();
        }
    }

    /// Whether it loses nothing if its output lies in the pipe for a moment.
    pub fn can_wait(&self) -> bool {
        !self.has_asked && self.from.is_slack()
    }

    /// Sets whether its output wakes the task.
    pub fn set_watched(&mut self, is_watched: bool) -> Result {
        match (mem::replace(&mut self.is_watched, is_watched), is_watched) {
            (false, true) => self.task.watch(&self.from.pipe),
            (true, false) => self.task.unwatch(&self.from.pipe),
            _ => Ok(()),
        }
    }

    /// Reads more of its output. Returns false once all that it wrote has been received.
    pub fn fill(&mut self) -> Result<bool> {
        if !self.from.wants_more() {
            return Ok(true);
        }
        // An escape takes six bytes for one.
        let limit = 6 * self.task.max_tuple_bytes() + READ_BYTES;
        if self.from.unread().len() > limit {
            return Err(self.blame(anyhow!("a message is longer than {limit} bytes")));
        }
        match self.from.read() {
            Ok(0) => Err(self.obituary()),
            Ok(_) => {
                self.last_progress = Instant::now();
                Ok(true)
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// The next message among those read. Logs, errors and metrics are passed on from here.
    pub fn receive<'a>(&mut self, buffer: &'a mut Values) -> Result<Option<Message<'a>>> {
        if let Some(earlier) = self.set_aside.pop_front() {
            *buffer = earlier;
            return Message::of(buffer, None).map(Some);
        }
        let message = self.parse(buffer).map_err(|error| self.blame(error))?;
        match message {
            Some(Message::Log { text, level }) => {
                reports::log(&self.label, text, level);
                if level == reports::ERROR_LEVEL {
                    self.last_error = Some(text.to_string().trim_end().into());
                }
            }
            Some(Message::Error { text }) => {
                let text = text.to_string().trim_end().to_owned();
                self.task.report_error(format_args!("Shell Process Exception: {text}"));
                self.last_error = Some(text);
            }
            Some(Message::Metric { name, kind, value }) => {
                reports::measure(&self.task, name, kind, value)
            }
            _ => {}
        }
        Ok(message)
    }

    fn parse<'a>(&mut self, buffer: &'a mut Values) -> Result<Option<Message<'a>>> {
        let Some(frame) = self.from.take_message(self.serializer)? else { return Ok(None) };
        let flaw = self.serializer.read(frame, buffer)?;
        Message::of(buffer, flaw).map(Some)
    }

    pub fn last_message(&self) -> &[u8] {
        self.from.last_message()
    }

    /// An error if it has exited, or has owed an answer for too long without a sign of life. All of
    /// its output must have been read.
    pub fn check_on(&mut self, owes_since: Option<Instant>) -> Result {
        // A process that it started may keep its output open.
        if self.process.has_exited() && !self.fill()? {
            return Err(self.obituary());
        }
        let silence = owes_since.map(|since| since.max(self.last_progress).elapsed());
        if silence.is_some_and(|silence| silence > self.timeout) {
            let what = format!("gave no sign of life for {:?} ({TIMEOUT})", self.timeout);
            return Err(self.bury(Duration::ZERO, |_| what));
        }
        Ok(())
    }

    /// The error for a breach of the protocol in the last message.
    pub fn blame(&self, breach: Error) -> Error {
        let whole = Some(self.from.last_message()).filter(|it| !it.is_empty());
        let written = quote(whole.unwrap_or(self.from.unread()));
        anyhow!("`{}` broke the protocol: {breach:#}. It wrote {written}", self.name)
    }

    fn obituary(&mut self) -> Error {
        self.bury(Duration::from_millis(200), |status| format!("ended ({status})"))
    }

    fn bury(&mut self, patience: Duration, what: impl FnOnce(String) -> String) -> Error {
        let (status, stderr) = self.process.end(patience);
        let mut error = format!("`{}` {}", self.name, what(status));
        if !self.from.unread().trim_ascii().is_empty() {
            error += &format!(", in the middle of {}", quote(self.from.unread()));
        }
        let last_words = [stderr, self.last_error.take().unwrap_or_default()].join("\n");
        let last_words = last_words.trim();
        if !last_words.is_empty() {
            error += &format!(". It last wrote:\n{last_words}");
        } else if !self.has_shaken_hands {
            error += " before its handshake. Does it call `run()` on a spout or a bolt?";
        }
        Error::msg(error)
    }

    /// Closes its input, which is Storm's way to say that all is over, and lets it exit.
    pub fn dismiss(mut self) {
        self.to.close();
        // Its output is thrown away meanwhile, lest it wait for room there.
        let deadline = Instant::now() + GRACE;
        while Instant::now() < deadline && self.wait().is_ok() {
            self.from.discard();
        }
    }
}

fn serializer_of(task: &Task) -> Result<Serializer> {
    // In Storm this is the name of a Java class.
    let Some(name) = task.settings().get::<String>(SERIALIZER)? else {
        return Ok(Serializer::Json);
    };
    let is = |format| name.to_lowercase().contains(format);
    if is("msgpack") || is("messagepack") {
        return Ok(Serializer::Msgpack);
    }
    ensure!(is("json"), "the setting {SERIALIZER} is `json` or `msgpack`, not `{name}`");
    Ok(Serializer::Json)
}

fn quote(bytes: &[u8]) -> String {
    let more = if bytes.len() > QUOTED_BYTES { "..." } else { "" };
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(QUOTED_BYTES)]);
    format!("`{}{more}`", text.trim_end().replace('\n', "\\n"))
}
