//! The texts and properties from which a topology is built.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use java_properties::PropertiesIter;
use serde::{Deserialize, Deserializer, Serialize, de};
use squall_dataplane::{Context, Result, ensure};

use crate::registry::document::{Mistake, Mistakes};
use crate::suggestion::unknown;

/// Changes with what is serialized.
const FORMAT: u32 = 1;
const MAX_FILE_BYTES: u64 = 4 << 20;

/// A YAML file, and the values of its `${placeholders}`.
///
/// It keeps every file and variable that a load has read. Serialized after that, it builds the same
/// topology on another host, with paths relative to the working directory there.
#[derive(Serialize, Deserialize)]
pub struct Sources {
    #[serde(deserialize_with = "known_format")]
    format: u32,
    #[serde(skip)]
    folder: PathBuf,
    pub(super) main: PathBuf,
    /// By their paths from the folder.
    texts: BTreeMap<PathBuf, String>,
    used: BTreeMap<String, String>,
    #[serde(skip)]
    asked: BTreeSet<String>,
    #[serde(skip)]
    pub(super) properties: BTreeMap<String, String>,
    #[serde(skip)]
    pub(super) runs_here: bool,
}

impl Sources {
    /// Reads a YAML file.
    pub fn file(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::text(&path, read(path.as_ref())?))
    }

    /// A text that stands for the file at `path`.
    pub fn text(path: impl AsRef<Path>, yaml: impl Into<String>) -> Self {
        let path = path.as_ref();
        let main = PathBuf::from(path.file_name().unwrap_or_default());
        Self {
            format: FORMAT,
            folder: path.parent().unwrap_or(path).into(),
            texts: [(main.clone(), yaml.into())].into(),
            main,
            used: BTreeMap::new(),
            asked: BTreeSet::new(),
            properties: BTreeMap::new(),
            runs_here: false,
        }
    }

    /// Gives `${name}` a value, in place of any earlier one.
    pub fn define(&mut self, name: impl Into<String>, value: impl Into<String>) -> &mut Self {
        self.properties.insert(name.into(), value.into());
        self
    }

    /// Defines all that is in a Java properties file, in UTF-8.
    pub fn define_from(&mut self, path: impl AsRef<Path>) -> Result<&mut Self> {
        let text = read(path.as_ref())?;
        PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8)
            .read_into(|name, value| drop(self.properties.insert(name, value.trim_end().into())))
            .with_context(|| format!("cannot read {}", path.as_ref().display()))?;
        Ok(self)
    }

    /// Says whether the topology will run on this host. If so, a missing input is a mistake.
    pub fn runs_here(&mut self, runs_here: bool) -> &mut Self {
        self.runs_here = runs_here;
        self
    }

    /// The folder to which the file's paths are relative.
    pub fn folder(&self) -> &Path {
        if self.folder.as_os_str().is_empty() { Path::new(".") } else { &self.folder }
    }

    /// Refuses those of these properties that the last load had no placeholder for. With a
    /// misspelt name, the topology would run on its default.
    pub fn refuse_unused<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result {
        let mut mistakes = Mistakes::default();
        let asked = || self.asked.iter().filter(|name| !name.starts_with("ENV-"));
        for name in names.into_iter().filter(|name| !self.asked.contains(*name)) {
            let file = self.path(&self.main);
            let message = format!("{}: {}", file.display(), unknown("placeholder", name, asked()));
            mistakes.push(Mistake { place: None, message });
        }
        if mistakes.is_empty() { Ok(()) } else { Err(mistakes.into()) }
    }

    pub(super) fn property(&mut self, name: &str) -> Option<String> {
        self.asked.insert(name.into());
        let given = self.used.get(name).or(self.properties.get(name)).cloned();
        let value = given.or_else(|| std::env::var(name.strip_prefix("ENV-")?).ok())?;
        self.used.insert(name.into(), value.clone());
        Some(value)
    }

    /// A file's path as the user would write it.
    pub(super) fn path(&self, file: &Path) -> PathBuf {
        self.folder.join(file)
    }

    /// The first of these files that was read before or, failing that, exists.
    pub(super) fn find<'a>(&self, files: &'a [PathBuf]) -> &'a PathBuf {
        let known = files.iter().find(|file| self.texts.contains_key(*file));
        known.or_else(|| files.iter().find(|file| self.path(file).exists())).unwrap_or(&files[0])
    }

    pub(super) fn read(&mut self, file: &Path) -> Result<String> {
        if !self.texts.contains_key(file) {
            self.texts.insert(file.into(), read(&self.path(file))?);
        }
        Ok(self.texts[file].clone())
    }
}

fn read(path: &Path) -> Result<String> {
    let read = || {
        let mut text = String::new();
        let size = File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_string(&mut text)?;
        ensure!(size as u64 <= MAX_FILE_BYTES, "it is larger than {} MiB", MAX_FILE_BYTES >> 20);
        Ok(text.trim_start_matches('\u{feff}').to_owned())
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn known_format<'de, D: Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
    match u32::deserialize(from)? {
        FORMAT => Ok(FORMAT),
        _ => Err(de::Error::custom("the topology was submitted by another version of `squall`")),
    }
}
