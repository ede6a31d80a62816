//! Adds a blueprint's components to a topology, each after those that it reads.

use std::collections::{BTreeMap, HashMap};

use squall_dataplane::{Grouping, Stream, Topology};

use super::blueprint::Blueprint;
use super::component::{Component, Kind};
use super::stream::Wire;
use crate::registry::Prepared;
use crate::registry::document::{Mistake, Mistakes};
use crate::suggestion::unknown;
use crate::{Added, Inlet, Registry, Routing, Setup, Values};

pub fn topology(
    registry: &Registry,
    blueprint: &Blueprint,
    runs_here: bool,
    mistakes: &mut Mistakes,
) -> Topology {
    let mut topology = Topology::new(&blueprint.name);
    let mut graph = Graph::new(blueprint);
    graph.check(blueprint, mistakes);

    // A component after a broken one cannot be added, but its options can be checked.
    let mut added = HashMap::new();
    for component in graph.in_order(mistakes) {
        let Component { id, place, .. } = component;
        let add = prepare(registry, component).and_then(|add| mistakes.note(add));
        let inputs = graph.inputs(id).iter().map(|wire| {
            let source = added.get(&wire.link.from).filter(|_| wire.is_sound)?;
            mistakes.note(connect(wire, source))
        });
        let inputs = inputs.collect::<Vec<_>>().into_iter().collect::<Option<Vec<_>>>();
        let inputs = inputs.filter(|it| it.is_empty() == (component.kind == Kind::Spout));
        let (Some(add), Some(inputs)) = (add, inputs) else { continue };

        let (inputs, wires): (Vec<Inlet>, _) = inputs.into_iter().unzip();
        let setup = Setup {
            topology: &mut topology,
            id,
            folder: &component.folder,
            runs_here,
            tasks: component.tasks,
            settings: component.settings.clone(),
            files: inputs.iter().flat_map(|it| it.files.clone()).collect(),
            inputs,
            wires,
            readers: graph.outputs(id).iter().map(|wire| wire.link.clone()).collect(),
            streams: BTreeMap::new(),
            names_tasks: false,
        };
        let outcome = add(setup).map_err(|error| place.mistake(format!("`{id}`: {error:#}")));
        added.extend(mistakes.note(outcome).map(|it| (id.clone(), it)));
    }
    // Last, to override what components have set.
    for (key, value) in blueprint.settings.iter() {
        topology.set(key, value.clone());
    }
    topology
}

fn prepare(registry: &Registry, component: &Component) -> Option<Result<Prepared, Mistake>> {
    let choice = component.choice.as_ref()?;
    let (kind, own, other_kind, others) = match component.kind {
        Kind::Spout => ("spout", &registry.spouts, "bolt", &registry.bolts),
        _ => ("bolt", &registry.bolts, "spout", &registry.spouts),
    };
    Some(choice.name.read().and_then(|name: String| match own.get(&name) {
        Some(builder) => builder(&choice.options),
        None if others.contains_key(&name) => {
            let message = format!("`{name}` is a {other_kind}; move it under `{other_kind}s:`");
            Err(choice.name.place.mistake(message))
        }
        None => Err(choice.name.place.mistake(unknown(kind, &name, own.keys()))),
    }))
}

type Connection = (Inlet, (Stream<Values>, Grouping<Values>));

fn connect(wire: &Wire, source: &Added) -> Result<Connection, Mistake> {
    let mut link = wire.link.clone();
    let Some(stream) = source.streams.get(&link.stream) else {
        let advice = match link.stream.as_str() {
            "default" => "it declares no default stream; a script does so with `fields:`".into(),
            name => unknown("stream", name, source.streams.keys()),
        };
        return Err(wire.stream.mistake(format!("`{}`: {advice}", link.from)));
    };
    if link.routing == Routing::Direct && !source.names_tasks {
        let advice = "names no task when it emits; choose another grouping than DIRECT";
        return Err(wire.key.mistake(format!("`{}` {advice}", link.from)));
    }
    let fields = source.fields[&link.stream].clone();
    // Storm's PartialKeyGrouping goes by the first field, unless it is given others.
    if let Routing::PartialKey(names) = &mut link.routing
        && names.is_empty()
    {
        *names = fields.iter().take(1).collect();
    }
    let grouping = link.routing.grouping(&fields);
    let grouping =
        grouping.map_err(|error| wire.key.mistake(format!("`{}`: {error}", link.from)))?;
    let (source_streams, files) = (source.fields.clone(), source.files.clone());
    Ok((Inlet { link, fields, source_streams, files }, (stream.clone(), grouping)))
}

