//! A file and those that it includes, merged into one list of components and streams.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use squall_dataplane::{Settings, check_name};

use super::component::{Component, Kind};
use super::placeholders::Placeholders;
use super::stream::Wire;
use super::{Sources, flux, parse};
use crate::registry::document::{Mistake, Mistakes, Node, Place};

const KEYS: &[&str] = &[
    "name",
    "config",
    "includes",
    "requirements",
    "spouts",
    "bolts",
    "streams",
    "components",
    "topologySource",
    "workerHooks",
];
const MAX_FILES: usize = 256;

pub struct Blueprint {
    pub place: Place,
    pub name: String,
    pub settings: Settings,
    pub components: Vec<Component>,
    pub wires: Vec<Wire>,
}

type Object = (Kind, String, Node);

/// The parts of one file, and then of its includes too.
#[derive(Default)]
struct Parts {
    name: Option<Node>,
    requirements: Option<Node>,
    config: BTreeMap<String, Node>,
    objects: Vec<Object>,
    /// Indices into `objects`. Helpers have ids of their own.
    by_id: HashMap<(bool, String), usize>,
    streams: Vec<Node>,
}

#[derive(Deserialize)]
struct Include {
    file: PathBuf,
    #[serde(default)]
    resource: bool,
    #[serde(default, rename = "override")]
    overrides: bool,
}

impl Blueprint {
    /// `None` if the files are so broken that further mistakes would only be echoes.
    pub fn read(sources: &mut Sources, mistakes: &mut Mistakes) -> Option<Self> {
        let main = sources.main.clone();
        let place = Place { file: sources.path(&main).into(), line: 1 };
        let mut reader = Reader { sources, mistakes, within: Vec::new(), seen: Vec::new() };
        let parts = reader.parts(&main, &place)?;

        let stem = main.file_stem().unwrap_or_default().to_string_lossy().into();
        let name = parts.name.and_then(|node| mistakes.note(name_of(&node))).unwrap_or(stem);
        let settings = settings(parts.config.iter().map(|(key, value)| (&**key, value)), mistakes);
        let (helpers, objects): (Vec<_>, Vec<_>) =
            parts.objects.into_iter().partition(|object| object.0 == Kind::Helper);
        let helpers = flux::Helpers::read(helpers.iter().map(|(_, id, node)| (id, node)), mistakes);
        let components = objects.into_iter().map(|(kind, id, node)| {
            Component::read(kind, id, &node, (&place, parts.requirements.as_ref()), mistakes)
        });
        let components = components.collect();
        let wires = parts.streams.iter().filter_map(|it| Wire::read(it, &helpers, mistakes));
        Some(Self { place, name, settings, components, wires: wires.collect() })
    }
}

pub fn settings<'a>(
    entries: impl Iterator<Item = (&'a str, &'a Node)>,
    mistakes: &mut Mistakes,
) -> Settings {
    let mut settings = Settings::default();
    for (key, node) in entries {
        if let Some(value) = mistakes.note(setting(key, node)) {
            settings.set(key, value);
        }
    }
    settings
}

fn setting(key: &str, node: &Node) -> Result<serde_json::Value, Mistake> {
    if key == "topology" && node.entries().is_ok() {
        return Err(node.place.mistake("settings are not nested; write `topology.workers: 2`"));
    }
    let checked = |node: &Node| {
        let (value, mut alone) = (node.read::<serde_json::Value>()?, Settings::default());
        alone.set(key, value.clone());
        alone.check().map(|()| value).map_err(|error| node.place.mistake(error))
    };
    // Where the engine wants a number or a boolean, quotes make no difference.
    checked(node).or_else(|mistake| match node.text().filter(|text| !text.is_empty()) {
        Some(text) => checked(&Node::plain(text, &node.place)),
        None => Err(mistake),
    })
}

fn name_of(node: &Node) -> Result<String, Mistake> {
    let name: String = node.read()?;
    check_name(&name).map_err(|error| node.place.mistake(error))?;
    Ok(name)
}

struct Reader<'a> {
    sources: &'a mut Sources,
    mistakes: &'a mut Mistakes,
    /// The files whose includes are being read.
    within: Vec<PathBuf>,
    seen: Vec<PathBuf>,
}

