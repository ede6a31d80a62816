//! From YAML's text to a document.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use saphyr_parser::{Event, Parser, ScalarStyle, ScanError, StrInput};

use crate::registry::document::{Content, Mistake, Node, Place};

const MAX_DEPTH: usize = 64;
/// Aliases of aliases can make a short file stand for a huge one.
const MAX_COPIED_BYTES: usize = 32 << 20;

/// Text that was copied from a web page has these, and they look like any space.
const NO_BREAK_SPACE: char = '\u{a0}';
const PLAIN_SPACES: &str = "replace the no-break spaces on this line with plain ones";

type Result<T> = std::result::Result<T, Mistake>;

pub fn document(text: &str, file: &Path) -> Result<Node> {
    let (events, file) = (Parser::new_from_str(text), file.into());
    let mut reader = Reader { text, events, file, anchors: HashMap::new(), copied: 0 };
    let mut found = None;
    loop {
        match reader.next()? {
            (Event::DocumentStart(_), place) => match reader.node(0)? {
                Some(node) if node.is_null() => {}
                _ if found.is_some() => {
                    return Err(place.mistake("a second document starts here; use `includes:`"));
                }
                node => found = node,
            },
            (Event::StreamEnd, place) => {
                return found.ok_or(Place { line: 1, ..place }.mistake("the file is empty"));
            }
            _ => {}
        }
    }
}

struct Reader<'a> {
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    file: Arc<Path>,
    anchors: HashMap<usize, Node>,
    copied: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Place)> {
        let place = |line| Place { file: self.file.clone(), line };
        match self.events.next() {
            Some(Ok((event, span))) => Ok((event, place(span.start.line()))),
            None => Ok((Event::StreamEnd, place(1))),
            Some(Err(error)) => {
                let (line, advice) = cause(&error, self.text);
                Err(place(line).mistake(format!("this is not YAML ({}); {advice}", error.info())))
            }
        }
    }

    /// `None` at the end of a list or a map.
    fn node(&mut self, depth: usize) -> Result<Option<Node>> {
        let (event, place) = self.next()?;
        let too_deep = || place.mistake(format!("this is nested more than {MAX_DEPTH} deep"));
        let (content, anchor, tag) = match event {
            _ if depth > MAX_DEPTH => return Err(too_deep()),
            Event::Scalar(text, ScalarStyle::Plain, ..) if has_false_space(&text) => {
                return Err(place.mistake(PLAIN_SPACES));
            }
            Event::Scalar(text, style, anchor, tag) => {
                let is_plain =
                    style == ScalarStyle::Plain && tag.as_ref().is_none_or(|it| it.suffix != "str");
                let scalar = if is_plain { Content::Plain } else { Content::Quoted };
                (scalar(text.into()), anchor, tag)
            }
            Event::SequenceStart(anchor, tag) => (Content::List(self.items(depth)?), anchor, tag),
            Event::MappingStart(anchor, tag) => (map(self.items(depth)?)?, anchor, tag),
            Event::Alias(anchor) => {
                let node = self.anchors.get(&anchor);
                let node =
                    node.ok_or_else(|| place.mistake("an alias is inside its own anchor"))?;
                let (bytes, height) = measure(node);
                self.copied += bytes;
                return match self.copied {
                    _ if depth + height > MAX_DEPTH => Err(too_deep()),
                    ..=MAX_COPIED_BYTES => Ok(Some(node.clone())),
                    _ => Err(place.mistake("the aliases expand to more than 32 MiB")),
                };
            }
            _ => return Ok(None),
        };
        if let Some(tag) = tag.filter(|tag| !tag.is_yaml_core_schema()) {
            return Err(place.mistake(format!("`{tag}` is a tag; put the value in quotes")));
        }
        let node = Node { place, content };
        if anchor > 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    fn items(&mut self, depth: usize) -> Result<Vec<Node>> {
        std::iter::from_fn(|| self.node(depth + 1).transpose()).collect()
    }
}

/// The line to look at, which is not always where the parser gave up, and what to do there.
fn cause(error: &ScanError, text: &str) -> (usize, &'static str) {
    let (line, lines) = (error.marker().line(), (1..).zip(text.lines()));
    let false_space = lines.clone().take(line).filter(|it| has_false_space(it.1)).last();
    let mut rest = lines.skip(line.saturating_sub(1));
    let tab = rest.find(|(_, text)| text.trim_start_matches(' ').starts_with('\t'));
    match (tab.filter(|it| it.0 == line || error.info().contains("tab")), false_space) {
        (Some((line, _)), _) => (line, "indent with spaces, not tabs"),
        (_, Some((line, _))) => (line, PLAIN_SPACES),
        _ => (line, "check the indentation, quotes and brackets here and above"),
    }
}

/// Whether a no-break space stands where YAML's syntax has a space.
fn has_false_space(text: &str) -> bool {
    let before = text.split_once(NO_BREAK_SPACE).map(|parts| parts.0.trim_start());
    before.is_some_and(|it| matches!(it, "" | "-") || it.ends_with(':'))
}

/// Pairs keys with values, and fills in what `<<:` brings.
fn map(items: Vec<Node>) -> Result<Content> {
    let (mut entries, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    let mut items = items.into_iter();
    while let (Some(key), Some(mut value)) = (items.next(), items.next()) {
        match key.text() {
            None => return Err(key.place.mistake("a key must be text, not a list or a map")),
            Some("<<") if matches!(value.content, Content::Map(_)) => merged.push(value),
            Some("<<") => merged.extend_from_slice(value.items()?),
            Some(name) if !seen.insert(name.to_owned()) => {
                return Err(key.place.mistake(format!("`{name}:` is given twice; remove one")));
            }
            Some(_) => {
                // What is absent has no place of its own.
                if value.is_null() {
                    value.place = key.place.clone();
                }
                entries.push((key, value));
            }
        }
    }
    for other in merged {
        let is_new = |(key, _): &&(Node, Node)| seen.insert(key.text().unwrap_or("").to_owned());
        entries.extend(other.entries()?.iter().filter(is_new).cloned());
    }
    Ok(Content::Map(entries))
}

/// The memory that a node takes, and its height.
fn measure(node: &Node) -> (usize, usize) {
    let own = (size_of::<Node>() + node.text().map_or(0, str::len), 0);
    let add = |(bytes, height): (usize, usize), child: &Node| {
        let (more, below) = measure(child);
        (bytes + more, height.max(below + 1))
    };
    match &node.content {
        Content::List(items) => items.iter().fold(own, add),
        Content::Map(entries) => {
            entries.iter().flat_map(|(key, value)| [key, value]).fold(own, add)
        }
        _ => own,
    }
}
