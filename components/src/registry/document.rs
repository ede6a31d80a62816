//! A parsed file in which every part knows its place, so that a mistake can point at it.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;

use crate::streamparse::is_streamparse;
use crate::suggestion::unknown;

/// A part of a file.
#[derive(Clone, Debug)]
pub struct Node {
    pub place: Place,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    /// Without quotes: its reader decides whether `2024` is a number or a name.
    Plain(String),
    Quoted(String),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: Arc<Path>,
    pub line: usize,
}

/// What is wrong, and where.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mistake {
    /// `None` until the error has come back up to a node.
    pub place: Option<Place>,
    pub message: String,
}

/// All that is wrong with a topology's files, each with its line.
#[derive(Debug, Default)]
pub struct Mistakes(Vec<Mistake>);

impl Node {
    pub fn plain(text: &str, place: &Place) -> Self {
        Self { place: place.clone(), content: Content::Plain(text.into()) }
    }

    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Plain(text) | Content::Quoted(text) => Some(text),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        let is_null = |text| matches!(text, "" | "~" | "null" | "Null" | "NULL");
        matches!(&self.content, Content::Plain(text) if is_null(text.as_str()))
    }

    pub fn items(&self) -> Result<&[Node], Mistake> {
        match &self.content {
            Content::List(items) => Ok(items),
            _ => Err(self.place.mistake("expected a list; start each of its items with `- `")),
        }
    }

    pub fn entries(&self) -> Result<&[(Node, Node)], Mistake> {
        match &self.content {
            Content::Map(entries) => Ok(entries),
            _ => Err(self.place.mistake("expected a map, of `key: value` lines")),
        }
    }

    /// The value under `key`, unless it is absent or null.
    pub fn get(&self, key: &str) -> Option<&Node> {
        let Content::Map(entries) = &self.content else { return None };
        entries.iter().find(|it| it.0.text() == Some(key) && !it.1.is_null()).map(|it| &it.1)
    }

    pub fn require(&self, key: &str) -> Result<&Node, Mistake> {
        self.entries()?;
        self.get(key).ok_or_else(|| self.place.mistake(format!("`{key}:` is missing")))
    }

    /// The list under `key`, which may be absent.
    pub fn list(&self, key: &str) -> Result<&[Node], Mistake> {
        self.get(key).map_or(Ok(&[]), Node::items)
    }

    /// The map under `key`, which may be absent.
    pub fn map(&self, key: &str) -> Result<Vec<(&str, &Node)>, Mistake> {
        let entries = self.get(key).map_or(Ok(&[][..]), Node::entries)?;
        Ok(entries.iter().map(|(key, value)| (key.text().unwrap_or_default(), value)).collect())
    }

    pub fn set(&mut self, key: &str, value: Node) {
        if let Content::Map(entries) = &mut self.content {
            entries.retain(|entry| entry.0.text() != Some(key));
            entries.push((Self::plain(key, &value.place), value));
        }
    }

    /// A mistake for each key that is not `known`.
    pub fn keys_beside(&self, known: &[&str]) -> impl Iterator<Item = Mistake> {
        self.entries().unwrap_or_default().iter().filter_map(move |(key, _)| {
            let name = key.text().filter(|name| !known.contains(name))?;
            Some(key.place.mistake(unknown("key", name, known)))
        })
    }

    pub fn only_keys(&self, known: &[&str]) -> Result<(), Mistake> {
        self.keys_beside(known).next().map_or(Ok(()), Err)
    }

    pub fn move_to(&mut self, place: &Place) {
        self.place = place.clone();
        self.children().for_each(|child| child.move_to(place));
    }

    pub fn children(&mut self) -> Box<dyn Iterator<Item = &mut Node> + '_> {
        match &mut self.content {
            Content::List(items) => Box::new(items.iter_mut()),
            Content::Map(entries) => {
                Box::new(entries.iter_mut().flat_map(|it| [&mut it.0, &mut it.1]))
            }
            _ => Box::new(std::iter::empty()),
        }
    }
}

impl Mistakes {
    /// Keeps the mistake, so that the search for more can go on.
    pub(crate) fn note<T>(&mut self, result: Result<T, Mistake>) -> Option<T> {
        result.map_err(|mistake| self.push(mistake)).ok()
    }

    pub(crate) fn push(&mut self, mistake: Mistake) {
        self.0.push(mistake);
    }

    pub(crate) fn extend(&mut self, mistakes: impl IntoIterator<Item = Mistake>) {
        self.0.extend(mistakes);
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether there are more than anyone would read, so that a costly search can stop.
    pub(crate) fn is_plenty(&self) -> bool {
        self.0.len() >= 100
    }
}

impl Place {
    pub fn mistake(&self, message: impl Display) -> Mistake {
        Mistake { place: Some(self.clone()), message: format!("{message:#}") }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        // What is read in its place is generated, and has other lines.
        if is_streamparse(&self.file) { Ok(()) } else { write!(f, ":{}", self.line) }
    }
}

impl Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.place.iter().try_for_each(|place| write!(f, "{place}: "))?;
        f.write_str(&self.message)
    }
}

impl std::error::Error for Mistake {}

impl Display for Mistakes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match Vec::from_iter(BTreeSet::from_iter(&self.0))[..] {
            [only] => only.fmt(f),
            ref all => {
                write!(f, "{} mistakes:", all.len())?;
                all.iter().try_for_each(|mistake| write!(f, "\n{mistake}"))
            }
        }
    }
}

impl std::error::Error for Mistakes {}
