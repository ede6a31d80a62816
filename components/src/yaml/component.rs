//! One spout or bolt. Each of its three forms comes down to a name in the registry, and options.

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use squall_dataplane::Settings;

use super::{blueprint, flux};
use crate::registry::document::{Content, Mistake, Mistakes, Node, Place};

pub const SHELL: &str = "shell";

const COMMON_KEYS: &[&str] = &["id", "parallelism", "numTasks", "config"];
const FORMS: &[&str] = &["use", "command", "className"];
const SCRIPT_KEYS: &[&str] =
    &["command", "fields", "streams", "env", "serializer", "requirements", "stateful"];
/// Hints for Storm's scheduler, which mean nothing here.
const IGNORED_KEYS: &[&str] = &["onHeapMemoryLoad", "offHeapMemoryLoad", "cpuLoad"];
/// What other formats have on a component.
const WIRING_KEYS: &[&str] = &["input", "inputs", "from", "to", "grouping"];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Spout,
    Bolt,
    /// One of Flux's `components`.
    Helper,
}

pub struct Component {
    pub kind: Kind,
    pub id: String,
    pub place: Place,
    pub tasks: usize,
    pub settings: Settings,
    pub folder: PathBuf,
    /// `None` after a mistake.
    pub choice: Option<Choice>,
}

/// What follows `use:`, `with:` and `config:`.
pub struct Choice {
    pub name: Node,
    pub options: Node,
    pub config: Vec<(String, Node)>,
}

impl Component {
    pub fn read(
        kind: Kind,
        id: String,
        node: &Node,
        (main, requirements): (&Place, Option<&Node>),
        mistakes: &mut Mistakes,
    ) -> Self {
        let mut count = |key| mistakes.note(node.get(key)?.read::<NonZeroU16>());
        let tasks = count("numTasks").or(count("parallelism")).map_or(1, |it| it.get().into());

        let form = FORMS.iter().copied().find(|form| node.get(form).is_some());
        let own_keys = match form {
            Some("use") => vec!["use", "with"],
            Some("command") => [SCRIPT_KEYS, &["with"]].concat(),
            Some(_) => flux::KEYS.to_vec(),
            None => [FORMS, &["with"], &SCRIPT_KEYS[1..], &flux::KEYS[1..]].concat(),
        };
        let before = mistakes.len();
        let advice = match form {
            _ if WIRING_KEYS.iter().any(|key| node.get(key).is_some()) => {
                ". Who reads whom is said under `streams:`, at the top of the file"
            }
            Some("use") => ". Its options go under `with:`",
            _ => "",
        };
        for mut mistake in node.keys_beside(&[COMMON_KEYS, &own_keys, IGNORED_KEYS].concat()) {
            mistake.message += if mistake.message.ends_with('?') { "" } else { advice };
            mistakes.push(mistake);
        }
        let choice = match form {
            _ if mistakes.len() > before => None,
            Some("className") => mistakes.note(flux::choice(node)),
            Some(_) => mistakes.note(short_form(node)),
            None => {
                let message = format!("`{id}` needs `use:`, `command:` or `className:`");
                mistakes.note(Err(node.place.mistake(message)))
            }
        };

        // A jar has one `resources/`, whichever file names the class.
        let folder = folder_of(if form == Some("className") { main } else { &node.place });
        let choice = choice.map(|choice| choice.with_requirements(requirements));
        let config = choice.iter().flat_map(|it| &it.config).map(|(key, value)| (&**key, value));
        let config = config.chain(mistakes.note(node.map("config")).into_iter().flatten());
        let settings = blueprint::settings(config, mistakes);
        Self { kind, id, place: node.place.clone(), tasks, settings, folder, choice }
    }
}

fn short_form(node: &Node) -> Result<Choice, Mistake> {
    let mut choice = Choice::new(SHELL, &node.place);
    choice.name = node.get("use").cloned().unwrap_or(choice.name);
    if let Some(with) = node.get("with") {
        with.entries()?;
        choice.options = with.clone();
    }
    for key in SCRIPT_KEYS {
        node.get(key).into_iter().for_each(|value| choice.options.set(key, value.clone()));
    }
    Ok(choice)
}

impl Choice {
    pub fn new(name: &str, place: &Place) -> Self {
        let options = Node { place: place.clone(), content: Content::Map(Vec::new()) };
        Self { name: Node::plain(name, place), options, config: Vec::new() }
    }

    /// The topology's requirements are those of each script that has none of its own.
    fn with_requirements(mut self, requirements: Option<&Node>) -> Self {
        let wants = self.name.text() == Some(SHELL) && self.options.get("requirements").is_none();
        if let Some(mut requirements) = requirements.filter(|_| wants).cloned() {
            if let Content::Plain(path) | Content::Quoted(path) = &mut requirements.content {
                *path = folder_of(&requirements.place).join(&path).to_string_lossy().into();
            }
            self.options.set("requirements", requirements);
        }
        self
    }
}

fn folder_of(place: &Place) -> PathBuf {
    let file = std::path::absolute(&place.file).unwrap_or_else(|_| place.file.to_path_buf());
    file.parent().map(Path::to_owned).unwrap_or_default()
}
