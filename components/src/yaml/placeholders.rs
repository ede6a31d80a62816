//! `${name}`, `${name[0]}`, `${ENV-NAME}` and `${name:-default}`.
//!
//! They are hidden from the parser and filled in afterwards, so that a `#` or a `:` in a value stays
//! text, and one in a comment needs no value.

use std::fmt::Write;

use super::{Sources, parse};
use crate::registry::document::{Content, Mistakes, Node};
use crate::suggestion::nearest;

/// A character that Unicode keeps out of texts. One stands on each side of a placeholder's number.
const MARK: char = '\u{fdd0}';

pub struct Placeholders<'a>(Vec<&'a str>);

impl<'a> Placeholders<'a> {
    /// The text with marks in place of its placeholders. `$${` is a plain `${`.
    pub fn hide(mut rest: &'a str) -> (String, Self) {
        let (mut text, mut found) = (String::new(), Vec::new());
        while let Some((before, after)) = rest.split_once("${") {
            let end = after.find(['}', '\n', '{']).filter(|&end| after[end..].starts_with('}'));
            text.push_str(before);
            let Some(end) = end else {
                text.push_str(if before.ends_with('$') { "{" } else { "${" });
                rest = after;
                continue;
            };
            let is_escaped = before.ends_with('$');
            found.push(&rest[before.len() + usize::from(is_escaped)..before.len() + end + 3]);
            let _ = write!(text, "{MARK}{}{MARK}", found.len() - 1);
            rest = &after[end + 1..];
        }
        (text + rest, Self(found))
    }

    pub fn fill(&self, node: &mut Node, sources: &mut Sources, mistakes: &mut Mistakes) {
        match &mut node.content {
            Content::Plain(text) | Content::Quoted(text) if text.contains(MARK) => {
                let parts: Vec<_> = text.split(MARK).collect();
                let is_whole = matches!(parts[..], ["", _, ""]);
                let filled = parts.iter().enumerate().map(|(index, part)| {
                    let number = part.parse::<usize>().ok().filter(|_| index % 2 == 1);
                    number.and_then(|it| self.0.get(it)).map_or(Ok((*part).into()), |written| {
                        let inner = written.strip_prefix("${").and_then(|it| it.strip_suffix('}'));
                        inner.map_or(Ok((*written).into()), |inner| value(inner, sources))
                    })
                });
                let filled =
                    filled.map(|it| mistakes.note(it.map_err(|it| node.place.mistake(it))));
                *text = filled.flatten().collect();
                if is_whole && matches!(node.content, Content::Plain(_)) {
                    reread(node);
                }
            }
            _ => node.children().for_each(|child| self.fill(child, sources, mistakes)),
        }
    }
}

/// As in Flux, a value that is a whole list, map or quoted text is read as that.
fn reread(node: &mut Node) {
    let text = node.text().unwrap_or_default();
    if text.is_empty() {
        node.content = Content::Quoted(String::new());
    } else if text.starts_with(['[', '{', '"', '\''])
        && let Ok(mut parsed) = parse::document(text, &node.place.file)
    {
        parsed.move_to(&node.place);
        *node = parsed;
    }
}

fn value(placeholder: &str, sources: &mut Sources) -> Result<String, String> {
    let (name, default) = placeholder.split_once(":-").unzip();
    let name = name.unwrap_or(placeholder);
    let value = sources.property(name).or_else(|| element(name, sources));
    value.or(default.map(String::from)).ok_or_else(|| {
        let advice = match (name.strip_prefix("ENV-"), nearest(name, sources.properties.keys())) {
            (Some(variable), _) => format!("set the environment variable {variable}"),
            (_, Some(near)) => format!("did you mean `${{{near}}}`?"),
            _ => {
                format!("pass -D {name}=VALUE or --filter FILE, or write `$${{` for a plain `${{`")
            }
        };
        format!("`${{{name}}}` has no value; {advice}")
    })
}

fn element(placeholder: &str, sources: &mut Sources) -> Option<String> {
    let (name, index) = placeholder.strip_suffix(']')?.rsplit_once('[')?;
    let list = sources.property(name)?;
    let list = if list.starts_with('[') { list } else { format!("[{list}]") };
    let list = parse::document(&list, name.as_ref()).ok()?;
    Some(list.items().ok()?.get(index.parse::<usize>().ok()?)?.text()?.into())
}
