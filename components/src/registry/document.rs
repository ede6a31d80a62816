//! A parsed file in which every part knows its place, so that a mistake can point at it.

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;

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

impl Node {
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
}

impl Place {
    pub fn mistake(&self, message: impl Display) -> Mistake {
        Mistake { place: Some(self.clone()), message: format!("{message:#}") }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line)
    }
}

impl Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.place.iter().try_for_each(|place| write!(f, "{place}: "))?;
        f.write_str(&self.message)
    }
}

impl std::error::Error for Mistake {}
