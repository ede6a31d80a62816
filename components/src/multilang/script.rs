use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{self, Path, PathBuf};
use std::process::Command;

use squall_dataplane::{Context, Result, Side, bail, ensure};

use super::Serializer;
use super::suspects::Suspects;
use crate::suggestion::unknown;
use crate::{Fields, Inlet, Link, Values, ValuesRef};

pub(super) const DEFAULT_STREAM: &str = "default";

/// A program to run as a [`ShellSpout`](super::ShellSpout) or a [`ShellBolt`](super::ShellBolt).
///
/// ```
/// use squall_components::{IterSpout, Script, ShellBolt};
/// use squall_dataplane::Topology;
///
/// let mut topology = Topology::new("words");
/// let lines = topology.spout("lines", || IterSpout::new(["to be or not".to_owned()]));
/// let split = Script::new(["python3", "split.py"]).reads(["line"]).emits(["word"]);
/// topology.bolt("split", move || ShellBolt::<String, String>::new(&split)).shuffle(&lines);
/// ```
#[derive(Clone, Default)]
pub struct Script {
    argv: Vec<OsString>,
    folder: PathBuf,
    env: BTreeMap<OsString, OsString>,
    requirements: Option<PathBuf>,
    pub(super) serializer: Option<Serializer>,
    pub(super) reads: Fields,
    pub(super) streams: Vec<Declared>,
    /// The names of fields and keys all around it, which only a topology in YAML knows.
    pub(super) inlets: Vec<Inlet>,
    pub(super) readers: Vec<Link>,
    /// Shared by its clones, and so by a worker's tasks in all their lives.
    pub(super) suspects: Suspects,
}

/// A stream that a script emits on.
#[derive(Clone)]
pub(super) struct Declared {
    pub name: String,
    /// `None` for the main stream.
    pub side: Option<Side<Values>>,
    pub fields: Fields,
}

impl Script {
    /// A program and its arguments. No shell comes between.
    pub fn new(argv: impl IntoIterator<Item: Into<OsString>>) -> Self {
        Self { argv: argv.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Names the fields of a bolt's input. A struct's are picked by these names.
    pub fn reads(self, fields: impl Into<Fields>) -> Self {
        Self { reads: fields.into(), ..self }
    }

    /// Declares the main stream, which the script knows as `default`.
    pub fn emits(self, fields: impl Into<Fields>) -> Self {
        self.declare(DEFAULT_STREAM, None, fields.into())
    }

    /// Declares a further stream.
    pub fn emits_on(self, side: Side<Values>, fields: impl Into<Fields>) -> Self {
        self.declare(side.name(), Some(side), fields.into())
    }

    /// Runs it in this folder.
    pub fn in_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), ..self }
    }

    /// Sets an environment variable. As in Storm, a `PATH` is appended to the worker's.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Runs it in a virtualenv, which each host builds once from this pip requirements file.
    pub fn requirements(self, file: impl Into<PathBuf>) -> Self {
        Self { requirements: Some(file.into()), ..self }
    }

    /// Chooses the format of messages, in place of `topology.multilang.serializer`.
    pub fn serializer(self, serializer: Serializer) -> Self {
        Self { serializer: Some(serializer), ..self }
    }

    fn declare(mut self, name: &str, side: Option<Side<Values>>, fields: Fields) -> Self {
        self.streams.retain(|stream| stream.name != name);
        self.streams.push(Declared { name: name.into(), side, fields });
        self
    }

    /// The stream with this name, if the tuple fits it.
    pub(super) fn stream_for(&self, name: &str, tuple: ValuesRef) -> Result<&Declared> {
        let Some(stream) = self.streams.iter().find(|stream| stream.name == name) else {
            ensure!(!self.streams.is_empty(), "it declares no fields to emit");
            bail!(unknown("stream", name, self.streams.iter().map(|stream| &stream.name)));
        };
        let Declared { fields, .. } = stream;
        ensure!(
            tuple.len() == fields.len(),
            "{tuple} does not fit the stream `{name}`, whose fields are [{}]",
            fields.join(", ")
        );
        Ok(stream)
    }

    /// The command line, for people.
    pub(super) fn name(&self) -> String {
        self.argv.join(OsStr::new(" ")).to_string_lossy().into()
    }

    pub(super) fn command(&self, environment: BTreeMap<String, String>) -> Result<Command> {
        let (program, arguments) = self.argv.split_first().context("the command is empty")?;
        let folder = path::absolute(Path::new(".").join(&self.folder))?;
        ensure!(folder.is_dir(), "there is no folder {}", folder.display());
        let is_path = program.as_encoded_bytes().contains(&b'/');
        let program = if is_path { &folder.join(program).into() } else { program };

        let mut command = match &self.requirements {
            None => Command::new(program),
            Some(requirements) => {
                let mut python = Command::new("python3");
                python.args(["-I", "-c", include_str!("scripts/in_virtualenv.py")]);
                python.arg(path::absolute(requirements)?).arg(program);
                python
            }
        };
        command.args(arguments).current_dir(folder).envs(environment);
        for (name, value) in &self.env {
            if name == "PATH" {
                append_to_variable(&mut command, "PATH", ":", value);
            } else {
                command.env(name, value);
            }
        }
        Ok(command)
    }
}

/// Adds an item to the value that a variable would have in the command's environment.
pub(super) fn append_to_variable(
    command: &mut Command,
    name: &str,
    separator: &str,
    item: impl AsRef<OsStr>,
) {
    let own = command.get_envs().find(|(other, _)| *other == name).and_then(|(_, value)| value);
    let before = own.map(OsString::from).or_else(|| env::var_os(name));
    let items = before.as_deref().filter(|it| !it.is_empty()).into_iter().chain([item.as_ref()]);
    command.env(name, items.collect::<Vec<_>>().join(OsStr::new(separator)));
}
