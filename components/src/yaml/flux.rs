//! The Java classes that a Flux file may name, and what stands in for each.

use std::collections::BTreeMap;

use super::component::{Choice, SHELL};
use crate::registry::document::{Content, Mistake, Mistakes, Node};
use crate::suggestion::{nearest, unknown};
use crate::{Fields, Routing};

type Result<T> = std::result::Result<T, Mistake>;

pub const KEYS: &[&str] =
    &["className", "constructorArgs", "configMethods", "properties", "factory", "factoryArgs"];

const SHELL_SPOUT: &str = "org.apache.storm.flux.wrappers.spouts.FluxShellSpout";
const SHELL_BOLT: &str = "org.apache.storm.flux.wrappers.bolts.FluxShellBolt";
const LOG: &str = "org.apache.storm.flux.wrappers.bolts.LogInfoBolt";
const COUNTER: &str = "org.apache.storm.testing.TestWordCounter";
const DRPC_SPOUT: &str = "org.apache.storm.drpc.DRPCSpout";
const RETURN_RESULTS: &str = "org.apache.storm.drpc.ReturnResults";
const FIELDS: &str = "org.apache.storm.tuple.Fields";
const PARTIAL_KEY: &str = "org.apache.storm.grouping.PartialKeyGrouping";

const METHODS: [&str; 5] =
    ["setDefaultStream", "setNamedStream", "addComponentConfig", "setEnv", "changeChildCWD"];

pub fn choice(object: &Node) -> Result<Choice> {
    let class = object.require("className")?;
    let (mut choice, allowed) = match class.text() {
        Some(SHELL_SPOUT | SHELL_BOLT) => (shell(object)?, &KEYS[..3]),
        Some(LOG) => (Choice::new("log", &class.place), &KEYS[..1]),
        Some(COUNTER) => (Choice::new("count", &class.place), &KEYS[..1]),
        Some(DRPC_SPOUT) => (drpc(object)?, &KEYS[..2]),
        Some(RETURN_RESULTS) => (Choice::new("drpc-return", &class.place), &KEYS[..1]),
        _ => return Err(refusal(object)),
    };
    if class.text() == Some(COUNTER) {
        let flags = [("running", "true"), ("partial", "true"), ("stateful", "false")];
        for (key, value) in flags.into_iter().chain([("as", "word")]) {
            choice.options.set(key, Node::plain(value, &class.place));
        }
    }
    let is_given = |node: &&Node| !node.items().is_ok_and(<[Node]>::is_empty);
    let mut others = KEYS[allowed.len()..].iter();
    match others.find_map(|key| Some((key, object.get(key).filter(is_given)?))) {
        Some((key, node)) => Err(node.place.mistake(format!("this class takes no `{key}:`"))),
        None => Ok(choice),
    }
}

fn drpc(object: &Node) -> Result<Choice> {
    let (mut choice, arguments) =
        (Choice::new("drpc", &object.place), object.require("constructorArgs")?);
    let [function] = arguments.items()? else {
        return Err(arguments.place.mistake("expected the function's name, as in [reach]"));
    };
    choice.options.set("function", function.clone());
    Ok(choice)
}

fn shell(object: &Node) -> Result<Choice> {
    let mut choice = Choice::new(SHELL, &object.place);
    let arguments = object.require("constructorArgs")?;
    let (command @ [_] | command @ [_, _]) = arguments.items()? else {
        let message = "expected a command and its fields, as in [[python3, split.py], [word]]";
        return Err(arguments.place.mistake(message));
    };
    for (key, value) in ["command", "fields"].into_iter().zip(command) {
        choice.options.set(key, value.clone());
    }
    let mut streams = Vec::new();
    for method in object.list("configMethods")? {
        method.only_keys(&["name", "args"])?;
        let name: String = method.require("name")?.read()?;
        match (name.as_str(), method.list("args")?) {
            ("setDefaultStream", [fields]) => choice.options.set("fields", fields.clone()),
            ("setNamedStream", [stream, fields]) if stream.text() == Some("default") => {
                choice.options.set("fields", fields.clone());
            }
            ("setNamedStream", [stream, fields]) => streams.push((stream.clone(), fields.clone())),
            ("addComponentConfig", [key, value]) => {
                choice.config.push((key.read()?, value.clone()))
            }
            ("setEnv", [variables]) => choice.options.set("env", variables.clone()),
            ("changeChildCWD", [change]) => choice.options.set("change_cwd", change.clone()),
            (known, args) if METHODS.contains(&known) => {
                let message = format!("`{known}` does not take {} `args`", args.len());
                return Err(method.place.mistake(message));
            }
            _ => return Err(method.place.mistake(unknown("method", &name, METHODS))),
        }
    }
    if !streams.is_empty() {
        let streams = Node { place: object.place.clone(), content: Content::Map(streams) };
        choice.options.set("streams", streams);
    }
    Ok(choice)
}

/// Names the class of an object that cannot be made here.
pub fn refusal(object: &Node) -> Mistake {
    let class = object.get("className").unwrap_or(object);
    let name = class.text().unwrap_or("?");
    let short = |class: &str| class.rsplit('.').next().map(str::to_owned);
    let known = [SHELL_SPOUT, SHELL_BOLT, LOG, COUNTER, DRPC_SPOUT, RETURN_RESULTS];
    let others = known.into_iter().filter(|it| *it != name);
    let is_near = |it: &&str| nearest(&short(name).unwrap_or_default(), short(it)).is_some();
    let advice = match others.clone().find(is_near) {
        Some(near) => format!("did you mean `{near}`?"),
        None if name.contains("Kafka") => "try `use: kafka`".into(),
        None => "take a stock component with `use:`, or a script with `command:`".into(),
    };
    class.place.mistake(format!("Squall cannot run the Java class `{name}`; {advice}"))
}

/// The `components` of a file. Only lists of field names have a use here.
pub struct Helpers(BTreeMap<String, Fields>);

impl Helpers {
    pub fn read<'a>(
        objects: impl Iterator<Item = (&'a String, &'a Node)>,
        mistakes: &mut Mistakes,
    ) -> Self {
        let fields = |object: &Node| match object.require("className")?.text() {
            Some(FIELDS) => match object.list("constructorArgs")? {
                [names] => names.read(),
                _ => object.require("constructorArgs")?.read(),
            },
            _ => Err(refusal(object)),
        };
        Self(
            objects.filter_map(|(id, it)| Some((id.clone(), mistakes.note(fields(it))?))).collect(),
        )
    }

    /// The grouping for a `customClass`.
    pub fn routing(&self, object: &Node) -> Result<Routing> {
        if object.require("className")?.text() != Some(PARTIAL_KEY) {
            return Err(refusal(object));
        }
        let Some(argument) = object.list("constructorArgs")?.first() else {
            return Ok(Routing::PartialKey(Fields::default()));
        };
        let Some(id) = argument.get("ref") else { return argument.read().map(Routing::PartialKey) };
        let name: String = id.read()?;
        let missing = || id.place.mistake(unknown("component", &name, self.0.keys()));
        self.0.get(&name).cloned().map(Routing::PartialKey).ok_or_else(missing)
    }
}
