//! What a component's function is handed, to add it to a topology.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use squall_dataplane::{
    Bolt, BoltNode, Context, Grouping, Input, Node, Output, Result, Settings, Side, Spout, Stream,
    Topology, ensure,
};

use super::{Inlet, Link, dead_letters};
use crate::{Fields, Values};

const DEFAULT: &str = "default";

/// One component's place in a topology. Declare its streams, then end with `spout` or `bolt`.
pub struct Setup<'a> {
    pub(crate) topology: &'a mut Topology,
    pub(crate) id: &'a str,
    pub(crate) folder: &'a Path,
    pub(crate) runs_here: bool,
    pub(crate) tasks: usize,
    /// The component's `config:`.
    pub(crate) settings: Settings,
    pub(crate) inputs: Vec<Inlet>,
    /// One for each input.
    pub(crate) wires: Vec<(Stream<Values>, Grouping<Values>)>,
    pub(crate) readers: Vec<Link>,
    pub(crate) streams: BTreeMap<String, Fields>,
    /// The files and globs that it reads, or from which its inputs stem.
    pub(crate) files: BTreeSet<PathBuf>,
    pub(crate) names_tasks: bool,
}

/// A component that is in the topology.
pub struct Added {
    pub(crate) fields: BTreeMap<String, Fields>,
    pub(crate) streams: BTreeMap<String, Stream<Values>>,
    pub(crate) files: BTreeSet<PathBuf>,
    pub(crate) names_tasks: bool,
}

impl Setup<'_> {
    /// The component's name.
    pub fn id(&self) -> &str {
        self.id
    }

    /// How many tasks the file gives it.
    pub fn tasks(&self) -> usize {
        self.tasks
    }

    /// The folder of the YAML file that declares it.
    pub fn folder(&self) -> &Path {
        self.folder
    }

    /// A path from the file, made independent of the working directory. `-` stays as it is, and
    /// `~` is the home folder.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        match (path.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ if path == Path::new("-") => path.into(),
            _ => self.folder.join(path),
        }
    }

    /// Whether it is known to run on this host, so that its files and addresses can be checked now.
    pub fn runs_here(&self) -> bool {
        self.runs_here
    }

    /// The streams that it reads.
    pub fn inputs(&self) -> &[Inlet] {
        &self.inputs
    }

    /// The names of its inputs' values, which must be the same for all of them.
    pub fn input_fields(&self) -> Result<&Fields> {
        let first = self.inputs.first().context("it has no input")?;
        for Inlet { link, fields, .. } in &self.inputs {
            ensure!(
                *fields == first.fields,
                "its inputs must have the same fields, but `{}` emits [{}] and `{}` emits [{}]; \
                 put a `select` between",
                first.link.from,
                first.fields.join(", "),
                link.from,
                fields.join(", "),
            );
        }
        Ok(&first.fields)
    }

    /// The subscriptions to its streams.
    pub fn readers(&self) -> &[Link] {
        &self.readers
    }

    /// Declares the main stream.
    pub fn emits(&mut self, fields: impl Into<Fields>) {
        self.streams.insert(DEFAULT.into(), fields.into());
    }

    /// Declares a further stream.
    pub fn emits_on(&mut self, stream: &str, fields: impl Into<Fields>) -> Side<Values> {
        self.streams.insert(stream.into(), fields.into());
        side(stream)
    }

    /// Declares that it can emit to a task of its choice, as a reader with `DIRECT` needs.
    pub fn names_tasks(&mut self) {
        self.names_tasks = true;
    }

    /// Sets one of the component's settings, unless its `config:` does.
    pub fn set(&mut self, key: &str, value: impl Into<serde_json::Value>) {
        if self.settings.iter().all(|(other, _)| other != key) {
            self.settings.set(key, value);
        }
    }

    /// Adds the spout. Its dead letters are the stream `dead_letters`.
    pub fn spout<S: Spout<Out = Values>>(
        mut self,
        factory: impl Fn() -> S + Send + Sync + 'static,
    ) -> Added {
        let node = self.topology.spout(self.id, factory);
        // Once they are wired, the spout gives up on records: so only if somebody reads them.
        let is_read = self.readers.iter().any(|link| link.stream == dead_letters::STREAM);
        let letters = (is_read && !self.streams.contains_key(dead_letters::STREAM))
            .then(|| dead_letters::add(self.topology, self.id, &node.dead_letters()));
        self.streams.entry(dead_letters::STREAM.into()).or_insert(dead_letters::FIELDS.into());
        let mut added = self.finish(node);
        added.streams.extend(letters.map(|stream| (dead_letters::STREAM.into(), stream)));
        added
    }

    /// Adds the bolt. Its `Out` is `Values`, or `()` if it has no main stream.
    pub fn bolt<B: Bolt<In = Values>>(
        self,
        factory: impl Fn() -> B + Send + Sync + 'static,
    ) -> Added {
        self.wire(factory, |node, _, stream, grouping| node.input(stream, grouping))
    }

    /// Adds a bolt whose tuples go to `execute`, with the index of their input in [`Self::inputs`].
    pub fn bolt_on<B: Bolt<In = Values>>(
        self,
        factory: impl Fn() -> B + Send + Sync + 'static,
        execute: impl Fn(&mut B, usize, Input<Values>, &mut Output<B::Out>) -> Result
        + Clone
        + Send
        + Sync
        + 'static,
    ) -> Added {
        self.wire(factory, |node, index, stream, grouping| {
            let execute = execute.clone();
            node.on(move |bolt, input, out| execute(bolt, index, input, out))
                .input(stream, grouping)
        })
    }

    pub(crate) fn wire<B: Bolt<In = Values>>(
        mut self,
        factory: impl Fn() -> B + Send + Sync + 'static,
        subscribe: impl Fn(BoltNode<B>, usize, &Stream<Values>, Grouping<Values>) -> BoltNode<B>,
    ) -> Added {
        let mut node = self.topology.bolt(self.id, factory);
        for (index, (stream, grouping)) in self.wires.drain(..).enumerate() {
            node = subscribe(node, index, &stream, grouping);
        }
        self.finish(node)
    }

    fn finish<T: 'static, Kind>(self, mut node: Node<T, Kind>) -> Added {
        node = node.tasks(self.tasks);
        for (key, value) in self.settings.iter() {
            node = node.set(key, value.clone());
        }
        let main = (&*node as &dyn Any).downcast_ref::<Stream<Values>>();
        let streams = self.streams.keys().filter_map(|name| {
            let stream = if name == DEFAULT { main?.clone() } else { node.side(side(name)) };
            Some((name.clone(), stream))
        });
        let streams = streams.collect();
        Added { streams, fields: self.streams, files: self.files, names_tasks: self.names_tasks }
    }
}

/// A topology is built once in a process, and its names are needed until that ends.
fn side(name: &str) -> Side<Values> {
    Side::new(name.to_owned().leak())
}
