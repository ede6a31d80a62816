//! One entry of `streams:`.

use serde::Deserialize;

use super::flux::Helpers;
use crate::registry::document::{Mistake, Mistakes, Node, Place};
use crate::{Fields, Link, Routing};

/// A link, and the places of its parts.
pub struct Wire {
    pub link: Link,
    pub from: Place,
    pub to: Place,
    pub stream: Place,
    pub key: Place,
    /// Whether its grouping could be read.
    pub is_sound: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum Type {
    Shuffle,
    LocalOrShuffle,
    Fields,
    PartialKey,
    All,
    Global,
    None,
    Direct,
    Custom,
}

impl Wire {
    pub fn read(node: &Node, helpers: &Helpers, mistakes: &mut Mistakes) -> Option<Self> {
        let before = mistakes.len();
        mistakes.extend(node.keys_beside(&["from", "to", "grouping", "name"]));
        let is_misspelt = mistakes.len() > before;
        let mut end = |key| {
            let end = if is_misspelt { node.get(key) } else { mistakes.note(node.require(key)) }?;
            Some((mistakes.note(end.read::<String>())?, end.place.clone()))
        };
        let (from, to) = (end("from"), end("to"));
        let ((from, from_place), (to, to_place)) = (from?, to?);

        let grouping = node.get("grouping").unwrap_or(node);
        let part = |key| grouping.get(key).unwrap_or(grouping).place.clone();
        let stream = grouping.get("streamId").and_then(|it| mistakes.note(it.read()));
        let routing = node.get("grouping").and_then(|it| mistakes.note(routing(it, helpers)));
        Some(Self {
            link: Link {
                from,
                to,
                stream: stream.unwrap_or("default".into()),
                routing: routing.unwrap_or(Routing::Shuffle),
            },
            from: from_place,
            to: to_place,
            stream: part("streamId"),
            key: part("args"),
            is_sound: mistakes.len() == before,
        })
    }
}

fn routing(grouping: &Node, helpers: &Helpers) -> Result<Routing, Mistake> {
    grouping.only_keys(&["type", "args", "streamId", "customClass"])?;
    let names: Fields = grouping.get("args").map(Node::read).transpose()?.unwrap_or_default();
    let kind = match (grouping.text(), grouping.get("type")) {
        (Some(_), _) => grouping.read()?,
        (_, Some(kind)) => kind.read()?,
        _ if grouping.entries().is_ok() && names.is_empty() => Type::Shuffle,
        _ => grouping.require("type")?.read()?,
    };
    Ok(match kind {
        Type::Fields | Type::PartialKey if names.is_empty() => {
            let message = "name the key's fields, as in {type: FIELDS, args: [word]}";
            return Err(grouping.place.mistake(message));
        }
        Type::Shuffle => Routing::Shuffle,
        Type::LocalOrShuffle => Routing::LocalOrShuffle,
        Type::Fields => Routing::Fields(names),
        Type::PartialKey => Routing::PartialKey(names),
        Type::All => Routing::All,
        Type::Global => Routing::Global,
        Type::None => Routing::None,
        Type::Direct => Routing::Direct,
        Type::Custom => helpers.routing(grouping.require("customClass")?)?,
    })
}