impl Reader<'_> {
    fn parts(&mut self, file: &Path, named_at: &Place) -> Option<Parts> {
        let root = self.document(file, named_at)?;
        let mistakes = &mut *self.mistakes;
        mistakes.note(root.entries())?;
        mistakes.extend(root.keys_beside(KEYS));
        for key in ["topologySource", "workerHooks"] {
            let objects = root.get(key).map(|it| it.items().unwrap_or(std::slice::from_ref(it)));
            mistakes.extend(objects.unwrap_or_default().iter().map(flux::refusal));
        }
        let mut parts = Parts {
            name: root.get("name").cloned(),
            requirements: root.get("requirements").cloned(),
            config: mistakes.note(root.map("config")).into_iter().flatten().map(owned).collect(),
            streams: mistakes.note(root.list("streams")).unwrap_or_default().to_vec(),
            ..Parts::default()
        };
        let lists = [(Kind::Helper, "components"), (Kind::Spout, "spouts"), (Kind::Bolt, "bolts")];
        for (kind, key) in lists {
            for node in mistakes.note(root.list(key)).unwrap_or_default() {
                mistakes.note(parts.add(kind, node));
            }
        }

        self.within.push(file.into());
        let mut is_whole = true;
        for node in self.mistakes.note(root.list("includes")).unwrap_or_default() {
            is_whole &= self.include(node, file, &mut parts).is_some();
        }
        self.within.pop();
        is_whole.then_some(parts)
    }

    fn document(&mut self, file: &Path, named_at: &Place) -> Option<Node> {
        let text =
            self.mistakes.note(self.sources.read(file).map_err(|it| named_at.mistake(it)))?;
        let (text, placeholders) = Placeholders::hide(&text);
        let mut root = self.mistakes.note(parse::document(&text, &self.sources.path(file)))?;
        let before = self.mistakes.len();
        placeholders.fill(&mut root, self.sources, self.mistakes);
        (self.mistakes.len() == before).then_some(root)
    }

    fn include(&mut self, node: &Node, from: &Path, parts: &mut Parts) -> Option<()> {
        let Include { file, resource, overrides } = match node.text() {
            Some(file) => Include { file: file.into(), resource: false, overrides: false },
            None => self.mistakes.note(node.read())?,
        };
        let candidates = match resource {
            // What was the root of a jar is usually the YAML file's folder, or next to it.
            true => ["", "resources", ".."]
                .map(|root| Path::new(root).join(file.strip_prefix("/").unwrap_or(&file)))
                .to_vec(),
            false => vec![from.with_file_name("").join(file)],
        };
        let candidates: Vec<_> = candidates.iter().map(|it| tidy(it)).collect();
        let file = self.sources.find(&candidates).clone();
        if self.within.contains(&file) || self.seen.len() >= MAX_FILES {
            let message = format!(
                "{} includes itself, or there are over {MAX_FILES} includes",
                self.sources.path(&file).display()
            );
            return self.mistakes.note(Err(node.place.mistake(message)));
        }
        // Its streams are there already, and would deliver each tuple twice.
        if !self.seen.contains(&file) {
            self.seen.push(file.clone());
            parts.merge(self.parts(&file, &node.place)?, overrides);
        }
        Some(())
    }
}

/// The path without its `.` and `name/..` steps.
fn tidy(path: &Path) -> PathBuf {
    use std::path::Component::{CurDir, Normal, ParentDir};
    let mut tidy = PathBuf::new();
    for step in path.components() {
        match (step, tidy.components().next_back()) {
            (CurDir, _) => {}
            (ParentDir, Some(Normal(_))) => drop(tidy.pop()),
            _ => tidy.push(step),
        }
    }
    tidy
}

fn owned((key, value): (&str, &Node)) -> (String, Node) {
    (key.into(), value.clone())
}

impl Parts {
    fn add(&mut self, kind: Kind, node: &Node) -> Result<(), Mistake> {
        let id = name_of(node.require("id")?)?;
        match self.put((kind, id, node.clone()), false) {
            Some((_, id, Node { place, .. })) => {
                Err(node.place.mistake(format!("the id `{id}` is taken, on line {}", place.line)))
            }
            None => Ok(()),
        }
    }

    /// If the id was taken, returns the object that has it now.
    fn put(&mut self, object: Object, overrides: bool) -> Option<&Object> {
        let (key, end) = ((object.0 == Kind::Helper, object.1.clone()), self.objects.len());
        let index = *self.by_id.entry(key).or_insert(end);
        if index == end {
            self.objects.push(object);
            return None;
        }
        if overrides {
            self.objects[index] = object;
        }
        self.objects.get(index)
    }

    fn merge(&mut self, other: Self, overrides: bool) {
        let pairs = [(&mut self.name, other.name), (&mut self.requirements, other.requirements)];
        for (own, other) in pairs {
            *own = if overrides { other.or(own.take()) } else { own.take().or(other) };
        }
        for (key, value) in other.config {
            if overrides || !self.config.contains_key(&key) {
                self.config.insert(key, value);
            }
        }
        for object in other.objects {
            self.put(object, overrides);
        }
        self.streams.extend(other.streams);
    }
}