struct Graph<'a> {
    components: Vec<&'a Component>,
    inputs: HashMap<&'a str, Vec<&'a Wire>>,
    outputs: HashMap<&'a str, Vec<&'a Wire>>,
}

impl<'a> Graph<'a> {
    fn new(blueprint: &'a Blueprint) -> Self {
        let (mut inputs, mut outputs) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for wire in &blueprint.wires {
            inputs.entry(wire.link.to.as_str()).or_default().push(wire);
            outputs.entry(wire.link.from.as_str()).or_default().push(wire);
        }
        // An included file may offer more bolts than this topology takes.
        let is_used = |it: &&Component| {
            it.kind == Kind::Spout
                || it.place.file == blueprint.place.file
                || inputs.contains_key(&*it.id)
                || outputs.contains_key(&*it.id)
        };
        Self { components: blueprint.components.iter().filter(is_used).collect(), inputs, outputs }
    }

    fn inputs(&self, id: &str) -> &[&'a Wire] {
        self.inputs.get(id).map_or(&[], Vec::as_slice)
    }

    fn outputs(&self, id: &str) -> &[&'a Wire] {
        self.outputs.get(id).map_or(&[], Vec::as_slice)
    }

    fn check(&mut self, blueprint: &Blueprint, mistakes: &mut Mistakes) {
        let kinds: BTreeMap<_, _> = self.components.iter().map(|it| (&*it.id, it.kind)).collect();
        let (mut subscriptions, mut first_readers) = (HashMap::new(), HashMap::new());
        for wire @ Wire { link, .. } in &blueprint.wires {
            if mistakes.is_plenty() {
                break;
            }
            for (id, place) in [(&link.from, &wire.from), (&link.to, &wire.to)] {
                if !kinds.contains_key(id.as_str()) {
                    mistakes.push(place.mistake(unknown("component", id, kinds.keys())));
                }
            }
            if kinds.get(link.to.as_str()) == Some(&Kind::Spout) {
                let message = format!("`{}` is a spout, which reads no stream", link.to);
                mistakes.push(wire.to.mistake(message));
            }
            let stream = (&link.from, &link.stream);
            if let Some(at) = subscriptions.insert((stream, &link.to), &wire.from) {
                let message =
                    format!("`{}` reads this stream already, at {at}; remove one", link.to);
                mistakes.push(wire.from.mistake(message));
            } else if wire.is_sound {
                let is_direct = link.routing == Routing::Direct;
                let (first, at) = *first_readers.entry(stream).or_insert((is_direct, &wire.from));
                if first != is_direct {
                    let message =
                        format!("all readers of a stream are DIRECT or none is; see {at}");
                    mistakes.push(wire.from.mistake(message));
                }
            }
        }
        // Any other mistake may be the reason for these.
        if mistakes.is_empty() {
            if !kinds.values().any(|kind| *kind == Kind::Spout) {
                mistakes.push(blueprint.place.mistake("there is no spout; add `spouts:`"));
            }
            for Component { id, place, kind, .. } in &self.components {
                if *kind == Kind::Bolt && self.inputs(id).is_empty() {
                    let advice = format!("add {{from: ..., to: {id}}} to `streams:`");
                    mistakes.push(place.mistake(format!("`{id}` has no input; {advice}")));
                }
            }
        }
        self.inputs.retain(|id, _| kinds.get(id) == Some(&Kind::Bolt));
    }

    /// The file's own order, as far as that has sources first.
    fn in_order(&self, mistakes: &mut Mistakes) -> Vec<&'a Component> {
        let mut left: HashMap<_, _> = self.components.iter().map(|it| (&*it.id, *it)).collect();
        let mut order = Vec::new();
        for component in &self.components {
            let start = left.remove(&*component.id);
            let mut path = Vec::from_iter(start.map(|it| (it, self.inputs(&it.id).iter())));
            while let Some((_, inputs)) = path.last_mut() {
                let Some(Wire { link, from, .. }) = inputs.next() else {
                    order.extend(path.pop().map(|step| step.0));
                    continue;
                };
                if let Some(source) = left.remove(&*link.from) {
                    path.push((source, self.inputs(&source.id).iter()));
                } else if let Some(start) = path.iter().position(|step| step.0.id == link.from) {
                    let cycle: Vec<_> = path[start..].iter().rev().map(|it| &*it.0.id).collect();
                    let cycle = format!("{} -> {}", link.from, cycle.join(" -> "));
                    mistakes.push(from.mistake(format!("this stream closes a cycle: {cycle}")));
                }
            }
        }
        order
    }
}
