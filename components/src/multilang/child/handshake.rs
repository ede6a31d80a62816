//! The first message to a child: the settings, and its place in the topology.

use std::path::Path;

use serde_json::{Map, Value, json};
use squall_dataplane::{InputDescription, Result, Task, keys};

use crate::Routing;
use crate::multilang::Script;

pub(super) fn handshake(script: &Script, task: &Task, pid_folder: &Path) -> Result<Value> {
    let mut conf = json!({ "topology.name": task.topology() });
    if let Some(timeout) = task.message_timeout() {
        conf[keys::MESSAGE_TIMEOUT] = timeout.as_secs().into();
    }
    task.settings().iter().for_each(|(key, value)| conf[key] = value.clone());
    Ok(json!({ "pidDir": pid_folder, "conf": conf, "context": context(script, task)? }))
}

fn context(script: &Script, task: &Task) -> Result<Value> {
    let [mut components, mut outputs, mut targets, mut groupings, mut fields] =
        [(); 5].map(|()| Value::Object(Map::new()));
    for stream in &script.streams {
        outputs[&stream.name] = json!(stream.fields);
    }
    for component in task.description().components {
        let name = &component.name;
        task.tasks_of(name)?.for_each(|id| components[id.to_string()] = json!(name));
        for input in &component.inputs {
            if input.source == task.component() {
                targets[&input.stream][name] = grouping(script, input, name);
            }
            if name == task.component() {
                groupings[&input.source][&input.stream] = grouping(script, input, name);
                if !script.reads.is_empty() {
                    fields[&input.source][&input.stream] = json!(script.reads);
                }
            }
        }
    }
    for inlet in &script.inlets {
        fields[&inlet.link.from] = json!(inlet.source_streams);
    }
    Ok(json!({
        "taskid": task.id(),
        "componentid": task.component(),
        "task->component": components,
        "streams": script.streams.iter().map(|stream| &stream.name).collect::<Vec<_>>(),
        "stream->outputfields": outputs,
        "stream->target->grouping": targets,
        "source->stream->grouping": groupings,
        "source->stream->fields": fields,
    }))
}

/// A subscription's grouping, by Storm's name. A key that Rust code picks has no field names.
fn grouping(script: &Script, input: &InputDescription, bolt: &str) -> Value {
    let mut links = script.inlets.iter().map(|inlet| &inlet.link).chain(&script.readers);
    let link =
        links.find(|it| it.from == input.source && it.stream == input.stream && it.to == bolt);
    match (input.grouping.as_str(), link.map(|link| &link.routing)) {
        (_, Some(Routing::Fields(key))) => json!({ "type": "FIELDS", "fields": key }),
        ("fields" | "global", _) => json!({ "type": "FIELDS", "fields": [] }),
        ("partial-key" | "custom", _) => json!({ "type": "CUSTOM_SERIALIZED" }),
        (name, _) => json!({ "type": name.to_uppercase().replace('-', "_") }),
    }
}
