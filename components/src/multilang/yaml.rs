//! Scripts in a topology's file, as `use: shell` and the forms that stand for it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, de};
use squall_dataplane::{Result, ensure, keys};

use super::script::DEFAULT_STREAM;
use super::{Script, Serializer, ShellBolt, ShellSpout};
use crate::{Fields, Registry, Setup, Values};

const SCRIPT_ENDINGS: [&str; 6] = [".py", ".js", ".cjs", ".mjs", ".rb", ".sh"];

#[derive(Deserialize)]
struct Options {
    command: Command,
    fields: Option<Fields>,
    #[serde(default)]
    streams: BTreeMap<String, Fields>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    serializer: Option<Serializer>,
    requirements: Option<PathBuf>,
    folder: Option<PathBuf>,
    stateful: Option<bool>,
    /// Flux's `changeChildCWD`.
    change_cwd: Option<bool>,
}

/// Read by hand, so that a word such as `1.50` or `yes` stays as it is written.
#[derive(Default)]
struct Command(Vec<String>);

impl<'de> Deserialize<'de> for Command {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self::default())
    }
}

impl<'de> de::Visitor<'de> for Command {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a command: one line, or a list of a program and its arguments")
    }

    fn visit_str<E: de::Error>(self, line: &str) -> Result<Self, E> {
        shlex::split(line).map(Self).ok_or_else(|| E::custom("the command has an unclosed quote"))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, words: A) -> Result<Self, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(words)).map(Self)
    }
}

pub(crate) fn register(registry: &mut Registry) {
    registry.spout("shell", |options, mut setup| {
        let script = script(options, &mut setup)?;
        Ok(setup.spout(move || ShellSpout::<Values>::new(&script)))
    });
    registry.bolt("shell", |options, mut setup| {
        let script = script(options, &mut setup)?;
        Ok(setup.bolt(move || ShellBolt::<Values, Values>::new(&script)))
    });
}

fn script(options: Options, setup: &mut Setup) -> Result<Script> {
    let argv = &options.command.0;
    ensure!(!argv.is_empty(), "the command is empty");
    let folder = folder(&options, argv, setup);
    let is_script = |word: &&String| {
        !word.starts_with('-') && SCRIPT_ENDINGS.iter().any(|ending| word.ends_with(ending))
    };
    // A bare name in first place is looked up on the path.
    let program = argv.first().filter(|program| program.contains('/'));
    if let Some(file) = program.filter(is_script).or(argv.get(1).filter(is_script)) {
        let shown = setup.folder().display();
        ensure!(folder.join(file).is_file(), "there is no {file} in {shown} or its resources/");
    }
    if let Some(name) = argv.first().filter(|it| !it.contains('/') && is_script(it)) {
        ensure!(
            !folder.join(name).is_file(),
            "{name} would be looked for on the PATH; write its interpreter first, or ./{name}"
        );
    }

    let mut script = Script::new(argv).in_folder(folder);
    if let Some(requirements) = options.requirements.map(|file| setup.path(file)) {
        ensure!(requirements.is_file(), "there is no file {}", requirements.display());
        script = script.requirements(requirements);
    }
    script = options.env.into_iter().fold(script, |script, (name, value)| script.env(name, value));
    let main = options.fields.map(|fields| (DEFAULT_STREAM.into(), fields));
    for (name, fields) in options.streams.into_iter().chain(main) {
        script = if name == DEFAULT_STREAM {
            setup.emits(fields.clone());
            script.emits(fields)
        } else {
            script.emits_on(setup.emits_on(&name, fields.clone()), fields)
        };
    }
    setup.names_tasks();
    options.stateful.into_iter().for_each(|is_stateful| setup.set(keys::STATEFUL, is_stateful));
    script.serializer = options.serializer;
    (script.inlets, script.readers) = (setup.inputs().into(), setup.readers().into());
    Ok(script)
}

/// Storm runs scripts in `resources/`, and so do we, unless the script lies beside the file.
fn folder(options: &Options, argv: &[String], setup: &Setup) -> PathBuf {
    let resources = setup.path("resources");
    let is_beside = |word| Path::new(word).is_relative() && setup.path(word).is_file();
    let stays = options.change_cwd == Some(false) || argv.iter().take(2).any(is_beside);
    match &options.folder {
        Some(folder) => setup.path(folder),
        None if stays || !resources.is_dir() => setup.folder().into(),
        None => resources,
    }
}
